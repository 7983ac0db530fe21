"""The scales that quantize gave are those of another recipe, whichever of its outputs that has spoilt."""

import numpy as np

from ...cases.case import Case
from ...floats.distances import widen
from ...floats.formats import E8M0, FORMATS, Array
from ...floats.scaling import SCALE_RULES, SCALINGS
from ...intervals.tiles import SAMPLE_INPUTS
from ...ops import OPS
from .evidence import BEYOND_CHANCE, Cause, Evidence
from .narrow_outputs import look_alikes


def wrong_scales(e: Evidence) -> Cause | None:
    case = e.case
    if case.op != "quantize" or not e.has_failed or case.tensors["X"].size > 4 * SAMPLE_INPUTS:
        return None
    causes = (_Scales(case, slot).cause() for slot in ("GlobalScale", "Scale") if slot in case.answers)
    return next(filter(None, causes), None)


class _Scales:
    """The kernel's scales in one slot, but for those of blocks that have no single right one."""

    def __init__(self, case: Case, slot: str) -> None:
        self._case, self._slot, self._format = case, slot, FORMATS[case.outputs[slot].dtype]
        blocks = SCALINGS["tensor" if slot == "GlobalScale" else case.attrs.scaling]
        amax = blocks.largest_in_blocks(np.abs(case.tensors["X"].astype(np.float32))).ravel()
        self._is_judged = np.isfinite(amax) & (amax > 0)
        self._amax, self._own = amax[self._is_judged], widen(case.answers[slot]).ravel()[self._is_judged]

    def _usual(self, **changes: str) -> Array:
        answers = OPS[self._case.op].answers(self._case.tensors, self._case.attrs.model_copy(update=changes), {})
        return np.asarray(widen(answers[self._slot]).ravel()[self._is_judged])

    def _agree(self, first: Array, second: Array) -> bool:
        """Allows for roundings to the case's dtype, and to the scale's own format."""
        roundoff = max(self._format.unit_roundoff, FORMATS[self._case.dtype].unit_roundoff)
        return bool(np.isclose(first, second, 0 if self._format is E8M0 else 4 * roundoff, 0).all())

    def cause(self) -> Cause | None:
        own, due, slot = self._own, self._usual(), self._slot
        if self._agree(own, due):
            return None
        if self._agree(own, 1 / due):
            message = f"{slot} holds what X is multiplied by. It is due as the reciprocal: a value is element × scale."
            return Cause("scale_error", message, "inverted_scale")
        if self._agree(np.sort(own), np.sort(due)):
            message = f"{slot} has the right values in another order. It is due row by row, and not swizzled."
            return Cause("layout", message, "misplaced_scale")
        return self._other_rule(due) if self._format is E8M0 else self._other_format()

    def _other_rule(self, due: Array) -> Cause | None:
        asked = f"and {self._case.attrs.scale_rule} was asked for"
        for rule in SCALE_RULES:
            if self._agree(self._own, self._usual(scale_rule=rule)):
                return Cause("wrong_variant", f"The scales follow the rule {rule}, {asked}.", "scale_rule")
        # Any rule gives a larger block no smaller scale, which a lost or a stray element would.
        is_monotonic = (np.diff(self._own[np.argsort(self._amax)]) >= 0).all()
        if due.size >= BEYOND_CHANCE and is_monotonic and (np.abs(np.log2(self._own / due)) <= 2).all():
            return Cause("wrong_variant", f"The scales follow a rule of their own, {asked}.", "scale_rule")
        return None

    def _other_format(self) -> Cause | None:
        for other, cause in look_alikes(FORMATS[self._case.attrs.out_dtype]):
            if self._agree(self._own, self._usual(out_dtype=other.name)):
                message = f"The scales are for the largest value of {other.name}, {other.largest:g}."
                return Cause("wrong_variant", message, cause)
        return None
