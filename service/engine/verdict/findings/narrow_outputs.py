"""Faults in writing narrow floats: overflow, the order of nibbles, the format itself, and the scales."""

from collections.abc import Iterator
from typing import get_args

import numpy as np

from ...floats.distances import widen
from ...floats.formats import E2M1, E8M0, FORMATS, NARROW_FORMATS, Array, FloatFormat
from ...floats.scaling import ScaleRule
from ...intervals.tiles import SAMPLE_INPUTS
from ...ops import OPS
from .evidence import NEARLY_ALL, Cause, Evidence, share


def look_alikes(narrow: FloatFormat) -> Iterator[tuple[FloatFormat, str]]:
    """Yields the formats that a kernel may take this one for, each with the name of that cause."""
    for other in NARROW_FORMATS.values():
        if other.bits == narrow.bits and E8M0 not in (narrow, other) and other is not narrow:
            yield other, "fnuz_for_fn" if other.exponent_bits == narrow.exponent_bits else "dtype_misread"


def _narrow_failure(e: Evidence) -> FloatFormat | None:
    return e.format if e.has_failed and e.format and e.format.is_narrow else None


def no_saturation(e: Evidence) -> Cause | None:
    if not e.has_failed or not e.format or not getattr(e.case.attrs, "saturate", e.case.op == "quantize"):
        return None
    if not e.covers((np.abs(e.due) == e.format.largest) & ~np.isfinite(e.got)):
        return None
    message = f"It overflows where it should stop at {e.format.largest:g} ({e.example(e.is_outside)}). Clamp first."
    return Cause("overflow", message, "no_saturation")


def swapped_nibbles(e: Evidence) -> Cause | None:
    if _narrow_failure(e) is not E2M1 or e.grading.got.size % 2:
        return None
    if not e.is_explained_by(e.allowed_bounds.accepts(widen(e.grading.got[e.index ^ 1]))):
        return None
    message = f"Each two elements have changed places ({e.example(e.is_outside)}). The first goes in the low nibble."
    return Cause("layout", message, "swapped_nibbles")


def other_format(e: Evidence) -> Cause | None:
    if (narrow := _narrow_failure(e)) is None:
        return None
    example = e.example(e.is_outside)
    if not narrow.has_negative_zero and narrow.is_signed and e.covers(np.isnan(e.got) & (e.due == 0)):
        message = f"It writes -0, whose pattern is NaN in {narrow.name} ({example})."
        return Cause("wrong_variant", message, "fnuz_for_fn")
    for other, cause in look_alikes(narrow):
        meant, limit = widen(e.grading.got[e.index].view(other.dtype)), min(narrow.largest, other.largest)
        is_near = np.abs(meant - e.reference) <= other.spacing(e.reference)
        is_beyond = ~(np.abs(e.reference) < limit)
        if e.is_explained_by(is_near | is_beyond) and e.distinct(is_near & e.is_outside) > 1:
            message = f"The output has the bits of {other.name}, and is {narrow.name} ({example})."
            return Cause("wrong_variant", message, cause)
    return None


def wrong_scales(e: Evidence) -> Cause | None:
    """Gives a cause if quantize's scales are those of another recipe, whichever output that has spoilt."""
    case = e.case
    if case.op != "quantize" or not e.has_failed or case.tensors["X"].size > 4 * SAMPLE_INPUTS:
        return None

    def usual(slot: str, **changes: str) -> Array:
        return widen(OPS[case.op].answers(case.tensors, case.attrs.model_copy(update=changes), {})[slot]).ravel()

    for slot in (each for each in ("GlobalScale", "Scale") if each in case.answers):
        own, due = widen(case.answers[slot]).ravel(), usual(slot)
        # As far as a rounding to the case's dtype, or to the scale's own format, may move it.
        stored = FORMATS[case.outputs[slot].dtype]
        slack = 0 if stored is E8M0 else 4 * max(stored.unit_roundoff, e.formula.case_format.unit_roundoff)

        def agree(first: Array, second: Array, slack: float = slack) -> bool:
            return bool(np.isclose(first, second, slack, 0, equal_nan=True).all())

        has_data = np.isfinite(due) & (due != 1) & (due != E8M0.smallest_normal)
        own, due = own[has_data], due[has_data]
        if agree(own, due):
            continue
        for rule in get_args(ScaleRule) if stored is E8M0 else ():
            if agree(own, usual(slot, scale_rule=rule)[has_data]):
                message = f"The scales follow the rule {rule}, and {case.attrs.scale_rule} was asked for."
                return Cause("wrong_variant", message, "scale_rule")
        if agree(own, 1 / due):
            message = f"{slot} holds what X is multiplied by. It is due as the reciprocal: a value is element × scale."
            return Cause("scale_error", message, "inverted_scale")
        if agree(np.sort(own), np.sort(due)) and share(own != due, own == own) > 1 - NEARLY_ALL:
            message = f"{slot} has the right values in another order. It is due row by row, and not swizzled."
            return Cause("layout", message, "misplaced_scale")
        for other, cause in look_alikes(FORMATS[case.attrs.out_dtype]) if stored.bits > 8 else ():
            if agree(own, usual(slot, out_dtype=other.name)[has_data]):
                message = f"The scales are for the largest value of {other.name}, {other.largest:g}."
                return Cause("wrong_variant", message, cause)
    return None
