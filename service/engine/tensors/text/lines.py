"""A text's lines, and a line's cells, a few at a time: as lists, all of them would take gigabytes."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from ....errors import InvalidInput

BLOCK_CHARACTERS = 2**17
PADDING = " \t\"'"
SEPARATORS = ",;" + PADDING

Separator = str | None
"""What parts the cells of a row. None stands for runs of white space."""


class Line(NamedTuple):
    number: int
    text: str


@dataclass(frozen=True)
class Lines:
    """The lines of a text from the character `start` on, where the line of this `number` begins."""

    text: str
    start: int = 0
    number: int = 1

    def blocks(self) -> Iterator[Line]:
        """Gives runs of whole lines, each with the number of its first. A line that is too long for one is alone."""
        start, number = self.start, self.number
        while start < len(self.text):
            end = self.text.rfind("\n", start, start + BLOCK_CHARACTERS)
            if end < 0 and (end := self.text.find("\n", start)) < 0:
                end = len(self.text)
            yield Line(number, self.text[start:end])
            start, number = end + 1, number + self.text.count("\n", start, end) + 1

    def __iter__(self) -> Iterator[Line]:
        return chain.from_iterable(map(lines_of, self.blocks()))

    def from_line(self, number: int) -> "Lines":
        start = self.start
        for _ in range(number - self.number):
            start = self.text.find("\n", start) + 1 or len(self.text)
        return Lines(self.text, start, number)


def lines_of(block: Line) -> Iterator[Line]:
    return map(Line._make, enumerate(block.text.split("\n"), block.number))


def split(line: Line, separator: Separator) -> Iterable[str]:
    """Gives the cells of a line, without the quotes around them."""
    if len(line.text) <= BLOCK_CHARACTERS:
        return _split_at_once(line, separator)
    return chain.from_iterable(_split_at_once(part, separator) for part in _parts(line, separator))


def count_cells(line: Line, separator: Separator) -> int:
    return sum(1 for _ in split(line, separator))


def count_filled(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _split_at_once(line: Line, separator: Separator) -> list[str]:
    if separator is None or '"' not in line.text:
        return line.text.split(separator)
    try:
        return next(csv.reader([line.text.rstrip()], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise _open_quote(line) from None


def _parts(line: Line, separator: Separator) -> Iterator[Line]:
    """Cuts a long line at separators that stand outside quotes."""
    boundary, text, start = re.compile(separator or r"\s"), line.text, 0
    while cut := boundary.search(text, start + BLOCK_CHARACTERS):
        if separator and text.count('"', start, cut.start()) % 2:
            closing = text.find('"', cut.start(), cut.start() + csv.field_size_limit())
            if closing < 0:
                raise _open_quote(line)
            if not (cut := boundary.search(text, closing)):
                break
        yield Line(line.number, text[start : cut.start()])
        start = cut.end()
    yield Line(line.number, text[start:])


def _open_quote(line: Line) -> InvalidInput:
    return InvalidInput(f"Line {line.number}: a quote is never closed.")
