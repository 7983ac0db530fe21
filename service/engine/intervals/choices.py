"""Choices: between algebraic forms, between branches, and at kinks. Each gives the hull of what it allows."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce, wraps
from typing import ParamSpec

import numpy as np

from ..floats.formats import Array
from .interval import Interval, Operand

Parameters = ParamSpec("Parameters")
_EVERYWHERE = np.True_


def forms(formula: Callable[Parameters, Iterator[Interval]]) -> Callable[Parameters, Interval]:
    """Decorates a generator of the forms that careful kernels use.

    The reference is the first form alone, so that one must be free of cancellation that float64 would feel.
    """

    @wraps(formula)
    def any_form(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Interval:
        listed = formula(*args, **kwargs)
        first = next(listed)
        return first if first.precision.is_reference else hull([(form, _EVERYWHERE) for form in (first, *listed)])

    return any_form


def hull(choices: Sequence[tuple[Interval, Array | np.bool_]]) -> Interval:
    """Each choice counts where its mask is true. Where none does, the result is NaN."""
    if len(choices) == 1 and choices[0][1] is _EVERYWHERE:
        return choices[0][0]
    lows, highs, nans = [], [], []
    for value, where in choices:
        lows.append(value.low if where is _EVERYWHERE else np.where(where, value.low, np.nan))
        highs.append(value.high if where is _EVERYWHERE else np.where(where, value.high, np.nan))
        if (is_nan := value.allows_nan).any():
            nans.append(is_nan & where)
    low, high = reduce(np.fmin, lows), reduce(np.fmax, highs)
    if all(value.is_point for value, _ in choices) and np.array_equal(low, high, equal_nan=True):
        high = low
    maybe_nan = reduce(np.logical_or, nans) if nans else None
    return Interval(low, high, choices[0][0].precision, maybe_nan, any(value.unrounded for value, _ in choices))


def where(condition: Array, chosen: Interval, otherwise: Operand) -> Interval:
    """A branch on something exact, such as an id or an input's class."""
    other = chosen.lift(otherwise)
    if chosen.precision.is_reference:
        value = np.where(condition, chosen.low, other.low)
        return Interval(value, value, chosen.precision)
    return hull([(chosen, condition), (other if isinstance(otherwise, Interval) else other.rounded, ~condition)])


def or_limit(value: Interval, limit: Operand, condition: Array) -> Interval:
    """Also accepts `limit` where an infinite input makes the formula NaN."""
    if value.precision.is_reference or not condition.any():
        return value
    return hull([(value, _EVERYWHERE), (value.lift(limit), condition)])


def compare(x: Interval, threshold: Operand, below: Operand, above: Operand) -> Interval:
    """`above` where x > threshold and `below` elsewhere. At a tie, anything between the two. NaN where either is."""
    x, limit = x.rounded, x.lift(threshold).rounded
    lower, upper = (branch if isinstance(branch, Interval) else x.lift(branch).rounded for branch in (below, above))
    may_be_below = x.low <= limit.high
    if x.precision.is_reference:
        value = np.where(may_be_below, lower.low, np.where(x.low > limit.low, upper.low, np.nan))
        return Interval(value, value, x.precision)
    result = hull([(lower, may_be_below), (upper, x.high >= limit.low)])
    return result if x.maybe_nan is None else result.or_nan(x.maybe_nan)


def share_of_maximum(candidates: Interval, axes: tuple[int, ...]) -> Interval:
    """The derivative of a maximum over exact values: 1 at the largest. Tied ones may each take any share."""
    values, precision = candidates.low, candidates.precision
    peak = values.max(axes, keepdims=True)
    is_largest = values == peak
    ties = is_largest.sum(axes, keepdims=True)
    if precision.is_reference:
        even_share = is_largest / ties  # NaN where the peak is.
        return Interval(even_share, even_share, precision)
    return Interval((is_largest & (ties == 1)).astype(np.float64), is_largest.astype(np.float64), precision)
