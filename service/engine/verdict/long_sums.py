"""Evidence from the whole output against sums that err within their worst case, but beyond any plausible order."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..floats.distances import widen
from .grading import Grading

FAILING_SHARE = 1e-3
"""Of the output. By Markov's inequality a correct kernel reaches it with at most CHANCE / FAILING_SHARE."""
_ALONE_ENOUGH = 2
"""An element that needs so many probable errors fails by itself. Its chance is CHANCE to the fourth power."""


@np.errstate(all="ignore")
def has_improbable_errors(grading: Grading) -> bool:
    """Takes a graded output, and says whether elements that passed did so with sums that err too much."""
    improbable = np.count_nonzero(grading.is_improbable)
    if not improbable or grading.has_plainly_failed:
        return False
    enough = math.ceil(FAILING_SHARE * grading.got.size)
    if improbable >= enough and _are_beyond(grading, probable_errors=1, enough=enough):
        return True
    return _are_beyond(grading, probable_errors=_ALONE_ENOUGH, enough=1)


def _are_beyond(grading: Grading, probable_errors: float, enough: int) -> bool:
    """Says whether at least `enough` of the improbable elements err by more than so many probable errors."""
    found = 0
    for count in _counts_beyond(grading, probable_errors):
        found += count
        if found >= enough:
            return True
    return False


def _counts_beyond(grading: Grading, probable_errors: float) -> Iterator[int]:
    lenient = replace(grading.careful_precision, probable_errors=probable_errors, flushes=True, lossy_forms="unstaged")
    for batch in grading.formula.in_batches(grading.is_improbable):
        # Measuring the partial sums is slow, and can only excuse more.
        for precision in (lenient, replace(lenient, measures_partial_sums=True)):
            if batch.size:
                bounds = grading.formula.bounds(precision, batch)
                batch = batch[~bounds.accepts(widen(grading.got[batch]))]
        yield batch.size
