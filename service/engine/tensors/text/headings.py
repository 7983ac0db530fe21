"""Titles, headers and comments: which lines may be skipped, and how the caller is told."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ....errors import quote
from .lines import PADDING, Line, Separator, split
from .spelling import NUMBER

_MOST_QUOTED = 5
_JUDGED_CHARACTERS = 10_000
"""So much of a line tells whether it is a heading."""
_LONGEST_TITLE = 12
"""In cells, of one that has as many numbers as words, or more."""

SERIES_FOOTER = r"(?:Name: .{0,200}, )?(?:Length: \d++, )?dtype: \w++"
FRAME_FOOTER = r"\[\d++ rows x \d++ columns\]"
_SPREADSHEET_ERROR = r"#(?:N/A|[A-Z/0]{3,8}[!?])"
COMMENT = rf"[^\S\n]*+(?!{_SPREADSHEET_ERROR})(?:#|//|/\*|```|>>>|In \[\d+\]:|{SERIES_FOOTER}|{FRAME_FOOTER})"
"""The start of a line that holds no data."""
COMMENT_LINES = rf"(?:\s*+{COMMENT}[^\r\n]*+)*+\s*+"
_COMMENT = re.compile(COMMENT)
_DATE_OR_TIME = r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?:T\S*)?$|\d{1,2}:\d\d"
# Also what was meant as a value: a damaged number, an amount of money, the marks of a gap.
_VALUE = re.compile(
    rf"(?!{_DATE_OR_TIME})[-+$€£(\[]{{0,3}}\.?\d\S*+|{NUMBER}|{_SPREADSHEET_ERROR}|n/?a|<na>|null|none|\.\.\.",
    re.IGNORECASE,
)
_TEXT = re.compile(rf"[^\W\d]|{_DATE_OR_TIME}|\d{{4}}-\d\d-\d\d ")
_SHAPE = re.compile(r"(?<=[:=]) *+[(\[][\d, ]*+[)\]]")
_LONG_WORD = re.compile(r"[^\W\d]{4}")


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def is_text(cell: str) -> bool:
    """Whether a cell is a name, a remark or a date, and not a number with something wrong about it."""
    return _TEXT.match(cell) is not None and not _VALUE.fullmatch(cell)


def holds_a_value(cells: Iterable[str]) -> bool:
    return any(_VALUE.fullmatch(cell.strip(PADDING)) for cell in cells)


def is_heading(line: Line, separator: Separator, table_width: int, is_set_apart: bool = False) -> bool:
    """Whether a line above the numbers is a title or a header, rather than a damaged first row.

    `is_set_apart` says that another line stands between it and the numbers.
    """
    start = Line(line.number, _SHAPE.sub("", line.text[:_JUDGED_CHARACTERS]))
    cells = [text for cell in split(start, separator) if (text := cell.strip(PADDING))]
    values = [cell for cell in cells if _VALUE.fullmatch(cell)]
    words = len(cells) - len(values)
    if not values or words > len(values):
        return True
    if not words or len(cells) > _LONGEST_TITLE:
        return False
    has_fraction = any("." in value for value in values)
    is_shaped_like_a_row = table_width in (len(cells), len(values))
    if cells[0] == values[0]:
        # "3 layers" is a title, but "5 kg" and "1.5 volts" are not.
        return separator is None and words == len(values) and not has_fraction and bool(_LONG_WORD.search(start.text))
    if not is_shaped_like_a_row or (is_set_apart and (separator is None or len(cells) != table_width)):
        return True
    # "Layer 3" and "Epoch 3, loss 0.25" are titles, but "about 0.3" and the cells "one,2" of two columns are not.
    if separator is None:
        return words == len(values) and (words > 1 or not has_fraction)
    return words == len(values) and not has_fraction and len(cells) != table_width


@dataclass
class SkippedLines:
    """Takes the skipped lines in order, and words the warnings."""

    _quoted: list[str] = field(default_factory=list)
    _others: int = 0
    _first_other: int = 0
    _last: int = 0

    def add(self, line: Line) -> None:
        if len(self._quoted) < _MOST_QUOTED:
            self._quoted.append(f"Skipped line {line.number}: {quote(line.text)}.")
        else:
            self._others += 1
            self._first_other, self._last = self._first_other or line.number, line.number

    def warnings(self) -> list[str]:
        rest = f"Skipped {self._others} more such lines, from line {self._first_other} to line {self._last}."
        return [*self._quoted, rest] if self._others else list(self._quoted)
