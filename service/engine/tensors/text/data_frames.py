"""The index of a data frame, which pandas and R save and print as a first column that is no data."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from .cells import named_dtype
from .headings import COMMENT_LINES, SERIES_FOOTER
from .lines import BLOCK_CHARACTERS, PADDING, Line, Separator, split

SKIPPED_INDEX = "Skipped the first column: it has no name and numbers the rows, like a data frame's index."
PRINTED_DIGITS = "A data frame is printed with few digits, so these values may be rounded already. Save it with to_csv."

_LABEL = re.compile(r"\d++|\.\.\.?")
_NO_NAMES = ("", "Unnamed: 0")
"""The second is what pandas calls an index that it has read back as a column."""
_SERIES_END = re.compile(rf"^[ \t]*+({SERIES_FOOTER}){COMMENT_LINES}\Z", re.MULTILINE)
_LONGEST_FOOTER = 400


def counts_up(texts: Iterable[str], start: int) -> bool:
    return all(text.strip(PADDING) == str(count) for count, text in enumerate(texts, start))


def first_column(rows: Sequence[Line], separator: Separator) -> list[str]:
    return [next(iter(split(row, separator))).strip(PADDING) for row in rows]


def series_footer(text: str) -> str | None:
    """Gives the last line of a printed Series, which has no header to tell its index by."""
    found = _SERIES_END.search(text, max(len(text) - _LONGEST_FOOTER, 0))
    return found[1] if found else None


def series_dtype(footer: str) -> str | None:
    return named_dtype(footer.rpartition("dtype: ")[2])


def is_header_of_index(header: Line, rows: Sequence[Line], separator: Separator) -> bool:
    """Whether a line names the columns of these rows but for the first, which holds row numbers."""
    labels = first_column(rows, separator)
    if separator:
        labels = [label.removesuffix(".0") for label in labels]
    if not labels or not all(map(_LABEL.fullmatch, labels)):
        return False
    if separator is None:
        return _is_printed_above(header.text, rows[0].text, counts_up(labels, 0))
    names = [name.strip() for name in islice(split(header, separator), 2)]
    return len(names) == 2 and names[0] in _NO_NAMES and bool(names[1])


def _is_printed_above(header: str, row: str, counts_from_zero: bool) -> bool:
    """Whether a name ends above the end of each cell but the first, as in a printed frame."""
    if max(len(header), len(row)) > BLOCK_CHARACTERS:
        return False
    label_end, *cell_ends = _ends(r"\S+", row)
    if counts_from_zero and "  " in row and len(header.split()) == len(cell_ends) > 1:
        header = header.strip().rjust(cell_ends[-1])  # Copying often loses the spaces before the first line.
    # A name may have single spaces in it, unless it is a column's number.
    name_ends = _ends(r"\S+" if header.replace(" ", "").isdecimal() else r"\S+(?: \S+)*", header)
    return header[:label_end].isspace() and set(name_ends) <= set(cell_ends) <= set(_ends(r"\S+", header))


def _ends(pattern: str, text: str) -> list[int]:
    return [found.end() for found in re.finditer(pattern, text)]
