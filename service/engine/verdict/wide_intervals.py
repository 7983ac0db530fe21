"""Elements that lie within their interval, but so far from the reference that the interval proves nothing."""

from dataclasses import dataclass, replace

import numpy as np

from ..floats.distances import widen
from ..floats.formats import FLOAT32, Array
from ..intervals.formula import Bounds, Formula, flush_subnormals
from ..intervals.precision import IDEAL, Branches
from .grading import Grading
from .worst import SHOWN


@dataclass(frozen=True)
class FarElements:
    is_unproven: Array
    """A flat mask of those that only the width of their interval lets pass."""
    first_unproven: Array
    """The flat indices of the first few of them."""
    unproven: int
    excused: int
    """How many are NaN or infinite, as a step that overflows, or an input that is not finite, allows."""


def far_elements(grading: Grading) -> FarElements:
    """Takes a graded output, and gives the elements that passed though they are far from every true value."""
    is_unproven, first, unproven, excused = np.zeros(grading.got.size, bool), np.empty(0, np.int64), 0, 0
    with np.errstate(all="ignore"):
        for batch in grading.formula.in_batches(grading.may_be_far):
            places, excused_here = _sort_batch(grading, batch)
            is_unproven[places] = True
            first = np.union1d(first, places[:SHOWN])[:SHOWN]
            unproven, excused = unproven + places.size, excused + excused_here
    return FarElements(is_unproven, first, unproven, excused)


def _sort_batch(grading: Grading, places: Array) -> tuple[Array, int]:
    """Takes ascending flat indices that may be far, and gives the unproven ones, and how many are excused."""
    got = widen(grading.got[places])
    formula, within = grading.formula.around(places)
    true, within_range = _true_values(grading, formula, within)
    is_near = _is_near(grading, places, got, true)
    if grading.policy.subnormals == "either":
        # Flushing gives this zero, so it would pass however narrow the interval were.
        is_near |= (got == 0) & (np.maximum(-true.low, true.high) < FLOAT32.smallest_normal)
    if grading.formula.witness:
        # A kernel that follows the witness owes nothing to an interval's width.
        formula, within = grading.formula.around(places)
        seen = formula.witnessed()[within]
        is_near |= np.isfinite(seen) & _is_near(grading, places, got, replace(true, low=seen, high=seen))
    if grading.flushed:
        of_flushed_inputs, _ = _true_values(grading, formula.with_floats(flush_subnormals), within)
        is_near |= _is_near(grading, places, got, of_flushed_inputs)
    needs_no_width = true.accepts(got) | ~np.isfinite(true.low) | ~within_range.accepts(got)
    is_excused = ~is_near & ~np.isfinite(got) & needs_no_width
    return places[~is_near & ~is_excused], int(np.count_nonzero(is_excused))


def _true_values(grading: Grading, formula: Formula, places: Array) -> tuple[Bounds, Bounds]:
    """Gives the true values, and the required interval as it would be if no step could overflow or underflow."""
    precision = grading.precision("loose") if grading.policy.require == "loose" else grading.careful_precision
    # A rounding may carry a value across a kink. Both sides of it count as true, so the ideal run takes the same.
    branches = Branches()
    within_range = formula.bounds(replace(precision, branches=branches, has_unlimited_range=True), places)
    branches.replays = True
    ideal = replace(IDEAL, branches=branches, truncates=precision.truncates, short_terms=precision.short_terms)
    return formula.bounds(ideal, places), within_range


def _is_near(grading: Grading, places: Array, got: Array, true: Bounds) -> Array:
    target = grading.formula.output_format
    if target is None:
        # Only a graph's integers have intervals. Its decisions say themselves how near is near.
        return true.accepts(got)
    # Infinity is the neighbour of the largest finite value.
    value, low, high = (np.clip(each, -target.largest, target.largest) for each in (got, true.low, true.high))
    nearest = np.clip(value, low, high)
    is_near = np.abs(value - nearest) <= grading.far(places, nearest) + target.spacing(value)
    return np.asarray(is_near & ~true.is_finite_at_pole(got))
