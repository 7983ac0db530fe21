"""reduce_sum, reduce_mean and reduce_max."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from ...errors import InvalidInput
from ..floats.formats import Array
from ..intervals.choices import gated, may_be_largest, share_of_maximum
from ..intervals.formula import Operands
from ..intervals.functions import largest
from ..intervals.interval import Interval
from ..intervals.sums import mean, total
from ..tensors.specs import MAX_RANK
from .attributes import Attributes, Integer
from .base import Op, Routes, Rows, Shapes, routes_where
from .geometry.axes import kept_shape, reduced_axes
from .recipes.generators import (
    EDGE_LENGTHS,
    NON_FINITE,
    Data,
    cancelling,
    constant,
    given,
    integers,
    magnitudes,
    normal,
    uniform,
)
from .recipes.recipe import FORWARD, GRADIENT, WIDE_RANGE, Recipe, non_finite_upstream
from .spaces.rows import reduce_space
from .spaces.space import Space

Axes = tuple[int, ...]


class ReduceAttributes(Attributes):
    dim: list[Integer] = Field([0], max_length=MAX_RANK)
    keep_dim: bool = False
    reduce_all: bool = False


@dataclass(frozen=True)
class Reduce(Op[ReduceAttributes]):
    name: str
    summary: str
    formula: Callable[[Interval, Axes], Interval]
    gradient: Callable[[Interval, Axes, Interval], Interval]

    attributes = ReduceAttributes

    def output_shapes(self, shapes: Shapes, attrs: ReduceAttributes) -> Shapes:
        shape = shapes["X"]
        axes = reduced_axes(shape, attrs.dim, attrs.reduce_all)
        if self.formula is not total and any(shape[axis] == 0 for axis in axes):
            raise InvalidInput(f"X {list(shape)} is empty along a reduced axis, where {self.name} has no value.")
        others = tuple(length for axis, length in enumerate(shape) if axis not in axes)
        return {"Out": kept_shape(shape, axes) if attrs.keep_dim else others}

    def rows(self, shapes: Shapes, attrs: ReduceAttributes) -> Rows[ReduceAttributes] | None:
        axes = reduced_axes(shapes["X"], attrs.dim, attrs.reduce_all)
        if not axes or axes[0] == 0:
            return None
        split = {"X": (math.prod(shapes["X"][: axes[0]]), *shapes["X"][axes[0] :])}
        shifted = ReduceAttributes(dim=[axis - axes[0] + 1 for axis in axes])
        return Rows({**split, **self.output_shapes(split, shifted)}, shifted)

    def forward(self, x: Operands, attrs: ReduceAttributes, slot: str) -> Interval:
        return self.formula(x["X"], reduced_axes(x.arrays["X"].shape, attrs.dim, attrs.reduce_all))

    def backward(self, x: Operands, attrs: ReduceAttributes, slot: str) -> Interval:
        value = x["X"]
        axes = reduced_axes(value.shape, attrs.dim, attrs.reduce_all)
        upstream = x.upstream.reshape(kept_shape(value.shape, axes))
        return self.gradient(value, axes, upstream).broadcast(value.shape)

    def routes(self, tensors: Mapping[str, Array], attrs: ReduceAttributes) -> Mapping[str, Routes]:
        if self.formula is not largest:
            return {}
        x = tensors["X"].astype(np.float32)
        axes = reduced_axes(x.shape, attrs.dim, attrs.reduce_all)
        return {"X": routes_where(may_be_largest(x, axes), kept_shape(x.shape, axes), x.shape)}

    def variants(self, shapes: Shapes, attrs: ReduceAttributes) -> Iterable[Mapping[str, Any]]:
        return [{"dim": [axis]} for axis in range(len(shapes["X"])) if [axis] != attrs.dim]

    def space(self) -> Space:
        return reduce_space(self.name.removeprefix("reduce_"))

    def recipes(self) -> Iterator[Recipe]:
        last: dict[str, Any] = {"dim": [-1]}
        yield Recipe("basic", "The first axis of a 3-d tensor.", {"X": uniform((5, 6, 10))}, suite="smoke")
        for name, description, x, attrs in [
            ("last_axis", "The last axis of a cube, where others fit too.", normal((9, 9, 9)), last),
            ("two_axes", "Two axes that are not neighbours.", normal((3, 5, 7, 4)), {"dim": [1, 3], "keep_dim": True}),
            ("all", "Every axis, to a 0-d result.", uniform((7, 11, 13)).with_values([2], 997), {"reduce_all": True}),
            ("strided", "A transposed input.", normal((19, 19)).strided(), last),
            ("negative", "All values are negative: a maximum must not start at 0.", uniform((7, 37), -9, -1), last),
            ("long_columns", "4,099 terms down the columns.", integers((4099, 16), 0, 8).with_values([9], 4099), {}),
        ]:
            yield Recipe(name, description, {"X": x}, attrs)
        for name, description, x in _sums():
            yield Recipe(name, description, {"X": x}, last, directions=FORWARD)
        yield non_finite_upstream({"X": normal((24, 37))}, last, every=5)
        if self.formula is largest:
            masked = {"X": normal((33, 37)).with_values([-math.inf], 3)}
            yield Recipe("masked", "Entries of -inf get no gradient, and spoil none.", masked, last)
            ties = {"X": integers((33, 37), -2, 2)}
            yield Recipe("ties", "Each row has several maxima, whose shares add up.", ties, last, directions=GRADIENT)
        wide = {"X": magnitudes((64, 5), -40, 40, signed=False)}
        yield Recipe("wide_range", "Values beyond float16's range both ways.", wide, last, dtypes=WIDE_RANGE)
        large = {"X": uniform((512, 4096)).with_values([2], 4099)}
        yield Recipe("large", "The rows of a model's activations.", large, last, "full")


def _sums() -> Iterator[tuple[str, str, Data]]:
    yield "ones", "Sums of 4,096 ones: a bfloat16 accumulator stalls at 256.", constant((2, 4096), 1)
    yield "exact_integers", "Exact float32 sums that still need rounding.", integers((257, 1031), -8, 16)
    yield "long_rows", "65,536 terms in each sum.", integers((4, 65536), -1, 2)
    yield "cancelling", "Halves that cancel: a rounded partial sum loses the rest.", cancelling((64, 256))
    neighbours = integers((64, 256), 64, 72).changed(lambda values, _: values * np.tile([1, -1], 128))
    yield "cancelling_lanes", "Neighbours that cancel: a rounded sum of one lane loses the rest.", neighbours
    yield "last_term", "A large last term, past the last whole vector.", normal((9, 1027)).with_last(1000)
    yield "non_finite", "NaN and infinities reach their own rows alone.", normal((24, 37)).with_values(NON_FINITE, 101)
    yield "minus_infinity", "Rows of -inf alone, beside one that is finite.", given([[-math.inf] * 37, [1] * 37])
    for length in EDGE_LENGTHS:
        yield f"length_{length}", "Terms past the last whole vector.", integers((16, length), 1, 99)


OPS = [
    Reduce("reduce_sum", "Sums over axes.", total, lambda x, axes, g: g),
    Reduce("reduce_mean", "Averages over axes.", mean, lambda x, axes, g: g / math.prod(x.shape[i] for i in axes)),
    Reduce(
        "reduce_max",
        "The largest value over axes. NaN propagates.",
        largest,
        lambda x, axes, g: gated(g, share_of_maximum(x, axes)),
    ),
]
