"""Rounding by a format's description alone, for the formats that no IEEE cast of NumPy's can round to."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ...errors import InvalidInput
from .formats import Array, FloatFormat

Rounding = Literal["nearest_even", "toward_zero", "nearest_away", "stochastic"]


@np.errstate(all="ignore")
def encode(
    values: Array,
    target: FloatFormat,
    mode: Rounding,
    uniform: Callable[[int], Array] | None = None,
    saturate: bool = False,
) -> Array:
    """Takes numbers of any dtype, and gives them rounded once, in `target.dtype`.

    Infinity and overflow give `target.overflow`, or with `saturate` the largest value, at which `toward_zero` always
    stops a finite one. What the format cannot come near is NaN: a negative value without a sign bit, and zero without a
    zero. If it has no NaN either, that raises InvalidInput. The stochastic mode calls `uniform` for so many random
    numbers from 0 to 1.
    """
    wide = _widened(np.ravel(values))
    is_finite, magnitude = np.isfinite(wide), np.abs(wide)
    codes = _codes(np.where(is_finite, magnitude, 0), target, mode, uniform)
    is_overflow = np.isinf(wide)
    if mode != "toward_zero":
        is_overflow |= codes > target.largest_code
    codes = np.clip(codes, 0, target.largest_code)
    is_nan = np.isnan(wide)
    if saturate or target.overflow == target.largest:
        codes[is_overflow] = target.largest_code
    elif target.has_infinity:
        codes[is_overflow] = target.largest_code + 1
    else:
        is_nan |= is_overflow
    if not target.is_signed:
        is_nan |= wide < 0
    if not target.has_subnormals:
        is_nan |= wide == 0
    patterns = _signed(codes, np.signbit(wide), target)
    if is_nan.any():
        if target.nan_pattern is None:
            raise nan_refused(target)
        sign = patterns[is_nan] >> target.code_bits << target.code_bits
        patterns[is_nan] = sign | target.nan_pattern
    return patterns.astype(target.bits_dtype).view(target.dtype).reshape(np.shape(values))


def nan_refused(target: FloatFormat) -> InvalidInput:
    return InvalidInput(f"A value is NaN, and {target.name} has no NaN. Replace it first.")


def exact_magnitude(values: Array) -> tuple[Array, Array | float]:
    """Gives `abs(values)` as a sum of two float64 terms, since one cannot hold every 64-bit integer."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
        return np.abs(values.astype(np.float64, copy=False)), 0.0
    magnitude = np.abs(values).astype(np.uint64)  # The lowest int64 is its own `abs`, and right as a uint64.
    low = magnitude & np.uint64(2**11 - 1)
    return (magnitude - low).astype(np.float64), low.astype(np.float64)


def _widened(values: Array) -> Array:
    """Gives float64 values. An integer too long for that gets an odd last bit, so that it makes no false tie."""
    high, low = exact_magnitude(values)
    odd = (high.view(np.uint64) | 1).view(np.float64)
    magnitude = np.where((high >= 2**53) & (low > 0), odd, high + low)
    return np.asarray(np.copysign(magnitude, values.astype(np.float64)))


def _codes(magnitude: Array, target: FloatFormat, mode: Rounding, uniform: Callable[[int], Array] | None) -> Array:
    """Takes finite magnitudes, and gives their rounded codes, which may lie beyond either end of the format."""
    exponent = np.frexp(np.maximum(magnitude, target.smallest_normal))[1] - 1
    steps = np.ldexp(magnitude, target.fraction_bits - exponent)
    beyond, whole = np.modf(steps)
    if mode == "nearest_even":
        whole = np.rint(steps)
    elif mode == "nearest_away":
        whole[beyond >= 0.5] += 1
    elif mode == "stochastic":
        assert uniform is not None
        whole[beyond >= 1 - uniform(steps.size)] += 1
    # The hidden bit of `whole` adds the 1 that is taken from the exponent here, and a carry moves on into it.
    biased = exponent.astype(np.int64) + target.bias - 1
    return np.asarray((biased << target.fraction_bits) + whole.astype(np.int64))


def _signed(codes: Array, is_negative: Array, target: FloatFormat) -> Array:
    patterns = codes.astype(np.uint64)
    if target.nans == "negative_zero":
        is_negative = is_negative & (codes != 0)
    if target.is_signed:
        patterns[is_negative] |= np.uint64(1 << target.code_bits)
    return patterns
