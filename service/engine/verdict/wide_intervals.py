"""Elements that lie within their interval, but so far from the reference that the interval proves nothing."""

from dataclasses import dataclass, replace

import numpy as np

from ..floats.distances import widen
from ..floats.formats import Array
from ..intervals.precision import IDEAL, Branches
from .grading import Grading


@dataclass(frozen=True)
class FarElements:
    """Flat indices, ascending."""

    unproven: Array
    """Only the width of their interval lets them pass."""
    excused: Array
    """They are NaN or infinite, as a step that overflows, or an input that is not finite, allows."""


def far_elements(grading: Grading) -> FarElements:
    """Takes a graded output, and gives the elements that passed though they are far from every true value."""
    unproven, excused = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    with np.errstate(all="ignore"):
        for batch in grading.formula.in_batches(np.flatnonzero(grading.may_be_far)):
            found = _sort_batch(grading, batch)
            unproven.append(found.unproven)
            excused.append(found.excused)
    return FarElements(np.concatenate(unproven), np.concatenate(excused))


def _sort_batch(grading: Grading, places: Array) -> FarElements:
    formula, target, got = grading.formula, grading.formula.output_format, widen(grading.got[places])
    assert target is not None, "An integer has no interval to be far in."
    # A rounding may carry a value across a kink. Both sides of it count as true, so the ideal run takes the same.
    branches = Branches()
    precision = grading.precision("loose") if grading.policy.require == "loose" else grading.careful_precision
    within_range = formula.bounds(replace(precision, branches=branches, has_unlimited_range=True), places)
    branches.replays = True
    true = formula.bounds(replace(IDEAL, branches=branches, truncates=precision.truncates), places)

    value, low, high = (np.clip(each, -target.largest, target.largest) for each in (got, true.low, true.high))
    is_near = np.maximum(low - value, value - high) <= grading.far(places, np.clip(value, low, high)) + target.spacing(
        value
    )
    needs_no_width = true.accepts(got) | ~np.isfinite(true.low) | ~within_range.accepts(got)
    is_excused = ~is_near & ~np.isfinite(got) & needs_no_width
    return FarElements(unproven=places[~is_near & ~is_excused], excused=places[is_excused])
