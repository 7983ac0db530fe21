"""Rounding and its report in exact fractions: slow, obvious, and sharing nothing with the code under test."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np


@lru_cache(maxsize=4096)  # A value is rounded in each mode, and with each sign.
def neighbours(value, target):
    """The multiples of the local step just inside and just outside a positive number, as if the exponent had no top."""
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > value
    step = Fraction(2) ** (max(exponent, 1 - target.max_exponent) - target.precision + 1)
    return math.floor(value / step) * step, math.ceil(value / step) * step, step


def rounded(number, target, mode):
    """`mode` may also be "outward", the other result that stochastic rounding can give."""
    if number == 0 or not math.isfinite(number):
        return float(number)
    value = abs(Fraction(number))
    inner, outer, step = neighbours(value, target)
    share = (value - inner) / step
    goes_outward = {
        "toward_zero": False,
        "outward": True,
        "nearest_away": share >= 0.5,
        "nearest_even": share > 0.5 or (share == 0.5 and inner / step % 2 == 1),
    }[mode]
    result = outer if goes_outward else inner
    if result > target.largest:
        result = target.largest if mode == "toward_zero" else math.inf
    return math.copysign(float(result), number)


def report(numbers, results, target):
    changed = [(x, y) for x, y in zip(numbers, results, strict=True) if math.isfinite(x) and x != y]
    kept = [(x, y) for x, y in changed if math.isfinite(y) and abs(x) < 2 ** (target.max_exponent + 1)]
    errors = [(abs(Fraction(y) - Fraction(x)), abs(Fraction(x))) for x, y in kept]
    return {
        "elements": len(numbers),
        "inexact": len(changed),
        "overflowed": len(changed) - len(kept),
        "underflowed": sum(y == 0 for _, y in changed),
        "nan": sum(map(math.isnan, numbers)),
        "max_abs_error": float(max((error for error, _ in errors), default=0)),
        "max_rel_error": float(max((error / size for error, size in errors), default=0)),
    }


def hard_values(source_dtype, target, count=150):
    """Values of the source type: on and beside ties, among the subnormals, around overflow, and random."""
    random, dtype = np.random.default_rng(0), np.dtype(source_dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        ties = [(2**target.precision + odd) << shift for odd in (1, 3) for shift in range(64)]
        near = [sign * (tie + nudge) for tie in [0, 65504, 65520, *ties] for nudge in (-1, 0, 1) for sign in (1, -1)]
        chosen = [limits.min, limits.max, *(each for each in near if limits.min <= each <= limits.max)]
        return np.concatenate([np.array(chosen, dtype), np.frombuffer(random.bytes(count * dtype.itemsize), dtype)])

    with np.errstate(all="ignore"):
        edges = np.array([0, target.smallest_subnormal, target.smallest_normal, 1, target.largest], target.dtype)
        inner_bits = edges.view(target.bits_dtype)
        some_bits = np.frombuffer(random.bytes(count * target.dtype.itemsize), target.bits_dtype)
        inner = np.abs(np.concatenate([inner_bits, inner_bits[1:] - 1, some_bits]).view(target.dtype).astype(float))
        step = target.spacing(inner)
        points = np.concatenate([inner, inner + step / 2, inner[:9] + step[:9], [np.inf, np.nan]]).astype(dtype)
        bits = points.view(f"u{dtype.itemsize}")
        near = np.concatenate([bits - 1, bits, bits + 1]).view(dtype)
        return np.concatenate([near, -near, np.frombuffer(random.bytes(count * dtype.itemsize), dtype)])
