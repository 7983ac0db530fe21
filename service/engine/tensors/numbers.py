"""Python numbers and bit patterns as flat arrays: what the JSON and the text readers share."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import InvalidInput, quote
from ..floats.formats import FLOAT64, FORMATS, Array, numpy_dtype
from ..floats.rounding import round_nearest_even

EXACT_INTEGERS = 2**53
"""float64 holds every integer up to this one."""

HEX_PATTERN = re.compile(r"0[xX][0-9a-fA-F]{1,32}")
_DECIMAL_PATTERN = re.compile(r"[0-9]{1,32}")


class BadElement(InvalidInput):
    """One element is at fault. The reader that catches this knows how to tell where `index` is."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


def array_of_numbers(numbers: Sequence[int | float], dtype: str | None) -> Array:
    """Takes Python numbers, and gives an array in which each is rounded once.

    With no dtype they are float64, or 64-bit integers where only those are exact.
    """
    if dtype is not None and dtype not in FORMATS:
        return _integers(numbers, np.dtype(dtype))
    try:
        wide = np.array(numbers, np.float64)
    except OverflowError:
        index = next(i for i, number in enumerate(numbers) if type(number) is int and abs(number) > FLOAT64.largest)
        raise BadElement(index, beyond_float64(numbers[index])) from None
    if dtype == "float64" or int not in set(map(type, numbers)):
        return wide if dtype is None else round_nearest_even(wide, FORMATS[dtype])

    rounded = [i for i in np.flatnonzero(np.abs(wide) >= EXACT_INTEGERS).tolist() if numbers[i] != float(wide[i])]
    if dtype is None:
        return _exact_integers(numbers, wide) if rounded else wide
    for index in rounded:
        # An odd last bit remembers that something was cut off, so the second rounding sees no false tie.
        if not wide.view(np.uint64)[index] & 1:
            wide[index] = math.nextafter(wide[index], math.inf if numbers[index] > float(wide[index]) else -math.inf)
    return round_nearest_even(wide, FORMATS[dtype])


def beyond_float64(number: object) -> str:
    return f"{quote(number)} is beyond the range of float64. Write Infinity if that is meant."


def _exact_integers(numbers: Sequence[int | float], otherwise: Array) -> Array:
    if set(map(type, numbers)) == {int}:
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(numbers) and max(numbers) <= np.iinfo(dtype).max:
                return np.array(numbers, dtype)
    return otherwise


def _integers(numbers: Sequence[int | float], dtype: np.dtype[Any]) -> Array:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for index, number in enumerate(numbers):
        if isinstance(number, float) and not number.is_integer():
            raise BadElement(index, f"{quote(number)} is no whole number, and the dtype is {dtype}.")
        if not low <= number <= high:
            raise BadElement(index, f"{quote(number)} is outside the range of {dtype}, {low} to {high}.")
    return np.array([int(number) for number in numbers], dtype)


def array_of_bits(patterns: Sequence[object], dtype: str) -> Array:
    """Takes bit patterns, and gives the array. A pattern is an integer, or a string in decimal or with `0x` in hex."""
    target = numpy_dtype(dtype)
    width = 1 if dtype == "bool" else FORMATS[dtype].bits if dtype in FORMATS else 8 * target.itemsize
    integers = []
    for index, pattern in enumerate(patterns):
        if isinstance(pattern, str) and HEX_PATTERN.fullmatch(pattern):
            bits = int(pattern, 16)
        elif isinstance(pattern, str) and _DECIMAL_PATTERN.fullmatch(pattern):
            bits = int(pattern)
        elif type(pattern) is int and pattern >= 0:
            bits = pattern
        else:
            cause = missing_hex_prefix(pattern) if isinstance(pattern, str) else None
            raise BadElement(index, cause or f"{quote(pattern)} is no bit pattern. Write one as 0x3f80 or as 16256.")
        if bits >> width:
            raise BadElement(index, f"{quote(pattern)} does not fit the {width} bits of {dtype}. Name a wider dtype.")
        integers.append(bits)
    return np.array(integers, f"u{target.itemsize}").view(target)


def missing_hex_prefix(text: str) -> str | None:
    """Gives the cause and the mend, if the text would be a bit pattern with `0x` in front."""
    if not HEX_PATTERN.fullmatch(f"0x{text[:40]}"):
        return None
    return f"{quote(text)} looks like a bit pattern in hex, which needs 0x in front. Write 0x{text}."
