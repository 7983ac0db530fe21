"""Rows of numbers: CSV in its many dialects, and what a terminal or a spreadsheet puts on the clipboard."""

import csv
import re
from typing import NoReturn

from ....errors import InvalidInput, quote
from .cells import PADDING, Cells, no_number
from .headings import NUMBER, holds_a_value, is_comment, is_heading, skip_warnings

Line = tuple[int, str]
"""A line's number and its text."""

_SEPARATORS = ",;" + PADDING
_ONLY_NUMBERS = re.compile(rf"[{_SEPARATORS}]*+(?:{NUMBER}(?:[{_SEPARATORS}]++|$))++", re.IGNORECASE)
# Nobody writes the whole number 05 beside 1: the separator is part of one number.
_SPLIT_NUMBER = re.compile(r"(?<![\w.+-])[+-]?(?:0|[1-9]\d*+)(?:,0\d++(?![.\w])|[, ]0\d\d(?!\w))")
_PAIR_OR_ONE_NUMBER = re.compile(r"\s*+[+-]?\d++,(?:\d++(?:[eE][+-]?\d++)?|\d{3}\.\d++)\s*+")


def read_table(text: str) -> Cells:
    """Takes CSV or a like table, and gives its cells. One row or one column is a vector."""
    lines, skipped = _filled_lines(text)
    first = next((index for index, (_, line) in enumerate(lines) if _ONLY_NUMBERS.fullmatch(line)), None)
    if first is None:
        _refuse_without_rows(lines)
    separator = _separator(lines[first:])
    top = _split(lines[first], separator)
    if _counts_up(top[1:], 0) and _is_index_column(top, lines[first + 1 :], separator):
        first += 1  # A data frame whose columns have numbers for names.
    above, rows = lines[:first], lines[first:]
    cells = Cells(expects_decimal_commas=separator == ";")

    header = _split(above[-1], separator) if above else []
    has_index = _is_index_column(header, rows, separator)
    width = _read_rows(rows, separator, has_index, cells)
    if width < sum(bool(name.strip()) for name in header) <= len(_split(rows[0], separator)):
        raise _empty_cell(rows[0][0])  # A column with a name is no margin.
    for line in above[:-1] if has_index else above:
        _require_heading(line, separator, width)
    cells.shape = (len(rows), width) if len(rows) > 1 and width > 1 else (len(cells.texts),)

    if above or skipped:
        cells.warnings += skip_warnings(sorted(above + skipped))
    if has_index:
        cells.warnings.append(
            "Skipped the first column: it has no name and counts the rows, like a data frame's index."
        )
    elif len(rows) > 1:
        cells.warnings += _doubts(rows, cells, is_named=len(header) == width)
    return cells


def _filled_lines(text: str) -> tuple[list[Line], list[Line]]:
    """The lines with content, and those to skip with a warning: comments, and empty rows that may be gaps."""
    lines: list[Line] = []
    skipped: list[Line] = []
    empty_rows: list[Line] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip(_SEPARATORS):
            if line.strip() == '""':  # How a CSV of one column spells an empty cell.
                raise _empty_cell(number)
            if lines and line.strip():
                empty_rows.append((number, line))
        elif is_comment(line):
            skipped.append((number, line))
        else:
            lines.append((number, line))
            skipped += empty_rows
            empty_rows.clear()
    return lines, skipped


def _separator(rows: list[Line]) -> str | None:
    """Gives what parts the cells of these rows. None stands for runs of white space."""
    text = "\n".join([line.strip() for _, line in rows])
    if ";" in text:
        return ";"
    if "\t" in text and not re.search(r",[ \t]", text):
        return "\t"
    return "," if "," in text else None


def _split(line: Line, separator: str | None) -> list[str]:
    number, text = line
    if separator is None or '"' not in text:
        return text.split(separator)
    try:
        return next(csv.reader([text.rstrip()], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise InvalidInput(f"Line {number}: a quote is never closed.") from None


def _is_index_column(header: list[str], rows: list[Line], separator: str | None) -> bool:
    """Whether the first column holds row numbers, which pandas and R save under an empty name."""
    if not rows or len(header) < 2 or header[0].strip() or not header[1].strip():
        return False
    counted = [_split(row, separator)[0].strip() for row in rows]
    return _counts_up(counted, 0) or _counts_up(counted, 1)


def _counts_up(texts: list[str], start: int) -> bool:
    return all(text == str(count) for count, text in enumerate(texts, start))


def _read_rows(rows: list[Line], separator: str | None, has_index: bool, cells: Cells) -> int:
    """Fills `cells` and gives the width. Empty columns to the left and to the right are the sheet's margins."""
    margin = 1 if has_index else next(i for i, cell in enumerate(_split(rows[0], separator)) if cell.strip())
    width = None
    for line in rows:
        number, text = line
        if separator in (",", None) and '"' not in text and (split := _SPLIT_NUMBER.search(text)):
            raise InvalidInput(
                f"Line {number}: {quote(split[0])} may be one number or two. Write decimal points "
                "and nothing between thousands, or put semicolons between the numbers."
            )
        row = _split(line, separator)
        if margin:
            if not has_index and "".join(row[:margin]).strip():
                raise _empty_cell(rows[0][0])
            del row[:margin]
        cells_with_margin = len(row)
        while row and not row[-1].strip():
            row.pop()
        if width is None:
            width = len(row)
        elif len(row) != width:
            _refuse_ragged(number, row, rows[0][0], width, ends_empty=len(row) < width <= cells_with_margin)
        cells.start_line(number)
        cells.texts += row
    if not width:
        raise _empty_cell(rows[0][0])
    return width


def _empty_cell(line_number: int) -> InvalidInput:
    return InvalidInput(f"Line {line_number}: {no_number('')}")


def _refuse_ragged(number: int, row: list[str], first_number: int, width: int, ends_empty: bool) -> NoReturn:
    cause = no_number("") if ends_empty else _first_fault(row)
    cause = cause or f"this row has {len(row)} cells, but line {first_number} has {width}. Rows must be equally long."
    raise InvalidInput(f"Line {number}: {cause}")


def _require_heading(line: Line, separator: str | None, width: int) -> None:
    row = [cell.strip(PADDING) for cell in _split(line, separator)]
    if not is_heading(row, width):
        raise InvalidInput(f"Line {line[0]}: {_first_fault(row) or no_number(line[1])}")


def _refuse_without_rows(lines: list[Line]) -> NoReturn:
    rows = [(number, _split((number, line), _separator([(number, line)]))) for number, line in lines[:100]]
    for number, row in rows:
        if not is_heading([cell.strip(PADDING) for cell in row], len(row)) and (cause := _first_fault(row)):
            raise InvalidInput(f"Line {number}: {cause}")
    for number, row in reversed(rows):
        if (holds_a_value(row) or len(rows) == len(row) == 1) and (cause := _first_fault(row)):
            raise InvalidInput(f"Line {number}: {cause}")
    raise InvalidInput("There is no row of numbers in this text." if lines else "There are no numbers: it is empty.")


def _first_fault(row: list[str]) -> str | None:
    words = (cell.strip(PADDING) for cell in row if not _ONLY_NUMBERS.fullmatch(cell))
    return next(map(no_number, words), None)


def _doubts(rows: list[Line], cells: Cells, is_named: bool) -> list[str]:
    """Gives warnings for a table that is well formed, but may mean something else."""
    if is_named or len(cells.shape) == 1:
        return []
    if all(_PAIR_OR_ONE_NUMBER.fullmatch(line) for _, line in rows):
        return [
            f"Rows such as {quote(rows[0][1])} were read as two numbers. "
            "If the comma is a decimal mark, end each row with a semicolon."
        ]
    if _counts_up(cells.texts[: cells.shape[1]], 0) and "." in rows[1][1]:
        return [f"Line {rows[0][0]} was read as numbers. If it is a data frame's header, save with header=False."]
    return []
