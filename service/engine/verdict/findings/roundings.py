"""The last rounding is of the wrong kind."""

from dataclasses import replace

import numpy as np

from ...floats.formats import FLOAT32, Array
from ...floats.rounding import round_nearest_even, round_toward_zero
from .evidence import NEARLY_ALL, Cause, Evidence, share

# Each telling element is a toss of a coin for a kernel with some other fault. A cast has no other arithmetic to blame.
_FEWEST_TOSSES = 5


def _telling_elements(e: Evidence, predicted: Array) -> Array | None:
    """Gives the elements that tell a predicted rounding from the right one, or None unless the output follows it."""
    if e.format is FLOAT32 and not e.has_failed:
        return None  # A float32 output may be the accumulator itself, which tensor cores truncate.
    is_same = e.equals(predicted)
    is_telling = e.is_judged & np.isfinite(e.due) & (predicted != e.due)
    if share(is_same, is_telling) < NEARLY_ALL or not e.is_enough(is_telling & is_same):
        return None
    has_few_values = e.format is not None and e.format.is_narrow and e.has_failed
    if e.distinct(is_telling) < (1 if e.formula.keeps_sign_of_zero else 3 if has_few_values else _FEWEST_TOSSES):
        return None
    # Where float32's own error reaches across the boundary, a kernel with this fault may land on either side.
    if share(is_same | (~e.equals(e.due) & e.fits(e.single_bounds) & ~is_telling), e.is_judged) < NEARLY_ALL:
        return None
    return None if e.has_failed and share(is_same, e.is_outside) < NEARLY_ALL else is_telling & is_same


def truncation(e: Evidence) -> Cause | None:
    if e.format is None or e.single.truncates:
        return None
    telling = _telling_elements(e, round_toward_zero(e.reference, e.format).astype(np.float64))
    if telling is None and e.format is not FLOAT32 and e.has_many_sizes(e.is_outside & np.isfinite(e.due)):
        fits = e.fits(e.formula.bounds(replace(e.single, truncates=True)))
        telling = e.is_outside if e.is_explained_by(fits) else None
    if telling is None or (not e.has_failed and _one_factor_explains(e)):
        return None
    return Cause(
        "truncation",
        f"The kernel truncates where it should round to nearest: {np.count_nonzero(telling)} elements that should "
        f"round away from zero went toward it ({e.example(telling)}). A plain 16-bit shift does this.",
    )


def _one_factor_explains(e: Evidence) -> bool:
    """Says whether the output is the reference times one factor, correctly rounded.

    A constant or a denominator that was rounded down pulls every element toward zero too, and is no fault.
    """
    assert e.format is not None
    usable = np.isfinite(e.reference) & np.isfinite(e.got) & (e.got != 0)
    got, reference = np.abs(e.got[usable]), np.abs(e.reference[usable])
    half_step = e.format.spacing(got) / 2
    return bool(((got - half_step) / reference).max(initial=0) <= ((got + half_step) / reference).min(initial=np.inf))


def ties_away(e: Evidence) -> Cause | None:
    if e.format is None or e.single.truncates:
        return None
    step = np.copysign(e.format.spacing(e.reference), e.reference)
    below = round_toward_zero(e.reference, e.format).astype(np.float64)
    telling = _telling_elements(e, np.where(e.reference - below == step / 2, e.rounded(below + step), e.due))
    if telling is None or (not e.has_failed and _one_factor_explains(e)):
        return None
    return Cause(
        "ties_away",
        f"Ties go away from zero, and should go to the even neighbour: {np.count_nonzero(telling)} of them did "
        f"({e.example(telling)}). Add 0x7fff and the last kept bit before shifting, not 0x8000.",
    )


def double_rounding(e: Evidence) -> Cause | None:
    if e.format is None or not e.has_failed or not e.formula.keeps_sign_of_zero:
        return None
    telling = _telling_elements(e, e.rounded(round_nearest_even(e.reference, FLOAT32)))
    if telling is None:
        return None
    return Cause(
        "double_rounding",
        f"The value is rounded to float32 first and then again, which moves {np.count_nonzero(telling)} values "
        f"beside a tie to the wrong side ({e.example(telling)}). Round once, or round to odd on the way.",
    )
