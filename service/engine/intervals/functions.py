"""Library functions of intervals."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..floats.formats import Array
from . import accuracy
from .accuracy import Accuracy
from .interval import Interval, Operand, any_nan


def increasing(x: Interval, function: Callable[[Array], Array], error: Accuracy, domain: float = -np.inf) -> Interval:
    """Gives the interval of `function(x)`, widened by a library's `error`.

    The function must never decrease, and is NaN below `domain`.
    """
    x = x.rounded
    high = np.asarray(function(x.high))
    if x.precision.is_reference:
        return Interval(high, high, x.precision, unrounded=True)
    high_error = error.bound(x.high, high, x.precision)
    if x.is_point:
        return Interval(high - high_error, high + high_error, x.precision, x.maybe_nan, unrounded=True)
    leaves_domain = (x.low < domain) & (x.high >= domain)
    start = np.where(leaves_domain, domain, x.low)
    low = function(start)
    low = low - error.bound(start, low, x.precision)
    return Interval(low, high + high_error, x.precision, x.maybe_nan, unrounded=True).or_nan(leaves_domain)


def _not_negative(x: Interval) -> Interval:
    return x if x.precision.is_reference else replace(x, low=np.maximum(x.low, 0.0))


def exp(x: Interval) -> Interval:
    return _not_negative(increasing(x, np.exp, accuracy.EXP))


def expm1(x: Interval) -> Interval:
    return increasing(x, np.expm1, accuracy.EXPM1)


def log(x: Interval) -> Interval:
    return increasing(x, np.log, accuracy.LOG, domain=0)


def log1p(x: Interval) -> Interval:
    return increasing(x, np.log1p, accuracy.LOG1P, domain=-1)


def sqrt(x: Interval) -> Interval:
    return increasing(x, np.sqrt, accuracy.SQRT, domain=0)


def tanh(x: Interval) -> Interval:
    return increasing(x, np.tanh, accuracy.TANH)


def erf(x: Interval) -> Interval:
    from scipy import special  # A fifth of a second to import, and the server never needs it.

    return increasing(x, special.erf, accuracy.ERF)


def erfc(x: Interval) -> Interval:
    from scipy import special

    return _not_negative(increasing(-x, lambda negated: special.erfc(-negated), accuracy.ERFC))


def maximum(x: Interval, other: Operand) -> Interval:
    """Gives the larger of two operands, element by element, or NaN where either is.

    It rounds nothing itself, so a rounding that either side owes passes through.
    """
    y = other if isinstance(other, Interval) else x.lift(other).rounded
    low = np.maximum(x.low, y.low)
    high = low if x.is_point and y.is_point else np.maximum(x.high, y.high)
    return Interval(low, high, x.precision, any_nan(x.maybe_nan, y.maybe_nan), x.unrounded or y.unrounded)


def minimum(x: Interval, other: Operand) -> Interval:
    return -maximum(-x, -other)


def largest(x: Interval, axes: tuple[int, ...]) -> Interval:
    """Gives the maximum over some axes, which are kept with length 1. NaN propagates."""
    return x.moved(lambda values: values.max(axes, keepdims=True))
