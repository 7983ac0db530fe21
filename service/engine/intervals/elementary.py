"""More library functions of intervals: powers, other bases, and the circular and hyperbolic functions."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..floats.formats import Array
from . import accuracy
from .choices import forms, hull
from .functions import exp, increasing, log, sqrt
from .interval import Interval, any_nan

OF_ONE_ARGUMENT = (
    "rsqrt", "exp2", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan",
    "sinh", "cosh", "asinh", "acosh", "atanh",
)  # fmt: skip


def rsqrt(x: Interval) -> Interval:
    """Gives 1 / sqrt(x), whose error covers that of a library's own rsqrt."""
    return sqrt(x).reciprocal()


@forms
def exp2(x: Interval) -> Iterator[Interval]:
    yield increasing(x, np.exp2, accuracy.EXP).at_least(0)
    yield _in_float32(lambda x: exp(x * math.log(2)), x)


@forms
def log2(x: Interval) -> Iterator[Interval]:
    yield increasing(x, np.log2, accuracy.ELEMENTARY, domain=0)
    yield _in_float32(lambda x: log(x) / math.log(2), x)


@forms
def log10(x: Interval) -> Iterator[Interval]:
    yield increasing(x, np.log10, accuracy.ELEMENTARY, domain=0)
    yield _in_float32(lambda x: log(x) / math.log(10), x)


def _in_float32(form: Callable[[Interval], Interval], x: Interval) -> Interval:
    """Gives `form(x)` with no 16-bit rounding inside it."""
    return replace(form(replace(x.rounded, precision=replace(x.precision, stage=None))), precision=x.precision)


def _wave(x: Interval, function: Callable[[Array], Array], crest: float) -> Interval:
    """Gives sin or cos, which is 1 at `crest`."""
    x = x.rounded
    first = np.asarray(function(x.low))
    if x.precision.is_reference:
        return Interval(first, first, x.precision, unrounded=True)
    low, high = first, first
    if not x.is_point:
        last = function(x.high)
        low = np.where(_passes(x, crest + math.pi, 2 * math.pi), -1, np.fmin(first, last))
        high = np.where(_passes(x, crest, 2 * math.pi), 1, np.fmax(first, last))
    error = np.maximum(*(accuracy.SINE.bound(x.low, end, x.precision) for end in (low, high)))
    result = Interval(low - error, high + error, x.precision, x.maybe_nan, unrounded=True)
    return result.or_nan(np.isinf(x.low) | np.isinf(x.high))


def _passes(x: Interval, place: float, period: float) -> Array:
    """Gives where an interval may hold `place` plus a multiple of the period."""
    slack = 2.0**-50 * (1 + abs(x).high)
    holds = np.floor((x.high + slack - place) / period) >= np.ceil((x.low - slack - place) / period)
    return np.asarray((holds | np.isinf(slack)) & (x.low < x.high))


def sin(x: Interval) -> Interval:
    return _wave(x, np.sin, crest=math.pi / 2)


def cos(x: Interval) -> Interval:
    return _wave(x, np.cos, crest=0)


def tan(x: Interval) -> Interval:
    value = increasing(x, np.tan, accuracy.ELEMENTARY)
    if x.precision.is_reference:
        return value
    has_pole = _passes(x.rounded, math.pi / 2, math.pi)
    value = replace(value, low=np.where(has_pole, -np.inf, value.low), high=np.where(has_pole, np.inf, value.high))
    return value.or_nan(np.isinf(abs(x.rounded).high))


def _within_one(x: Interval, function: Callable[[Array], Array]) -> Interval:
    """Gives a function that never decreases, and is NaN outside [-1, 1]."""
    x = x.rounded
    leaves_domain = (x.high > 1) & (x.low <= 1)
    if leaves_domain.any():
        x = replace(x, high=np.where(leaves_domain, 1, x.high)).or_nan(leaves_domain)
    return increasing(x, function, accuracy.ELEMENTARY, domain=-1)


def asin(x: Interval) -> Interval:
    return _within_one(x, np.arcsin)


def acos(x: Interval) -> Interval:
    return _within_one(-x, lambda negated: np.arccos(-negated))


def atanh(x: Interval) -> Interval:
    return _within_one(x, np.arctanh)


def atan(x: Interval) -> Interval:
    return increasing(x, np.arctan, accuracy.ELEMENTARY)


def _half_of_exp(x: Interval, function: Callable[[Array], Array]) -> Interval:
    """Gives sinh or cosh. A library that halves exp(|x|) overflows a little before the function does."""
    value = increasing(x, function, accuracy.EXP)
    if x.precision.is_reference:
        return value
    limit = x.precision.ceiling / 4
    low, high = np.where(value.low < -limit, -np.inf, value.low), np.where(value.high > limit, np.inf, value.high)
    return replace(value, low=low, high=high)


def sinh(x: Interval) -> Interval:
    return _half_of_exp(x, np.sinh)


def cosh(x: Interval) -> Interval:
    return _half_of_exp(abs(x), np.cosh)


def asinh(x: Interval) -> Interval:
    return increasing(x, np.arcsinh, accuracy.ELEMENTARY)


def acosh(x: Interval) -> Interval:
    return increasing(x, np.arccosh, accuracy.ELEMENTARY, domain=1)


def power(x: Interval, y: Interval) -> Interval:
    """Gives x to the power of y. A negative x gives NaN unless y is a whole number."""
    x, y = x.rounded, y.rounded
    if x.precision.is_reference:
        true = np.asarray(np.power(x.low, y.low))
        return Interval(true, true, x.precision, unrounded=True)
    of_positive = _power_of_sizes(np.maximum(x.low, 0) + 0.0, np.abs(x.high), y, x)
    of_negative = _power_of_sizes(np.maximum(-x.high, 0) + 0.0, np.abs(x.low), y, x)
    first, last = np.ceil(y.low), np.floor(y.high)
    has_odd = (first < last) | ((first == last) & (first % 2 == 1))
    has_even = (first < last) | ((first == last) & (first % 2 != 1))
    has_even = has_even | (np.isinf(x.low) | (x.high >= 0)) & ~((y.low == y.high) & has_odd)
    is_negative = np.signbit(x.low) & ~np.isnan(x.low)
    value = hull(
        [(of_positive, ~(x.high < 0)), (of_negative, is_negative & has_even), (-of_negative, is_negative & has_odd)]
    )
    value = replace(value, maybe_nan=any_nan(value.maybe_nan, any_nan(x.maybe_nan, y.maybe_nan)))
    return value.or_nan((x.low < 0) & ((y.low != last) | (y.high != last)))


def _power_of_sizes(least: Array, most: Array, y: Interval, like: Interval) -> Interval:
    """y * log(x) is linear in each of its factors, so the extremes lie at the corners."""
    corners = np.broadcast_arrays(*(np.power(size, exponent) for size in (least, most) for exponent in y.ends))
    low, high = np.fmin.reduce(corners), np.fmax.reduce(corners)
    below, above = (accuracy.POWER.bound(np.log(end), end, like.precision) for end in (low, high))
    result = Interval(np.maximum(low - below, 0), high + above, like.precision, unrounded=True)
    return result.or_nan(np.asarray(np.isnan(corners).any(0)))
