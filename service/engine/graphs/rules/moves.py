"""Ops that only move elements. A rounding that is still owed moves with them."""

import math
from dataclasses import replace

import numpy as np

from ...intervals.interval import Interval, joined
from ...ops.attributes import Attributes, Integer, Size
from ...tensors.specs import Shape
from ..graph import Lengths
from .base import (
    AlongAxis,
    Call,
    Layout,
    OverAxes,
    Rule,
    Shapes,
    Split,
    broadcast_shape,
    require,
    require_axes,
    split_before_axis,
    with_length,
)


class ToShape(Attributes):
    shape: Lengths


class SliceAttributes(AlongAxis):
    start: Size
    count: Size
    step: Integer = 1


def _reshaped(shapes: Shapes, attrs: ToShape) -> Shape:
    require(math.prod(shapes[0]) == math.prod(attrs.shape), f"{list(shapes[0])} cannot become {list(attrs.shape)}.")
    return attrs.shape


def _expanded(shapes: Shapes, attrs: ToShape) -> Shape:
    fits = broadcast_shape([shapes[0], attrs.shape]) == attrs.shape
    require(fits, f"{list(shapes[0])} does not broadcast to {list(attrs.shape)}.")
    return attrs.shape


def _permuted(shapes: Shapes, attrs: OverAxes) -> Shape:
    is_order = sorted(attrs.axes) == list(range(len(shapes[0])))
    require(is_order, f"{list(attrs.axes)} is no order of the axes of {list(shapes[0])}.")
    return tuple(shapes[0][axis] for axis in attrs.axes)


def _split_permuted(node: Layout, depth: int) -> Split:
    return (True,) if node.attrs.axes[:depth] == tuple(range(depth)) else None


def _sliced(shapes: Shapes, attrs: SliceAttributes) -> Shape:
    require_axes(shapes[0], attrs.axis)
    length, last = shapes[0][attrs.axis], attrs.start + (attrs.count - 1) * attrs.step
    is_within = not attrs.count or (attrs.start < length and 0 <= last < length)
    require(attrs.step and is_within, f"The slice does not lie within axis {attrs.axis} of {list(shapes[0])}.")
    return with_length(shapes[0], attrs.axis, attrs.count)


def _slice(call: Call, x: Interval) -> Interval:
    before, attrs = (slice(None),) * call.attrs.axis, call.attrs
    return x.moved(lambda values: values[*before, attrs.start :: attrs.step][*before, : attrs.count])


def _concatenated(shapes: Shapes, attrs: AlongAxis) -> Shape:
    for shape in shapes:
        require_axes(shape, attrs.axis)
        fits = with_length(shape, attrs.axis, 0) == with_length(shapes[0], attrs.axis, 0)
        require(fits, f"{list(shapes[0])} and {list(shape)} cannot be joined along axis {attrs.axis}.")
    return with_length(shapes[0], attrs.axis, sum(shape[attrs.axis] for shape in shapes))


def _concat(call: Call, *parts: Interval) -> Interval:
    as_they_are = [replace(part, unrounded=False) for part in parts]
    whole = joined(as_they_are, lambda arrays: np.concatenate(arrays, call.attrs.axis))
    return replace(whole, unrounded=any(part.unrounded for part in parts))


RULES = [
    Rule("reshape", "x", lambda call, x: x.reshape(call.shape), ToShape, _reshaped, lambda *_: (True,), "any"),
    Rule("expand", "x", lambda call, x: x.broadcast(call.shape), ToShape, _expanded, gives="any"),
    Rule("permute", "x", lambda call, x: x.transposed(call.attrs.axes), OverAxes, _permuted, _split_permuted, "any"),
    Rule("slice", "x", _slice, SliceAttributes, _sliced, split_before_axis, "any"),
    Rule("concat", "x*", _concat, AlongAxis, _concatenated, split_before_axis, "any"),
]
