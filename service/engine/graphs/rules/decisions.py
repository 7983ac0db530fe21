"""Comparisons, selections and roundings to whole numbers. Where intervals leave one open, it gives both outcomes.

A boolean is an interval too: [0, 0], [1, 1], or [0, 1] where it may be either.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...floats.formats import Array
from ...intervals.choices import hull
from ...intervals.interval import Interval
from .base import Call, Rule


def _outcome(call: Call, must: Array, may: Array, *operands: Interval) -> Interval:
    """Takes where a comparison of numbers must hold and where it may. Beside a NaN it does not."""
    for operand in operands:
        must = must & ~operand.allows_nan
    return call.decided(must, may)


def _less(call: Call, x: Interval, y: Interval) -> Interval:
    return _outcome(call, x.high < y.low, x.low < y.high, x, y)


def _less_equal(call: Call, x: Interval, y: Interval) -> Interval:
    return _outcome(call, x.high <= y.low, x.low <= y.high, x, y)


def _equal(call: Call, x: Interval, y: Interval) -> Interval:
    must = ~np.isnan(x.low) if x is y else (x.low == y.high) & (x.high == y.low)
    return _outcome(call, must, (x.low <= y.high) & (y.low <= x.high), x, y)


def _not_equal(call: Call, x: Interval, y: Interval) -> Interval:
    equal = _equal(call, x, y)
    return call.exactly(1 - equal.high, 1 - equal.low)


def is_nonzero(call: Call, x: Interval) -> Interval:
    return _not_equal(call, x, call.exactly(np.zeros(())))


def _where(call: Call, condition: Interval, chosen: Interval, otherwise: Interval) -> Interval:
    if call.precision.is_reference:
        value = np.where(condition.low != 0, chosen.low, otherwise.low)
        return Interval(value, value, call.precision, unrounded=chosen.unrounded or otherwise.unrounded)
    return hull([(chosen, condition.high != 0), (otherwise, condition.low == 0)])


def whole(call: Call, x: Interval, function: Callable[[Array], Array]) -> Interval:
    """Gives an exact function of x that never decreases and has steps, such as floor."""
    x = x.rounded
    low, high = function(x.low), function(x.high)
    result = call.decided(low, high)
    if call.precision.branches and call.precision.branches.replays:
        # A rounding carries a value across one step. What lies further is allowed only by the width of its interval.
        result = call.exactly(np.clip(result.low, low - 1, low), np.clip(result.high, high, high + 1))
    return result if x.maybe_nan is None else result.or_nan(x.maybe_nan)


def _sign(call: Call, x: Interval) -> Interval:
    """The sign of NaN is 0 in PyTorch, and NaN in NumPy."""
    value = whole(call, x, np.sign)
    if call.precision.is_reference:
        return call.exactly(np.nan_to_num(value.low))
    return hull([(value, np.True_), (call.exactly(np.zeros(())), value.allows_nan)])


_ROUNDINGS: dict[str, np.ufunc] = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.rint}

RULES = [
    Rule("less", "x y", _less, gives="bool"),
    Rule("less_equal", "x y", _less_equal, gives="bool"),
    Rule("equal", "x y", _equal, gives="bool"),
    Rule("not_equal", "x y", _not_equal, gives="bool"),
    Rule("where", "condition x y", _where, gives="any"),
    Rule("sign", "x", _sign, gives="number"),
    *(Rule(name, "x", partial(whole, function=function)) for name, function in _ROUNDINGS.items()),
]
