"""batch_norm and group_norm, whose weights go by channel."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import Field

from ...errors import InvalidInput
from ..floats.formats import FLOAT32, Array, format_of
from ..intervals.choices import forms
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.staging import in_float32, restaged
from ..intervals.sums import total
from ..tensors.specs import GRAD
from .attributes import Attributes, Count, Real
from .base import WEIGHT, Op, Rows, Shapes, Slot, require_shape
from .geometry.channels import Channels, count_channels, in_groups
from .norms import Epsilon, Moments
from .recipes.channel_norms import batch_norm_recipes, group_norm_recipes
from .recipes.recipe import Recipe
from .spaces.channel_norms import batch_norm_space, group_norm_space
from .spaces.space import Space

RUNNING = ("RunningMean", "RunningVar")


class ChannelNormAttributes(Attributes):
    eps: Epsilon = 1e-5
    data_format: Annotated[Literal["NCHW", "NHWC"], Field(description="The channels are axis 1, or the last")] = "NCHW"


class BatchNormAttributes(ChannelNormAttributes):
    training: Annotated[bool, Field(description="It uses the batch's statistics, and updates the running ones")] = False
    momentum: Annotated[Real, Field(description="The batch's share in the new running statistics")] = 0.1


class GroupNormAttributes(ChannelNormAttributes):
    num_groups: Count = 1


Attrs = TypeVar("Attrs", bound=ChannelNormAttributes)


@dataclass(frozen=True, kw_only=True)
class RunningMoments(Moments):
    """Statistics that are given, and so do not depend on x."""

    given_mean: Interval
    given_variance: Interval

    @cached_property
    def mean(self) -> Interval:
        return self.given_mean

    @cached_property
    def variance(self) -> Interval:
        return self.given_variance

    def gradient(self, weighted: Interval) -> Interval:
        return weighted * self.inverse_deviation


@forms
def _weight_gradient(moments: Moments, upstream: Interval, channels: Channels) -> Iterator[Interval]:
    yield total(upstream * moments.normalised, channels.of_a_channel)
    # One pass over each image takes both sums, and the statistics come in afterwards.
    cells = (channels.cells_axis,)
    upstream, x = in_float32(upstream), in_float32(moments.x)
    by_image = (total(upstream * x, cells) - total(upstream, cells) * moments.mean) * moments.inverse_deviation
    yield total(restaged(by_image.rounded, moments.x.precision), (0,))


class ChannelNorm(Op[Attrs]):
    normalises = True

    def channels(self, shape: tuple[int, ...], attrs: Attrs) -> Channels:
        return in_groups(shape, attrs.data_format, getattr(attrs, "num_groups", 1))

    @abstractmethod
    def moments(self, x: Operands, attrs: Attrs) -> Moments:
        """Gives the statistics that X is normalised by, with X in the shape of `channels`."""

    def require_vectors(self, shapes: Shapes, attrs: Attrs) -> None:
        channels = count_channels(shapes["X"], attrs.data_format)
        for slot in shapes.keys() - {"X"}:
            require_shape(shapes, slot, [(channels,)], f"for X {list(shapes['X'])} in {attrs.data_format}")

    def vector(self, x: Operands, attrs: Attrs, slot: str) -> Interval | None:
        return x[slot].reshape(self.channels(x.arrays["X"].shape, attrs).of_weights) if slot in x else None

    def forward(self, x: Operands, attrs: Attrs, slot: str) -> Interval:
        return self.moments(x, attrs).output(self.vector(x, attrs, "Weight"), self.vector(x, attrs, "Bias"))

    def backward(self, x: Operands, attrs: Attrs, slot: str) -> Interval:
        channels = self.channels(x.arrays["X"].shape, attrs)
        upstream, weight = x.upstream.reshape(channels.shape), self.vector(x, attrs, "Weight")
        if slot == "Bias":
            return total(upstream, channels.of_a_channel)
        if slot == "Weight":
            return _weight_gradient(self.moments(x, attrs), upstream, channels)
        return self.moments(x, attrs).gradient(upstream if weight is None else upstream * weight)

    def natural_size(self, x: Operands, attrs: Attrs, slot: str) -> Array | float:
        channels, weight = self.channels(x.arrays["X"].shape, attrs), self.vector(x, attrs, "Weight")
        scale = 1 if weight is None else np.abs(weight.low)
        if slot == "Out":
            return np.broadcast_to(scale, channels.shape)
        if not slot.endswith(GRAD):
            return math.inf
        upstream = np.abs(x.upstream.low).reshape(channels.shape)
        if slot != "X" + GRAD:
            return np.asarray(np.sqrt(np.square(upstream).sum(channels.of_a_channel)))
        moments = self.moments(x, attrs)
        largest = (upstream * scale).max(moments.axes, keepdims=True, initial=0)
        return np.broadcast_to(largest * moments.inverse_deviation.low, channels.shape)

    def variants(self, shapes: Shapes, attrs: Attrs) -> Iterable[Mapping[str, Any]]:
        other_format = {"data_format": "NHWC" if attrs.data_format == "NCHW" else "NCHW"}
        return [other_format, *({"eps": usual} for usual in (0, 1e-12, 1e-6, 1e-5, 1e-3) if usual != attrs.eps)]


_WEIGHTS = tuple(Slot(name, optional=True, dtypes=WEIGHT) for name in ("Weight", "Bias"))


class BatchNorm(ChannelNorm[BatchNormAttributes]):
    name = "batch_norm"
    summary = (
        "(X - mean) / sqrt(variance + eps) * Weight + Bias for each channel, by the batch or by running statistics."
    )
    attributes = BatchNormAttributes
    inputs = (Slot("X"), *(Slot(name, optional=True, dtypes=WEIGHT, has_gradient=False) for name in RUNNING), *_WEIGHTS)
    outputs = (Slot("Out"), *(Slot(f"{name}Out", optional=True, updates=name) for name in RUNNING))

    def output_shapes(self, shapes: Shapes, attrs: BatchNormAttributes) -> Shapes:
        self.require_vectors(shapes, attrs)
        running = [slot for slot in RUNNING if slot in shapes]
        if len(running) == 1 or not (running or attrs.training):
            raise InvalidInput("Give RunningMean and RunningVar. Only with training=true may both be left out.")
        channels = self.channels(shapes["X"], attrs)
        if attrs.training and math.prod(channels.shape[axis] for axis in channels.of_a_channel) < 2:
            raise InvalidInput(f"Training needs two values in each channel, and X {list(shapes['X'])} has fewer.")
        return {"Out": shapes["X"]} | {f"{slot}Out": shapes[slot] for slot in running if attrs.training}

    def rows(self, shapes: Shapes, attrs: BatchNormAttributes) -> Rows[BatchNormAttributes] | None:
        return None if attrs.training else Rows(dict.fromkeys(("X", "Out"), shapes["X"]), attrs)

    def moments(self, x: Operands, attrs: BatchNormAttributes) -> Moments:
        channels = self.channels(x.arrays["X"].shape, attrs)
        values = x["X"].reshape(channels.shape)
        if attrs.training:
            return Moments(values, attrs.eps, centres=True, axes=channels.of_a_channel)
        mean, variance = (x[slot].reshape(channels.of_weights) for slot in RUNNING)
        return RunningMoments(values, attrs.eps, True, channels.of_a_channel, given_mean=mean, given_variance=variance)

    def unbiased(self, moments: Moments) -> Interval:
        count = math.prod(moments.x.shape[axis] for axis in moments.axes)
        return moments.saved_variance * (count / (count - 1))

    def forward(self, x: Operands, attrs: BatchNormAttributes, slot: str) -> Interval:
        if slot == "Out":
            return super().forward(x, attrs, slot)
        moments, stored = self.moments(x, attrs), x.arrays[slot.removesuffix("Out")]
        new = (moments.mean if slot == "RunningMeanOut" else self.unbiased(moments)).reshape(stored.shape)
        old = Operands({slot: stored}, x.precision)[slot]
        if format_of(stored) is FLOAT32:  # It is there to keep small changes.
            old, new = in_float32(old), in_float32(new)
        return _blended(old, new, attrs.momentum)

    def variants(self, shapes: Shapes, attrs: BatchNormAttributes) -> Iterable[Mapping[str, Any]]:
        momenta = [{"momentum": other} for other in (1 - attrs.momentum, 0.1) if other != attrs.momentum]
        return [{"training": not attrs.training}, *momenta, *super().variants(shapes, attrs)]

    def space(self) -> Space:
        return batch_norm_space()

    def recipes(self) -> Iterator[Recipe]:
        return batch_norm_recipes(BatchNormAttributes)


@forms
def _blended(old: Interval, new: Interval, momentum: float) -> Iterator[Interval]:
    yield old * (1 - old.lift(momentum)) + new * momentum
    yield old + (new - old) * momentum


class GroupNorm(ChannelNorm[GroupNormAttributes]):
    name = "group_norm"
    summary = (
        "(X - mean) / sqrt(variance + eps) * Weight + Bias, with the statistics of each image's groups of channels."
    )
    attributes = GroupNormAttributes
    inputs = (Slot("X"), *_WEIGHTS)
    outputs = (Slot("Out"), *(Slot(name, optional=True, dtypes=("float32",)) for name in ("Mean", "Rstd")))

    def output_shapes(self, shapes: Shapes, attrs: GroupNormAttributes) -> Shapes:
        shape = shapes["X"]
        self.require_vectors(shapes, attrs)
        if 0 in self.channels(shape, attrs).shape[1:]:
            raise InvalidInput(f"The groups of X {list(shape)} are empty, so there is nothing to normalise.")
        return {"Out": shape} | dict.fromkeys(("Mean", "Rstd"), (shape[0], attrs.num_groups))

    def rows(self, shapes: Shapes, attrs: GroupNormAttributes) -> Rows[GroupNormAttributes]:
        return Rows(dict.fromkeys(("X", "Out"), shapes["X"]), attrs)

    def moments(self, x: Operands, attrs: GroupNormAttributes) -> Moments:
        channels = self.channels(x.arrays["X"].shape, attrs)
        return Moments(x["X"].reshape(channels.shape), attrs.eps, centres=True, axes=channels.of_a_group)

    def forward(self, x: Operands, attrs: GroupNormAttributes, slot: str) -> Interval:
        if slot == "Out":
            return super().forward(x, attrs, slot)
        moments = self.moments(x, attrs)
        return (moments.mean if slot == "Mean" else moments.inverse_deviation).rounded

    def natural_size(self, x: Operands, attrs: GroupNormAttributes, slot: str) -> Array | float:
        return (
            1 / self.moments(x, attrs).inverse_deviation.low if slot == "Mean" else super().natural_size(x, attrs, slot)
        )

    def space(self) -> Space:
        return group_norm_space()

    def recipes(self) -> Iterator[Recipe]:
        return group_norm_recipes(GroupNormAttributes)


OPS = [BatchNorm(), GroupNorm()]
