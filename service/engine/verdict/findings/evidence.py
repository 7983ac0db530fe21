"""A sample of an output, with what correct arithmetic gives there. Every hypothesis is tested on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...cases.case import Case
from ...floats.distances import widen
from ...floats.formats import Array
from ...intervals.formula import Bounds, Formula
from ...intervals.precision import REFERENCE, Precision
from ...intervals.tiles import ALL, SAMPLE_ELEMENTS
from ..grading import Grading
from ..report import FindingKind
from ..wide_intervals import FarElements

NEARLY_ALL = 0.98
"""The share of elements that a hypothesis must explain. A second, rarer fault may spoil the rest."""
MOST = 0.75
BEYOND_CHANCE = 24
"""How many different values must point one way before an output that is inside its interval is failed."""
_FAR = 5
_FEW_ROWS, _MANY_ROWS = 3, 16


@dataclass(frozen=True)
class Cause:
    kind: FindingKind
    message: str
    name: str | None = None
    """Where the cause is newer than the closed list of kinds, and `kind` is only the nearest of them."""


class Evidence:
    def __init__(self, case: Case, output: str, grading: Grading, far: FarElements) -> None:
        """Takes one graded output of a case, and draws the sample that causes are tried on."""
        self.case, self.output, self.grading = case, output, grading
        whole, unproven = grading.formula, far.first_unproven
        rows = _sampled_rows(grading, unproven)
        columns = _sampled_columns(grading, unproven, rows) if whole.grid.cuts.column_axes else ALL
        self.formula = whole.restricted(rows, columns)
        self.index = (rows[:, None] * whole.row_length + np.arange(whole.row_length)[columns]).ravel()
        """Where the sample's elements lie in the flat output."""
        self.got = widen(grading.got[self.index])
        self.reference = self.formula.reference()
        self.is_outside: Array = grading.is_outside[self.index]
        self.is_unproven: Array = far.is_unproven[self.index]
        self.has_failed = grading.outside > 0
        self.format = whole.output_format
        self.allowed = grading.careful_precision
        self.is_judged = ~np.isnan(self.reference) | (self.format is not None)
        """In an integer output, a NaN reference marks an element that has no right value."""

    def simulate(self, formula: Formula | None = None, **roundings: Any) -> Array:
        """Gives the formula's output in plain arithmetic, with these fields of a Precision really applied."""
        return (formula or self.formula).interval(replace(REFERENCE, **roundings)).rounded.low

    def rounded(self, values: Array) -> Array:
        return values if self.format is None else self.single.round(values, self.format).astype(np.float64)

    @cached_property
    def due(self) -> Array:
        return self.rounded(self.reference)

    @cached_property
    def single(self) -> Precision:
        return self.grading.precision("single")

    @cached_property
    def single_bounds(self) -> Bounds:
        return self.formula.bounds(self.single)

    @cached_property
    def allowed_bounds(self) -> Bounds:
        return self.formula.bounds(self.allowed)

    @cached_property
    def is_suspect(self) -> Array:
        """Gives what a cause has to explain: elements outside the required interval, or else the single one."""
        if self.has_failed:
            return self.is_outside
        if self.grading.grade in ("exact", "single"):
            return np.zeros(self.got.size, bool)
        return np.asarray(self.is_judged & ~self.fits(self.single_bounds))

    def fits(self, bounds: Bounds) -> Array:
        """Gives where the output lies within the bounds, or is a flushed subnormal, which is reported apart."""
        return bounds.accepts_or_flushes(self.got)

    def equals(self, values: Array) -> Array:
        return np.asarray((self.got == values) | (np.isnan(self.got) & np.isnan(values)))

    def distinct(self, where: Array) -> int:
        """Gives how many sizes the reference takes under a mask. A constant row repeats one rounding: it is one."""
        return np.unique(np.abs(self.reference[where])).size

    def has_many_sizes(self, where: Array) -> bool:
        """Says whether `distinct` is beyond chance."""
        return _has_many_sizes(self.reference[where])

    def is_enough(self, telling: Array) -> bool:
        if self.has_failed:
            return bool(telling.any())
        # A gradient at one repeated input has one rounding too, however many upstream values it multiplies.
        first_input = next(iter(self.formula.inputs.values()))
        return self.has_many_sizes(telling) and _has_many_sizes(first_input)

    @property
    def has_many_rows(self) -> bool:
        """Says whether the sample has enough rows that differ.

        Each row has a rounded denominator of its own, so a few of them can agree on anything by chance.
        """
        weights = np.arange(1, self.formula.row_length + 1)
        return np.unique(np.nansum(np.abs(self.got).reshape(self.formula.rows, -1) * weights, 1)).size >= _MANY_ROWS

    def covers(self, explained: Array) -> bool:
        """Takes a mask, and says whether it holds nearly all suspects."""
        return self.is_enough(self.is_suspect) and share(explained, self.is_suspect) >= NEARLY_ALL

    def is_explained_by(self, fits: Array) -> bool:
        """Takes where a prediction fits, and says whether that is at nearly all suspects, and all other elements."""
        return self.covers(fits) and share(fits, self.is_judged) >= NEARLY_ALL

    def is_far_nearer(self, predicted: Array) -> Array:
        """Gives where the output lies much nearer to a prediction than to the reference."""
        return np.asarray(self.equals(predicted) | (np.abs(self.got - predicted) <= np.abs(self.got - self.due) / _FAR))

    def matches(self, formula: Formula, elements: Array | None = None) -> bool:
        """Says whether the output is a correct result of another formula."""
        formula, places = (formula, np.arange(self.got.size)) if elements is None else formula.around(elements)
        if not self.is_enough(self.is_suspect) or not np.isfinite(self.got).any():
            return False
        if not self.has_failed and self.formula.shares_sums and not self.has_many_rows:
            return False
        if share(self.is_far_nearer(self.rounded(formula.reference()[places])), self.is_suspect) < MOST:
            return False
        if self.is_explained_by(self.fits(formula.bounds(self.single, places))):
            return True
        # A staged interval is wide, so it proves something only where the true one misses many elements.
        is_telling = self.has_failed and self.distinct(self.is_suspect) >= BEYOND_CHANCE
        return is_telling and self.is_explained_by(self.fits(formula.bounds(self.allowed, places)))

    def example(self, where: Array) -> str:
        at = int(np.argmax(where))
        place = [int(each) for each in np.unravel_index(self.index[at], self.grading.formula.shape)]
        return f"at {place}, {self.got[at]:.9g} for {self.reference[at]:.9g}"


Hypothesis = Callable[[Evidence], Cause | None]


def only_for_failures(hypothesis: Hypothesis) -> Hypothesis:
    """Gives a hypothesis that fails nothing inside its interval, where a correct kernel's roundings may mimic it."""
    return lambda e: hypothesis(e) if e.has_failed else None


def share(holds: Array, among: Array) -> float:
    return int(np.count_nonzero(holds & among)) / max(int(np.count_nonzero(among)), 1)


def _has_many_sizes(values: Array) -> bool:
    """Says whether the values differ beyond chance. The first few mostly settle it, and spare sorting them all."""
    parts = (values.flat[: 16 * BEYOND_CHANCE], values)
    return any(np.unique(np.abs(part.astype(np.float64))).size >= BEYOND_CHANCE for part in parts)


def _sampled_rows(grading: Grading, unproven: Array) -> Array:
    """Gives rows spread evenly over the output, which can refute a hypothesis, and as many that went wrong."""
    formula = grading.formula
    # It takes many rows to fail an output that lies inside its interval, and few to explain a plain failure.
    fewest = min(formula.rows_per_block, _FEW_ROWS if grading.has_plainly_failed else _MANY_ROWS)
    wanted = max(formula.grid.sampled_rows // 2, fewest)
    if formula.grid.cuts.column_axes:
        height = formula.grid.tile(SAMPLE_ELEMENTS)[0]
        wanted = height if height == formula.rows else height // 2
    marked = _marked(grading)
    thinning = max(int(np.count_nonzero(marked)) // (64 * SAMPLE_ELEMENTS), 1)
    wrong = np.flatnonzero(marked[::thinning].any(1)) * thinning
    wrong = np.append(wrong, np.append(np.argmax(marked), unproven[:1]) // formula.row_length)
    return _spread_and_wrong(formula.rows, wrong, wanted)


def _sampled_columns(grading: Grading, unproven: Array, rows: Array) -> Array:
    """Gives columns as `_sampled_rows` gives rows, for a product whose whole rows would need too large an operand."""
    formula, marked = grading.formula, _marked(grading)
    wanted = formula.grid.tile(SAMPLE_ELEMENTS)[1]
    if wanted == formula.row_length:
        return np.arange(wanted)
    wrong = np.flatnonzero(marked[rows].any(0))
    wrong = np.append(wrong, np.append(np.argmax(marked), unproven[:1]) % formula.row_length)
    return _spread_and_wrong(formula.row_length, wrong, wanted // 2)


def _marked(grading: Grading) -> Array:
    """Gives the elements that a cause has to explain, as a matrix."""
    return (grading.is_outside if grading.outside else grading.is_inexact).reshape(grading.formula.rows, -1)


def _spread_and_wrong(length: int, wrong: Array, wanted: int) -> Array:
    """Gives so many indices that are spread over a length, and as many of the `wrong` ones, the last among them."""
    # A stride that is not a whole number keeps the sample from falling into step with the data.
    spread = np.linspace(0, length - 1, min(wanted, length)).astype(np.int64)
    return np.union1d(spread, wrong[np.linspace(0, wrong.size - 1, min(wanted, wrong.size)).astype(np.int64)])
