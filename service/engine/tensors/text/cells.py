"""The cells of a table or a printout, as they were written."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat

from ...floats.formats import FORMATS
from ..lazy import Shape

PIECE_CELLS = 2**15
_DTYPE = re.compile(rf"\b(?:{'|'.join(FORMATS)}|u?int(?:8|16|32|64))\b")


def named_dtype(text: str) -> str | None:
    return found[0] if (found := _DTYPE.search(text)) else None


@dataclass
class Cells:
    """The texts of an array's elements in C order, and where each stood.

    They are kept joined in pieces, since a string for each would take 50 bytes more.
    """

    shape: Shape = ()
    warnings: list[str] = field(default_factory=list)
    dtype: str | None = None
    """The dtype that the text itself names."""
    expects_decimal_commas: bool = False
    count: int = 0
    _joined: list[str] = field(default_factory=list)
    _recent: list[str] = field(default_factory=list)
    _line_starts: "array[int]" = field(default_factory=lambda: array("I"))
    """For each line of the text, how many cells stand before it."""

    def start_line(self, number: int) -> None:
        self._line_starts.extend(repeat(self.count, number - len(self._line_starts)))

    def add(self, text: str) -> None:
        self._recent.append(text)
        self.count += 1
        if len(self._recent) == PIECE_CELLS:
            self._join_recent()

    def add_rows(self, first_line: int, width: int, texts: str) -> None:
        """Adds whole rows that stand on lines in a row. `texts` has line breaks between all their cells."""
        self._join_recent()
        self.start_line(first_line - 1)
        start, self.count = self.count, self.count + texts.count("\n") + 1
        self._line_starts.extend(range(start, self.count, width))
        self._joined.append(texts)

    def line_of(self, index: int) -> int:
        return bisect_right(self._line_starts, index)

    def pieces(self) -> Iterator[list[str]]:
        """Gives the cells in order, in at least one piece."""
        self._join_recent()
        return (piece.split("\n") for piece in self._joined) if self._joined else iter([[]])

    def __contains__(self, character: str) -> bool:
        self._join_recent()
        return any(character in piece for piece in self._joined)

    def _join_recent(self) -> None:
        if self._recent:
            self._joined.append("\n".join(self._recent))
            self._recent.clear()
