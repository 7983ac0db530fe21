"""Which lines of a table are rows, and what parts their cells."""

import re
from collections.abc import Iterable, Iterator

from ....errors import InvalidInput
from .headings import COMMENT, is_comment
from .lines import PADDING, SEPARATORS, Line, Lines, Separator, split
from .spelling import NUMBER, no_number

SAMPLED_ROWS = 1000
"""So many of the first rows tell what kind of table it is."""

ONLY_NUMBERS = re.compile(rf"[{SEPARATORS}]*+(?:{NUMBER}(?:[{SEPARATORS}]++|$))++", re.IGNORECASE)
_NO_ROW = re.compile(rf"^(?:{COMMENT}.*+|[{SEPARATORS}]++$)", re.MULTILINE)


def filled_lines(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if not is_empty(line) and not is_comment(line.text))


def is_empty(line: Line) -> bool:
    return not line.text.strip(SEPARATORS) or line.text.isspace()


def is_empty_cell(line: Line) -> bool:
    """Whether the line is how a CSV of one column spells an empty cell."""
    return line.text.strip() == '""'


def separator_of(rows: Lines) -> Separator:
    has_tab = has_comma = has_spaced_comma = False
    for _, block in rows.blocks():
        if not any(mark in block for mark in ";\t,"):
            continue
        text = _NO_ROW.sub("", block)
        if ";" in text:
            return ";"
        has_comma |= "," in text
        has_tab = has_tab or ("\t" in text and re.search(r"\S *+\t[ \t]*+\S", text) is not None)
        has_spaced_comma = has_spaced_comma or re.search(r",[ \t]++\S", text) is not None
    if has_tab and not has_spaced_comma:
        return "\t"
    return "," if has_comma else None


def empty_cell(line_number: int) -> InvalidInput:
    return InvalidInput(f"Line {line_number}: {no_number('')}")


def first_fault(line: Line, separator: Separator) -> str | None:
    """Gives the cause for the first cell that is no number. Empty ones may be margins."""
    words = (cell.strip(PADDING) for cell in split(line, separator) if not ONLY_NUMBERS.fullmatch(cell))
    return next(map(no_number, filter(None, words)), None)
