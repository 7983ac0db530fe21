"""Columns of names, dates or remarks beside a table's numbers."""

import csv
import io
from itertools import islice
from typing import NamedTuple

from ....errors import quote
from .headings import is_comment, is_text
from .lines import BLOCK_CHARACTERS, PADDING, Line, Lines, split
from .rows import ONLY_NUMBERS, SAMPLED_ROWS, filled_lines, separator_of

_MOST_NAMED = 5


class Numbers(NamedTuple):
    """A table without its columns of text. Each line has kept its number."""

    text: str
    separator: str
    warning: str


def without_text_columns(text: str) -> Numbers | None:
    """Gives None unless the table has two rows or more, and a column in which no row has anything like a number."""
    lines = Lines(text)
    if any(len(block.text) > BLOCK_CHARACTERS for block in lines.blocks()):
        return None
    sample = list(islice(filled_lines(lines), SAMPLED_ROWS))
    separator = separator_of(Lines(sample[-1].text)) if sample else None
    if separator is None:
        return None
    width = len(_cells(sample[-1], separator))
    rows = [row for line in sample if len(row := _cells(line, separator)) == width and _has_a_number(row)]
    columns = {index for index, column in enumerate(zip(*rows, strict=True)) if any(column) and _are_text(*column)}
    if len(rows) < 2 or not columns or (numbers := _without(lines, separator, width, columns)) is None:
        return None
    skipped = [f"{index + 1} ({quote(rows[0][index])})" for index in sorted(columns)[:_MOST_NAMED]]
    more = " and more" if len(columns) > _MOST_NAMED else ""
    return Numbers(numbers, separator, f"Skipped the columns that hold only text: {', '.join(skipped)}{more}.")


def _without(lines: Lines, separator: str, width: int, columns: set[int]) -> str | None:
    """Gives None if one of these columns holds a number after all."""
    blocks = []
    for block in lines.blocks():
        writer = csv.writer(kept := io.StringIO(), delimiter=separator, lineterminator="\n")
        for number, text in enumerate(block.text.split("\n"), block.number):
            if is_comment(text) or len(row := _cells(Line(number, text), separator)) != width:
                kept.write(f"{text}\n")
                continue
            if _has_a_number(row) and not _are_text(*(row[index] for index in columns)):
                return None
            writer.writerow(cell for index, cell in enumerate(row) if index not in columns)
        blocks.append(kept.getvalue())
    return "".join(blocks)


def _cells(line: Line, separator: str) -> list[str]:
    return [cell.strip(PADDING) for cell in split(line, separator)]


def _has_a_number(row: list[str]) -> bool:
    return any(map(ONLY_NUMBERS.fullmatch, row))


def _are_text(*cells: str) -> bool:
    return all(map(is_text, filter(None, cells)))
