"""Makes the Result of a graph that of an audited call, with its name, its place and its real shapes."""

from collections import Counter
from typing import Any

import torch

from ...engine.devices.ids import card_id
from ...engine.verdict.known_faults import known_faults_in
from ...engine.verdict.place import Place
from ...engine.verdict.policy import Policy
from ...engine.verdict.report import OutputReport
from ...engine.verdict.result import AUDIT, Result
from ...tracing.memory import dtype_of
from ...tracing.trace import leaves
from .calls import OpCall, result_name
from .judging import Verdict


def named_result(verdict: Verdict, op: Any, place: Place, names: Counter[str]) -> Result:
    """`names` counts the names that were given, so that each call has its own."""
    result, part = verdict.result, verdict.part
    for position, output in zip(part.whole.results, result.outputs, strict=False):
        kept = part.of_result(position)
        for element in output.worst:
            element.index = [indices[index] for indices, index in zip(kept, element.index, strict=True)]
        if result.findings and tuple(map(len, kept)) != part.whole.results[position].shape:
            slices = ", ".join(f"{each.start}:{each.stop}:{each.step}" for each in kept)
            result.warnings.append(f"The findings count within the part that was judged, {output.name}[{slices}].")
    result = of_call(result, part.whole, op, place, names)
    result.known_faults = known_faults_in(result, _far_off(verdict))
    return result


def _far_off(verdict: Verdict) -> list[str]:
    """Gives the outputs with an error above a quarter of their usual size, other than a sum's falling short.

    On a model's values the loose interval of a long sum holds almost anything, so that grade alone shows no cause.
    """

    def is_far_off(output: OutputReport, tensor: Any) -> bool:
        values = tensor.double()
        limit = float(values[values.isfinite() & (values != 0)].square().mean().sqrt()) / 4
        unstalled = [each for each in output.worst if not 0 < each.got * each.expected < each.expected**2]
        return not all(abs(each.got - each.expected) <= limit for each in unstalled)

    outputs = zip(verdict.result.outputs, verdict.case.outputs.values(), strict=False)
    return [
        each.name for each, tensor in outputs if (each.outside or each.has_excess_error) and is_far_off(each, tensor)
    ]


def error_result(error: Exception, call: OpCall, op: Any, place: Place, policy: Policy, names: Counter[str]) -> Result:
    reason = f"bf16check could not judge it: {type(error).__name__}: {error}"
    return of_call(Result.of(str(op), None, policy, "error", reason[:1000]), call, op, place, names)


def of_call(result: Result, call: OpCall, op: Any, place: Place, names: Counter[str]) -> Result:
    first = next(iter(call.results.values()))
    given = dict(leaves(call.arguments, ""))
    result.op, result.dtype, result.place = str(op.overloadpacket), result.dtype or dtype_of(first), place
    result.direction = "grad" if place.phase == "backward" else "forward"
    result.backend, result.implementation = AUDIT, f"PyTorch {torch.__version__}, {op}"
    result.device = card_id(first.device.index) if first.is_cuda else "cpu" if first.is_cpu else None
    result.shapes = {name: tuple(each.shape) for name, each in given.items() if isinstance(each, torch.Tensor)}
    result.shapes |= {result_name(position): tuple(each.shape) for position, each in call.results.items()}
    result.attrs = {name: repr(each) for name, each in given.items() if isinstance(each, int | float | str)}
    name = f"{place.module or 'no module'}/{result.op}/{place.phase}"
    names[name] += 1
    result.check = name if names[name] == 1 else f"{name}/{names[name]}"
    return result
