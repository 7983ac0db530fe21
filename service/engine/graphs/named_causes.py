"""The causes of a wrong attention, for an output that is nothing but attention of a graph's inputs."""

import numpy as np

from ..cases.catalog import fill
from ..cases.reference import formula_of
from ..cases.signatures import sign
from ..floats.formats import CASE_DTYPES, Array, numpy_dtype
from ..intervals.formula import Operands
from ..intervals.precision import REFERENCE
from ..ops import OPS
from ..ops.attention.attributes import AttentionAttributes
from ..tensors.specs import GRAD, TensorSpec
from ..verdict.findings import hypotheses_about
from ..verdict.findings.evidence import Cause, Evidence
from ..verdict.grading import Grading
from ..verdict.wide_intervals import far_elements
from .evaluation import Evaluation
from .reading import Step, needed_for
from .rows import Rows
from .rules.transformer import slots_of

_MOVES = ("reshape", "permute", "expand", "slice", "concat")


def of_attention(e: Evidence) -> Cause | None:
    """The places that a message gives are in attention's own order of axes."""
    assert isinstance(e.formula.evaluate, Evaluation)
    steps = e.formula.evaluate.steps
    node, got = _before_moves(steps[-1], e.grading.got)
    feeding = needed_for(node.args, steps)
    is_plain = all(step.rule is None or step.op in _MOVES for step in feeding)
    if node.op not in ("attention", "attention_gradient") or not is_plain or node.dtype not in CASE_DTYPES:
        return None
    tensors = {slot: _value(arg, feeding, e) for slot, arg in zip(slots_of(node.attrs), node.args, strict=False)}
    if {array.dtype.name for slot, array in tensors.items() if slot != "Mask"} != {got.dtype.name}:
        return None
    attrs = AttentionAttributes(**node.attrs.model_dump(include=set(AttentionAttributes.model_fields)))
    grad = [node.attrs.of] if node.op == "attention_gradient" else None
    specs = {slot: TensorSpec.of(slot, array) for slot, array in tensors.items()}
    case, output = (
        fill(sign(OPS["attention"], attrs, specs, None, grad), tensors, ""),
        grad[0] + GRAD if grad else "Out",
    )
    grading = Grading(formula_of(case, output), got, e.grading.policy)
    named = Evidence(case, output, grading, far_elements(grading))
    return next(filter(None, (hypothesis(named) for hypothesis in hypotheses_about("attention"))), None)


def _before_moves(step: Step, flat: Array) -> tuple[Step, Array]:
    """Takes an output, and gives the node that it reshapes or permutes, with the values in that node's order."""
    values = flat.reshape(step.shape)
    while step.op in _MOVES[:2]:
        moved = values.transpose(np.argsort(step.attrs.axes)) if step.op == "permute" else values
        step = step.args[0]
        values = moved.reshape(step.shape)
    return step, values


def _value(arg: Step, steps: list[Step], e: Evidence) -> Array:
    evaluation = Evaluation(needed_for([arg], steps), Rows())
    return evaluation(Operands(e.case.tensors, REFERENCE)).low.astype(numpy_dtype(arg.dtype))
