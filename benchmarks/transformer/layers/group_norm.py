"""Styles and faults of `group_norm`."""

import numpy as np

from benchmarks.tiled.arrays import Array, next_power_of_2

from .catalog import Catalog
from .channel_norm import ChannelNorm, FoldedAffine, MergedMoments
from .steps import padded, row_sum, running_sum

CATALOG = Catalog()


@CATALOG.style
class TwoPass(ChannelNorm):
    """Takes the mean and then the centred squares, all in float32."""

    op = "group_norm"

    @property
    def group_size(self) -> int:
        return self.channels // self.attrs["num_groups"]

    def rows(self, planes: Array) -> Array:
        return planes.reshape(self.batch, self.attrs["num_groups"], -1)

    def per_channel(self, values: Array) -> Array:
        return values.repeat(self.group_size, 1)


@CATALOG.style
class Welford(MergedMoments, TwoPass):
    """Merges the moments of tiles, and centres each value before it is scaled."""


@CATALOG.style
class ScaleAndShift(FoldedAffine, Welford):
    """PyTorch's kernel, with Welford's moments and one float32 scale and shift for each sample's channel."""


@CATALOG.fault("flagos-ai/FlagGems#4984", "padding_lanes")
class LanesReachNextGroup(TwoPass):
    """A group's block of channels is a power of two, and its spare lanes add the next group to the statistics.

    The report's spare lanes also race to write the next group's output.
    """

    def statistics(self):
        starts = np.arange(0, self.channels, self.group_size)
        lanes = starts[:, None] + np.arange(next_power_of_2(self.group_size))
        inside = (lanes < self.channels)[..., None]
        block = self.x.take(lanes, 1, mode="clip")
        count = self.group_size * self.positions
        mean = row_sum(self.rows(np.where(inside, block, 0))) / count
        return mean, row_sum(self.rows(np.where(inside, np.square(block - mean[..., None]), 0))) / count


@CATALOG.fault("tenstorrent/tt-metal#51159", "padding_lanes")
class PaddedPositions(TwoPass):
    """With channels last, the zeros that fill the last tile of 32 positions enter the statistics.

    The report's kernel takes only that layout. Here the other is right, and so is less than one tile.
    """

    def statistics(self):
        tiled = self.attrs["data_format"] == "NHWC" and self.positions > 32
        return self.moments(self.rows(padded(self.x, 32) if tiled else self.x))


@CATALOG.fault("openvinotoolkit/openvino#25574", "tail", dtype="float16")
class OneWorkGroupOfChannels(TwoPass):
    """One work group of 1,024 sums a group's channels, and leaves out any beyond it.

    The report names the condition. What goes wrong is inferred.
    """

    def moments(self, rows):
        reached = rows[..., : 1024 * self.positions]
        mean = row_sum(reached) / rows.shape[-1]
        return mean, row_sum(np.square(reached - mean)) / rows.shape[-1]


@CATALOG.fault("linkedin/Liger-Kernel#1375", "tail", direction="grad")
class LastDimensionTakenForPlane(TwoPass):
    """A channel's size is taken from the last dimension, so the weight's and the bias's sums cover one image row.

    The report's kernel also sizes the input's gradient so, and then raises an error. Channels last is right here.
    """

    def channel_sum(self, planes):
        width = self.tensors["X"].shape[-1] if self.attrs["data_format"] == "NCHW" else self.positions
        return super().channel_sum(planes[..., :width])


@CATALOG.fault("pytorch/pytorch#140913", "low_precision_accumulation", direction="grad")
class BatchSummedInWeightDtype(TwoPass):
    """With channels last, each sample adds its share of the weight's and the bias's gradients in their dtype.

    The report shows a wrong weight gradient at a batch of 256. The narrow atomic addition is invented.
    """

    def channel_sum(self, planes):
        if self.attrs["data_format"] != "NHWC" or "Weight" not in self.tensors:
            return super().channel_sum(planes)
        return running_sum(row_sum(planes)[..., 0].T, self.tensors["Weight"].dtype)[:, -1]
