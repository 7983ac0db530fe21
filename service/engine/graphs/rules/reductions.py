"""Sums, maxima and products over axes, and the named ops that are made of them: softmax and layer_norm."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...floats.formats import Array
from ...intervals.functions import largest
from ...intervals.interval import Interval, joined
from ...intervals.sums import mean, running_total, total
from ...ops import softmax
from ...ops.attributes import Real
from ...ops.geometry.axes import around_axis, kept_shape
from ...ops.norms import Epsilon, Moments
from ...tensors.specs import Shape
from .base import (
    AlongAxis,
    Call,
    OverAxes,
    Rule,
    Shapes,
    broadcast_shape,
    require,
    require_axes,
    split_before_axes,
    split_before_axis,
)


class VarianceAttributes(OverAxes):
    correction: Real = 0


class NormAttributes(OverAxes):
    epsilon: Epsilon


def _reduced(shapes: Shapes, attrs: OverAxes) -> Shape:
    require_axes(shapes[0], *attrs.axes)
    return kept_shape(shapes[0], attrs.axes)


def _like_first(shapes: Shapes, attrs: Any) -> Shape:
    require_axes(shapes[0], *(attrs.axes if isinstance(attrs, OverAxes) else [attrs.axis]))
    require(broadcast_shape(shapes) == shapes[0], f"The other args do not broadcast to {list(shapes[0])}.")
    return shapes[0]


def _all_alike(shapes: Shapes, attrs: Any) -> Shape:
    require(len(set(shapes)) == 1, f"The args differ in shape: {list(shapes[0])} and {list(shapes[-1])}.")
    return _like_first(shapes, attrs)


def _cumprod(call: Call, x: Interval) -> Interval:
    """Every order makes as many roundings, so the one that doubles its reach at each step stands for all."""
    axis, precision = call.attrs.axis, call.precision
    value = replace(x.rounded, precision=replace(precision, stage=precision.accumulator))
    if precision.is_reference:
        return replace(x.rounded.moved(lambda values: values.cumprod(axis)), unrounded=True)
    growth = np.fmax(abs(value).high, 1).cumprod(axis)

    def part(chosen: slice) -> Interval:
        return value.moved(lambda values: values[(slice(None),) * axis + (chosen,)])

    for reach in (2**power for power in range((x.shape[axis] - 1).bit_length())):
        products = (part(slice(reach, None)) * part(slice(-reach))).blurred()
        value = joined([part(slice(reach)), products], partial(np.concatenate, axis=axis))
    # In another order a product may underflow, or overflow, before the factors that would have brought it back.
    lost = precision.work.smallest_normal if precision.flushes else precision.underflow(precision.accumulator)
    error: Array = np.where(growth > precision.ceiling, np.inf, x.shape[axis] * lost * growth)
    low, high = np.fmin(value.low - error, value.low), np.fmax(value.high + error, value.high)
    return Interval(low, high, precision, value.maybe_nan, unrounded=True).or_nan(np.isinf(error))


def _variance(call: Call, x: Interval) -> Interval:
    variance = Moments(x, 0, centres=True, axes=call.attrs.axes).variance
    terms = math.prod(x.shape[axis] for axis in call.attrs.axes)
    if not call.attrs.correction:
        return variance
    return variance * float(np.divide(terms, max(terms - call.attrs.correction, 0)))


def _along_rows(formula: Callable[..., Interval]) -> Callable[..., Interval]:
    """Takes one of softmax's formulas, which see their operands as [rows, the axis, everything after it]."""

    def evaluate(call: Call, *operands: Interval) -> Interval:
        shape = around_axis(call.shape, call.attrs.axis)
        return formula(*(operand.rounded.reshape(shape) for operand in operands)).reshape(call.shape)

    return evaluate


def _moments(call: Call, x: Interval) -> Moments:
    return Moments(x, call.attrs.epsilon, centres=True, axes=call.attrs.axes)


def _over_axes(name: str, evaluate: Callable[..., Interval], **fields: Any) -> Rule:
    defaults: dict[str, Any] = {
        "operands": "x",
        "attributes": OverAxes,
        "shape": _reduced,
        "split": split_before_axes,
        "sums": True,
    }
    return Rule(name=name, evaluate=evaluate, **defaults | fields)


def _along_axis(name: str, operands: str, evaluate: Callable[..., Interval], **fields: Any) -> Rule:
    return Rule(name, operands, evaluate, AlongAxis, _all_alike, split_before_axis, sums=True, **fields)


_SOFTMAX = {"exponentiates": True, "lossy_form": softmax.LOSSY_FORM}
_NORM = {"attributes": NormAttributes, "shape": _like_first}

RULES = [
    _over_axes("sum", lambda call, x: total(x, call.attrs.axes), gives="number"),
    _over_axes("mean", lambda call, x: mean(x, call.attrs.axes)),
    _over_axes("max", lambda call, x: largest(x, call.attrs.axes), gives="any", sums=False),
    _over_axes("min", lambda call, x: -largest(-x, call.attrs.axes), gives="any", sums=False),
    _over_axes("variance", _variance, attributes=VarianceAttributes),
    _along_axis("cumsum", "x", lambda call, x: running_total(x, call.attrs.axis), gives="number"),
    _along_axis("cumprod", "x", _cumprod),
    _along_axis("softmax", "x", _along_rows(softmax.softmax), **_SOFTMAX),
    _along_axis("log_softmax", "x", _along_rows(softmax.log_softmax), **_SOFTMAX),
    _over_axes(
        "layer_norm", lambda call, x, *rest: _moments(call, x).output(*rest), operands="x scale? bias?", **_NORM
    ),
    _over_axes(
        "layer_norm_gradient",
        lambda call, x, upstream: _moments(call, x).gradient(upstream),
        operands="x upstream",
        attributes=NormAttributes,
        shape=_all_alike,
    ),
]
