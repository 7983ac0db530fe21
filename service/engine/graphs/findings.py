"""The hypotheses that are tried on a graph's output. Its own ones change one node, and so point at a line."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ...errors import InvalidInput
from ..floats.formats import FLOAT32, FORMATS, NARROW_FORMATS, WIDE_FORMATS, Array
from ..intervals.formula import Formula
from ..verdict.findings import (
    HYPOTHESES,
    accumulation,
    float16_range,
    misread_memory,
    narrowing,
    placement,
    scaling,
    updates,
    variants,
)
from ..verdict.findings.evidence import MOST, NEARLY_ALL, Cause, Evidence, Hypothesis, only_for_failures, share
from .evaluation import Evaluation
from .named_causes import of_attention
from .reading import Step, make_step

_STEPS_TRIED = 2048
"""How many nodes one hypothesis may run in all, so that a long graph is not run again for each of its nodes."""
_MISTAKEN_FOR = {
    "add": "sub", "sub": "add", "mul": "div", "div": "mul", "sum": "mean", "mean": "sum", "sin": "cos", "cos": "sin",
    "gelu": "gelu_tanh", "gelu_tanh": "gelu", "silu": "gelu", "exp": "exp2", "log": "log2", "rsqrt": "sqrt",
    "gelu_gradient": "gelu_tanh_gradient", "gelu_tanh_gradient": "gelu_gradient", "maximum": "minimum",
    "minimum": "maximum", "less": "less_equal", "less_equal": "less", "round": "trunc",
}  # fmt: skip
_USUAL_EPSILONS = (0, 1e-12, 1e-6, 1e-5, 1e-3)


def hypotheses(formula: Formula) -> list[Hypothesis]:
    """Gives the hypotheses of named ops, with a graph's own in place of those that need to know the op."""
    if not formula.inputs:
        return []
    if formula.output_format is None:
        return [placement.layout, placement.tail]
    instead: dict[Hypothesis, list[Hypothesis]] = {
        misread_memory.misread_dtype: [],
        updates.lost_update: [],
        float16_range.unexplained_infinity: [],
        narrowing.narrow_intermediate: [],
        variants.wrong_variant: [_skipped_cast, _narrowed_node, _changed_node],
        accumulation.simulated_sums: [_naming_the_sum(accumulation.simulated_sums)],
        accumulation.rounding_noise: [_naming_the_sum(accumulation.rounding_noise)],
        # A graph may round any number of factors that all elements share.
        scaling.scale_error: [only_for_failures(scaling.scale_error)],
    }
    listed = [of_attention, *(each for usual in HYPOTHESES for each in instead.get(usual, [usual]))]

    def first_that_holds(e: Evidence) -> Cause | None:
        # Whatever bias the reference's own roundings have, a kernel may share it.
        if not e.has_failed and share(e.equals(e.formula.witnessed()), e.is_judged) >= NEARLY_ALL:
            return None
        return next(filter(None, (hypothesis(e) for hypothesis in listed)), None)

    return [first_that_holds]


def _evaluation(e: Evidence) -> Evaluation:
    assert isinstance(e.formula.evaluate, Evaluation)
    return e.formula.evaluate


def _tries(e: Evidence) -> int:
    return max(_STEPS_TRIED // len(_evaluation(e).steps), 1)


def _run_as(e: Evidence, **fields: Any) -> Formula:
    return replace(e.formula, evaluate=replace(_evaluation(e), **fields))


def _naming_the_sum(hypothesis: Hypothesis) -> Hypothesis:
    """Takes a hypothesis about all sums, and gives one that also names the sum, where one alone explains the output."""

    def with_its_place(e: Evidence) -> Cause | None:
        cause = hypothesis(e)
        if cause is None:
            return None
        sums = [step for step in _evaluation(e).steps if step.rule and step.rule.sums and step.dtype in FORMATS]
        if len(sums) > _tries(e):
            return cause
        narrow = e.formula.case_format

        def explains(step: Step) -> bool:
            formula = _run_as(e, changes={step.name: {"accumulator": narrow, "stage": narrow}})
            return e.is_explained_by(e.fits(formula.bounds(e.grading.precision("staged"))))

        culprits = list(dict.fromkeys(step.place for step in sums if len(sums) == 1 or explains(step)))
        if not 0 < len(culprits) <= 3:
            return cause
        lead = f"The output fits the reference with {' or '.join(culprits)} kept in {narrow.name}."
        return replace(cause, message=f"{lead} {cause.message}")

    return with_its_place


def _skipped_cast(e: Evidence) -> Cause | None:
    """Gives a cause if the output is right for the reference without one of its casts to a narrow format, or all."""
    steps = _evaluation(e).steps
    casts = [step for step in steps[:-1] if step.op == "cast" and step.dtype in NARROW_FORMATS]
    if not e.has_failed or not casts:
        return None
    tries = [(f"the rounding to {step.dtype} of {step.place}", [step]) for step in casts][: _tries(e)]
    if len(casts) > 1:
        tries.append(("any rounding to a narrow format", casts))
    for phrase, skipped in tries:
        if e.matches(_run_as(e, steps=[replace(step, dtype="float32") if step in skipped else step for step in steps])):
            message = f"The output matches the reference without {phrase} ({e.example(e.is_outside)})."
            return Cause("wrong_variant", message)
    return None


def _narrowed_node(e: Evidence) -> Cause | None:
    """Gives a cause if the output has the very bits that come of rounding to 16 bits where the reference does not."""
    narrow, steps = e.formula.case_format, _evaluation(e).steps
    if not e.has_failed or narrow is FLOAT32 or e.distinct(e.is_outside) < 3:
        return None
    wide = [step for step in steps[:-1] if step.rule and step.dtype in ("float32", "float64") and step.op != "constant"]
    one_each = [(step.place, [step]) for step in reversed(wide)][: _tries(e) // 2]
    for place, chosen in [*one_each, ("every float32 step", wide)] if wide else ():
        narrowed = [replace(step, dtype=narrow.name) if step in chosen else step for step in steps]
        alone = [step if step.name in {each.name for each in chosen} else _in_float32(step) for step in narrowed]
        for each in (narrowed, alone):
            if _has_the_bits(e, e.rounded(_run_as(e, steps=each, rounds_each_node=True).reference())):
                message = (
                    f"The output matches the reference with {place} rounded to {narrow.name} "
                    f"({e.example(e.is_outside)}). The reference keeps float32 there."
                )
                return Cause("float16_intermediate", message, name="narrow_intermediate")
    return None


def _in_float32(step: Step) -> Step:
    return replace(step, dtype="float32") if step.dtype in WIDE_FORMATS else step


def _has_the_bits(e: Evidence, predicted: Array) -> bool:
    is_same = e.equals(predicted)
    return share(is_same, e.is_outside) >= MOST and share(is_same, e.is_judged) >= 0.9


def _changed_node(e: Evidence) -> Cause | None:
    """Gives a cause if the output is right for the reference with one node mistaken, or left out."""
    if not e.has_failed:
        return None
    steps = _evaluation(e).steps
    for phrase, other in islice(_mistakes(steps), _tries(e)):
        try:
            if e.matches(_run_as(e, steps=[other if step.name == other.name else step for step in steps])):
                message = f"The output matches the reference {phrase} ({e.example(e.is_outside)})."
                return Cause("wrong_variant", message)
        except InvalidInput:  # An index that the change has taken out of range.
            continue
    return None


def _mistakes(steps: Sequence[Step]) -> Iterator[tuple[str, Step]]:
    for step in reversed(steps):
        for phrase, op, args, attrs in _mistakes_of(step) if step.rule else ():
            try:
                other = make_step(step.name, op, args, attrs, step.dtype, step.source)
            except InvalidInput:
                continue
            # An operand that was broadcast stands for the node, and the evaluation broadcasts it again.
            yield phrase, replace(other, shape=step.shape)


def _mistakes_of(step: Step) -> Iterator[tuple[str, str, Sequence[Step], Mapping[str, Any]]]:
    """Yields each in words, with the op, the args and the attributes that it puts in the node's place."""
    attrs, place = step.attrs.model_dump(), step.place
    if step.op in _MISTAKEN_FOR:
        yield f"with {_MISTAKEN_FOR[step.op]} in place of {place}", _MISTAKEN_FOR[step.op], step.args, attrs
    if step.op in ("add", "sub", "mul", "div", "maximum", "minimum", "neg", "abs", "relu", "tanh", "sqrt"):
        for arg in dict.fromkeys(step.args):
            if arg.op != "constant":
                yield f"without {place}", "cast", [arg], {}
    if step.op in ("matmul", "conv", "conv_transpose", "layer_norm") and len(step.args) == 3:
        yield f"without the bias of {place}", step.op, step.args[:2], attrs
    if step.op == "variance":
        other = int(not attrs["correction"])
        yield f"with correction={other} in {place}", step.op, step.args, attrs | {"correction": other}
    for usual in _USUAL_EPSILONS:
        if "epsilon" in attrs and usual != attrs["epsilon"]:
            yield f"with epsilon={usual:g} in {place}", step.op, step.args, attrs | {"epsilon": usual}
        if step.op == "constant" and 0 < attrs["value"] <= 1e-3 and not np.isclose(usual, attrs["value"], atol=0):
            yield f"with {usual:g} for {attrs['value']:g}, {place}", step.op, (), {"value": usual}
