"""Numbers as people save, paste or type them: tables and printouts."""

import re
from collections.abc import Iterator

import numpy as np

from ....errors import InvalidInput
from ...floats.formats import Array
from ..json import json_items, pieces
from ..lazy import LazyTensor
from .cells import array_of_cells
from .printout import find_printout, read_printout
from .table import read_table

_TYPOGRAPHY = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{INFINITY}": "inf", "\N{HORIZONTAL ELLIPSIS}": "..."}
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", " ")
    | dict.fromkeys("\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}", '"')
    | {chr(full_width): chr(full_width - 0xFEE0) for full_width in range(0xFF01, 0xFF5F)}
    | dict.fromkeys("\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}", "")
)
_GROUPED_DIGITS = re.compile(r"(?<![\d.])[1-9]\d{0,2}(?:['\u2019\xa0\u202f\u2009]\d{3}){1,12}(?!\d)")
# Decimals too short to raise any question of `cells.py` or `table.py`: no leading zero, no overflow, no long integer.
_PLAIN = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]++)?(?:e[+-]?[0-9]{1,2})?"
_PLAIN_LIST = re.compile(rf"{_PLAIN}(?:,{_PLAIN})*+")


def read_plain_list(text: str) -> Array | None:
    """A quick way to what `read_text` gives for a list such as `0.5,1,-2e3`. None for anything else."""
    return np.array(list(map(float, text.split(",")))) if _PLAIN_LIST.fullmatch(text) else None


def read_text(text: str, dtype: str | None, are_bits: bool = False) -> tuple[Array, list[str]]:
    """The array, and warnings that say what was skipped or assumed. What is unclear is refused with its line."""
    if "\0" in text:
        raise InvalidInput(
            "Line 1: this is no UTF-8 text, as it holds zero bytes. "
            "Save text with the encoding UTF-8; for bare binary elements give format=raw and from."
        )
    if not text.isascii() or "'" in text:
        text = _GROUPED_DIGITS.sub(lambda digits: re.sub(r"\D", "", digits[0]), text).translate(_TYPOGRAPHY)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "{" in text and (brace := re.search(r"^[ \t]*+\{", text, re.MULTILINE)):
        line = text.count("\n", 0, brace.end()) + 1
        raise InvalidInput(f"Line {line}: a JSON object has to stand alone, and be read with the format json.")
    start = find_printout(text)
    cells = read_table(text) if start is None else read_printout(text, start)
    return array_of_cells(cells, dtype, are_bits), cells.warnings


def write_text(tensor: LazyTensor, separator: str = ",") -> Iterator[bytes]:
    """CSV with a row for each run of the last axis. A vector is one column."""
    width = tensor.shape[-1] if len(tensor.shape) > 1 else 1
    written = 0
    for block in tensor.blocks():
        for piece in pieces(block):
            text = np.frombuffer(bytearray(json_items(piece.tolist()).replace(b'"', b"") + b","), np.uint8)
            commas = np.flatnonzero(text == ord(","))
            text[commas] = ord(separator)
            text[commas[(-written - 1) % width :: width]] = ord("\n")
            written += commas.size
            yield text.tobytes()
