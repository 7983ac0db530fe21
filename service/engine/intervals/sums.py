"""Sums and dot products of intervals, in any order of summation.

Whatever the order, no partial sum is larger than the sum of the positive terms or that of the negative ones. Each
addition errs by one roundoff of that peak. Where all terms are multiples of one power of two and the peak is small
enough, every partial sum is exact and the radius is zero.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ..floats.formats import FLOAT32, FLOAT64, Array
from .choices import forms
from .exact_sums import reference_sum
from .interval import Interval
from .narrow_sums import NarrowSum, stalled
from .precision import Precision
from .probable_sums import SHORTEST, probable_error

Linear = Callable[[Array], Array]
"""Adds up chosen elements of its argument, each with weight 1."""
Bilinear = Callable[[Array, Array], Array]
"""Adds up products of chosen elements of its two arguments."""
Count = int | Array

_QUANTUM_SAMPLE = 256
# A running mean rounds x - mean, a reciprocal (2 ulps and its own rounding) and their product at every step.
_RUNNING_MEAN_ROUNDOFFS = 7


def total(x: Interval, axes: tuple[int, ...]) -> Interval:
    """Gives the sum of x over some axes, which are kept with length 1."""
    return summed(x, _over(axes, x.precision), math.prod(x.shape[axis] for axis in axes))


def running_total(x: Interval, axis: int) -> Interval:
    """Gives at each place along an axis the sum of x up to there."""
    terms = np.arange(1, x.shape[axis] + 1).reshape((-1,) + (1,) * (len(x.shape) - axis - 1))
    return summed(x, lambda values: values.cumsum(axis), terms)


@forms
def total_or_product_with_ones(x: Interval, axes: tuple[int, ...]) -> Iterator[Interval]:
    """Gives the sum over some axes, computed plainly or as a dot product with ones.

    Libraries compute a bias's gradient the second way, on the matrix unit beside that of the weights.
    """
    yield total(x, axes)
    terms = math.prod(x.shape[axis] for axis in axes)
    yield dot(x, x.lift(1), lambda values, one: np.asarray(values.sum(axes, keepdims=True) * one), terms)


def mean(x: Interval, axes: tuple[int, ...]) -> Interval:
    """Gives the mean of x over some axes, which are kept with length 1."""
    terms = math.prod(x.shape[axis] for axis in axes)
    return averaged(x, _over(axes, x.precision), terms, terms)


def sum_to_shape(x: Interval, shape: tuple[int, ...]) -> Interval:
    """Gives x summed over the axes along which `shape` was broadcast, as a gradient must be."""
    padded = (1,) * (len(x.shape) - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(padded) if length != x.shape[axis])
    return (total(x, axes) if axes else x).reshape(shape)


def scattered(x: Interval, targets: Array, height: int) -> Interval:
    """Gives `height` rows of zeros, with each row of x added to the row that `targets` names."""

    def add_up(rows: Array) -> Array:
        sums = np.zeros((height, *rows.shape[1:]))
        np.add.at(sums, targets, rows)
        return sums

    return summed(x, add_up, np.bincount(targets, minlength=height).reshape((height,) + (1,) * (len(x.shape) - 1)))


def _over(axes: tuple[int, ...], precision: Precision) -> Linear:
    if precision.is_reference and precision.accumulator:
        return NarrowSum(axes, precision.accumulator, precision.lanes)
    return lambda values: values.sum(axes, keepdims=True)


def summed(x: Interval, add_up: Linear, terms: Count) -> Interval:
    """Gives the sums that `add_up` makes of x. `terms` is how many elements each sum takes."""
    # The last addition's rounding stays owed, so a sum of two must be correctly rounded.
    return _summed(x, add_up, terms, np.maximum(terms - 2, 0), may_be_exact=True)


def averaged(x: Interval, add_up: Linear, terms: Count, divisor: Count) -> Interval:
    """Gives the sums that `add_up` makes of x, each of `terms` elements, over `divisor`.

    A kernel may sum and divide in either order, or keep a running mean, which is inexact even on small integers.
    """
    if x.precision.work is FLOAT64 and not x.precision.is_reference:
        # The reference's own mean is a plain sum and a division.
        return summed(x, add_up, terms) / np.asarray(divisor)
    extra = _RUNNING_MEAN_ROUNDOFFS * (1 + np.log(np.maximum(terms, 1))) * x.precision.roundoff(None)
    # Dividing first rounds each term, unless the divisor is a power of two.
    extra = extra + np.where(np.frexp(divisor)[0] == 0.5, 0, x.precision.roundoff(x.precision.stage))
    result = _summed(x, add_up, terms, terms, may_be_exact=False, extra=extra) / np.asarray(divisor)
    # An infinity makes a running mean NaN.
    return result if x.precision.is_reference else result.or_nan(np.isinf(result.low) | np.isinf(result.high))


def _summed(
    x: Interval, add_up: Linear, terms: Count, additions: Count, may_be_exact: bool, extra: float | Array = 0
) -> Interval:
    """Gives the sums, of which `additions` steps round. `extra` is more error, for each unit of the terms' size."""
    x, precision = x.rounded, x.precision
    if precision.is_reference:
        value = _value(add_up, terms, [x.low], precision)
        return Interval(value, value, precision, unrounded=True)

    def bounds(addends: Array) -> tuple[Array, Array]:
        value, size = _value(add_up, terms, [addends], precision), add_up(np.abs(addends))
        peak = (size + np.abs(value)) / 2
        error = _drift(additions, precision.roundoff(precision.accumulator), peak, value, precision)
        if _takes_probable_error(terms, size, value, precision):
            # The terms of an interval may each lie anywhere in it, and so may the partial sums.
            start = 0.0 if x.is_point else add_up(x.high - x.low)
            error = np.fmin(error, probable_error(add_up, [addends], terms, value, start, precision))
        error = error + extra * size
        if may_be_exact and not precision.is_ideal:
            error = np.where(_is_exact(peak, precision, [addends]), 0.0, error)
        if precision.flushes:
            error = error + np.minimum(additions * FLOAT32.smallest_normal, size)
        return _spread(value, size, error, precision)

    # Rounding keeps order, so the lowest terms give the lowest sum.
    low, high = bounds(x.low)
    if not x.is_point:
        high = bounds(x.high)[1]
    return _result(low, high, precision, None if x.maybe_nan is None else add_up(_nan_marks(x)) > 0)


def _value(add_up: Callable[..., Array], terms: Count, factors: list[Array], precision: Precision) -> Array:
    """Gives the sums themselves: true ones for the reference, and what a narrow accumulator gives in a simulation."""
    if not precision.is_reference and not precision.is_ideal:
        return add_up(*factors)  # The error that is added to it dwarfs float64's own.
    if not precision.accumulator:
        return reference_sum(add_up, int(np.max(terms, initial=0)), *factors)
    if isinstance(add_up, NarrowSum):
        return add_up(*factors)
    nonzero_terms = add_up(*((factor != 0).astype(np.float64) for factor in factors))
    return stalled(add_up(*factors), nonzero_terms, precision.accumulator)


def _takes_probable_error(terms: Count, size: Array, value: Array, precision: Precision) -> bool:
    """Says whether the probable error applies: to long float32 sums with terms of both signs.

    Terms of one sign have no order that is much better than the worst.
    """
    if not precision.probable_errors or precision.accumulator or np.max(terms, initial=0) < SHORTEST:
        return False
    return bool((size > np.abs(value)).any())


def dot(x: Interval, y: Interval, multiply: Bilinear, terms: Count, carried: Sequence[Interval] = ()) -> Interval:
    """Gives the sums of products that `multiply` makes of x and y, each of `terms` products.

    The products stay in the working format: no matrix unit rounds them to 16 bits.

    `carried` is what the caller adds afterwards, such as a bias. It counts towards the error here, because a kernel may
    start its accumulator with it.
    """
    x, y, precision = x.rounded, y.rounded, x.precision
    (x_middle, x_radius), (y_middle, y_radius) = _middle_and_radius(x), _middle_and_radius(y)
    value = _value(multiply, terms, [x_middle, y_middle], precision)
    if precision.is_reference:
        return Interval(value, value, precision, unrounded=True)
    x_size, y_size = np.abs(x_middle), np.abs(y_middle)
    size = multiply(x_size, y_size)
    inherited: float | Array = 0.0
    if x_radius is not None:
        inherited = inherited + multiply(x_radius, y_size if y_radius is None else y_size + y_radius)
    if y_radius is not None:
        inherited = inherited + multiply(x_size, y_radius)
    starts = [np.nan_to_num(end, posinf=0, neginf=0) for addend in carried for end in addend.ends]
    offset = reduce(np.add, [inherited, *map(np.abs, starts)])
    peak = offset + (size + np.abs(value)) / 2

    roundoff = precision.roundoff(precision.accumulator)
    # Tensor cores truncate as they accumulate, which doubles the error of each addition.
    error = _drift(terms, roundoff + precision.roundoff(None), peak, value, precision)
    if _takes_probable_error(terms, size, value, precision):
        error = np.fmin(error, probable_error(multiply, [x_middle, y_middle], terms, value, offset, precision))
    size = size + inherited
    error = error + roundoff * size
    lost = FLOAT32.smallest_normal if precision.flushes else precision.underflow(precision.accumulator)
    error += np.minimum(2 * terms * lost, size)
    if x.is_point and y.is_point and not precision.is_ideal:
        error = np.where(_is_exact(peak, precision, [x_middle, y_middle], starts), 0.0, error)
    low, high = _spread(value, size, error + inherited, precision)

    def takes(x_marks: Array, y_marks: Array) -> Array:
        """Gives where a sum takes a marked element of either factor."""
        x_marks, y_marks = np.broadcast_to(x_marks, x.shape) + 0.0, np.broadcast_to(y_marks, y.shape) + 0.0
        return np.asarray(multiply(x_marks, np.ones(y.shape)) + multiply(np.ones(x.shape), y_marks) > 0)

    maybe_nan = None
    if x.maybe_nan is not None or y.maybe_nan is not None:
        maybe_nan = takes(_nan_marks(x), _nan_marks(y))
    if _unbounded(x).any() or _unbounded(y).any():
        is_unknown = takes(_unbounded(x), _unbounded(y))
        low, high = np.where(is_unknown, -np.inf, low), np.where(is_unknown, np.inf, high)
    return _result(low, high, precision, maybe_nan)


def _drift(additions: Count, roundoff: float, peak: Array, value: Array, precision: Precision) -> Array:
    """Gives the compounded error of so many additions, whose partial sums are no larger than `peak`.

    Jeannerod and Rump's linear bound holds where compounding explodes.
    """
    if precision.errors_cancel:
        steps = np.sqrt(np.maximum(additions, 1))
        return np.asarray(steps * roundoff * np.minimum(peak, np.abs(value) + 4 * peak / steps))
    linear = additions * roundoff
    return np.asarray(np.minimum(np.expm1(linear), 2 * linear) * peak)


def _spread(value: Array, size: Array, error: Array, precision: Precision) -> tuple[Array, Array]:
    """Takes sums, their terms' total size and their error, and gives the low and the high end.

    Terms of one sign cannot give the other, and a partial sum may overflow.
    """
    low, high = value - error, value + error
    if precision.accumulator or precision.flushes:
        low, high = (
            np.where(size == value, np.maximum(low, 0), low),
            np.where(size == -value, np.minimum(high, 0), high),
        )
    if (size <= precision.ceiling / 2).all():
        return low, high
    # Only the terms of one sign can take a partial sum to that sign's infinity.
    growth = 1 + np.nan_to_num(2 * error / (size + np.abs(value)))
    low = np.where((size - value) / 2 * growth > precision.ceiling, -np.inf, low)
    high = np.where((size + value) / 2 * growth > precision.ceiling, np.inf, high)
    return np.where(np.isfinite(value), low, value), np.where(np.isfinite(value), high, value)


def _result(low: Array, high: Array, precision: Precision, maybe_nan: Array | None) -> Interval:
    if np.array_equal(low, high):
        high = low
    result = Interval(low, high, precision, maybe_nan, unrounded=True)
    if not np.isfinite(high - low).all():
        may_meet_infinities = np.isnan(low) | np.isnan(high) | ((low == -np.inf) & (high == np.inf))
        result = replace(result, low=np.fmin(low, high), high=np.fmax(low, high)).or_nan(may_meet_infinities)
    # A narrow accumulator rounds the last addition too, even on the way to a float32 output.
    return result.rounded if precision.accumulator else result


def _is_exact(peak: Array, precision: Precision, factors: list[Array], starts: Sequence[Array] = ()) -> Array:
    """Gives where every partial sum of the products of these factors fits the accumulator without rounding."""
    accumulator = precision.accumulator or precision.work
    smallest = FLOAT32.smallest_normal if precision.flushes else accumulator.smallest_subnormal

    def fits(samples: list[Array]) -> Array:
        quantum = min([math.prod(map(_quantum, samples)), *map(_quantum, starts)])
        return np.asarray((peak <= quantum * 2.0**accumulator.precision) & (quantum >= smallest))

    # A few elements have a quantum no finer than the whole, and on ordinary data they already settle it.
    hope = fits([factor.flat[:_QUANTUM_SAMPLE] for factor in factors])
    return fits(factors) if hope.any() else hope


def _quantum(values: Array) -> float:
    """Gives the largest power of two that divides every finite value."""
    fractions, exponents = np.frexp(values[np.isfinite(values) & (values != 0)])
    significands = np.ldexp(fractions, 53).astype(np.int64)
    return float(np.ldexp((significands & -significands).astype(np.float64), exponents - 53).min(initial=1e150))


def _middle_and_radius(x: Interval) -> tuple[Array, Array | None]:
    if x.is_point:
        return x.low, None
    is_bounded = np.isfinite(x.high - x.low)
    middle = np.where(is_bounded, (x.low + x.high) / 2, np.where(_unbounded(x), 0.0, x.low))
    return middle, np.where(is_bounded, (x.high - x.low) / 2, 0.0)


def _unbounded(x: Interval) -> Array:
    return np.asarray(False if x.is_point else x.high - x.low == np.inf)


def _nan_marks(x: Interval) -> Array:
    return np.broadcast_to(0.0 if x.maybe_nan is None else x.maybe_nan.astype(np.float64), x.shape)
