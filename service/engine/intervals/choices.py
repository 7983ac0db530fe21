"""Choices: between algebraic forms, between branches, and at kinks. Each gives the hull of what it allows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce, wraps
from typing import ParamSpec

import numpy as np

from ..floats.formats import Array
from .interval import Interval, Operand

Parameters = ParamSpec("Parameters")
_EVERYWHERE = np.True_


def forms(formula: Callable[Parameters, Iterator[Interval]]) -> Callable[Parameters, Interval]:
    """Takes a generator of the forms that careful kernels use, and gives a function that returns their hull.

    The reference is the first form alone, so that one must be free of cancellation that float64 would feel.
    """

    @wraps(formula)
    def any_form(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Interval:
        listed = formula(*args, **kwargs)
        first = next(listed)
        if first.precision.is_reference:
            return first
        if first.precision.is_ideal:
            # Without roundings the others differ from it only by float64's own error, or by a kink of their own.
            return hull([(first, _EVERYWHERE), *((form, form.low < form.high) for form in listed)])
        return hull([(form, _EVERYWHERE) for form in (first, *listed)])

    return any_form


def lossy(form: Callable[[Interval], Interval], x: Interval) -> Iterator[Interval]:
    """Yields `form(x)` if the precision counts forms that kernels ship though they lose accuracy.

    Such a form is sound in float32, and rounding to 16 bits inside it would leave nothing to judge.
    """
    precision = x.precision
    if precision.lossy_forms == "staged":
        yield form(x)
    elif precision.lossy_forms == "unstaged":
        value = form(replace(x.rounded, precision=replace(precision, stage=None)))
        yield replace(value, precision=precision)


def hull(choices: Sequence[tuple[Interval, Array | np.bool_]]) -> Interval:
    """Takes pairs of an interval and a mask, and gives the smallest interval that holds them all.

    Each choice counts where its mask is true. Where none does, the result is NaN.
    """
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
    """Gives `chosen` where `condition` holds, and `otherwise` elsewhere.

    The condition must be exact, such as an id or an input's class. Use `compare` for a value that is rounded.
    """
    other = chosen.lift(otherwise)
    if chosen.precision.is_reference:
        value = np.where(condition, chosen.low, other.low)
        return Interval(value, value, chosen.precision)
    return hull([(chosen, condition), (other if isinstance(otherwise, Interval) else other.rounded, ~condition)])


def or_limit(value: Interval, limit: Operand, condition: Array) -> Interval:
    """Gives `value`, widened to hold `limit` where `condition` holds.

    It is for an infinite input that makes the formula NaN, though the function has a limit there.
    """
    if value.precision.is_reference or not condition.any():
        return value
    return hull([(value, _EVERYWHERE), (value.lift(limit), condition)])


def compare(x: Interval, threshold: Operand, below: Operand, above: Operand) -> Interval:
    """Gives `above` where x > threshold, and `below` elsewhere.

    At a tie it gives anything between the two, and NaN where x or the threshold is NaN.
    """
    return _branch(x, threshold, below, above, nan_takes_either=False)


def piecewise_slope(x: Interval, threshold: Operand, below: Operand, above: Operand) -> Interval:
    """Gives the derivative that is `above` where x > threshold, and `below` elsewhere.

    Unlike in `compare`, a NaN gives NaN, either side, or zero from a kernel that tests for both sides.
    """
    return _branch(x, threshold, below, above, nan_takes_either=True)


def _branch(x: Interval, threshold: Operand, below: Operand, above: Operand, nan_takes_either: bool) -> Interval:
    x, limit = x.rounded, x.lift(threshold).rounded
    lower, upper = (branch if isinstance(branch, Interval) else x.lift(branch).rounded for branch in (below, above))
    may_be_below = x.low <= limit.high
    if x.precision.is_reference:
        value = np.where(may_be_below, lower.low, np.where(x.low > limit.low, upper.low, np.nan))
        return Interval(value, value, x.precision)
    may_be_above, may_be_nan = x.high >= limit.low, x.allows_nan | limit.allows_nan
    neither = []
    if nan_takes_either and may_be_nan.any():
        may_be_below, may_be_above = may_be_below | may_be_nan, may_be_above | may_be_nan
        neither = [(x.lift(0).rounded, may_be_nan)]
    if x.precision.branches:
        may_be_below, may_be_above = x.precision.branches.take(may_be_below, may_be_above)
    result = hull([(lower, may_be_below), (upper, may_be_above), *neither])
    return result.or_nan(np.broadcast_to(may_be_nan, result.shape))


def gated(upstream: Interval, slope: Interval) -> Interval:
    """Gives `upstream * slope`, for a slope that a branch sets to zero.

    A kernel selects and gives zero there, or multiplies by masks, which may make NaN of an infinite upstream gradient.
    """
    product = upstream * slope
    is_finite = np.isfinite(upstream.low) & np.isfinite(upstream.high)
    if is_finite.all():
        return product
    is_dropped = ~is_finite & (slope.low <= 0) & (slope.high >= 0)
    if product.precision.is_reference:
        return where(is_dropped, product.lift(0), product)
    return or_limit(product, 0, is_dropped).or_nan(np.broadcast_to(~is_finite, product.shape))


def may_be_largest(values: Array, axes: tuple[int, ...]) -> Array:
    """Gives where a maximum over some axes may come from. Beside a NaN that is anywhere."""
    peak = values.max(axes, keepdims=True)
    return np.asarray((values == peak) | np.isnan(peak))


def share_of_maximum(candidates: Interval, axes: tuple[int, ...], is_real: Array | bool = True) -> Interval:
    """Takes exact values, and gives the derivative of their maximum over some axes: 1 at the largest.

    Tied ones may each take any share. Candidates that are not `is_real` are padding of -inf, and get nothing even where
    all others are -inf too.
    """
    values, precision = candidates.low, candidates.precision
    is_largest = may_be_largest(values, axes) & is_real
    is_spoilt = is_largest & np.isnan(values).any(axes, keepdims=True)
    ties = is_largest.sum(axes, keepdims=True)
    if precision.is_reference:
        even_share = np.where(is_spoilt, np.nan, is_largest / ties)
        return Interval(even_share, even_share, precision)
    is_alone = is_largest & (ties == 1) & ~is_spoilt
    return Interval(is_alone.astype(np.float64), is_largest.astype(np.float64), precision).or_nan(is_spoilt)
