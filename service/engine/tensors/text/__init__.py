"""Numbers as people save, paste or type them: tables and printouts."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from ....errors import InvalidInput
from ...floats.formats import Array
from ..file_types import refuse_raw_bytes
from ..json import json_items, pieces
from ..lazy import LazyTensor
from ..numbers import missing_hex_prefix
from .c_arrays import BRACES
from .doubts import comma_in_a_number
from .headings import COMMENT_LINES, SkippedLines
from .lines import BLOCK_CHARACTERS, Lines
from .printout import find_printout, read_printout
from .table import read_table
from .values import array_of_cells

_TYPOGRAPHY = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{INFINITY}": "inf", "\N{HORIZONTAL ELLIPSIS}": "..."}
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", " ")
    | dict.fromkeys("\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}", '"')
    | {chr(full_width): chr(full_width - 0xFEE0) for full_width in range(0xFF01, 0xFF5F)}
    | dict.fromkeys("\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}", "")
)
_GROUPED_DIGITS = re.compile(r"(?<![\d.])[1-9]\d{0,2}(?:['\u2019\xa0\u202f\u2009]\d{3}){1,12}(?!\d)")
# One emoji makes each character of a string take four bytes.
_WIDE_CHARACTER = re.compile("[\U00010000-\U0010ffff]")
# A block ends neither within grouped digits nor within a line break.
_BLOCK = re.compile(rf"(?s:.{{1,{BLOCK_CHARACTERS}}})[\d.'\u2019\xa0\u202f\u2009]{{0,999}}(?:\r?\n)?")
_HEX_DIGITS = re.compile(r"(?<![\w.])(?=\d*+[a-f])(?!0b[01]{8})(?:[0-9a-f]{2}){1,8}(?![\w.+-])", re.IGNORECASE)
_OBJECT = rf"(?!{BRACES})\{{"
_JSON_OBJECT = re.compile(rf"^[ \t]*+(?={_OBJECT})", re.MULTILINE)
_COMMENTS = re.compile(COMMENT_LINES)
_JSON_OBJECT_BELOW_COMMENTS = re.compile(rf"{COMMENT_LINES}(?={_OBJECT})")
# Decimals too short to raise any question of `values.py` or `table.py`: no leading zero, no overflow, no long integer.
_PLAIN = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]++)?(?:e[+-]?[0-9]{1,2})?"
_PLAIN_LIST = re.compile(rf"{_PLAIN}(?:,{_PLAIN})*+")


def read_plain_list(text: str) -> Array | None:
    """A quick way to what `read_text` gives for a list such as `0.5,1,-2e3`. None for anything else."""
    if not _PLAIN_LIST.fullmatch(text) or comma_in_a_number([text]):
        return None
    return np.array(list(map(float, text.split(","))))


def read_text(text: str, dtype: str | None, are_bits: bool = False) -> tuple[Array, list[str]]:
    """The array, and warnings that say what was skipped or assumed. What is unclear is refused with its line."""
    refuse_raw_bytes(text)
    text = _plain(text)
    if are_bits and (digits := _HEX_DIGITS.search(text)):
        raise InvalidInput(f"Line {_line_at(text, digits.start())}: {missing_hex_prefix(digits[0])}")
    if "{" in text and (brace := _JSON_OBJECT.search(text)):
        line = _line_at(text, brace.end())
        raise InvalidInput(f"Line {line}: a JSON object has to stand alone, and be read with the format json.")
    start = find_printout(text)
    cells = read_table(text, are_bits) if start is None else read_printout(text, start)
    del text, start  # The array needs the room.
    return array_of_cells(cells, dtype, are_bits), cells.warnings


def json_object_in(text: str) -> tuple[str, list[str]] | None:
    """Gives a JSON object without the comments and code fences around it, and the warnings. None for other text."""
    opening = _JSON_OBJECT_BELOW_COMMENTS.match(text)
    if opening is None:
        return None
    start, end = opening.end(), text.rfind("}") + 1
    if not _COMMENTS.fullmatch(text, end):
        end = len(text)
    skipped = SkippedLines()
    for line in chain(Lines(_plain(text[:start])), Lines(_plain(text[end:]), number=_line_at(text, end))):
        if line.text.strip():
            skipped.add(line)
    if not (warnings := skipped.warnings()):
        return text, []
    return "\n" * (_line_at(text, start) - 1) + text[start:end], warnings  # A fault keeps its line's number.


def _plain(text: str) -> str:
    """Gives the text with ASCII for typographic signs, nothing between thousands, and one kind of line break."""
    return "".join(_plain_block(block[0]) for block in _BLOCK.finditer(text))


def _plain_block(text: str) -> str:
    if not text.isascii() or "'" in text:
        text = _GROUPED_DIGITS.sub(lambda digits: re.sub(r"\D", "", digits[0]), text).translate(_TYPOGRAPHY)
        text = _WIDE_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", text)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _line_at(text: str, position: int) -> int:
    return (text.count("\n", 0, position) or text.count("\r", 0, position)) + 1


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
