"""What a kernel did besides computing its outputs: writes to its inputs, and writes outside a tensor."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..cases.case import Case
from ..cases.signatures import require_spec
from ..floats.formats import Array
from ..tensors.buffers import Buffer, change_between
from ..tensors.layouts import extent
from ..tensors.specs import TensorSpec
from .report import Finding
from .result import Result


def input_overwritten(slot: str, before: Array, after: Array, fails: bool) -> list[Finding]:
    """Takes an input as it was before the call and after it, and gives a finding if its bits have changed."""
    if not (change := change_between(before, after)):
        return []
    count, place = change
    message = (
        f"The kernel changed {count} of this input's {before.size} elements (at {list(place)}, "
        f"{float(before[place]):.9g} became {float(after[place]):.9g}). Its caller may still need them."
    )
    return [Finding(kind="out_of_bounds_write", cause="input_overwritten", output=slot, message=message, fails=fails)]


def overwritten_inputs(case: Case, after: Mapping[str, Array]) -> list[Finding]:
    """Takes some inputs as a kernel left them, and gives the findings. They fail only a case that states layouts."""
    findings = []
    for slot, array in after.items():
        require_spec(slot, TensorSpec.of(slot, array), case.inputs[slot])
        findings += input_overwritten(slot, case.tensors[slot], array, fails=case.layouts is not None)
    return findings


def stray_write(slot: str, buffer: Buffer, fails: bool = True) -> list[Finding]:
    """Gives a finding if the kernel wrote to the gaps of this tensor, or to either side of it."""
    places, shape = buffer.stray_writes(), buffer.tensor.shape
    if not places.size:
        return []
    end, width = extent(shape, buffer.layout.strides), max(math.prod(shape[-1:]), 1)
    before, after = int(np.count_nonzero(places < 0)), int(np.count_nonzero(places >= end))
    between = places.size - before - after
    rows = f" ({after // width} more rows)" if len(shape) > 1 and after % width == 0 and not between else ""
    counts = {"before its start": before, "in the gaps between its elements": between, f"past its end{rows}": after}
    where = " and ".join(f"{count} elements {phrase}" for phrase, count in counts.items() if count)
    advice = f"Its strides are {list(buffer.layout.strides)}." if between else "Mask the stores of partial blocks."
    message = f"The kernel wrote outside this tensor: {where}. {advice}"
    return [Finding(kind="out_of_bounds_write", output=slot, message=message, fails=fails)]


def with_findings(result: Result, findings: Sequence[Finding]) -> Result:
    """Takes a verdict on the outputs and what else was seen of the kernel, and gives the verdict on both."""
    if not findings:
        return result
    failing, allowed = [each for each in findings if each.fails], [each for each in findings if not each.fails]
    changes: dict[str, object] = {"findings": [*failing, *result.findings, *allowed]}
    if failing:
        reasons = [f"{each.output}: {each.cause}" for each in failing]
        earlier = [result.reason] if result.reason and result.status == "failed" else []
        changes |= {"status": "failed", "edge_only": False, "reason": "; ".join(earlier + reasons)}
    elif result.status != "passed" and not result.findings:  # The first finding would be read as the cause.
        notes = [f"Allowed, and not the cause: {each.cause} in {each.output}. {each.message}" for each in allowed]
        changes = {"warnings": [*result.warnings, *notes]}
    return result.model_copy(update=changes)
