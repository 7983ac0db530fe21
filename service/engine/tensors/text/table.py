"""Rows of numbers: CSV in its many dialects, and what a terminal or a spreadsheet puts on the clipboard."""

import re
from collections import deque
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NoReturn

from ....errors import InvalidInput, quote
from . import data_frames
from .cells import Cells
from .doubts import DECIMAL_COMMA_MEND, comma_in_a_column, doubts
from .headings import SkippedLines, holds_a_value, is_comment, is_heading
from .lines import BLOCK_CHARACTERS, SEPARATORS, Line, Lines, Separator, count_cells, count_filled, lines_of, split
from .rows import (
    ONLY_NUMBERS,
    SAMPLED_ROWS,
    empty_cell,
    filled_lines,
    first_fault,
    is_empty,
    is_empty_cell,
    separator_of,
)
from .spelling import no_number
from .text_columns import without_text_columns

# Nobody writes the whole number 05 beside 1: the separator is part of one number.
_SPLIT_NUMBER = re.compile(r"(?<![\w.+-])[+-]?(?:0|[1-9]\d*+)(?:,0\d++(?![.\w])|[, ]0\d\d(?!\w))")
_LEADING_ZERO = re.compile(r"[, ]0\d")


def read_table(text: str, are_bits: bool) -> Cells:
    """Takes CSV or a like table, and gives its cells. One row or one column is a vector."""
    try:
        return _read_numbers(text, _find_top(Lines(text)), are_bits)
    except InvalidInput as error:
        refusal = str(error)  # Its traceback would keep the cells.
    numbers = without_text_columns(text)
    if numbers is None:
        raise InvalidInput(refusal)
    cells = _read_numbers(numbers.text, _find_top(Lines(numbers.text), numbers.separator), are_bits)
    cells.warnings.append(numbers.warning)
    return cells


def _read_numbers(text: str, top: "_Top", are_bits: bool) -> Cells:
    sample, separator = top.sample, top.separator
    footer = data_frames.series_footer(text) if separator is None and count_cells(sample[0], None) == 2 else None
    has_index = top.index_header is not None or footer is not None
    margin = 1 if has_index else next(i for i, cell in enumerate(split(sample[0], separator)) if cell.strip())
    width = count_filled(islice(split(sample[0], separator), margin, None))
    if not width or (top.header and _names_an_empty_column(top.header, sample[0], separator, width + has_index)):
        raise empty_cell(sample[0].number)

    cells = Cells(expects_decimal_commas=separator == ";", dtype=data_frames.series_dtype(footer) if footer else None)
    last_line = text.count("\n", 0, len(text.rstrip(SEPARATORS + "\n"))) + 1
    reader = _RowReader(top, margin, width, has_index, last_line, cells, _skipped_above(Lines(text), top, width))
    for block in top.rows.blocks():
        reader.read(block)
    height = cells.count // width
    cells.shape = (height, width) if height > 1 and width > 1 else (cells.count,)

    cells.warnings += reader.skipped.warnings()
    if has_index:
        cells.warnings.append(data_frames.SKIPPED_INDEX)
        if separator is None and "." in cells:
            cells.warnings.append(data_frames.PRINTED_DIGITS)
    else:
        cells.warnings += doubts(top.header, sample, separator, width, are_bits)
    return cells


@dataclass(frozen=True)
class _Top:
    """How a table begins."""

    rows: Lines
    sample: list[Line]
    """Its first rows."""
    separator: Separator
    header: Line | None
    """The last filled line above the rows."""
    index_header: Line | None
    """The line that shows the first column to be an index."""


def _find_top(lines: Lines, known_separator: str | None = None) -> _Top:
    above: deque[Line] = deque(maxlen=2)
    for first in filled_lines(lines):
        if ONLY_NUMBERS.fullmatch(first.text):
            break
        above.append(first)
    else:
        _refuse_without_rows(list(islice(filled_lines(lines), 100)))
    rows = lines.from_line(first.number)
    separator = known_separator or separator_of(rows)
    sample = [first, *islice(filled_lines(rows.from_line(first.number + 1)), SAMPLED_ROWS)]
    if _are_column_numbers(first, separator) and data_frames.is_header_of_index(first, sample[1:], separator):
        return _Top(rows.from_line(sample[1].number), sample[1:], separator, first, first)
    header = above[-1] if above else None
    # Below the header may stand the name of a printed frame's index, or a row of units.
    names_first_column = separator and header and re.search(r"\w", data_frames.first_column([header], separator)[0])
    headers = list(above)[-1:] if names_first_column else above
    index_header = next((line for line in headers if data_frames.is_header_of_index(line, sample, separator)), None)
    return _Top(rows, sample, separator, header, index_header)


def _are_column_numbers(line: Line, separator: Separator) -> bool:
    """Whether a row of numbers could be the header of a data frame whose columns have no names."""
    if separator is None:
        return all(map(str.isdecimal, split(line, None)))
    return data_frames.counts_up(islice(split(line, separator), 1, None), 0)


def _names_an_empty_column(header: Line, row: Line, separator: Separator, filled: int) -> bool:
    """A column with a name is no margin."""
    return filled < count_filled(split(header, separator)) <= count_cells(row, separator)


def _skipped_above(lines: Lines, top: _Top, width: int) -> SkippedLines:
    """Gives the lines above the rows as skipped, and refuses one that may be a damaged row."""
    skipped, is_first = SkippedLines(), True
    for line in takewhile(lambda line: line.number < top.rows.number, lines):
        if is_empty(line):
            if is_first and is_empty_cell(line):  # Below a title it is the empty row that sets that apart.
                raise empty_cell(line.number)
            if is_first or not line.text.strip():
                continue
        elif not is_comment(line.text):
            is_first, is_set_apart = False, line.number < top.rows.number - 1
            if line != top.index_header and not is_heading(line, top.separator, width, is_set_apart):
                cause = first_fault(line, top.separator) or no_number(line.text)
                raise InvalidInput(f"Line {line.number}: {cause}")
        skipped.add(line)
    return skipped


@dataclass
class _RowReader:
    """Fills `cells` with the rows. Empty columns to the left and to the right are the sheet's margins."""

    top: _Top
    margin: int
    width: int
    has_index: bool
    last_line: int
    """The number of the last that is filled. An empty row above it may be a gap, and gets a warning."""
    cells: Cells
    skipped: SkippedLines

    def __post_init__(self) -> None:
        separator = self.top.separator
        cell = r"[\w.+-]++" if separator in (",", None) else r"[\w.+-][\w.,+-]*+"
        row = rf"{cell}(?:{separator or ' '} *+{cell}){{{self.width - 1}}}"
        self._plain_rows = re.compile(rf"{row}(?:\n{row})*+")

    def read(self, block: Line) -> None:
        separator, text = self.top.separator, block.text
        is_plain = not self.margin and len(text) <= BLOCK_CHARACTERS and not _LEADING_ZERO.search(text)
        if is_plain and self._plain_rows.fullmatch(text):  # Most blocks are, and this is ten times as quick.
            texts = text.replace(separator, "\n") if separator else "\n".join(text.split())
            self.cells.add_rows(block.number, self.width, texts)
            return
        for line in lines_of(block):
            if is_empty(line):
                if is_empty_cell(line):
                    raise empty_cell(line.number)
                if line.text.strip() and line.number < self.last_line:
                    self.skipped.add(line)
            elif is_comment(line.text):
                self.skipped.add(line)
            else:
                self._read_row(line)

    def _read_row(self, line: Line) -> None:
        if self.top.separator in (",", None) and '"' not in line.text:
            _refuse_split_number(line)
        row = iter(split(line, self.top.separator))
        for cell in islice(row, self.margin):
            if cell.strip() and not self.has_index:
                raise empty_cell(self.top.rows.number)
        self.cells.start_line(line.number)
        filled = empty = 0
        for cell in row:
            if not cell.strip():
                empty += 1
            elif empty:
                raise empty_cell(line.number)
            else:
                self.cells.add(cell)
                filled += 1
        if filled < self.width <= filled + empty:
            raise empty_cell(line.number)
        if filled != self.width:
            raise InvalidInput(f"Line {line.number}: {self._why_ragged(line, filled)}")

    def _why_ragged(self, line: Line, filled: int) -> str:
        if fault := first_fault(line, self.top.separator):
            return fault
        cause = f"this row has {filled} cells, but line {self.top.rows.number} has {self.width}."
        if number := comma_in_a_column([row.text for row in (*self.top.sample, line)]):
            return f"{cause} If {quote(number)} has a decimal comma, {DECIMAL_COMMA_MEND}"
        return f"{cause} Rows must be equally long."


def _refuse_split_number(line: Line) -> None:
    if _LEADING_ZERO.search(line.text) and (number := _SPLIT_NUMBER.search(line.text)):
        raise InvalidInput(
            f"Line {line.number}: {quote(number[0])} may be one number or two. Write decimal points and nothing "
            "between thousands. For decimal commas, write a semicolon after each number."
        )


def _refuse_without_rows(lines: list[Line]) -> NoReturn:
    rows = [(line, separator_of(Lines(line.text))) for line in lines]
    for line, separator in rows:
        if not is_heading(line, separator, count_cells(line, separator)) and (cause := first_fault(line, separator)):
            raise InvalidInput(f"Line {line.number}: {cause}")
    for line, separator in reversed(rows):
        is_lone_cell = len(rows) == count_cells(line, separator) == 1
        if (is_lone_cell or holds_a_value(split(line, separator))) and (cause := first_fault(line, separator)):
            raise InvalidInput(f"Line {line.number}: {cause}")
    raise InvalidInput("There is no row of numbers in this text." if lines else "There are no numbers: it is empty.")
