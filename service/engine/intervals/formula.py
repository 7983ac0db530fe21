"""One output of a case as a function of its inputs, ready to be run at any precision and on any of its rows."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..floats.formats import FLOAT32, Array, FloatFormat, format_of
from ..tensors.specs import GRAD, list_slot
from .interval import Interval
from .precision import REFERENCE, Precision
from .roles import FormatRoles

BLOCK_ELEMENTS = 2**15
"""Rows are judged in blocks of about this size, whose temporaries stay in the cache."""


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
        value, stage = array.astype(np.float64), precision.operand_stages.get(slot)
        if stage is None or array.dtype == stage.dtype:
            return Interval(value, value, precision)
        # A weight that is wider than its stage is used as it is, or rounded to it.
        narrowed = precision.round(value, stage).astype(np.float64)
        if stage.max_exponent < FLOAT32.max_exponent:
            narrowed = np.where(np.isinf(narrowed), value, narrowed)
        if np.array_equal(narrowed, value):
            return Interval(value, value, precision)
        return Interval(np.minimum(value, narrowed), np.maximum(value, narrowed), precision)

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
    """The inputs whose first axis runs over those rows. The others are shared by all rows."""
    keeps_sign_of_zero: bool = False
    multiplies: bool = False
    """It is a matrix product or a convolution."""
    exponentiates: bool = False
    shares_sums: bool = False
    """All elements of a row depend on the same few sums, as in softmax, so their errors are not independent."""
    natural_size: Callable[[Operands], Array | float] = lambda _: math.inf
    """Gives how large the elements would be if nothing cancelled: one number, or an array of the output's size."""
    lossy_form: str | None = None
    """In words, a form of it that kernels ship though it loses accuracy."""

    @property
    def case_format(self) -> FloatFormat:
        return self.roles.stage

    @property
    def judges_nan(self) -> bool:
        """Says whether a NaN reference demands NaN. In an integer output it marks an element that is not judged."""
        return self.output_format is not None

    @cached_property
    def row_length(self) -> int:
        return math.prod(self.shape) // max(self.rows, 1)

    @cached_property
    def rows_per_block(self) -> int:
        per_row = [self.inputs[slot].size // max(self.rows, 1) for slot in self.row_slots]
        shared = [array.size for slot, array in self.inputs.items() if slot not in self.row_slots]
        # Shared inputs are widened again for each block, so a block is no smaller than they are.
        return max(max([BLOCK_ELEMENTS, *shared]) // max(1, self.row_length, *per_row), 1)

    @cached_property
    def most_terms(self) -> int:
        """No sum in one row has more terms than the row has inputs."""
        return sum(
            array.size // max(self.rows, 1) if slot in self.row_slots else array.size
            for slot, array in self.inputs.items()
        )

    def blocks(self) -> Iterator[slice]:
        """Yields the ranges of rows that are judged together."""
        for start in range(0, self.rows, self.rows_per_block):
            yield slice(start, min(start + self.rows_per_block, self.rows))

    def restricted(self, rows: slice | Array) -> "Formula":
        """Takes a slice of rows or their indices, and gives the same formula on those rows."""
        if not self.row_slots:
            return self
        inputs = {slot: array[rows] if slot in self.row_slots else array for slot, array in self.inputs.items()}
        count = len(inputs[next(iter(self.row_slots))])
        return replace(self, inputs=inputs, rows=count, shape=(count, self.row_length))

    def with_inputs(self, changed: Mapping[str, Array]) -> "Formula":
        return replace(self, inputs={**self.inputs, **changed})

    def with_floats(self, change: Callable[[Array], Array]) -> "Formula":
        """Gives the same formula, with `change` applied to each float input."""
        return self.with_inputs({slot: change(array) for slot, array in self.inputs.items() if format_of(array)})

    def interval(self, precision: Precision) -> Interval:
        """Runs the formula at a precision, and gives the flat output before it is rounded to its dtype."""
        with np.errstate(all="ignore"):
            return self.evaluate(Operands(self.inputs, precision)).moved(np.ravel)

    def reference(self) -> Array:
        """Gives the flat float64 output."""
        return self.interval(REFERENCE).low

    def around(self, elements: Array) -> tuple["Formula", Array]:
        """Takes ascending flat indices, and gives the formula on just their rows, and their indices in it."""
        row, column = np.divmod(elements, self.row_length)
        starts_row = np.diff(row, prepend=-1) != 0
        return self.restricted(row[starts_row]), (np.cumsum(starts_row) - 1) * self.row_length + column

    def in_batches(self, elements: Array) -> Iterator[Array]:
        """Cuts ascending flat indices into runs that each touch at most one block's number of rows."""
        row_starts = np.flatnonzero(np.diff(elements // self.row_length, prepend=-1))
        yield from np.split(elements, row_starts[self.rows_per_block :: self.rows_per_block]) if elements.size else ()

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
        return Bounds(low, high, maybe_nan, may_flush)


def _is_flushable(float_format: FloatFormat | None) -> bool:
    """Says whether hardware flushes this format's subnormals, as it does for those with float32's range.

    float16 is not among them: a long float16 softmax is all subnormal.
    """
    return float_format is not None and float_format.max_exponent == FLOAT32.max_exponent


def flush_subnormals(array: Array) -> Array:
    """Gives the array with zeros for its subnormals, or the very same object where there is nothing to flush."""
    if not _is_flushable(format_of(array)):
        return array
    with np.errstate(invalid="ignore"):
        values = array.astype(np.float32)
        is_subnormal = (np.abs(values) < FLOAT32.smallest_normal) & (values != 0)
        return np.where(is_subnormal, values * 0, values).astype(array.dtype) if is_subnormal.any() else array
