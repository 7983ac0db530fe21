"""Styles and faults of `batch_norm`."""

import numpy as np

from benchmarks.tiled.arrays import Array, load

from .catalog import Catalog
from .channel_norm import ChannelNorm, FoldedAffine, MergedMoments
from .steps import rounded, row_mean, row_sum

CATALOG = Catalog()


@CATALOG.style
class TwoPass(ChannelNorm):
    """Takes the mean and then the centred squares, all in float32."""

    op = "batch_norm"

    def forward(self):
        outputs = super().forward()
        momentum = self.attrs["momentum"]
        if self.attrs["training"]:
            for slot, current in (("RunningMean", self.mean), ("RunningVar", self.tracked_variance())):
                if slot in self.tensors:
                    outputs[f"{slot}Out"] = self.store(
                        (1 - momentum) * self.load(slot) + momentum * current.ravel(), slot
                    )
        return outputs

    def rows(self, planes: Array) -> Array:
        return planes.swapaxes(0, 1).reshape(self.channels, -1)

    def per_channel(self, values: Array) -> Array:
        return values

    def statistics(self):
        if not self.attrs["training"]:
            return self.load("RunningMean")[:, None], self.load("RunningVar")[:, None]
        if self.batch * self.positions == 1:
            raise NotImplementedError("training needs more than one value in a channel")
        return super().statistics()

    def tracked_variance(self) -> Array:
        count = self.batch * self.positions
        return self.variance * (count / (count - 1))

    def statistics_depend_on_input(self) -> bool:
        return self.attrs["training"]

    def input_gradient(self, weighted, normalised):
        if self.statistics_depend_on_input():
            return super().input_gradient(weighted, normalised)
        return weighted * self.inverse_std


@CATALOG.style
class Welford(MergedMoments, TwoPass):
    """Merges the moments of tiles, as PyTorch does on CUDA."""


@CATALOG.style
class ScaleAndShift(FoldedAffine, TwoPass):
    """Applies one float32 scale and shift to each channel, as PyTorch does on the CPU."""


@CATALOG.fault("CanReader/FastNN#11", "wrong_variant")
class BiasedRunningVariance(TwoPass):
    """The running variance is updated with the biased variance."""

    def tracked_variance(self):
        return self.variance


@CATALOG.fault("tenstorrent/tt-metal#45968", "cancellation")
class MeanOfSquares(TwoPass):
    """The variance is `E[x^2] - E[x]^2`, which cancels where the mean is large.

    The report subtracts in bfloat16. In float32, as here, it takes a larger mean.
    """

    def moments(self, rows):
        mean = row_mean(rows)
        return mean, row_mean(rows * rows) - mean * mean


@CATALOG.fault("pytorch/xla#913", "wrong_variant", direction="grad")
class TrainingGradientInEvaluation(TwoPass):
    """The gradient subtracts the terms of the batch's statistics even where the running ones were used.

    The report gives the symptom. The formula is inferred.
    """

    def statistics_depend_on_input(self):
        return True


@CATALOG.fault("pytorch/pytorch#175189", "layout", direction="grad")
class SavedInputTakenAsDense(TwoPass):
    """The backward pass reads the saved input as contiguous, so only the bias's gradient survives other layouts.

    The report gives the symptom. The wrong read is inferred.
    """

    def normalised(self):
        misread = np.moveaxis(load(self.tensors["X"]), self.channel_axis, 1)
        return (misread.astype(np.float32).reshape(self.x.shape) - self.centre) * self.inverse_std


@CATALOG.fault("pytorch/pytorch#147303", "float16_intermediate", "overflow", dtype="float16", direction="grad")
class ChannelsLastSumsOverflow(TwoPass):
    """With channels last, the sums behind the input's gradient are stored in float16 before they are divided.

    The report gives the symptom. The place of the overflow is inferred.
    """

    def gradient_mean(self, planes):
        if self.attrs["data_format"] != "NHWC":
            return super().gradient_mean(planes)
        return rounded(row_sum(self.rows(planes)), self.dtype) / (self.batch * self.positions)
