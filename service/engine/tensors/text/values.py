"""From the cells of a table or a printout to an array."""

import math
import re
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from ....errors import InvalidInput, quote
from ...floats.formats import FLOAT32, FORMATS, Array
from ...floats.rounding import round_nearest_even
from ..joining import ArrayBuilder
from ..numbers import EXACT_INTEGERS, HEX_PATTERN, BadElement, array_of_bits, array_of_numbers, beyond_float64
from .cells import Cells
from .lines import PADDING
from .spelling import FLOAT_LITERAL, HEX_FLOAT, no_number

_INTEGER = re.compile(r"[+-]?[0-9]{1,400}")
_NO_INTEGER = re.compile(r"[^\d\s+-]|-0++(?!\d)")
_HEX_FLOAT = re.compile(rf"[+-]?{HEX_FLOAT}", re.IGNORECASE)
_FLOAT_LITERAL = re.compile(rf"[+-]?{FLOAT_LITERAL}", re.IGNORECASE)
# A number whose decimal mark is the key, with the other mark between thousands.
_WRITTEN_WITH = {
    mark: re.compile(rf"[+-]?([1-9]\d{{0,2}}([{other}]\d{{3}})++|\d*+)([{mark}]\d*+)?([eE][+-]?\d++)?")
    for mark, other in (".,", ",.")
}


class _Cell(NamedTuple):
    position: int
    text: str


def array_of_cells(cells: Cells, dtype: str | None, are_bits: bool) -> Array:
    # uint16 stays what it is: whether it holds bits is the same question as in an .npy file.
    dtype = cells.dtype if dtype is None or cells.dtype == "uint16" else dtype
    first = _first(cells, lambda _: True)
    holds_bits = are_bits or bool(first and HEX_PATTERN.fullmatch(first.text))
    elements, done = ArrayBuilder(), 0
    try:
        thousands = None if holds_bits else _thousands_mark(cells)
        for texts in cells.pieces():
            if holds_bits:
                elements.add(_read_bits(texts, dtype or "bfloat16", are_bits))
            else:
                elements.add(*_read_numbers(_with_decimal_points(texts, thousands), dtype))
            done += len(texts)
    except BadElement as error:
        raise InvalidInput(f"Line {cells.line_of(done + error.index)}: {error}") from None
    return elements.finish().reshape(cells.shape)


def _first(cells: Cells, test: Callable[[str], bool]) -> _Cell | None:
    texts = (text.strip(PADDING) for text in chain.from_iterable(cells.pieces()))
    return next((_Cell(position, text) for position, text in enumerate(texts) if test(text)), None)


def _read_bits(texts: list[str], dtype: str, may_be_decimal: bool) -> Array:
    patterns = [text.strip(PADDING) for text in texts]
    for index, pattern in enumerate(patterns):
        if not (may_be_decimal or HEX_PATTERN.fullmatch(pattern)):
            raise BadElement(index, f"{quote(pattern)} stands among hex bit patterns. Give all as bits, or none.")
    return array_of_bits(patterns, dtype)


def _read_numbers(texts: list[str], dtype: str | None) -> tuple[Array, bool]:
    """Gives the numbers, and whether each is written as an integer."""
    try:
        numbers: list[int | float] = list(map(float, texts))
    except ValueError:
        texts = [text.strip(PADDING) for text in texts]
        numbers = [_number(index, text) for index, text in enumerate(texts)]
    are_integers = _NO_INTEGER.search(" ".join(texts)) is None

    # Nearly always float64 is all there is to it. A NaN makes this false too.
    if (dtype is None or dtype in FORMATS) and sum(map(abs, numbers)) < EXACT_INTEGERS:
        wide = np.array(numbers)
        return wide if dtype is None else round_nearest_even(wide, FORMATS[dtype]), are_integers
    for index, text in enumerate(texts):
        if math.isinf(numbers[index]) and "inf" not in text.lower():
            raise BadElement(index, beyond_float64(text))
        if _INTEGER.fullmatch(text.strip()) and not (numbers[index] == 0 and "-" in text):
            numbers[index] = int(text)
    return array_of_numbers(numbers, dtype), are_integers


def _number(index: int, text: str) -> float:
    if _FLOAT_LITERAL.fullmatch(text):
        with np.errstate(over="ignore"):
            single = float(FLOAT32.dtype.type(_number(index, text[:-1])))
        if math.isinf(single):
            raise BadElement(index, f"{quote(text)} is beyond the range of float32. Write INFINITY if that is meant.")
        return single
    try:
        return float.fromhex(text) if _HEX_FLOAT.fullmatch(text) else float(text)
    except OverflowError:
        raise BadElement(index, beyond_float64(text)) from None
    except ValueError:
        raise BadElement(index, no_number(text)) from None


def _with_decimal_points(texts: list[str], thousands: str | None) -> list[str]:
    return [text.replace(thousands, "").replace(",", ".") for text in texts] if thousands else texts


def _thousands_mark(cells: Cells) -> str | None:
    """Settles for the whole text which of comma and point is not the decimal mark. None where nothing has to change."""
    has_comma = "," in cells
    if not has_comma and not (cells.expects_decimal_commas and "." in cells):
        return None
    comma_misfit = _misfit(cells, ",")
    if comma_misfit and not has_comma:
        return None
    point_misfit = _misfit(cells, ".")
    if point_misfit and comma_misfit:
        raise _mixed_marks(*sorted((point_misfit, comma_misfit)))
    if not point_misfit and not comma_misfit and not (has_comma and cells.expects_decimal_commas):
        _tell_of_unclear_mark(cells, "," if has_comma else ".")
        return None
    thousands = "," if comma_misfit else "."
    if thousands in cells and (grouped := _first(cells, lambda text: thousands in text)):
        cells.warnings.append(
            f"Line {cells.line_of(grouped.position)}: '{thousands}' was read as standing between thousands, "
            f"as in {quote(grouped.text)}."
        )
    return thousands


def _misfit(cells: Cells, mark: str) -> _Cell | None:
    """Gives the first cell that cannot be read with this decimal mark."""
    return _first(cells, lambda text: ("," in text or "." in text) and not _WRITTEN_WITH[mark].fullmatch(text))


def _mixed_marks(first: _Cell, last: _Cell) -> BadElement:
    for cell in (first, last):
        if not any(pattern.fullmatch(cell.text) for pattern in _WRITTEN_WITH.values()):
            return BadElement(cell.position, no_number(cell.text))
    return BadElement(
        last.position, f"{quote(last.text)} and {quote(first.text)} have different decimal marks. Use one."
    )


def _tell_of_unclear_mark(cells: Cells, mark: str) -> None:
    """Refuses a comma that may be either mark, and warns of such a point."""
    cell = _first(cells, lambda text: mark in text)
    assert cell is not None
    if mark == ",":
        raise BadElement(
            cell.position,
            f"the comma in {quote(cell.text)} may be a decimal mark or stand between thousands. "
            "Write decimal points, and nothing between thousands.",
        )
    cells.warnings.append(
        f"Line {cells.line_of(cell.position)}: the point in {quote(cell.text)} was read as a decimal mark. "
        "If it stands between thousands, as it may beside semicolons, save the numbers without it."
    )
