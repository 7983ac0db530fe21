"""The output is right, for another op."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ....errors import InvalidInput
from ...cases.case import Case
from ...cases.reference import formula_of
from ...cases.signatures import forward_shapes
from ...floats.formats import FORMATS, Array
from ...intervals.formula import Formula
from ...intervals.tiles import SAMPLE_ELEMENTS, SAMPLE_INPUTS
from ...ops import OPS
from ..report import FindingKind
from .evidence import Cause, Evidence

# A variant that is split into other rows may need far more of the output, or of the inputs, than the sample holds.
_MOST_ELEMENTS = 64 * SAMPLE_ELEMENTS


@dataclass(frozen=True)
class Variant:
    """The op as a mistaken kernel computes it."""

    kind: FindingKind
    phrase: str
    """Ends the sentence "The output matches this op ..."."""
    formula: Formula


def wrong_variant(e: Evidence) -> Cause | None:
    if not e.is_enough(e.is_suspect):
        return None
    for variant in _variants(e.case, e.output):
        formula, places = variant.formula.around(e.index)
        if _is_affordable(formula, e) and e.matches(formula, places):
            return Cause(variant.kind, f"The output matches this op {variant.phrase} ({e.example(e.is_suspect)}).")
    return None


def _is_affordable(variant: Formula, e: Evidence) -> bool:
    needed, sampled = (sum(array.size for array in each.inputs.values()) for each in (variant, e.formula))
    has_few_elements = variant.rows * variant.row_length <= max(_MOST_ELEMENTS, e.index.size)
    return has_few_elements and needed <= max(SAMPLE_INPUTS, 2 * sampled)


def _variants(case: Case, output: str) -> Iterator[Variant]:
    """Yields the formula as a kernel would compute it that mistook an attribute, or an input's layout."""
    op, shapes = OPS[case.op], forward_shapes(case)
    for change in op.variants(shapes, case.attrs):
        attrs = case.attrs.model_copy(update=change)
        try:
            if attrs == case.attrs or op.output_shapes(shapes, attrs) != op.output_shapes(shapes, case.attrs):
                continue
            op.check_values(case.tensors, attrs)
        except InvalidInput:
            continue
        stated = ", ".join(f"{name}={json.dumps(value)}" for name, value in change.items())
        formula = formula_of(replace(case, attrs=attrs), output)
        yield Variant("layout" if "data_format" in change else "wrong_variant", f"with {stated}", formula)
    for phrase, tensors in _misreadings(case):
        yield Variant("layout", phrase, formula_of(replace(case, tensors={**case.tensors, **tensors}), output))


def _misreadings(case: Case) -> Iterator[tuple[str, dict[str, Array]]]:
    floats = {slot: array for slot, array in case.tensors.items() if array.dtype.name in FORMATS}
    if strided := {slot: array for slot, array in floats.items() if not array.flags.c_contiguous}:
        misread = {slot: array.ravel("K").reshape(array.shape) for slot, array in strided.items()}
        yield f"on {' and '.join(misread)} read in memory order, as if contiguous", misread
    for slot, array in floats.items() if OPS[case.op].multiplies else ():
        if array.ndim == 2:
            yield f"on {slot} read by columns", {slot: array.reshape(array.shape[::-1]).T}
        if slot == "Filter":
            yield "on a Filter turned by 180 degrees", {slot: array[..., ::-1, ::-1]}
