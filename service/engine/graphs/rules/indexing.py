"""Reading and writing at indices, and the order of elements.

An index that comes from a decision is an interval too. Where it is open, any element of the axis may be meant.
"""

import math
from dataclasses import replace

import numpy as np

from ...floats.formats import Array
from ...intervals.choices import hull
from ...intervals.interval import Interval, joined
from ...intervals.sums import summed
from ...ops.attributes import Count
from ...tensors.specs import Shape
from ...verdict.grading import FAR
from .base import (
    AlongAxis,
    Call,
    Layout,
    Rule,
    Shapes,
    Split,
    broadcast_shape,
    require,
    require_axes,
    split_before_axis,
    with_length,
)


class SortAttributes(AlongAxis):
    count: Count
    descending: bool = False


def _places(index: Interval, length: int) -> tuple[Array, Array]:
    """Gives the indices as integers, with 0 for those that are open, and the mask of those."""
    is_open = index.low != index.high
    places = np.where(is_open, 0, index.low)
    require(((places >= 0) & (places < length)).all(), f"An index lies outside its axis, which has {length} elements.")
    return places.astype(np.intp), is_open


def _anywhere(x: Interval, axis: int) -> Interval:
    """Gives the hull of all elements along an axis."""
    low, high = np.fmin.reduce(x.low, axis, keepdims=True), np.fmax.reduce(x.high, axis, keepdims=True)
    return replace(x, low=low, high=high, maybe_nan=None).or_nan(np.asarray(x.allows_nan.any(axis, keepdims=True)))


def _gathered(shapes: Shapes, attrs: AlongAxis) -> Shape:
    x, index = shapes
    require_axes(x, attrs.axis)
    require(len(x) == len(index), f"x {list(x)} and index {list(index)} differ in their number of axes.")
    return broadcast_shape([with_length(x, attrs.axis, 1), index])


def _split_gathered(node: Layout, depth: int) -> Split:
    x, index = node.operands
    is_one_table = math.prod(with_length(x, node.attrs.axis, 1)[:depth]) == 1
    return (False, True) if is_one_table and index[:depth] == node.shape[:depth] else split_before_axis(node, depth)


def _gather(call: Call, x: Interval, index: Interval) -> Interval:
    axis = call.attrs.axis
    places, is_open = _places(index, x.shape[axis])
    taken = x.moved(lambda values: np.take_along_axis(values, places, axis))
    if call.precision.is_reference or not is_open.any():
        return taken
    return hull([(taken, ~is_open), (_anywhere(x, axis), is_open)])


def _scattered(shapes: Shapes, attrs: AlongAxis) -> Shape:
    x, index, values = shapes
    require_axes(x, attrs.axis)
    fits = len(x) == len(values) == len(index) and with_length(x, attrs.axis, 0) == with_length(values, attrs.axis, 0)
    require(fits, f"x {list(x)}, index {list(index)} and values {list(values)} may differ only along the axis.")
    require(broadcast_shape([index, values]) == values, f"index {list(index)} does not broadcast to {list(values)}.")
    return x


def _targets(places: Array, x: Interval, values: Interval, axis: int) -> Array:
    """Gives the flat place in x of each of the values."""
    flat = np.arange(x.low.size).reshape(x.shape)
    return np.take_along_axis(flat, np.broadcast_to(places, values.shape), axis).ravel()


def _scatter(call: Call, x: Interval, index: Interval, values: Interval) -> Interval:
    """Of several values for one place, any may be the one that stays."""
    axis = call.attrs.axis
    places, is_open = _places(index, x.shape[axis])
    is_sure = np.broadcast_to(~is_open, values.shape).ravel()
    targets = _targets(places, x, values, axis)[is_sure]

    if call.precision.is_reference:
        last_written = x.low.copy()
        np.put(last_written, targets, values.low.ravel()[is_sure])
        return replace(call.exactly(last_written), unrounded=x.unrounded or values.unrounded)

    def combined(combine: np.ufunc, start: float, terms: Array) -> Array:
        result = np.full(x.low.size, start)
        combine.at(result, targets, np.broadcast_to(terms, values.shape).ravel()[is_sure])
        return result.reshape(x.shape)

    is_written = np.bincount(targets, minlength=x.low.size).reshape(x.shape) > 0
    low = combined(np.fmin, np.nan, values.low)
    written = replace(values, low=low, high=combined(np.fmax, np.nan, values.high), maybe_nan=None)
    choices = [(x, ~is_written), (written.or_nan(combined(np.maximum, 0.0, values.allows_nan) > 0), is_written)]
    result = hull([*choices, (_anywhere(values, axis), np.asarray(is_open.any(axis, keepdims=True)))])
    return replace(result, high=result.low) if np.array_equal(result.low, result.high) else result


def _scatter_add(call: Call, x: Interval, index: Interval, values: Interval) -> Interval:
    axis = call.attrs.axis
    places, is_open = _places(index, x.shape[axis])
    targets = np.concatenate([np.arange(x.low.size), _targets(places, x, values, axis)])
    has_open = not call.precision.is_reference and is_open.any()
    terms = joined([x, values], lambda arrays: np.concatenate([np.ravel(array) for array in arrays]))
    counts = np.bincount(targets).reshape(x.shape)
    result = summed(terms, lambda addends: np.bincount(targets, addends).reshape(x.shape), counts)
    if not has_open:
        return result
    # A value with an open index may land anywhere along the axis. So no sum there exceeds all terms together.
    reach = 2 * (abs(x.rounded).high + abs(values.rounded).high.sum(axis, keepdims=True))
    reach = np.where(np.isnan(reach), np.inf, reach)
    anything = call.exactly(-reach, reach).or_nan(np.isinf(reach) | values.allows_nan.any(axis, keepdims=True))
    return hull([(result, np.True_), (anything, np.asarray(is_open.any(axis, keepdims=True)))])


def _leading(shapes: Shapes, attrs: SortAttributes) -> Shape:
    require_axes(shapes[0], attrs.axis)
    require(attrs.count <= shapes[0][attrs.axis], f"Axis {attrs.axis} of {list(shapes[0])} is shorter than the count.")
    return with_length(shapes[0], attrs.axis, attrs.count)


def _keys(x: Interval, attrs: SortAttributes) -> tuple[Array, Array]:
    """Gives the ends of keys that ascend in the wanted order, along the last axis.

    NaN is larger than any number, but the smallest of one element is NaN too, as a minimum is.
    """
    x = (-x if attrs.descending else x).moved(lambda values: np.moveaxis(values, attrs.axis, -1))
    far = -np.inf if attrs.descending else np.inf
    low, high = (np.where(np.isnan(end), far, np.clip(end, -1e308, 1e308)) for end in (x.low, x.high))
    if attrs.descending or attrs.count == 1:
        low = np.where(x.allows_nan, -np.inf, low)
    return low, high if attrs.descending else np.where(x.allows_nan, np.inf, high)


def _sort(call: Call, x: Interval) -> Interval:
    """The k-th value never falls when any element rises, so each end is sorted alone."""
    attrs = call.attrs

    def in_order(values: Array) -> Array:
        ordered = np.sort(values, attrs.axis)
        return (np.flip(ordered, attrs.axis) if attrs.descending else ordered).take(range(attrs.count), attrs.axis)

    result = replace(x, maybe_nan=None).moved_in_order(in_order)
    if x.maybe_nan is None:
        return result
    # A NaN takes the last place, and moves the others along.
    is_open = np.broadcast_to(x.maybe_nan, x.shape).any(attrs.axis, keepdims=True)
    return hull([(result, np.True_), (_anywhere(x, attrs.axis), np.asarray(is_open))])


def _argsort(call: Call, x: Interval, claimed: Interval | None = None) -> Interval:
    """`claimed` is the kernel's own answer, where the indices are an output. It is taken wherever it is allowed."""
    attrs = call.attrs
    low, high = _keys(x, attrs)
    order = np.argsort(low, kind="stable")
    chosen = order[..., : attrs.count]
    least, most = np.take_along_axis(low, order, -1), np.sort(high)

    def back(values: Array) -> Array:
        return np.moveaxis(values, -1, attrs.axis)

    if claimed is not None:
        # The run without errors says whether a choice is near the true one, or allowed only by a wide interval.
        is_ideal = call.precision.branches and call.precision.branches.replays
        slack = FAR * np.abs(low).max(-1, keepdims=True, where=np.abs(low) < 1e308, initial=0) if is_ideal else 0
        answer = np.moveaxis(claimed.low, attrs.axis, -1)
        places = np.clip(answer, 0, low.shape[-1] - 1).astype(np.intp)
        fits = (places == answer) & (np.take_along_axis(low, places, -1) <= most[..., : attrs.count] + slack)
        fits &= np.take_along_axis(high, places, -1) >= least[..., : attrs.count] - slack
        fits &= (np.diff(np.sort(places)) != 0).all(-1, keepdims=True)
        return call.exactly(back(np.where(fits, answer, chosen)))
    if call.precision.is_reference:
        return call.exactly(back(chosen))
    is_apart = np.pad(most[..., :-1] < least[..., 1:], [(0, 0)] * (low.ndim - 1) + [(1, 1)], constant_values=True)
    is_sure = (is_apart[..., :-1] & is_apart[..., 1:])[..., : attrs.count]
    may_lead = low <= most[..., attrs.count - 1 : attrs.count]
    first, last = may_lead.argmax(-1, keepdims=True), low.shape[-1] - 1 - may_lead[..., ::-1].argmax(-1, keepdims=True)
    return call.decided(back(np.where(is_sure, chosen, first)), back(np.where(is_sure, chosen, last)))


RULES = [
    Rule("gather", "x index", _gather, AlongAxis, _gathered, _split_gathered, "any"),
    Rule("scatter", "x index values", _scatter, AlongAxis, _scattered, split_before_axis, "any"),
    Rule("scatter_add", "x index values", _scatter_add, AlongAxis, _scattered, split_before_axis, "number", sums=True),
    Rule("sort", "x", _sort, SortAttributes, _leading, split_before_axis, "any"),
    Rule("argsort", "x", _argsort, SortAttributes, _leading, split_before_axis, "index"),
]
