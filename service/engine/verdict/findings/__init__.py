"""Findings: the likely cause of what an output shows.

Each hypothesis is tested by recomputing under it. It is reported only when it explains the whole output far better
than correct arithmetic does: no finding is better than a wrong one.
"""

from collections.abc import Sequence

import numpy as np

from ...cases.case import Case
from ..grading import Grading
from ..report import Finding
from ..wide_intervals import FarElements
from . import (
    accumulation,
    attention,
    cancellation,
    choices,
    float16_range,
    misread_memory,
    mistakes,
    narrow_outputs,
    narrowing,
    padding,
    placement,
    quantised_scales,
    roundings,
    scaling,
    short_sums,
    special_values,
    updates,
    variants,
)
from .evidence import BEYOND_CHANCE, Evidence, Hypothesis, only_for_failures

# The first that holds is reported, so those that predict exact bits come before those that predict a pattern.
HYPOTHESES: tuple[Hypothesis, ...] = (
    special_values.sign_of_zero,
    special_values.saturation,
    quantised_scales.wrong_scales,
    narrow_outputs.zero_block,
    narrow_outputs.no_saturation,
    narrow_outputs.swapped_nibbles,
    narrow_outputs.other_format,
    short_sums.simulated,
    roundings.double_rounding,
    roundings.ties_away,
    roundings.truncation,
    special_values.flushed_float16,
    narrow_outputs.flushed,
    misread_memory.misread_layout,
    updates.lost_update,
    choices.misrouted_gradient,
    mistakes.known_mistake,
    variants.wrong_variant,
    misread_memory.misread_dtype,
    narrowing.reduced_precision_inputs,
    placement.layout,
    placement.tail,
    special_values.nan_lost,
    narrowing.float16_intermediate,
    float16_range.float16_out_of_range,
    special_values.overflow,
    placement.dropped_terms,
    accumulation.simulated_sums,
    scaling.scale_error,
    padding.padding_lanes,
    cancellation.cancelled_variance,
    cancellation.staged_lossy_form,
    placement.unwritten,
    narrowing.narrow_intermediate,
    accumulation.rounding_noise,
    short_sums.within_bounds,
    choices.invalid_choice,
    special_values.zero_times_infinity,
    float16_range.unexplained_infinity,
)
# Attention's sums run over a product of its inputs, which the hypotheses about sums and rows cannot take apart.
_OF_ATTENTION: tuple[Hypothesis, ...] = (
    only_for_failures(roundings.truncation),
    special_values.flushed_float16,
    misread_memory.misread_layout,
    special_values.nan_lost,
    attention.unseen_keys,
    attention.known_mistake,
    misread_memory.misread_dtype,
    narrowing.reduced_precision_inputs,
    placement.layout,
    attention.permuted_lse,
    placement.tail,
    only_for_failures(scaling.scale_error),
    attention.bias,
    attention.spoilt,
    placement.unwritten,
)
# These round every float input, and a scale is none that a kernel would round along with its data.
_UNFIT = {
    "quantize": (narrowing.float16_intermediate, narrowing.narrow_intermediate, float16_range.float16_out_of_range),
    "scaled_matmul": (narrowing.narrow_intermediate,),
}
_FLUSHED_FOR_EACH_OTHER = 4


def hypotheses_about(op: str) -> Sequence[Hypothesis]:
    return _OF_ATTENTION if op == "attention" else [each for each in HYPOTHESES if each not in _UNFIT.get(op, ())]


def diagnose(
    case: Case, output: str, grading: Grading, far: FarElements, hypotheses: Sequence[Hypothesis]
) -> list[Finding]:
    """Takes a graded output and its unproven elements, and gives its findings. What explains a failure comes first."""
    findings = []
    if _may_have_a_cause(grading) or far.unproven:
        with np.errstate(all="ignore"):
            evidence = Evidence(case, output, grading, far)
            cause = next(filter(None, (hypothesis(evidence) for hypothesis in hypotheses)), None)
        if cause:
            is_allowed = cause.kind == "low_precision_accumulation" and grading.policy.require == "loose"
            named = cause.name or cause.kind
            findings.append(
                Finding(kind=cause.kind, cause=named, output=output, message=cause.message, fails=not is_allowed)
            )
    if _flushes(grading):
        message = (
            f"{grading.flushed} elements are right only if subnormals count as zero. "
            "To keep them, build without flush-to-zero (-ftz=true, -ffast-math)."
        )
        fails = grading.policy.subnormals == "preserve"
        findings.append(Finding(kind="flush_to_zero", output=output, message=message, fails=fails))
    if grading.lossy and not grading.outside:
        message = (
            f"{grading.lossy} elements are right only for {grading.formula.lossy_form}. "
            f"That form is allowed, but it loses accuracy: here up to {grading.max_ulp:.3g} steps."
        )
        findings.append(Finding(kind="wrong_variant", cause="lossy_form", output=output, message=message, fails=False))
    return findings


def _may_have_a_cause(grading: Grading) -> bool:
    if grading.policy.subnormals == "preserve" and grading.flushed == grading.outside > 0:
        return False
    if grading.formula.multiplies_narrow and grading.policy.accumulator != "float32":
        return grading.outside > 0  # Short sums pull every result toward zero, which other causes would claim.
    inexact = grading.histogram.sum() - grading.flushed
    return grading.outside > 0 or grading.grade == "loose" or inexact >= BEYOND_CHANCE


def _flushes(grading: Grading) -> bool:
    """Says whether flushed subnormals are to be named as a cause.

    Any fault that gives zeros takes some subnormals there too, so flushing has to be most of what is wrong.
    """
    others = grading.outside - (grading.flushed if grading.policy.subnormals == "preserve" else 0)
    return grading.flushed > _FLUSHED_FOR_EACH_OTHER * others and grading.flushed > grading.lossy
