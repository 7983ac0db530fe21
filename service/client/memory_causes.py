"""Causes in memory that the judge cannot see: it never calls the function, and gets a reduced case without layouts."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ..engine.cases.catalog import fill
from ..engine.floats.formats import Array, format_of
from ..engine.ops import OPS
from ..engine.tensors.buffers import change_between
from ..engine.verdict.findings.misread_memory import CAUSES
from ..engine.verdict.judge import judge
from ..engine.verdict.policy import Policy
from ..engine.verdict.report import Finding
from ..engine.verdict.result import Result
from ..errors import InvalidInput
from .calling import Call

Tensors = Mapping[str, Array]
Again = Callable[[Call], Tensors | None]
"""Calls the function on the same inputs, and gives its outputs if it gave any."""

_IN_PLACE_OF_POISON = 3.0
_MOST_ELEMENTS = 2**22
_MOST_SUSPECTS = 4


def with_memory_cause(result: Result, call: Call, inputs: Tensors, outputs: Tensors, again: Again) -> Result:
    """Takes a failure of a check that states layouts, and gives it with a cause in memory where one is confirmed."""
    is_named = any(each.cause in CAUSES or each.cause == "dtype_misread" for each in result.findings)
    if is_named or sum(array.size for array in inputs.values()) > _MOST_ELEMENTS:
        return result
    found = _misread_layouts(call, inputs, outputs) or _poison_read(call, inputs, outputs, again)
    explained = {each.output for each in found}
    others = [each for each in result.findings if not (each.fails and each.output in explained)]
    return result.model_copy(update={"findings": [*found, *others]})


def _misread_layouts(call: Call, inputs: Tensors, outputs: Tensors) -> list[Finding]:
    check = call.check
    if not (call.left_out and call.layouts and check.op in OPS):
        return []
    try:
        signature = replace(call.signature, attrs=OPS[check.op].attributes.parse(check.attrs, "attribute"))
        findings = judge(fill(signature, inputs, "", check.layouts), outputs, Policy()).findings
    except InvalidInput:  # A later server's op has more to it than the one here.
        return []
    return [each for each in findings if each.cause in CAUSES]


def _poison_read(call: Call, inputs: Tensors, outputs: Tensors, again: Again) -> list[Finding]:
    """Gives findings if the outputs change with what lies around an input, and with nothing else."""

    def changed_by(slots: list[str]) -> list[str]:
        other = again(replace(call, gaps=dict.fromkeys(slots, _IN_PLACE_OF_POISON))) or {}
        return [slot for slot in outputs if slot in other and change_between(outputs[slot], other[slot])]

    floats = [slot for slot, array in inputs.items() if format_of(array)]
    changed = changed_by(floats)
    if not changed or changed_by([]):
        return []
    read = [slot for slot in floats[:_MOST_SUSPECTS] if changed_by([slot])]
    stated = [f"{slot} ({call.layouts[slot]})" if slot in call.layouts else slot for slot in read]
    message = (
        f"The output changes with what lies outside {' and '.join(stated) or 'the inputs'}: it is another with "
        f"{_IN_PLACE_OF_POISON:g} there in place of NaN. Mask the loads of partial blocks, and heed the strides."
    )
    return [Finding(kind="layout", cause="poison_read", output=slot, message=message) for slot in changed]
