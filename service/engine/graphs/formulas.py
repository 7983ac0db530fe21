"""Hands a graph to the judge: one output at a time, as a Formula."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..floats.formats import FLOAT32, FORMATS, WIDE_FORMATS, Array, FloatFormat
from ..intervals.formula import Formula
from ..intervals.roles import FormatRoles
from ..intervals.tiles import Cuts
from .evaluation import Evaluation
from .reading import Step
from .rows import find_rows


def narrowest(steps: Sequence[Step]) -> FloatFormat:
    """Gives the narrowest format that a kernel may choose to round to. A cast to a narrow one is no choice."""
    formats = [WIDE_FORMATS[step.dtype] for step in steps if step.dtype in WIDE_FORMATS]
    return min([FLOAT32, *formats], key=lambda each: each.precision)


def evaluation_of(name: str, steps: Sequence[Step]) -> Evaluation:
    """Takes an output's name and steps, and gives them ready to run.

    Where it holds indices, the kernel's own answer becomes one more input, since any of several may be right.
    """
    chooser = steps[-1]
    while chooser.op == "reshape" or (chooser.op == "cast" and chooser.dtype in ("int32", "int64")):
        chooser = chooser.args[0]
    if chooser.op == "argsort":
        claimed = Step(f"{name} as given", steps[-1].dtype, chooser.shape)
        # Only reshapes and casts follow it, each of the one before.
        *steps, last = steps[: steps.index(chooser) + 1]
        steps = [*steps, claimed, replace(last, args=(*last.args, claimed))]
    return Evaluation(steps, find_rows(steps))


def formula_of(evaluation: Evaluation, tensors: Mapping[str, Array], output: Array) -> Formula:
    """Takes an output's evaluation, the graph's inputs and what the kernel gave, and gives the output's formula."""
    steps, rows = evaluation.steps, evaluation.rows
    # Findings take the first input for the main one.
    inputs = sorted(
        (step for step in steps if step.rule is None), key=lambda s: (s.dtype not in FORMATS, s.name not in rows.split)
    )
    rules = [step.rule for step in steps if step.rule]
    arrays = {step.name: _in_rows(tensors.get(step.name, output), step, evaluation) for step in inputs}
    row_slots = rows.split.intersection(arrays)
    has_main_input = bool(inputs) and inputs[0].dtype in FORMATS and (rows.count == 1 or inputs[0].name in rows.split)
    return Formula(
        evaluation,
        arrays,
        FormatRoles(narrowest(steps)),
        FORMATS.get(output.dtype.name),
        output.shape,
        rows=rows.count,
        row_slots=row_slots,
        multiplies=any(rule.multiplies for rule in rules),
        multiplies_narrow=any(rule.name == "scaled_matmul" for rule in rules),
        exponentiates=has_main_input and any(rule.exponentiates for rule in rules),
        shares_sums=output.size > rows.count and any(rule.sums and not rule.multiplies for rule in rules),
        lossy_form=" or ".join(sorted({rule.lossy_form for rule in rules if rule.lossy_form})) or None,
        # With cuts of its own, a formula is never tabulated over all 16-bit values, some of which make no valid index.
        cuts=Cuts(dict.fromkeys(row_slots, 0)) if any(step.dtype not in FORMATS for step in steps) else None,
        witness=replace(evaluation, rounds_each_node=True),
    )


def _in_rows(array: Array, step: Step, evaluation: Evaluation) -> Array:
    """Gives an input with its rows along the first axis, and its other axes as they were."""
    rows = evaluation.rows
    if step.name not in rows.split:
        return array.reshape(step.shape)
    return array.reshape((rows.count, *(length for length in rows.shape_of(step, 1) if length != 1)))
