"""Intervals: every value that a step of a formula can take in a correct kernel.

Both ends are float64 and may be infinite. Both are NaN where the value is NaN for certain, and `maybe_nan` marks
where it may be NaN as well as a number. Callers silence NumPy's floating-point warnings.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from ..floats.formats import FLOAT32, FLOAT64, Array
from ..floats.rounding import round_nearest_even
from .accuracy import RECIPROCAL
from .precision import REFERENCE, Precision

Step = Callable[[Array, Array], Array]


@dataclass(frozen=True, eq=False)
class Interval:
    low: Array
    high: Array
    precision: Precision
    maybe_nan: Array | None = None
    unrounded: bool = False
    """The step's own rounding is still owed. The next step pays it, so that a formula's last one is never added."""

    __array_ufunc__ = None  # `array * interval` comes here, instead of looping over the array.

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @property
    def allows_nan(self) -> Array:
        """Gives where the value is NaN for certain, or may be."""
        is_nan: Array = np.isnan(self.low)
        return is_nan if self.maybe_nan is None else is_nan | self.maybe_nan

    def lift(self, other: "Operand") -> "Interval":
        """Takes a number, an array or an interval, and gives it as an interval.

        A plain number is a constant of the formula, which a kernel holds rounded like any intermediate.
        """
        if isinstance(other, Interval):
            return other
        value = np.asarray(other, np.float64)
        return Interval(value, value, self.precision, unrounded=True)

    def moved(self, move: Callable[[Array], Array]) -> "Interval":
        """Gives the interval after `move`, which only moves, repeats or picks elements, or pads with zeros."""
        low = move(self.low)
        maybe_nan = None if self.maybe_nan is None else move(np.broadcast_to(self.maybe_nan, self.shape))
        return Interval(low, low if self.is_point else move(self.high), self.precision, maybe_nan, self.unrounded)

    def reshape(self, shape: tuple[int, ...]) -> "Interval":
        return self.moved(lambda values: values.reshape(shape))

    def transposed(self, axes: tuple[int, ...]) -> "Interval":
        return self.moved(lambda values: values.transpose(axes))

    def broadcast(self, shape: tuple[int, ...]) -> "Interval":
        return self.moved(lambda values: np.broadcast_to(values, shape))

    def or_nan(self, where: Array) -> "Interval":
        """Gives the same interval, with NaN allowed too where the mask is true."""
        return replace(self, maybe_nan=any_nan(self.maybe_nan, where)) if np.any(where) else self

    def at_least(self, floor: float) -> "Interval":
        """Gives the interval cut off at `floor`, for a value that no rounding can take below it."""
        return self.moved_in_order(lambda values: np.maximum(values, floor) + 0.0)  # Adding zero turns -0 into 0.

    def moved_in_order(self, function: Callable[[Array], Array]) -> "Interval":
        """Gives the interval after an exact function that never decreases, such as a clamp.

        Such a function commutes with the rounding that is still owed.
        """
        low = function(self.low)
        high = low if self.is_point else function(self.high)
        return Interval(low, high, self.precision, self.maybe_nan, self.unrounded)

    @property
    def rounded(self) -> "Interval":
        """Gives the interval after the rounding that its step still owes."""
        if not self.unrounded or self.precision is REFERENCE or self.precision.is_ideal:
            return self  # Not cached: an interval that held itself would keep its arrays until the cycle collector ran.
        return self._after_rounding

    @cached_property
    def _after_rounding(self) -> "Interval":
        if self.precision.is_reference:
            value = round_nearest_even(self.low, self.precision.stage or FLOAT32).astype(np.float64)
            return Interval(value, value, self.precision)
        # A number that the format holds loses nothing. This is what makes small integers such sharp inputs.
        is_exact = self.low == self.high
        if is_exact.any():
            is_exact &= round_nearest_even(self.low, self.precision.stage or FLOAT32) == self.low
            if is_exact.all() and not self.precision.flushes:
                return Interval(self.low, self.low, self.precision, self.maybe_nan)
        return self._widened(np.logical_not(is_exact) if is_exact.any() else None, knows_value=True)

    def blurred(self) -> "Interval":
        """Gives the interval widened by one more rounding, even where the value is exact.

        A kernel that distributes a factor makes that rounding while the value is multiplied by the factor.
        """
        if self.precision.is_reference or self.precision.is_ideal:
            return self
        return self.rounded._widened(None, knows_value=False)

    def with_underflows(self, count: Array) -> "Interval":
        """Gives the interval widened by `count` roundings among the subnormals.

        A kernel that multiplies in another order makes them.
        """
        if self.precision.is_reference or self.precision.is_ideal:
            return self
        size = np.fmax(np.abs(self.low), np.abs(self.high))
        error = np.minimum(count * self.precision.underflow(self.precision.stage), np.minimum(size, 1))
        return replace(self, low=self.low - np.nan_to_num(error), high=self.high + np.nan_to_num(error))

    def _widened(self, where: Array | None, knows_value: bool) -> "Interval":
        """Gives the interval widened by one rounding: where the mask is true, or everywhere without one."""
        precision = self.precision
        roundoff, underflow = precision.roundoff(precision.stage), precision.underflow(precision.stage)

        def error(values: Array) -> Array:
            size = np.abs(values)
            bound = size * roundoff
            if not (bound.min(initial=np.inf) >= underflow and bound.max(initial=0) <= 1e300):
                # Rounding to nearest moves a value no further than 0 or 1, which every format holds.
                bound = np.minimum(np.clip(bound, underflow, 1e300), size)
            if knows_value and precision.stage and not precision.truncates:
                bound = np.minimum(bound, np.abs(size - 1) + precision.roundoff(None))
            return np.asarray(bound if where is None else np.where(where, bound, 0.0))

        low_error = error(self.low)
        low, high = self.low - low_error, self.high + (low_error if self.is_point else error(self.high))
        if precision.flushes:
            low = _replaced(low, (low > 0) & (low < FLOAT32.smallest_normal), 0.0)
            high = _replaced(high, (high < 0) & (high > -FLOAT32.smallest_normal), -0.0)
        low = _replaced(low, low < -precision.ceiling, -np.inf)
        high = _replaced(high, high > precision.ceiling, np.inf)
        return Interval(low, high, precision, self.maybe_nan)

    def _combined(self, other: "Operand", step: Step) -> "Interval":
        """Gives the interval of `step(self, other)`.

        The step must be monotonic in each operand, so that its extremes lie at the corners.
        """
        left, right = self.rounded, self.lift(other).rounded
        maybe_nan = any_nan(left.maybe_nan, right.maybe_nan)
        if extremes := _ordinary_extremes(left, right, step):
            return Interval(*extremes, self.precision, maybe_nan, unrounded=True)
        corners = [np.asarray(step(a, b)) for a in left.ends for b in right.ends]
        low, high = reduce(np.minimum, corners), reduce(np.maximum, corners)
        if low is not high and not (low > -np.inf).all():
            # A NaN corner is inf - inf or 0 * inf. An unbounded result may hide one in its middle.
            is_nan = np.isnan(low)
            low, high = reduce(np.fmin, corners), reduce(np.fmax, corners)
            if step is np.multiply:
                # Zero times the whole line has NaN at every corner, and zero between them.
                is_zero = np.isnan(low) & ((left.low < left.high) | (right.low < right.high))
                is_zero &= ~np.isnan(left.low) & ~np.isnan(right.low)
                low, high = _replaced(low, is_zero, 0), _replaced(high, is_zero, 0)
            maybe_nan = any_nan(maybe_nan, is_nan | ((low == -np.inf) & (high == np.inf)))
        return Interval(low, high, self.precision, maybe_nan, unrounded=True)

    @property
    def ends(self) -> tuple[Array, ...]:
        return (self.low,) if self.is_point else (self.low, self.high)

    def __neg__(self) -> "Interval":
        low = -self.high
        return replace(self, low=low, high=low if self.is_point else -self.low)

    def __add__(self, other: "Operand") -> "Interval":
        return self._combined(other, np.add)

    def __sub__(self, other: "Operand") -> "Interval":
        return self._combined(other, np.subtract)

    def __rsub__(self, other: "Operand") -> "Interval":
        return self.lift(other) - self

    def __mul__(self, other: "Operand") -> "Interval":
        return self._combined(other, np.multiply)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: "Operand") -> "Interval":
        divisor = self.lift(other).rounded
        if self.precision.work is FLOAT64 and divisor.is_point:
            return self._combined(divisor, np.divide)
        # Kernels divide, or multiply by the reciprocal. The second form has the larger error, so it covers both.
        # A quotient of 1 is no subnormal, so hardware that flushes does not excuse losing it with the reciprocal.
        return self * replace(divisor, precision=replace(self.precision, flushes=False)).reciprocal()

    def __rtruediv__(self, other: "Operand") -> "Interval":
        return self.lift(other) / self

    def reciprocal(self) -> "Interval":
        value = self.rounded
        low, high = 1 / value.high, 1 / value.low
        if self.precision.is_reference:
            return Interval(low, low, self.precision, unrounded=True)
        spans_zero = np.signbit(value.low) != np.signbit(value.high)
        spans_zero &= value.low == value.low  # A NaN has a sign bit too.
        low = _replaced(low - RECIPROCAL.bound(value.high, low, self.precision), spans_zero, -np.inf)
        high = _replaced(high + RECIPROCAL.bound(value.low, high, self.precision), spans_zero, np.inf)
        return Interval(low, high, self.precision, value.maybe_nan, unrounded=True)

    def __abs__(self) -> "Interval":
        if self.is_point:
            return self.moved_in_order(np.abs)
        low = np.maximum(np.maximum(self.low, -self.high), 0.0)
        return replace(self, low=low, high=np.maximum(self.high, -self.low))

    def square(self) -> "Interval":
        """Gives the square. It is tighter than `x * x`, whose two factors would be free to differ."""
        return replace(abs(self.rounded).moved_in_order(np.square), unrounded=True)


Operand = Interval | float | Array


def any_nan(first: Array | None, second: Array | None) -> Array | None:
    """Gives the union of two `maybe_nan` masks, either of which may be None."""
    return second if first is None else first if second is None else first | second


def _ordinary_extremes(left: Interval, right: Interval, step: Step) -> tuple[Array, Array] | None:
    """Gives the ends of a sum, a difference or a product by a positive factor, without trying every corner.

    It gives None for other steps, and where an end is not finite.
    """
    if left.is_point and right.is_point:
        return None
    if step is np.add:
        low, high = left.low + right.low, left.high + right.high
    elif step is np.subtract:
        low, high = left.low - right.high, left.high - right.low
    elif step is np.multiply and (factor := next(filter(_is_positive, (right, left)), None)):
        other = left if factor is right else right
        low, high = other.low * factor.low, other.high * factor.high
        if not factor.is_point and not _is_positive(other):
            low, high = np.minimum(low, other.low * factor.high), np.maximum(high, other.high * factor.low)
    else:
        return None
    is_finite = low.min(initial=0) > -np.inf and high.max(initial=0) < np.inf
    return (np.asarray(low), np.asarray(high)) if is_finite else None


def _is_positive(x: Interval) -> bool:
    return bool(x.low.min(initial=1) > 0)


def _replaced(values: Array, where: Array, value: float) -> Array:
    return np.where(where, value, values) if where.any() else values


def joined(parts: Sequence[Interval], join: Callable[[list[Array]], Array]) -> Interval:
    """Takes intervals and a function such as `np.stack` or `np.concatenate`, and gives them joined by it."""
    rounded = [part.rounded for part in parts]
    low = join([part.low for part in rounded])
    high = low if all(part.is_point for part in rounded) else join([part.high for part in rounded])
    marks = [np.broadcast_to(False if part.maybe_nan is None else part.maybe_nan, part.shape) for part in rounded]
    has_marks = any(part.maybe_nan is not None for part in rounded)
    return Interval(low, high, rounded[0].precision, join(marks) if has_marks else None)
