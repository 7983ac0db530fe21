"""Tables that are well formed, but may mean something else."""

import re
from collections.abc import Sequence

from ....errors import quote
from .data_frames import counts_up, first_column
from .lines import Line, Separator, count_cells, split

DECIMAL_COMMA_MEND = "write decimal points, or a semicolon after each number."

_WITH_COMMA = r"\d++,\d++(?:[eE][+-]?\d++)?|[1-9]\d{0,2}(?:,\d{3}\.\d++|(?:\.\d{3})++,\d++)"
_ITEM = rf"[+-]?(?:{_WITH_COMMA}|\d++)"
_ONE_COLUMN = re.compile(rf"\s*+{_ITEM}\s*+")
_SPACED_LIST = re.compile(rf"\s*+(?:{_ITEM}(?:,\s++|,?\s*+$))++")
_FIRST_WITH_COMMA = re.compile(rf"(?<![\d.,])[+-]?(?:{_WITH_COMMA})(?![\d.])")
_NO_INTEGER = re.compile(r"\s*+[+-]?\d*+[.,eE]")


def comma_in_a_number(rows: Sequence[str]) -> str | None:
    """Gives a number such as 1,5, if the rows could be numbers of that kind: one in each, or with ", " between."""
    if not all(map(_SPACED_LIST.fullmatch, rows)):
        return None
    return next((found[0] for row in rows if (found := _FIRST_WITH_COMMA.search(row))), None)


def comma_in_a_column(rows: Sequence[str]) -> str | None:
    """Like `comma_in_a_number`, for rows that could hold one number each."""
    return comma_in_a_number(rows) if all(map(_ONE_COLUMN.fullmatch, rows)) else None


def doubts(header: Line | None, rows: Sequence[Line], separator: Separator, width: int, are_bits: bool) -> list[str]:
    """Takes the line above a table and its first rows, and gives the warnings."""
    names = count_cells(header, separator) if header else 0
    if names == width or are_bits:
        return []
    if separator == "," and (number := comma_in_a_number([row.text for row in rows])):
        return [f"{quote(number)} was read as two numbers. If its comma is a decimal mark, {DECIMAL_COMMA_MEND}"]
    if len(rows) == 1:
        return []
    if counts_up(split(rows[0], separator), 0) and any(map(_NO_INTEGER.match, split(rows[1], separator))):
        return [f"Line {rows[0].number} was read as numbers. If it is a data frame's header, save with header=False."]
    labels = first_column(rows, separator)
    if header and names == width - 1 and (counts_up(labels, 0) or counts_up(labels, 1)):
        return ["The first column was read as numbers. If it is a data frame's index, save without that."]
    return []
