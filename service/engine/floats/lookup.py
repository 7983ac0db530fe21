"""Rounding into and out of the narrow formats by table, which is many times as fast as by arithmetic."""

from functools import lru_cache

import numpy as np

from ..threads import in_two_halves
from .encoding import Rounding, encode, nan_refused
from .formats import BFLOAT16, FLOAT32, Array, FloatFormat

_AT_ONCE = 2**16
"""`take` widens its indices to 64 bits, and so many of those stay in a core's own cache."""
_NO_VALUE = 0xFF
"""Stands for NaN in the table of a format that has none. Those have fewer than 8 bits."""


def has_table(source: FloatFormat, target: FloatFormat, mode: Rounding) -> bool:
    return mode != "stochastic" and source.bits <= 32 and (source.is_narrow or target.is_narrow)


def look_up(values: Array, source: FloatFormat, target: FloatFormat, mode: Rounding, saturate: bool) -> Array:
    """Takes a flat array for which `has_table` holds, and gives it rounded once."""
    bits, rounded = np.ascontiguousarray(values).view(source.bits_dtype), np.empty(values.size, target.bits_dtype)
    table = _table(BFLOAT16 if source is FLOAT32 else source, target, mode, saturate)
    if source.is_narrow and target.bits <= 32 and values.size >= _AT_ONCE:
        even = values.size // 2 * 2
        pairs = _table_of_pairs(source, target, mode, saturate)
        _take(pairs, bits[:even].view(np.uint16), rounded[:even].view(pairs.dtype))
        rounded[even:] = table[bits[even:]]
    else:
        _take(table, bits, rounded)
    if target.nans == "none" and rounded.max(initial=0) == _NO_VALUE:
        raise nan_refused(target)
    return rounded.view(target.dtype)


def _take(table: Array, patterns: Array, result: Array) -> None:
    def take(half: slice) -> None:
        for start in range(half.start, half.stop, _AT_ONCE):
            piece = slice(start, min(start + _AT_ONCE, half.stop))
            index = _rounded_to_odd(patterns[piece]) if patterns.itemsize == 4 else patterns[piece]
            table.take(index, out=result[piece], mode="wrap")  # The default mode writes through a buffer.

    in_two_halves(take, patterns.size)


def _rounded_to_odd(bits: Array) -> Array:
    """Takes float32 patterns, and gives bfloat16 ones whose last bit is set if anything was cut off.

    bfloat16 has four bits more than any narrow format, so a second rounding then meets no false tie.
    """
    return np.asarray((((bits & 0xFFFF) + 0xFFFF) | bits) >> 16)


@lru_cache(maxsize=64)
def _table(source: FloatFormat, target: FloatFormat, mode: Rounding, saturate: bool) -> Array:
    with np.errstate(invalid="ignore"):
        values = np.arange(256**source.dtype.itemsize, dtype=source.bits_dtype).view(source.dtype).astype(np.float64)
    is_nan = np.isnan(values)
    table = encode(np.where(is_nan, 1, values), target, mode, saturate=saturate).view(target.bits_dtype)
    if target.nans == "none":
        table[is_nan] = _NO_VALUE
    elif target.is_narrow:
        table[is_nan] = encode(values[is_nan], target, mode).view(target.bits_dtype)
    else:
        table[is_nan] = values[is_nan].astype(target.dtype).view(target.bits_dtype)
    return table


@lru_cache(maxsize=16)
def _table_of_pairs(source: FloatFormat, target: FloatFormat, mode: Rounding, saturate: bool) -> Array:
    """Two bytes are one index, which halves the work."""
    both = _table(source, target, mode, saturate)[np.arange(2**16, dtype=np.uint16).view(np.uint8)]
    return np.asarray(both.view(f"u{2 * both.itemsize}"))
