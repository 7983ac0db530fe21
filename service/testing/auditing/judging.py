"""Judges one call: each part of it is traced as a graph, and held against what the real call gave."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ...engine.floats.formats import CASE_DTYPES, NARROW_FORMATS
from ...engine.verdict.result import Result
from ...errors import Bf16CheckError
from ...tracing.aten import is_random, short_name
from ...tracing.lowerings.attention import KERNELS as ATTENTION
from ...tracing.lowerings.attention import mask_of
from ...tracing.memory import dtype_of
from ...tracing.trace import input_name, leaves, trace_call
from ..comparing import GraphCase, Judge
from .calls import OpCall, float_results, is_dense, result_name, tensors_among
from .parts import Part, elements_in
from .references import reference_of

_WORST_FIRST = ("failed", "inconclusive", "passed")
_SAVE_THEIR_OWN_WAY = (*ATTENTION, "log_sigmoid_forward")
_NO_REFERENCE = "It is a custom op. Give it a reference with bf16check.testing.register_reference."
_INHERITED = "The output that its forward call saved is wrong already."


class NotJudged(Exception):
    """No call like this one can be judged, for the reason that it holds."""


@dataclass(frozen=True)
class Verdict:
    result: Result
    part: Part
    """The part that the result is about: the first that failed, if one did."""
    case: GraphCase
    elements: int = 0
    """How many were judged, in all parts."""


def judged_results(op: Any, results: dict[int, Any]) -> dict[int, Any]:
    """Leaves out what some ops save for their gradient, since the gradient shows whether that was right."""
    return {0: results[0]} if short_name(op) in _SAVE_THEIR_OWN_WAY and 0 in results else results


def require_a_rule(call: OpCall) -> None:
    """Raises NotJudged for what can be told without tracing."""
    if is_random(call.op) and not reference_of(call.op):
        raise NotJudged("It draws random numbers, so it has no one right result.")
    if not all(map(is_dense, [*tensors_among(call.arguments), *call.results.values()])):
        raise NotJudged("It has a sparse, nested or meta tensor, or one of a subclass.")
    if strange := {dtype_of(each) for each in call.results.values()} - {*CASE_DTYPES, *NARROW_FORMATS}:
        raise NotJudged(f"Its result is {min(strange)}. Results are judged in {', '.join(CASE_DTYPES)} and fp8.")
    if call.op.namespace not in ("aten", "prims") and not reference_of(call.op):
        raise NotJudged(_NO_REFERENCE)


def judge_parts(judge: Judge, parts: Iterable[Part]) -> Verdict:
    worst: Verdict | None = None
    seen: list[Part] = []
    for part in parts:
        seen.append(part)
        call = part.views()
        try:
            case = _case(call, reference_of(call.op) or call.op)
            result = judge.verify(case)
            if result.status == "failed" and _has_a_wrong_saved_output(judge, call):
                result = Result.of(result.op, result.dtype, judge.policy, "inconclusive", _INHERITED)
        except Bf16CheckError as cause:
            raise NotJudged(_about_the_op(str(cause))) from None
        if worst is None or _WORST_FIRST.index(result.status) < _WORST_FIRST.index(worst.result.status):
            worst = Verdict(result, part, case)
        if result.status == "failed":
            break
    assert worst is not None
    return replace(worst, elements=sum(elements_in(seen, place) for place in seen[0].whole.results))


def _about_the_op(refusal: str) -> str:
    """Tracing words its refusals for someone who has written a reference."""
    return refusal.replace("The reference", "It").replace(". Write it with simpler ops", "")


def _case(call: OpCall, function: Callable[..., Any]) -> GraphCase:
    # Copies, so that the op may write to them, and so that a small part does not hold a large tensor's memory.
    copy = replace(call, arguments=tree_map_only(torch.Tensor, _copied, dict(call.arguments)))
    args, kwargs = copy.positional
    inputs = {input_name(path): leaf for path, leaf in leaves(copy.arguments, "") if isinstance(leaf, torch.Tensor)}
    names = {place: result_name(place) for place in call.results}

    def run() -> dict[str, Any]:
        made = float_results(call.op, copy.arguments, function(*args, **kwargs))
        for place, real in call.results.items():
            if place not in made or made[place].shape != real.shape:
                raise NotJudged(
                    f"Its reference gives no float tensor of the shape {list(real.shape)} as result {place}."
                )
        return {name: made[place] for place, name in names.items()}

    outputs = {name: call.results[place].detach().contiguous() for place, name in names.items()}
    return GraphCase.of(trace_call(run, inputs), outputs)


def _copied(tensor: Any) -> Any:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _has_a_wrong_saved_output(judge: Judge, call: OpCall) -> bool:
    """Attention's gradient is bounded from Q, K and V, but its kernel also reads the output that was saved."""
    if short_name(call.op).removesuffix("_backward") not in ATTENTION or "out" not in call.arguments:
        return False
    given = dict(call.arguments)
    mask = mask_of(given)

    def forward(*_: Any, **__: Any) -> Any:
        return torch.nn.functional.scaled_dot_product_attention(
            *(given[name] for name in ("query", "key", "value")),
            mask,
            is_causal=given["is_causal"],
            scale=given["scale"],
            enable_gqa=True,
        )

    return judge.verify(_case(replace(call, results={0: given["out"]}), forward)).status == "failed"
