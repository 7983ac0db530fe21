"""Sums that are kept in the case's 16-bit dtype.

The loose interval of a long sum holds almost anything, so lying inside it is no evidence yet.
"""

from dataclasses import replace

import numpy as np

from ...floats.formats import FLOAT32, Array
from ...floats.rounding import round_nearest_even
from .evidence import MOST, NEARLY_ALL, Cause, Evidence, share

_LANES = (1, 8, 16, 32)
_FEWEST_SUMS = 8
# A random walk's bound lies several deviations out, so real roundings mostly stay below this part of it.
_TYPICAL_PART = 0.15


def _is_loose(e: Evidence) -> bool:
    return e.grading.grade == "loose" and e.formula.case_format is not FLOAT32


def _cause(e: Evidence, evidence: str, where: Array) -> Cause:
    name = e.formula.case_format.name
    return Cause("low_precision_accumulation", f"{evidence} in {name} ({e.example(where)}). Accumulate in float32.")


def simulated_sums(e: Evidence) -> Cause | None:
    for lanes in _LANES if _is_loose(e) else ():
        predicted = e.rounded(e.simulate(accumulator=e.formula.case_format, lanes=lanes))
        ratio = np.where(e.equals(predicted), 1, e.got / predicted)
        # Unequal terms go on a little longer than the equal ones of the simulation, and stall at a power of two too.
        is_stalled = np.abs(np.frexp(predicted)[0]) == 0.5
        is_close = np.where(is_stalled, np.isin(ratio, (1, 2, 4)), np.abs(ratio - 1) <= 1 / 16)
        fits, is_moved = is_close & e.is_far_nearer(predicted), e.is_judged & ~(e.equals(e.due) & e.equals(predicted))
        if min(share(fits, e.is_suspect), share(fits, is_moved)) >= MOST:
            return _cause(e, "The output matches sums that are kept, and stall,", e.is_suspect)
    return None


def rounding_noise(e: Evidence) -> Cause | None:
    """Gives a cause if the errors look like those of sums in a narrow accumulator.

    In an unknown order, the errors of independent sums go both ways, and are as large as roundings make them.
    """
    if not _is_loose(e) or e.formula.shares_sums or e.format is None:
        return None
    narrowed_once = round_nearest_even(e.reference, e.formula.case_format).astype(np.float64)
    if share(e.equals(narrowed_once), e.is_judged) >= NEARLY_ALL:
        return None  # A float32 output that was narrowed after its sum.
    is_wrong = e.is_judged & np.isfinite(e.got - e.due) & ~e.fits(e.formula.bounds(e.grading.precision("staged")))
    error = (e.got - e.reference) * np.sign(e.reference)
    if e.distinct(is_wrong) < _FEWEST_SUMS or not 0.15 < share(error > 0, is_wrong) < 0.85:
        return None
    typical = e.formula.interval(replace(e.grading.precision("loose"), errors_cancel=True))
    part = np.abs(error) / ((typical.high - typical.low) / 2 + e.formula.case_format.spacing(e.reference))
    is_noise = share(part <= 1, is_wrong) >= NEARLY_ALL and share(part <= _TYPICAL_PART, is_wrong) >= 0.5
    if not is_noise and not _is_coarse(e.got[is_wrong], error[is_wrong]):
        return None
    return _cause(e, "The error fits sums, or partial sums, kept", is_wrong)


def _is_coarse(got: Array, error: Array) -> bool:
    """Says whether the outputs are small multiples of a step about as large as their error.

    Where large partial sums cancel, what is left of them is a few steps of their grid, as the error is.
    """
    step = np.exp2(np.floor(np.log2(np.abs(error).max())))
    return bool(got.any() and np.all(got % step == 0) and np.median(np.abs(got)) < 16 * step)
