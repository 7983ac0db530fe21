"""Judges a kernel's outputs against a graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import InvalidInput, quote, unknown
from ..cases.case import Case
from ..cases.cost import Limits
from ..floats.formats import Array
from ..ops.attributes import Attributes
from ..tensors.digests import start_digest_all
from ..tensors.json import read_json_tensor
from ..tensors.specs import TensorSpec
from ..verdict.judge import OutputVerdict, conclude, judge_output
from ..verdict.policy import Policy
from ..verdict.result import Result
from .cost import admit
from .evaluation import Evaluation
from .findings import hypotheses
from .formulas import evaluation_of, formula_of, narrowest
from .graph import GRAPH, Graph
from .reading import Program, Step, read_graph


def verify_graph(graph: Graph, tensors: Mapping[str, Any], policy: Policy, limits: Limits) -> Result:
    """Takes a graph, and by name its inputs and a kernel's outputs, and gives the verdict under a policy.

    The tensors are arrays, or as JSON has them.
    """
    program = read_graph(graph)
    evaluations = {name: evaluation_of(name, steps) for name, steps in program.outputs.items()}
    admit(program, evaluations, limits)
    arrays = _read_tensors(program, tensors)
    case = _case(program, arrays)
    inputs_sha256 = start_digest_all(case.tensors)
    verdicts = [_judge(case, name, evaluation, arrays[name], policy) for name, evaluation in evaluations.items()]
    result = conclude(case, verdicts, policy, inputs_sha256=inputs_sha256())
    if result.status == "failed":
        result.warnings += [f"In doubt too: {each.doubt}" for each in verdicts if each.report.has_excess_error]
    return result


def _judge(case: Case, name: str, evaluation: Evaluation, output: Array, policy: Policy) -> OutputVerdict:
    formula = formula_of(evaluation, case.tensors, output)
    return judge_output(case, name, formula, output, policy, hypotheses(formula))


def _slots(program: Program) -> dict[str, Step]:
    return {**program.inputs, **{name: steps[-1] for name, steps in program.outputs.items()}}


def _read_tensors(program: Program, tensors: Mapping[str, Any]) -> dict[str, Array]:
    """Gives the graph's inputs and outputs as arrays. Refuses a missing, extra, misshapen or wrongly typed one."""
    due, arrays = _slots(program), {}
    if extra := tensors.keys() - due.keys():
        raise InvalidInput(unknown("input or output of the graph", min(extra), due))
    for name, step in due.items():
        wanted = f"By the graph it must be {step.dtype} {list(step.shape)}."
        if name not in tensors:
            raise InvalidInput(f"{quote(name)} is missing. {wanted}")
        given = tensors[name]
        array = given if isinstance(given, np.ndarray) else read_json_tensor(given, step.dtype, name)
        if (array.dtype.name, array.shape) != (step.dtype, step.shape):
            raise InvalidInput(f"{quote(name)} is {array.dtype.name} {list(array.shape)}. {wanted}")
        arrays[name] = array
    return arrays


def _case(program: Program, arrays: Mapping[str, Array]) -> Case:
    slots = _slots(program)
    specs = {name: TensorSpec(dtype=step.dtype, shape=step.shape) for name, step in slots.items()}
    return Case(
        op=GRAPH,
        dtype=narrowest(list(slots.values())).name,
        attrs=Attributes(),
        inputs={name: specs[name] for name in program.inputs},
        outputs={name: specs[name] for name in program.outputs},
        tensors={name: arrays[name] for name in program.inputs},
    )
