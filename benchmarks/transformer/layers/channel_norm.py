"""What `batch_norm` and `group_norm` share: a norm of rows, with a weight and a bias for each channel."""

import numpy as np

from benchmarks.tiled.arrays import Array, f32

from .steps import Steps, row_mean, row_sum, tiles


class ChannelNorm(Steps):
    """Works on planes of [batch, channels, positions].

    A subclass gives `rows`, which gathers the values that share their statistics, and `per_channel`, which spreads
    one value a row so that it broadcasts against the planes.
    """

    def __init__(self, tensors, attrs):
        super().__init__(tensors, attrs)
        self.channel_axis = -1 if attrs["data_format"] == "NHWC" else 1
        self.x = self.planes("X")
        self.batch, self.channels, self.positions = self.x.shape
        self.weight = self.load_or("Weight", self.channels, 1)[:, None]
        self.bias = self.load_or("Bias", self.channels, 0)[:, None]
        self.mean, self.variance = self.statistics()
        self.centre = self.per_channel(self.mean)
        self.inverse_std = self.per_channel(1 / np.sqrt(self.variance + attrs["eps"]))

    def forward(self):
        return {"Out": self.store(self.shaped(self.output()), "X")}

    def backward(self):
        upstream, normalised = self.planes("Out@GRAD"), self.normalised()
        return self.store_gradients(
            X=self.shaped(self.input_gradient(upstream * self.weight, normalised)),
            Weight=self.channel_sum(upstream * normalised),
            Bias=self.channel_sum(upstream),
        )

    def planes(self, slot: str) -> Array:
        tensor = np.moveaxis(self.read(slot), self.channel_axis, 1)
        return f32(tensor).reshape(*tensor.shape[:2], -1)

    def shaped(self, planes: Array) -> Array:
        shape = np.moveaxis(self.tensors["X"], self.channel_axis, 1).shape
        return np.moveaxis(planes.reshape(shape), 1, self.channel_axis)

    def statistics(self) -> tuple[Array, Array]:
        return self.moments(self.rows(self.x))

    def moments(self, rows: Array) -> tuple[Array, Array]:
        mean = row_mean(rows)
        return mean, row_mean(np.square(rows - mean))

    def normalised(self) -> Array:
        return (self.x - self.centre) * self.inverse_std

    def output(self) -> Array:
        return self.normalised() * self.weight + self.bias

    def gradient_mean(self, planes: Array) -> Array:
        return self.per_channel(row_mean(self.rows(planes)))

    def input_gradient(self, weighted: Array, normalised: Array) -> Array:
        projection = self.gradient_mean(weighted) + normalised * self.gradient_mean(weighted * normalised)
        return self.inverse_std * (weighted - projection)

    def channel_sum(self, planes: Array) -> Array:
        return row_sum(row_sum(planes)[..., 0].T)


class MergedMoments(ChannelNorm):
    """Welford's moments in their parallel form, where tiles of 128 are merged in pairs."""

    def moments(self, rows):
        values, present = tiles(rows, 128), tiles(np.ones(rows.shape[-1], np.float32), 128)
        counts = present.sum(-1)
        means = values.sum(-1) / counts
        squares = np.square((values - means[..., None]) * present).sum(-1)
        while len(counts) > 1:
            counts, means, squares = (tiles(part, 2) for part in (counts, means, squares))
            share = counts[..., 1] / counts.sum(-1)
            gap = means[..., 1] - means[..., 0]
            squares = squares.sum(-1) + gap * (gap * share) * counts[..., 0]
            counts, means = counts.sum(-1), means[..., 0] + gap * share
        return means, squares / counts


class FoldedAffine(ChannelNorm):
    """Folds the statistics, the weight and the bias into one scale and one shift."""

    def output(self):
        scale = self.inverse_std * self.weight
        return self.x * scale + (self.bias - self.centre * scale)
