"""How an output and its inputs are cut into parts that can be computed apart, and how large those parts are."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..floats.formats import Array
from ..tensors.specs import Shape

BLOCK_ELEMENTS = 2**15
"""Rows are judged in blocks of about this size, whose temporaries stay in the cache."""
REFERENCE_BLOCK = 2 * BLOCK_ELEMENTS
"""The reference has few temporaries, so Python's own time would show in blocks as small as those."""
TILE_INPUTS = 2**22
"""How many elements of a product's operands are widened at once."""
_CACHED_INPUTS = 2**19
REFERENCE_TILE = 2**20
"""How many elements of a product are computed at once: a matrix product is fast only where it is large."""
INTERVAL_TILE = 2**17
"""The same for its intervals, which have some thirty temporaries."""
SAMPLE_ELEMENTS = 2**14
"""How many elements of an output the causes of a failure are tried on."""
SAMPLE_INPUTS = 2**22
"""How many elements of the inputs those may need, where each is the sum of a long row."""
_FEWEST_SAMPLED_SUMS = 64
"""However long they are: fewer could not show a bias in the rounding."""
_SHORTEST_SIDE = 4
_SPARSE = 256
"""Elements that are rarer than one in so many cost less in several small tiles than in one that spans them."""

Part = slice | Array
"""Some rows or columns: a range, or their indices."""
ALL = slice(None)

# glibc gives freed memory back to the system beyond twice the largest block, of up to 32 MiB, that it has freed.
# Freeing one here keeps each part's temporaries from being given back and faulted in again.
bytes(31 * 2**20)


@dataclass(frozen=True)
class Cuts:
    """Which axes of the inputs run along the rows and the columns of an output, seen as a matrix."""

    row_axes: Mapping[str, int] = field(default_factory=dict)
    column_axes: Mapping[str, int] = field(default_factory=dict)
    """With none, a row is computed whole. An input on both lists is a matrix, and one on neither is shared."""
    tables: frozenset[str] = frozenset()
    """Shared inputs of which each row reads just one row."""
    gather: Callable[[Mapping[str, Array]], Mapping[str, Array]] = lambda _: {}
    """Takes the inputs of some rows, and gives the `tables` with only what those read."""

    def apply(self, inputs: Mapping[str, Array], rows: Part, columns: Part) -> dict[str, Array]:
        """Gives the inputs that these rows and columns of the output need."""
        parts = {slot: self._part(slot, array, rows, columns) for slot, array in inputs.items()}
        return {**parts, **self.gather(parts)}

    def _part(self, slot: str, array: Array, rows: Part, columns: Part) -> Array:
        parts = {
            axes[slot]: part for axes, part in ((self.row_axes, rows), (self.column_axes, columns)) if slot in axes
        }
        if not parts:
            return array
        index = [parts.get(axis, ALL) for axis in range(max(parts) + 1)]
        if len(parts) == 2 and isinstance(index[0], np.ndarray) and isinstance(index[1], np.ndarray):
            index[0] = index[0][:, None]
        return array[tuple(index)]


@dataclass(frozen=True)
class Grid:
    """An output as a matrix, with the shapes of its inputs. It needs no data, so a case can be priced with it."""

    rows: int
    columns: int
    inputs: Mapping[str, Shape]
    cuts: Cuts

    def _sizes(self, by_row: bool, by_column: bool) -> list[int]:
        """Gives the sizes of the inputs that are cut just so, for one row or column of the output."""
        parts = max(self.rows if by_row else 1, 1) * max(self.columns if by_column else 1, 1)
        return [
            math.prod(shape) // parts
            for slot, shape in self.inputs.items()
            if (slot in self.cuts.row_axes, slot in self.cuts.column_axes) == (by_row, by_column)
            and slot not in self.cuts.tables
        ]

    @cached_property
    def _per_row(self) -> int:
        return sum(self._sizes(True, False))

    @cached_property
    def _per_column(self) -> int:
        return sum(self._sizes(False, True))

    @property
    def most_terms(self) -> int:
        """No sum has more terms than one element has inputs."""
        return self.inputs_of(1, 1)

    def inputs_of(self, rows: int, columns: int) -> int:
        """Gives how many elements of the inputs a tile of this size takes."""
        per_element = sum(self._sizes(True, True)) + bool(self.cuts.tables)
        cut = rows * self._per_row + columns * self._per_column + rows * columns * per_element
        return cut + sum(self._sizes(False, False))

    @property
    def least_widened(self) -> int:
        """Gives the largest tensor that one whole row needs."""
        by_column = [size * self.columns for size in self._sizes(False, True)]
        return max([self.columns, *by_column, *self._sizes(True, False), *self._sizes(False, False)])

    @cached_property
    def rows_per_block(self) -> int:
        return self._rows_within(BLOCK_ELEMENTS)

    def _rows_within(self, elements: int) -> int:
        shared = [*self._sizes(False, False), self._per_column * self.columns]
        # Shared inputs are widened again for each block, so a block is no smaller than they are.
        return max(max([elements, *shared]) // max(1, self.columns, *self._sizes(True, False)), 1)

    @property
    def sampled_rows(self) -> int:
        """Gives how many whole rows make a sample. It is 0 where one alone has too many elements."""
        affordable = max(SAMPLE_INPUTS // max(self._per_row, 1), _FEWEST_SAMPLED_SUMS)
        return min(SAMPLE_ELEMENTS // max(self.columns, 1), affordable)

    @property
    def sampled_inputs(self) -> int:
        """Gives how many elements those rows have in the inputs."""
        return min(self.sampled_rows, self.rows) * self._per_row

    @property
    def reference_tile(self) -> tuple[int, int]:
        """Gives how many rows and columns the reference is computed for at once."""
        if self.cuts.column_axes:
            return self.tile(REFERENCE_TILE)
        return min(self._rows_within(REFERENCE_BLOCK), self.rows), self.columns

    def tile(self, elements: int) -> tuple[int, int]:
        """Gives the rows and columns of a tile with at most so many elements, in a grid with column axes."""
        return self._tile_within(self.rows, self.columns, elements)

    def _tile_within(self, height: int, width: int, elements: int) -> tuple[int, int]:
        terms = max(self._per_row, self._per_column, 1)
        # A square widens each operand least often. Where one side is short, the other grows to fill the cache.
        side = max(min(TILE_INPUTS // terms // 2, math.isqrt(elements)), _SHORTEST_SIDE)
        longest = max(min(_CACHED_INPUTS // terms, elements // max(min(height, width, side), 1)), side)
        if height <= width:
            return min(height, side), min(width, longest)
        return min(height, longest), min(width, side)

    def tiles(self) -> Iterator[tuple[slice, slice]]:
        """Yields the rows and columns whose reference is computed together. The output must not be empty."""
        height, width = self.reference_tile
        for top in range(0, self.rows, height):
            for left in range(0, self.columns, width):
                yield slice(top, min(top + height, self.rows)), slice(left, min(left + width, self.columns))

    def batches(self, elements: Array) -> Iterator[Part]:
        """Takes ascending flat indices, and yields which of them have their intervals computed together."""
        start = 0
        while start < elements.size:
            if self.cuts.column_axes:
                end = min(start + REFERENCE_TILE, elements.size)
                yield from self._tiled(elements, start, end)
            else:
                run = elements[start : start + self.rows_per_block * self.columns]
                later_rows = np.flatnonzero(np.diff(run // self.columns))[self.rows_per_block - 1 :]
                end = start + (int(later_rows[0]) + 1 if later_rows.size else run.size)
                yield slice(start, end)
            start = end

    def _tiled(self, elements: Array, start: int, end: int) -> Iterator[Part]:
        """Cuts `elements[start:end]` into bands of rows, and each band into tiles."""
        (rows, row), (columns, column) = map(distinct, self.coordinates(elements[start:end]))
        height, width = self._tile_within(rows.size, columns.size, INTERVAL_TILE)
        if rows.size * columns.size > _SPARSE * (end - start):
            height = min(height, (rows.size + 1) // 2)
        if height < rows.size:
            edges = [*(start + np.searchsorted(row, np.arange(0, rows.size, height))), end]
            del row, column
            for band in pairwise(edges):
                yield from self._tiled(elements, *band)
        elif width == columns.size:
            yield slice(start, end)
        else:
            for left in range(0, columns.size, width):
                yield start + np.flatnonzero((column >= left) & (column < left + width))

    def coordinates(self, elements: Array) -> tuple[Array, Array]:
        """Takes flat indices, and gives their rows and columns."""
        row = elements // self.columns  # Several times faster than `divmod`.
        return row, elements - row * self.columns


def distinct(indices: Array) -> tuple[Array, Array]:
    """Takes indices, and gives the distinct ones in order, and where each of the given ones stands among those."""
    if not indices.size:
        return indices, indices
    first = indices.min()
    span = int(indices.max() - first) + 1
    if span > 16 * indices.size:
        return np.unique(indices, return_inverse=True)
    is_used, shifted = np.zeros(span, bool), indices - first
    is_used[shifted] = True
    used = np.flatnonzero(is_used)
    return used + first, shifted if used.size == span else (np.cumsum(is_used) - 1)[shifted]


def as_part(indices: Array) -> Part:
    """Takes distinct ascending indices, and gives them as a range if they are one, since that copies nothing."""
    is_range = indices.size and indices[-1] - indices[0] + 1 == indices.size
    return slice(int(indices[0]), int(indices[-1]) + 1) if is_range else indices
