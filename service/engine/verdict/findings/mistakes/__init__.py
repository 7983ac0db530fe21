"""Mistakes that kernels of one op are known for. Each is really made, and the output held against what it gives."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from .....errors import InvalidInput
from ....cases.reference import formula_of
from ....intervals.tiles import SAMPLE_INPUTS
from ....ops import OPS
from ..evidence import Cause, Evidence
from . import losses, norms, optimiser, rope, scales, scans
from .mistake import Mistake

_BY_OP: dict[str, Callable[[Evidence], Iterable[Mistake]]] = {
    "cross_entropy": losses.mistakes,
    "rope": rope.mistakes,
    "adamw": optimiser.mistakes,
    "cumsum": scans.mistakes,
    "add_rms_norm": norms.of_add_rms_norm,
    "batch_norm": norms.of_batch_norm,
    "group_norm": norms.of_group_norm,
    **dict.fromkeys(("cast", "narrow_cast", "dequantize", "scaled_matmul"), scales.mistakes),
}


def known_mistake(e: Evidence) -> Cause | None:
    case = e.case
    if (
        not e.has_failed
        or case.op not in _BY_OP
        or max(each.size for each in case.tensors.values()) > 4 * SAMPLE_INPUTS
    ):
        return None
    for mistake in _BY_OP[case.op](e):
        changed = replace(
            case, attrs=case.attrs.model_copy(update=mistake.attrs), tensors={**case.tensors, **mistake.tensors}
        )
        try:
            OPS[case.op].check_values(changed.tensors, changed.attrs)
        except InvalidInput:
            continue
        if e.matches(*formula_of(changed, e.output, op=mistake.op).around(e.index)):
            return Cause(
                mistake.kind, f"The output matches {mistake.phrase} ({e.example(e.is_outside)}).", mistake.cause
            )
    return None
