"""Findings: the likely cause of what an output shows.

Each hypothesis is tested by recomputing under it. It is reported only when it explains the whole output far better
than correct arithmetic does: no finding is better than a wrong one.
"""

from collections.abc import Iterable

import numpy as np

from ..grading import Grading
from ..report import Finding
from . import accumulation, narrowing, placement, roundings, scaling, special_values, variants
from .evidence import BEYOND_CHANCE, Evidence, Hypothesis, Variant

__all__ = ["Variant", "diagnose"]

# The first that holds is reported, so those that predict exact bits come before those that predict a pattern.
_HYPOTHESES: tuple[Hypothesis, ...] = (
    special_values.sign_of_zero,
    special_values.saturation,
    roundings.double_rounding,
    roundings.ties_away,
    roundings.truncation,
    special_values.flushed_float16,
    variants.wrong_variant,
    narrowing.reduced_precision_inputs,
    placement.layout,
    placement.tail,
    special_values.nan_lost,
    narrowing.float16_intermediate,
    special_values.overflow,
    placement.dropped_terms,
    accumulation.simulated_sums,
    scaling.scale_error,
    placement.unwritten,
    accumulation.rounding_noise,
)
_FLUSHED_FOR_EACH_OTHER = 4


def diagnose(name: str, grading: Grading, variants: Iterable[Variant]) -> list[Finding]:
    findings = []
    if _flushes(grading):
        message = (
            f"{grading.flushed} elements are right only if subnormals count as zero. "
            "To keep them, build without flush-to-zero (-ftz=true, -ffast-math)."
        )
        fails = grading.policy.subnormals == "preserve"
        findings.append(Finding(kind="flush_to_zero", output=name, message=message, fails=fails))
    is_explained = grading.policy.subnormals == "preserve" and grading.flushed == grading.outside > 0
    if is_explained or not _may_have_a_cause(grading):
        return findings
    with np.errstate(all="ignore"):
        evidence = Evidence(grading, variants)
        cause = next(filter(None, (hypothesis(evidence) for hypothesis in _HYPOTHESES)), None)
    if cause:
        is_allowed = cause.kind == "low_precision_accumulation" and grading.policy.require == "loose"
        findings.append(Finding(kind=cause.kind, output=name, message=cause.message, fails=not is_allowed))
    return findings


def _may_have_a_cause(grading: Grading) -> bool:
    inexact = grading.histogram.sum() - grading.flushed
    return grading.outside > 0 or grading.grade == "loose" or inexact >= BEYOND_CHANCE


def _flushes(grading: Grading) -> bool:
    """Any fault that gives zeros takes some subnormals there too, so flushing has to be most of what is wrong."""
    others = grading.outside - (grading.flushed if grading.policy.subnormals == "preserve" else 0)
    return grading.flushed > _FLUSHED_FOR_EACH_OTHER * others
