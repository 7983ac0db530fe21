"""One output of a case as a function of its inputs, ready to be run at any precision and on any part of it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..floats.formats import FLOAT32, Array, FloatFormat, format_of
from ..tensors.specs import GRAD, list_slot
from ..threads import map_one_ahead, may_use_threads
from .interval import Interval
from .precision import REFERENCE, Precision
from .roles import FormatRoles
from .tiles import ALL, REFERENCE_TILE, Cuts, Grid, Part, as_part, distinct

_PATTERNS = 2**16
_WORTH_A_THREAD = 2**20
"""Elements."""
_MANY_ROWS, _SHORT_ROW = 256, 32


class Operands:
    """A formula's inputs by slot, as intervals."""

    def __init__(self, arrays: Mapping[str, Array], precision: Precision) -> None:
        self.arrays = arrays
        """The inputs as they are, for ids and shapes."""
        self.precision = precision

    def __contains__(self, slot: str) -> bool:
        return slot in self.arrays

    def __getitem__(self, slot: str) -> Interval:
        array, precision = self.arrays[slot], self.precision
        value, stage = _widened(array), precision.operand_stages.get(slot)
        if stage is None or array.dtype == stage.dtype:
            return Interval(value, value, precision)
        # A weight that is wider than its stage is used as it is, or rounded to it.
        narrowed = precision.round(value, stage).astype(np.float64)
        if stage.max_exponent < FLOAT32.max_exponent:
            narrowed = np.where(np.isinf(narrowed), value, narrowed)
        if np.array_equal(narrowed, value):
            return Interval(value, value, precision)
        return Interval(np.minimum(value, narrowed), np.maximum(value, narrowed), precision)

    def get(self, slot: str) -> Interval | None:
        """Gives an optional input, or None if the case lacks it."""
        return self[slot] if slot in self.arrays else None

    def members(self, name: str) -> list[Interval]:
        """Takes the name of a list slot, and gives its tensors in order."""
        return [self[slot] for slot in list_slot(self.arrays, name)]

    @property
    def upstream(self) -> Interval:
        return self[next(slot for slot in self.arrays if slot.endswith(GRAD))]


@dataclass(frozen=True)
class Bounds:
    """What an output may hold, in float64: both ends are values of its dtype."""

    low: Array
    high: Array
    maybe_nan: Array
    may_flush: Array
    """The interval reaches the subnormals, so a kernel that flushes may give zero."""

    def accepts(self, values: Array) -> Array:
        return np.asarray(((self.low <= values) & (values <= self.high)) | (self.maybe_nan & np.isnan(values)))

    def accepts_or_flushes(self, values: Array) -> Array:
        return np.asarray(self.accepts(values) | (self.may_flush & (values == 0)))

    def at(self, chosen: Array) -> "Bounds":
        return Bounds(self.low[chosen], self.high[chosen], self.maybe_nan[chosen], self.may_flush[chosen])

    def is_finite_at_pole(self, values: Array) -> Array:
        """Gives where a finite value stands at a pole.

        Dividing by a zero of unknown sign gives bounds at both infinities, and none of the numbers between them.
        """
        return np.asarray((self.low == -np.inf) & (self.high == np.inf) & np.isfinite(values))


@dataclass(frozen=True)
class Formula:
    evaluate: Callable[[Operands], Interval]
    inputs: Mapping[str, Array]
    roles: FormatRoles
    output_format: FloatFormat | None
    """None for integers and booleans."""
    shape: tuple[int, ...]
    rows: int = 1
    """The output, in C order, falls into this many equal parts that can be computed apart."""
    row_slots: frozenset[str] = frozenset()
    """The inputs that are split into those rows, along their first axis unless `cuts` names another."""
    keeps_sign_of_zero: bool = False
    multiplies: bool = False
    """It is a matrix product or a convolution."""
    multiplies_narrow: bool = False
    """It holds a product of narrow floats, for which a policy may allow a short accumulator."""
    exponentiates: bool = False
    shares_sums: bool = False
    """All elements of a row depend on the same few sums, as in softmax, so their errors are not independent."""
    natural_size: Callable[[Operands], Array | float] = lambda _: math.inf
    """Gives how large the elements would be if nothing cancelled: one number, or an array of the output's size."""
    lossy_form: str | None = None
    """In words, a form of it that kernels ship though it loses accuracy."""
    cuts: Cuts | None = None
    """For a large case that is cut finer than `row_slots` can say."""
    witness: Callable[[Operands], Interval] | None = None
    """Simulates one `staged` kernel. What it gives lies in that interval, and is far cheaper to compute."""

    @property
    def case_format(self) -> FloatFormat:
        return self.roles.stage

    @cached_property
    def row_length(self) -> int:
        return math.prod(self.shape) // max(self.rows, 1)

    @cached_property
    def grid(self) -> Grid:
        shapes = {slot: array.shape for slot, array in self.inputs.items()}
        return Grid(self.rows, self.row_length, shapes, self.cuts or Cuts(dict.fromkeys(self.row_slots, 0)))

    @property
    def rows_per_block(self) -> int:
        return self.grid.rows_per_block

    def uncut_axes(self, slot: str) -> list[int]:
        """Gives the axes of an input that every part of the formula takes whole, such as those that it sums over."""
        cut = (self.grid.cuts.row_axes.get(slot), self.grid.cuts.column_axes.get(slot))
        return [axis for axis in range(self.inputs[slot].ndim) if axis not in cut]

    def blocks(self) -> Iterator[slice]:
        """Yields ranges of whole rows. A large product needs less memory in the parts that `grid.tiles` gives."""
        for start in range(0, self.rows, self.rows_per_block):
            yield slice(start, min(start + self.rows_per_block, self.rows))

    def restricted(self, rows: Part, columns: Part = ALL) -> "Formula":
        """Takes some rows, and gives the same formula on those. Only a formula with column axes leaves out columns."""
        if not self.row_slots:
            return self
        height, width = _count(rows, self.rows), _count(columns, self.row_length)
        assert width == self.row_length or self.grid.cuts.column_axes
        return replace(
            self, inputs=self.grid.cuts.apply(self.inputs, rows, columns), rows=height, shape=(height, width)
        )

    def with_inputs(self, changed: Mapping[str, Array]) -> "Formula":
        return replace(self, inputs={**self.inputs, **changed})

    def with_floats(self, change: Callable[[Array], Array]) -> "Formula":
        """Gives the same formula, with `change` applied to each float input."""
        return self.with_inputs({slot: change(array) for slot, array in self.inputs.items() if format_of(array)})

    def with_flushed_inputs(self) -> "Formula | None":
        """Gives the formula with zeros for its subnormal inputs, or None if it has none that hardware flushes."""
        flushed = self.with_floats(flush_subnormals)
        return flushed if any(flushed.inputs[slot] is not array for slot, array in self.inputs.items()) else None

    def interval(self, precision: Precision) -> Interval:
        """Runs the formula at a precision, and gives the flat output before it is rounded to its dtype."""
        with np.errstate(all="ignore"):
            return self.evaluate(Operands(self.inputs, precision)).moved(np.ravel)

    def reference(self) -> Array:
        """Gives the flat float64 output."""
        return self.interval(REFERENCE).low

    def references(self) -> Iterator[tuple[slice, slice, Array]]:
        """Yields the rows and columns of each tile of an output that is not empty, with its flat reference."""
        slot = self._lone_16_bit_input()
        if slot is None:
            # A product's tiles are large, and BLAS has threads of its own.
            is_worth_a_thread = not self.grid.cuts.column_axes and self.rows * self.row_length >= _WORTH_A_THREAD
            apply = map_one_ahead if is_worth_a_thread and may_use_threads() else map
            yield from apply(lambda tile: (*tile, self.restricted(*tile).reference()), self.grid.tiles())
            return
        array = self.inputs[slot]
        patterns = np.arange(_PATTERNS, dtype=np.uint16).view(array.dtype).reshape(-1, *array.shape[1:])
        table = replace(self.with_inputs({slot: patterns}), rows=_PATTERNS, shape=(_PATTERNS,)).reference()
        for rows, columns in self.grid.tiles():
            yield rows, columns, table.take(array[rows].view(np.uint16).ravel())

    def _lone_16_bit_input(self) -> str | None:
        """Gives the slot, if each element depends on one 16-bit value alone, and a table of them all is the cheaper."""
        if self.cuts or self.row_length != 1 or len(self.row_slots) != 1 or self.rows < 2 * _PATTERNS:
            return None
        (slot,) = self.row_slots
        array = self.inputs[slot]
        return slot if array.size == self.rows and array.itemsize == 2 and format_of(array) else None

    def witnessed(self) -> Array:
        """Gives the witness's flat output, rounded to its dtype and held in float64."""
        assert self.witness is not None
        return replace(self, evaluate=self.witness).reference()

    def around(self, elements: Array) -> tuple["Formula", Array]:
        """Takes ascending flat indices, and gives the formula on just what they need, and their indices in it."""
        if not self.row_slots:
            return self, elements
        row, column = self.grid.coordinates(elements)
        rows, row = distinct(row)
        if not self.grid.cuts.column_axes:
            return self.restricted(as_part(rows)), row * self.row_length + column
        columns, column = distinct(column)
        return self.restricted(as_part(rows), as_part(columns)), row * columns.size + column

    def in_batches(self, is_marked: Array) -> Iterator[Array]:
        """Takes a flat mask, and gives its indices in ascending groups that each need at most one block or tile."""
        # An index takes eight times the memory of its mark, so only a band of rows is listed at once.
        band = max(REFERENCE_TILE // max(self.row_length, 1), 1) * max(self.row_length, 1)
        for start in range(0, is_marked.size, band):
            elements = start + np.flatnonzero(is_marked[start : start + band])
            yield from (elements[batch] for batch in self.grid.batches(elements))

    def bounds(self, precision: Precision, elements: Array | None = None) -> Bounds:
        """Gives what the output may hold at a precision: all of it, or at the ascending flat indices `elements`."""
        if elements is None:
            return self.round_ends(self.interval(precision))
        formula, places = self.around(elements)
        return self.round_ends(formula.interval(precision).moved(lambda values: values[places]))

    def natural_sizes(self, elements: Array) -> Array | float:
        """Gives the natural size at these ascending flat indices."""
        formula, places = self.around(elements)
        sizes = self.natural_size(Operands(formula.inputs, REFERENCE))
        return np.asarray(np.ravel(sizes)[places]) if np.ndim(sizes) else sizes

    def round_ends(self, interval: Interval) -> Bounds:
        """Takes the output's interval, and gives it with both ends rounded to the output's dtype."""
        precision, target = interval.precision, self.output_format
        low, high, maybe_nan = interval.low, interval.high, interval.allows_nan
        if target is None:
            return Bounds(low, high, maybe_nan, np.zeros(low.shape, bool))
        may_flush = (low < target.smallest_normal) & (high > -target.smallest_normal) & _is_flushable(target)
        with np.errstate(all="ignore"):
            if interval.unrounded and precision.work is FLOAT32:
                # The last step is made in float32. For a lone operation on 16-bit values that changes nothing.
                low, high = np.minimum(low, low.astype(np.float32)), np.maximum(high, high.astype(np.float32))
            low, high = (precision.round(end, target).astype(np.float64) for end in (low, high))
        if not target.has_infinity:  # It may overflow to NaN.
            maybe_nan = maybe_nan | np.isnan(low) | np.isnan(high)
        return Bounds(low, high, maybe_nan, may_flush)


def _widened(array: Array) -> Array:
    """Gives an input in float64. Many short rows go in Fortran order: NumPy is fast only if its inner loop is long."""
    has_short_rows = array.ndim > 1 and len(array) >= _MANY_ROWS and array.size <= _SHORT_ROW * len(array)
    return array.astype(np.float64, order="F" if has_short_rows else "K")


def _count(part: Part, length: int) -> int:
    return len(range(length)[part]) if isinstance(part, slice) else len(part)


def _is_flushable(float_format: FloatFormat | None) -> bool:
    """Says whether hardware flushes this format's subnormals, as it does for those with float32's range.

    float16 is not among them: a long float16 softmax is all subnormal.
    """
    return float_format is not None and float_format.min_exponent == FLOAT32.min_exponent


def flush_subnormals(array: Array) -> Array:
    """Gives the array with zeros for its subnormals, or the very same object where there is nothing to flush."""
    if not _is_flushable(format_of(array)):
        return array
    with np.errstate(invalid="ignore"):
        values = array.astype(np.float32)
        is_subnormal = (np.abs(values) < FLOAT32.smallest_normal) & (values != 0)
        return np.where(is_subnormal, values * 0, values).astype(array.dtype) if is_subnormal.any() else array
