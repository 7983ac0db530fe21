"""What is particular to an array in C or C++, such as `float x[2] = {1.0f, 2.5f};`."""

import re

from ..lazy import fitted_shape
from .cells import Cells

DECLARATION = r"[A-Za-z_][\w:<>, *&\[\]()=]{0,300}+\s{0,999}+"
BRACES = r"\{(?:[\s{]|//.*+|/\*.{0,999}?\*/){0,999}+[+-]?(?:\.?\d|(?i:nan|inf))"
"""Braces that open with a number. Others are JSON's."""

_SUFFIXED = re.compile(r"([+-]?(?:0x[\da-f]++|[\d.]++(?:e[+-]?\d++)?))(?:ul{0,2}|l{1,2}u?)", re.IGNORECASE)
_FLOAT_WITHOUT_POINT = re.compile(r"([+-]?\d++)((?:e\d++)?f)", re.IGNORECASE)


def plain_literal(text: str) -> str:
    """Takes a cell between brackets, and gives it as a table would hold it: 1u and 1.0L lose their suffixes."""
    if text[-1] not in "fFlLuU":
        return text
    if literal := _FLOAT_WITHOUT_POINT.fullmatch(text):
        return f"{literal[1]}.{literal[2]}"
    return literal[1] if (literal := _SUFFIXED.fullmatch(text)) else text


def apply_declaration(declaration: str, cells: Cells) -> None:
    """Gives the cells the dtype and the shape that are declared."""
    is_hex = "x" in cells or "X" in cells
    if re.search(r"\bfloat\b", declaration):
        cells.dtype = "float32"
    elif re.search(r"\buint16_t\b|\bunsigned short\b", declaration) and not is_hex:
        cells.dtype = "uint16"  # Decimal bit patterns look like integers, so the caller is asked.
    lengths = re.findall(r"\[ *+(\w*+) *+\]", declaration)
    if lengths and all(map(str.isdecimal, lengths)):
        cells.shape = fitted_shape([int(length) for length in lengths], cells.count)
