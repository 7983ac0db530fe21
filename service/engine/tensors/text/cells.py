"""From the cells of a table or a printout to an array."""

import math
import re
from bisect import bisect_right
from dataclasses import dataclass, field

import numpy as np

from ....errors import InvalidInput, quote
from ...floats.formats import FORMATS, Array
from ...floats.rounding import round_nearest_even
from ..lazy import Shape
from ..numbers import EXACT_INTEGERS, HEX_PATTERN, BadElement, array_of_bits, array_of_numbers, beyond_float64

PADDING = " \t\"'"

_INTEGER = re.compile(r"[+-]?[0-9]{1,400}")
# A number whose decimal mark is the key, with the other mark between thousands.
_WRITTEN_WITH = {
    mark: re.compile(rf"[+-]?([1-9]\d{{0,2}}([{other}]\d{{3}})++|\d*+)([{mark}]\d*+)?([eE][+-]?\d++)?")
    for mark, other in (".,", ",.")
}


@dataclass
class Cells:
    """The texts of an array's elements in C order, and where each stood."""

    texts: list[str] = field(default_factory=list)
    shape: Shape = ()
    warnings: list[str] = field(default_factory=list)
    dtype: str | None = None
    """The dtype that the text itself names."""
    expects_decimal_commas: bool = False
    line_starts: list[int] = field(default_factory=list)
    """For each line of the text, how many cells stand before it."""

    def line_of(self, index: int) -> int:
        return bisect_right(self.line_starts, index)

    def start_line(self, number: int) -> None:
        self.line_starts += [len(self.texts)] * (number - len(self.line_starts))


def array_of_cells(cells: Cells, dtype: str | None, are_bits: bool) -> Array:
    # uint16 stays what it is: whether it holds bits is the same question as in an .npy file.
    dtype = cells.dtype if dtype is None or cells.dtype == "uint16" else dtype
    try:
        if are_bits or (cells.texts and HEX_PATTERN.fullmatch(cells.texts[0].strip(PADDING))):
            flat = _read_bits(cells.texts, dtype or "bfloat16", are_bits)
        else:
            flat = _read_numbers(cells, dtype)
    except BadElement as error:
        raise InvalidInput(f"Line {cells.line_of(error.index)}: {error}") from None
    return flat.reshape(cells.shape)


def _read_bits(texts: list[str], dtype: str, may_be_decimal: bool) -> Array:
    patterns = [text.strip(PADDING) for text in texts]
    for index, pattern in enumerate(patterns):
        if not (may_be_decimal or HEX_PATTERN.fullmatch(pattern)):
            raise BadElement(index, f"{quote(pattern)} stands among hex bit patterns. Give all as bits, or none.")
    return array_of_bits(patterns, dtype)


def _read_numbers(cells: Cells, dtype: str | None) -> Array:
    texts = cells.texts
    try:
        numbers: list[int | float] = list(map(float, texts))
    except ValueError:
        texts = _with_decimal_points([text.strip(PADDING) for text in texts], cells)
        numbers = [_number(index, text) for index, text in enumerate(texts)]

    # Nearly always float64 is all there is to it. A NaN makes this false too.
    if (dtype is None or dtype in FORMATS) and sum(map(abs, numbers)) < EXACT_INTEGERS:
        return np.array(numbers) if dtype is None else round_nearest_even(np.array(numbers), FORMATS[dtype])
    for index, text in enumerate(texts):
        if math.isinf(numbers[index]) and "inf" not in text.lower():
            raise BadElement(index, beyond_float64(text))
        if _INTEGER.fullmatch(text.strip()) and not (numbers[index] == 0 and "-" in text):
            numbers[index] = int(text)
    return array_of_numbers(numbers, dtype)


def _with_decimal_points(texts: list[str], cells: Cells) -> list[str]:
    """Settles for the whole text whether a comma is the decimal mark or stands between thousands."""
    marked = [i for i, text in enumerate(texts) if "," in text or "." in text]
    with_comma = [i for i in marked if "," in texts[i]]
    if not with_comma:
        return texts
    misfit = {
        mark: next((i for i in marked if not pattern.fullmatch(texts[i])), None)
        for mark, pattern in _WRITTEN_WITH.items()
    }
    point_misfit, comma_misfit = misfit["."], misfit[","]
    if point_misfit is not None and comma_misfit is not None:
        first, last = sorted((point_misfit, comma_misfit))
        for index in (first, last):
            if not any(pattern.fullmatch(texts[index]) for pattern in _WRITTEN_WITH.values()):
                raise BadElement(index, no_number(texts[index]))
        raise BadElement(last, f"{quote(texts[last])} and {quote(texts[first])} have different decimal marks. Use one.")
    if point_misfit is None and comma_misfit is None and not cells.expects_decimal_commas:
        raise BadElement(
            with_comma[0],
            f"the comma in {quote(texts[with_comma[0]])} may be a decimal mark or stand between thousands. "
            "Write decimal points, and nothing between thousands.",
        )
    thousands = "." if comma_misfit is None else ","
    if (grouped := next((i for i in marked if thousands in texts[i]), None)) is not None:
        cells.warnings.append(
            f"Line {cells.line_of(grouped)}: '{thousands}' was read as standing between thousands, "
            f"as in {quote(texts[grouped])}."
        )
    return [text.replace(thousands, "").replace(",", ".") for text in texts]


def _number(index: int, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise BadElement(index, no_number(text)) from None


def no_number(text: str) -> str:
    """Takes a cell that is no number, and gives the cause and the mend."""
    if not text:
        return "a cell is empty. Fill it in, or write NaN."
    if "..." in text:
        return (
            "'...' stands for numbers that were left out of the printout. "
            "Save the array with np.save, or print it with threshold=sys.maxsize."
        )
    if HEX_PATTERN.fullmatch(text):
        return f"the bit pattern {quote(text)} stands among decimal numbers. Give all as bits, or none."
    if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", text):
        return f"{quote(text)} is no number. Write a negative one with a minus in front."
    if re.search(r"\d[\s;,]+[-+.]?\d", text):
        return f"{quote(text)} is not one number. Use one separator throughout; decimal commas need semicolons."
    return f"{quote(text)} is no number. Remove labels and units, write NaN for a gap, and start a note with '#'."
