"""Maximum and average pooling over the last one to three axes, and their gradients."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ...floats.formats import Array
from ...intervals.choices import gated, share_of_maximum
from ...intervals.functions import largest
from ...intervals.interval import Interval
from ...intervals.sums import averaged, summed
from ...ops.attributes import Attributes, Count
from ...tensors.specs import Shape
from .base import Call, Layout, Rule, Shapes, Split, require
from .products import Counts, Sizes


class PoolAttributes(Attributes):
    size: Counts
    """The number of windows along each axis. Without a `kernel` they adapt to cover the axis."""
    kernel: Counts = ()
    stride: Counts = ()
    padding: Sizes = ()
    dilation: Counts = ()


class AverageAttributes(PoolAttributes):
    counts_padding: bool = True
    divisor: Count | None = None


@dataclass(frozen=True)
class _Windows:
    """Sees images as [plane, window, place within it]."""

    image: Shape
    attrs: Any

    @cached_property
    def _cells(self) -> Shape:
        return self.image[-len(self.attrs.size) :]

    def _along(self, axis: int) -> tuple[Array, Array]:
        """Gives [window, place] for one axis: the cell that is read, and whether it lies within the padded image."""
        attrs, cells, windows = self.attrs, self._cells[axis], np.arange(self.attrs.size[axis])[:, None]
        if attrs.kernel:
            places = windows * attrs.stride[axis] + np.arange(attrs.kernel[axis]) * attrs.dilation[axis]
            return places - attrs.padding[axis], places < cells + 2 * attrs.padding[axis]
        starts, ends = windows * cells // len(windows), -(-(windows + 1) * cells // len(windows))
        places = starts + np.arange((ends - starts).max())
        return np.where(places < ends, places, -1), places < ends

    @cached_property
    def _sources(self) -> Array:
        """Gives the flat cell that each place reads. Padding reads a spare cell at the end."""
        flat, is_real = np.zeros((1, 1), np.intp), np.ones((1, 1), bool)
        for axis, cells in enumerate(self._cells):
            places = self._along(axis)[0]
            shape = (len(flat) * len(places), -1)
            flat = (flat[:, None, :, None] * cells + places[:, None, :]).reshape(shape)
            is_real = (is_real[:, None, :, None] & ((places >= 0) & (places < cells))[:, None, :]).reshape(shape)
        return np.where(is_real, flat, math.prod(self._cells))

    @property
    def is_real(self) -> Array:
        return self._sources < math.prod(self._cells)

    @property
    def divisors(self) -> Array:
        if self.attrs.divisor or not self.attrs.counts_padding:
            return np.asarray(self.attrs.divisor or self.is_real.sum(1, keepdims=True))
        counts = [self._along(axis)[1].sum(1) for axis in range(len(self._cells))]
        return np.asarray(reduce(np.multiply.outer, counts).reshape(-1, 1))

    def gather(self, x: Interval, padding: float) -> Interval:
        def windows(values: Array) -> Array:
            planes = values.reshape(-1, math.prod(self._cells))
            spare = np.full(len(planes), False if values.dtype == bool else padding)
            return np.asarray(np.column_stack([planes, spare])[:, self._sources])

        return x.moved(windows)

    def scatter(self, terms: Interval) -> Interval:
        """Adds up, for each cell, the terms at the places that read it."""
        planes, width = terms.shape[0], math.prod(self._cells) + 1
        targets = (np.arange(planes)[:, None] * width + self._sources.ravel()).ravel()

        def add_up(values: Array) -> Array:
            return np.bincount(targets, values.ravel(), planes * width).reshape(planes, width)[:, :-1]

        counts = np.bincount(self._sources.ravel(), minlength=width)[:-1]
        return summed(terms.broadcast((planes, *self._sources.shape)), add_up, counts).reshape(self.image)

    def each_window(self, pooled: Interval) -> Interval:
        return pooled.reshape((-1, len(self._sources), 1))


def _max_pool(call: Call, x: Interval) -> Interval:
    return largest(_Windows(x.shape, call.attrs).gather(x, -np.inf), (2,)).reshape(call.shape)


def _avg_pool(call: Call, x: Interval) -> Interval:
    windows = _Windows(x.shape, call.attrs)
    terms, counts = windows.gather(x.rounded, 0.0), windows.is_real.sum(1, keepdims=True)
    return averaged(terms, lambda values: values.sum(2, keepdims=True), counts, windows.divisors).reshape(call.shape)


def _max_pool_gradient(call: Call, x: Interval, upstream: Interval) -> Interval:
    windows = _Windows(x.shape, call.attrs)
    candidates = windows.gather(x.rounded, -np.inf)
    if call.precision.is_reference:
        shares = share_of_maximum(candidates, (2,), windows.is_real)
    else:
        is_spoilt = np.asarray(candidates.allows_nan.any(2, keepdims=True))
        may_win = ((candidates.high >= candidates.low.max(2, keepdims=True)) | is_spoilt) & windows.is_real
        must_win = may_win & (may_win.sum(2, keepdims=True) == 1)
        shares = call.decided(must_win, may_win).or_nan(may_win & is_spoilt)
    return windows.scatter(gated(windows.each_window(upstream), shares))


def _avg_pool_gradient(call: Call, x: Interval, upstream: Interval) -> Interval:
    windows = _Windows(x.shape, call.attrs)
    return windows.scatter(windows.each_window(upstream) / windows.divisors)


def _pooled(shapes: Shapes, attrs: PoolAttributes) -> Shape:
    x, rank = shapes[0], len(attrs.size)
    require(0 < rank <= len(x), f"`size` must have a length for each pooled axis of {list(x)}.")
    lengths = {len(each) for each in (attrs.kernel, attrs.stride, attrs.padding, attrs.dilation)}
    require(lengths in ({0}, {rank}), f"Give {rank} each of kernel, stride, padding and dilation, or none of them.")
    pooled = (*x[:-rank], *attrs.size)
    require(all(upstream == pooled for upstream in shapes[1:]), f"upstream must have the shape {list(pooled)}.")
    return x if shapes[1:] else pooled


def _split(node: Layout, depth: int) -> Split:
    return (True,) * len(node.operands) if depth <= len(node.shape) - len(node.attrs.size) else None


def _places(node: Layout) -> int:
    x, size = node.operands[0], node.attrs.size
    kernel = node.attrs.kernel or [cells // windows + 2 for cells, windows in zip(x[-len(size) :], size, strict=True)]
    return math.prod((*x[: -len(size)], *size, *kernel))


def _rule(name: str, operands: str, evaluate: Callable[..., Interval], attributes: type[Attributes]) -> Rule:
    return Rule(name, operands, evaluate, attributes, _pooled, _split, sums=name != "max_pool", scratch=_places)


RULES = [
    _rule("max_pool", "x", _max_pool, PoolAttributes),
    _rule("avg_pool", "x", _avg_pool, AverageAttributes),
    _rule("max_pool_gradient", "x upstream", _max_pool_gradient, PoolAttributes),
    _rule("avg_pool_gradient", "x upstream", _avg_pool_gradient, AverageAttributes),
]
