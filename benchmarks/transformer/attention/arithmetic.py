"""Float32 operations that the kernels share."""

import math

import numpy as np

Array = np.ndarray
LOG2E = math.log2(math.e)


def slices(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def grouped_product(left: Array, right: Array) -> Array:
    """Multiplies each head of `left` by the head of `right` that its group shares, without copying that head."""
    batch, heads, rows, inner = left.shape
    return (left.reshape(batch, right.shape[1], -1, inner) @ right).reshape(batch, heads, rows, -1)


def safe_shift(maximum: Array) -> Array:
    """Gives 0 for a row that has seen no key, where subtracting the maximum would be -inf - -inf."""
    return np.where(maximum == -np.inf, np.float32(0), maximum)


def safe_divisor(denominator: Array) -> Array:
    return np.where(denominator == 0, np.float32(1), denominator)


def rounded_to_float16(x: Array) -> Array:
    """Gives the values of NumPy's cast, which is many times slower on the subnormals that a long row's P is full of."""
    binade = (x.view(np.uint32) & np.uint32(0x7F800000)).view(np.float32)
    # In a sum with this number, float32's spacing is float16's spacing at x.
    magic = np.clip(binade, 2.0**-14, 2.0**15) * (1.5 * 2**13)
    # The first factor overflows exactly the values that float16 cannot hold.
    return ((x + magic) - magic) * 2.0**112 * 2.0**-112


def truncated_to_bfloat16(x: Array | float) -> Array:
    return (np.asarray(x, np.float32).view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)


def cubic_exp2(x: Array) -> Array:
    """FlashAttention-4's software exp2: a cubic for the fraction, and the integer part added to the exponent."""
    clamped = np.maximum(x, -127)
    whole = np.floor(clamped)
    fraction = clamped - whole
    cubic = ((0.07711909 * fraction + 0.22756439) * fraction + 0.69514614) * fraction + 1
    # A biased exponent of 0 with no mantissa is 0, which is what a masked score must give.
    return cubic * ((whole.astype(np.int32) + 127) << 23).view(np.float32)


def approximate_tanh(x: Array) -> Array:
    """Stands in for tanh.approx, with the same largest relative error: 2^-11."""
    fraction, exponent = np.frexp(np.tanh(x))
    return np.ldexp(np.rint(fraction * 2048), exponent - 11)
