"""The output is the reference times a constant."""

import numpy as np

from ...floats.formats import FLOAT32
from .evidence import BEYOND_CHANCE, Cause, Evidence, share

# A rounded divisor and its rounded reciprocal scale a whole output, and are no fault.
_ROUNDINGS_OF_A_CONSTANT = 2
_FEWEST_VALUES = 4
_WIDEST_RADIUS = 8
"""In roundoffs: about what a chain of steps gathers when none of them cancels."""


def scale_error(e: Evidence) -> Cause | None:
    if e.format is None or not e.is_suspect.any():
        return None
    usable = np.isfinite(e.got) & np.isfinite(e.due) & (np.abs(e.due) >= e.format.smallest_normal)
    if min(e.distinct(usable), np.unique(e.got[usable]).size) < (_FEWEST_VALUES if e.has_failed else BEYOND_CHANCE):
        return None
    sizes, ratios = np.abs(e.reference[usable]), e.got[usable] / e.reference[usable]
    factor = float(np.median(ratios))
    # Among values of one size, an offset or a lost term would look like a factor.
    if factor == 0 or np.quantile(sizes, 0.9) < 1.25 * np.quantile(sizes, 0.1):
        return None
    scatter = float(np.quantile(np.abs(ratios / factor - 1), 0.75))
    if not (_explains_failure if e.has_failed else _is_beyond_staging)(e, factor, scatter):
        return None
    message = f"The output is the reference times {factor:.6g} ({e.example(e.is_suspect)}). Check its constants."
    return Cause("scale_error", message)


def _explains_failure(e: Evidence, factor: float, scatter: float) -> bool:
    # One constant leaves no scatter but rounding. A few values that all round one way look like a small factor.
    roundoff = e.formula.case_format.unit_roundoff + 4 * FLOAT32.unit_roundoff
    if scatter > roundoff or abs(factor - 1) <= roundoff * (1 if e.distinct(e.is_outside) >= BEYOND_CHANCE else 2):
        return False
    if e.formula.shares_sums and not _rows_agree(e):
        return False
    # The factor is an estimate, so it counts as one more rounded constant.
    return e.is_explained_by(e.fits(e.formula.round_ends((e.formula.interval(e.allowed) * factor).blurred())))


def _rows_agree(e: Evidence) -> bool:
    """Says whether several rows are off by the same factor.

    A wrong denominator scales each row by a factor of its own, which differs by more than chance allows.
    """
    ratios = np.ma.masked_invalid(e.got / e.reference).reshape(e.formula.rows, -1)
    chance = 3 * (ratios.var(1) / ratios.count(1)).mean() + (2 * FLOAT32.unit_roundoff * ratios.mean()) ** 2
    return bool(ratios.mean(1).var() <= chance) and e.formula.rows > 1


def _is_beyond_staging(e: Evidence, factor: float, scatter: float) -> bool:
    staged = e.grading.precision("staged")
    roundoff = staged.roundoff(e.formula.case_format)
    if abs(factor - 1) <= max(_ROUNDINGS_OF_A_CONSTANT * roundoff, 2 * scatter) or e.grading.grade == "loose":
        return False
    if not e.has_many_rows or not e.is_enough(e.is_suspect):
        return False
    # Where a step cancels, as 1 - y * y does, it blows up one rounding that neighbouring inputs have in common.
    interval = e.formula.interval(staged)
    cancels = share(interval.high - interval.low > 2 * _WIDEST_RADIUS * roundoff * np.abs(e.reference), e.is_suspect)
    return e.formula.shares_sums or cancels < 0.5
