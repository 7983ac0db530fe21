"""pool2d: the maximum or the average of each window."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..floats.formats import Array
from ..intervals.choices import gated, may_be_largest, share_of_maximum
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.sums import averaged, summed
from ..tensors.specs import Shape
from .base import Op, Routes, Rows, Shapes
from .geometry.pooling import Pooling, PoolingAttributes, plan_pooling
from .recipes.generators import NON_FINITE, Data, constant, integers, magnitudes, normal, uniform
from .recipes.recipe import FORWARD, GRADIENT, WIDE_RANGE, Recipe, non_finite_upstream
from .spaces.space import Space
from .spaces.windows import pooling_space

Spans = tuple[Array, Array]
_WITHIN_WINDOW = (3, 4)


def _reduce_spans(values: Array, reducer: np.ufunc, spans: list[Spans]) -> Array:
    """Reduces [start, end) spans of the height, then of the width. An empty span gives 0."""
    for axis, (starts, ends) in zip((2, 3), spans, strict=True):
        # reduceat takes every second pair of indices as a span, and needs the last index to exist.
        padded = np.concatenate([values, values.take([0], axis)], axis)
        reduced = reducer.reduceat(padded, np.column_stack([starts, ends]).ravel(), axis)
        is_filled = (ends > starts).reshape((-1, 1) if axis == 2 else -1)
        values = np.where(is_filled, reduced.take(np.arange(0, 2 * len(starts), 2), axis), 0.0)
    return values


def _area(spans: list[Spans]) -> Array:
    return np.outer(*(ends - starts for starts, ends in spans))


@dataclass(frozen=True)
class _Windows:
    """The windows of NCHW images, as [plane, window row, window column, row within it, column within it]."""

    plan: Pooling

    @cached_property
    def _planes(self) -> int:
        return self.plan.batch * self.plan.channels

    @cached_property
    def _cells(self) -> int:
        return self.plan.height.cells * self.plan.width.cells

    @cached_property
    def _sources(self) -> Array:
        """Gives the cell of its plane that each place reads. Those beyond a window read a spare cell at the end."""
        height, width = self.plan.height, self.plan.width
        rows, columns = (each.starts[:, None] + np.arange(min(each.kernel, each.cells)) for each in (height, width))
        is_real = (rows < height.ends[:, None])[:, None, :, None] & (columns < width.ends[:, None])[:, None, :]
        return np.where(is_real, rows[:, None, :, None] * width.cells + columns[:, None, :], self._cells)

    @property
    def is_real(self) -> Array:
        return self._sources < self._cells

    def gather(self, images: Array) -> Array:
        spare = np.full(self._planes, -np.inf)
        return np.asarray(np.column_stack([images.reshape(self._planes, self._cells), spare])[:, self._sources])

    def scatter(self, terms: Array) -> Array:
        """Adds up, for each cell, the terms at the places that read it."""
        targets = np.arange(self._planes)[:, None] * (self._cells + 1) + self._sources.ravel()
        sums = np.bincount(targets.ravel(), terms.ravel(), self._planes * (self._cells + 1))
        shape = (self.plan.batch, self.plan.channels, self.plan.height.cells, self.plan.width.cells)
        return sums.reshape(self._planes, self._cells + 1)[:, :-1].reshape(shape)

    def each_window(self, pooled: Array) -> Array:
        return pooled.reshape((self._planes, *self._sources.shape[:2], 1, 1))


def _maximum_gradient(x: Interval, upstream: Interval, plan: Pooling) -> Interval:
    windows = _Windows(plan)
    shares = share_of_maximum(x.moved(windows.gather), _WITHIN_WINDOW, windows.is_real)
    terms = gated(upstream.moved(windows.each_window), shares)
    return summed(terms, windows.scatter, _area([plan.height.holding_cells, plan.width.holding_cells]))


class Pool2d(Op[PoolingAttributes]):
    name = "pool2d"
    summary = "The maximum or the average of each window."
    attributes = PoolingAttributes

    def output_shapes(self, shapes: Shapes, attrs: PoolingAttributes) -> Shapes:
        return {"Out": attrs.from_nchw(plan_pooling(shapes["X"], attrs).output_shape)}

    def rows(self, shapes: Shapes, attrs: PoolingAttributes) -> Rows[PoolingAttributes]:
        both = {**shapes, **self.output_shapes(shapes, attrs)}
        planes = {slot: (shape[0] * shape[1], 1, *shape[2:]) for slot, shape in both.items()}
        return Rows(planes if attrs.data_format == "NCHW" else both, attrs)

    def scratch(self, shapes: Shapes, attrs: PoolingAttributes) -> int:
        plan = plan_pooling(shapes["X"], attrs)
        return math.prod(plan.output_shape) * math.prod(min(w.kernel, w.cells) for w in (plan.height, plan.width))

    steps = scratch

    def forward(self, x: Operands, attrs: PoolingAttributes, slot: str) -> Interval:
        plan = plan_pooling(x.arrays["X"].shape, attrs)
        image = x["X"].transposed(attrs.nchw_axes)
        spans = [(windows.starts, windows.ends) for windows in (plan.height, plan.width)]
        if attrs.pooling_type == "max":
            pooled = image.moved_in_order(partial(_reduce_spans, reducer=np.maximum, spans=spans))
        else:
            divisors = np.outer(plan.height.divisors, plan.width.divisors)
            pooled = averaged(image, partial(_reduce_spans, reducer=np.add, spans=spans), _area(spans), divisors)
        return pooled.transposed(attrs.native_axes)

    def backward(self, x: Operands, attrs: PoolingAttributes, slot: str) -> Interval:
        plan, upstream = plan_pooling(x.arrays["X"].shape, attrs), x.upstream.transposed(attrs.nchw_axes)
        if attrs.pooling_type == "max":
            gradient = _maximum_gradient(x["X"].transposed(attrs.nchw_axes), upstream, plan)
        else:
            spans = [plan.height.holding_cells, plan.width.holding_cells]
            shares = upstream / np.outer(plan.height.divisors, plan.width.divisors)
            gradient = summed(shares, partial(_reduce_spans, reducer=np.add, spans=spans), _area(spans))
        return gradient.transposed(attrs.native_axes)

    def routes(self, tensors: Mapping[str, Array], attrs: PoolingAttributes) -> Mapping[str, Routes]:
        if attrs.pooling_type != "max":
            return {}
        x, upstream = tensors["X"], tensors["Out@GRAD"]
        windows = _Windows(plan_pooling(x.shape, attrs))

        def indices(tensor: Array) -> Array:
            return np.arange(tensor.size).reshape(tensor.shape).transpose(attrs.nchw_axes)

        values = windows.gather(x.astype(np.float32).transpose(attrs.nchw_axes))
        is_chosen = may_be_largest(values, _WITHIN_WINDOW) & windows.is_real
        sources = np.broadcast_to(windows.each_window(indices(upstream)), is_chosen.shape)
        return {"X": Routes(sources[is_chosen], windows.gather(indices(x))[is_chosen].astype(np.int64))}

    def variants(self, shapes: Shapes, attrs: PoolingAttributes) -> Iterable[Mapping[str, Any]]:
        return [*super().variants(shapes, attrs), {"pooling_type": "avg" if attrs.pooling_type == "max" else "max"}]

    def space(self) -> Space:
        return pooling_space()

    def recipes(self) -> Iterator[Recipe]:
        for kind in ("max", "avg"):
            yield from _recipes_of(kind)
        padded: dict[str, Any] = {"pooling_type": "avg", "ksize": [3, 3], "paddings": [1, 1], "exclusive": False}
        yield Recipe("avg_inclusive", "Padding counts towards the divisor.", {"X": uniform((2, 3, 7, 7))}, padded)
        overhang = padded | {"strides": [2, 2], "ceil_mode": True}
        yield Recipe(
            "avg_inclusive_ceil_mode",
            "Padding counts, and an overhang does not.",
            {"X": uniform((2, 3, 8, 8))},
            overhang,
        )
        uneven = padded | {"ksize": [2, 2], "strides": [2, 2], "paddings": [0, 1, 0, 1]}
        yield Recipe(
            "avg_inclusive_uneven", "Padding on the far sides alone counts too.", {"X": uniform((2, 3, 7, 7))}, uneven
        )
        whole = {"pooling_type": "avg", "global_pooling": True}
        description = "4,096 ones in a window: a 16-bit accumulator stalls."
        yield Recipe("avg_ones", description, {"X": constant((1, 2, 64, 64), 1)}, whole, directions=FORWARD)


def _distinct(shape: Shape) -> Data:
    """Gives planes without ties: distinct integers that every dtype holds, in random order."""
    return Data(shape, lambda draw: draw.uniform().reshape(-1, shape[2] * shape[3]).argsort(kind="stable") - 256.0)


def _recipes_of(kind: str) -> Iterator[Recipe]:
    def pool(name: str, description: str, x: Data, attrs: dict[str, Any], **rest: Any) -> Recipe:
        return Recipe(f"{kind}_{name}", description, {"X": x}, {"pooling_type": kind, "ksize": [3, 3]} | attrs, **rest)

    image, padded, halved = uniform((2, 3, 7, 7)), {"paddings": [1, 1]}, {"strides": [2, 2]}
    yield pool("basic", "3×3 windows that overlap.", image, {}, suite="smoke")
    yield pool("global", "One window for each plane.", uniform((2, 3, 5, 5)), {"global_pooling": True})
    yield pool("padding", "One cell of padding, which does not count.", image, padded)
    yield pool("negative", "Negative windows beside padding, which is no zero.", uniform((2, 3, 7, 7), -9, -1), padded)
    yield pool("ceil_mode", "The last window hangs over the edge.", uniform((2, 3, 8, 8)), halved | {"ceil_mode": True})
    yield pool("adaptive", "Seven cells into three windows that overlap.", image, {"adaptive": True})
    yield pool("same", "SAME puts the odd cell last.", uniform((2, 3, 8, 7)), halved | {"padding_algorithm": "SAME"})
    yield pool("valid", "VALID ignores the paddings.", image, padded | {"padding_algorithm": "VALID"})
    uneven = {"ksize": [2, 3], "strides": [3, 1], "paddings": [0, 1, 2, 1]}
    yield pool(
        "asymmetric", "Height and width differ in everything, and rows are skipped.", normal((2, 3, 9, 7)), uneven
    )
    yield pool(
        "nhwc", "Channels last, past the last whole vector.", normal((2, 7, 7, 17)), halved | {"data_format": "NHWC"}
    )
    yield pool("strided", "An input transposed in memory.", normal((2, 5, 5, 5)).strided(), padded)
    yield pool("rounding", "Enough windows to show a biased rounding.", uniform((2, 4, 17, 33)), {})
    yield pool(
        "wide_range", "Values beyond float16's range.", magnitudes((1, 2, 7, 7), 17, 24, False), {}, dtypes=WIDE_RANGE
    )
    spoilt = normal((2, 2, 9, 9)).with_values(NON_FINITE, 37)
    yield pool("non_finite", "NaN and infinities reach their own windows alone.", spoilt, halved, directions=FORWARD)
    attrs = {"pooling_type": kind, "ksize": [3, 3]} | halved
    yield non_finite_upstream({"X": _distinct((2, 2, 9, 9))}, attrs, every=7, prefix=f"{kind}_")
    if kind == "max":
        masked = normal((2, 3, 9, 9)).with_values([-math.inf], 2)
        yield pool("masked", "Cells of -inf get no gradient, and spoil none.", masked, padded | halved)
        ties, apart = integers((2, 3, 9, 9), -2, 2), {"strides": [3, 3]}
        yield pool("ties", "Most windows have several maxima, whose shares add up.", ties, apart, directions=GRADIENT)
    crowded, description = {"ksize": [16, 16], "paddings": [8, 8]}, "Up to 256 windows add to one cell's gradient."
    yield pool(
        "overlap", description, _distinct((1, 2, 22, 22)), crowded, directions=GRADIENT, upstream=integers((), 1, 40)
    )
    yield pool("resnet", "The pooling after ResNet's stem.", normal((1, 64, 112, 112)), padded | halved, suite="full")


OPS = [Pool2d()]
