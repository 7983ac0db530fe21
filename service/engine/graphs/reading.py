"""Reads a graph: finds each node's rule, infers its shape, and refuses what does not fit, with the node named."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import InvalidInput, quote, unknown
from ..floats.formats import CASE_DTYPES, FORMATS, NARROW_FORMATS
from ..tensors.specs import Shape
from .graph import GRAPH, MAX_INPUTS, MAX_NODES, Graph, Input, Node
from .rules import RULES
from .rules.base import Layout, Rule, require

_MOST_ELEMENTS = 2**48
_MOST_STEPS = 8 * MAX_NODES
"""Over all outputs. Each is judged alone, so a node counts once for every output that needs it."""
_MOVES = ("reshape", "expand", "permute", "slice", "concat", "gather", "where")
_SELECTORS = {"condition": "booleans", "index": "integers"}


@dataclass(frozen=True, eq=False)
class Step:
    """A node that has been checked, or with no rule an input."""

    name: str
    dtype: str
    shape: Shape
    rule: Rule | None = None
    args: tuple["Step", ...] = field(default=(), repr=False)
    attrs: Any = None
    source: str | None = None

    @property
    def op(self) -> str:
        return self.rule.name if self.rule else "input"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def layout(self) -> Layout:
        return Layout([arg.shape for arg in self.args], self.attrs, self.shape)

    @property
    def values(self) -> list["Step"]:
        """Gives the args that the result is made of: all but conditions and indices."""
        names = self.rule.operand_names(len(self.args)) if self.rule else []
        return [arg for name, arg in zip(names, self.args, strict=True) if name not in _SELECTORS]

    @property
    def place(self) -> str:
        """Gives the node in words, as in "the sum at model.py:41"."""
        return f"the {self.op} at {self.source}" if self.source else f"the {self.op} '{self.name}'"


@dataclass(frozen=True)
class Program:
    """A graph that has been checked."""

    inputs: Mapping[str, Step]
    outputs: Mapping[str, Sequence[Step]]
    """By name, the steps that an output needs, each after its args. The last is the output itself."""


def parse_graph(content: object) -> Graph:
    """Takes a graph as parsed JSON, and gives its model. A complaint about a node names it."""
    if isinstance(content, Graph):
        return content
    for key, model, most in (("inputs", Input, MAX_INPUTS), ("nodes", Node, MAX_NODES)):
        listed = content.get(key) if isinstance(content, dict) else None
        if isinstance(listed, list | tuple):
            require(len(listed) <= most, f"The graph has {len(listed)} {key}, and at most {most} are taken.")
            for number, entry in enumerate(listed):
                try:
                    model.parse(entry, "field")
                except InvalidInput as cause:
                    name = entry.get("name", number) if isinstance(entry, dict) else number
                    raise InvalidInput(f"{model.__name__} {quote(name)}: {cause}") from None
    return Graph.parse(content, "graph field")


def read_graph(graph: Graph) -> Program:
    """Takes a graph, and gives it checked. Raises InvalidInput for one that is malformed, cyclic or too large."""
    steps: dict[str, Step] = {}
    entries: list[Input | Node] = [*graph.inputs, *graph.nodes]
    for entry in entries:
        try:
            require(entry.name not in steps and entry.name != GRAPH, "That name is taken.")
            if isinstance(entry, Input):
                step = Step(entry.name, entry.dtype, entry.shape)
            else:
                args = [_find(name, steps, graph) for name in entry.args]
                step = make_step(entry.name, entry.op, args, entry.attrs, entry.dtype, entry.source)
            extent = math.prod(max(length, 1) for length in step.shape)
            require(extent <= _MOST_ELEMENTS, f"The shape {list(step.shape)} is larger than any tensor can be.")
        except InvalidInput as cause:
            where = f" ({entry.source})" if isinstance(entry, Node) and entry.source else ""
            raise InvalidInput(f"{type(entry).__name__} {quote(entry.name)}{where}: {cause}") from None
        steps[entry.name] = step
    inputs = {entry.name: steps[entry.name] for entry in graph.inputs}
    outputs, total = {}, 0
    for name, node in graph.outputs.items():
        subject = f"Output {quote(name)}"
        require(name not in inputs and name != GRAPH, f"{subject} needs a name of its own, for its slot in a bundle.")
        require(node in steps, f"{subject} is {quote(node)}, which is no node or input.")
        is_judged = steps[node].dtype != "float64"
        require(is_judged, f"{subject} is float64. Cast it to the kernel's dtype: {', '.join(CASE_DTYPES)}.")
        outputs[name] = needed_for([steps[node]], list(steps.values()))
        total += len(outputs[name])
        require(total <= _MOST_STEPS, f"With {quote(name)}, the outputs need more than {_MOST_STEPS} nodes in all.")
    return Program(inputs, outputs)


def _find(name: str, steps: Mapping[str, Step], graph: Graph) -> Step:
    if name in steps:
        return steps[name]
    if any(node.name == name for node in graph.nodes):
        raise InvalidInput(
            f"Its arg {quote(name)} does not come before it: the nodes form a cycle, or are out of order."
        )
    raise InvalidInput(f"Its arg {quote(name)} is no node or input.")


def make_step(
    name: str, op: str, args: Sequence[Step], attrs: Mapping[str, Any], dtype: str, source: str | None = None
) -> Step:
    """Takes one node's fields, and gives it with its shape. Raises InvalidInput if they do not fit the op's rule."""
    if op not in RULES:
        raise InvalidInput(unknown("op", op, RULES))
    rule = RULES[op]
    for operand, arg in zip(rule.operand_names(len(args)), args, strict=True):
        due = _SELECTORS.get(operand)
        require(due in (None, _kind(arg.dtype)), f"Its {operand} is {arg.dtype}, and must hold {due}.")
    parsed = rule.attributes.parse(attrs, "attribute")
    step = Step(name, dtype, rule.shape([arg.shape for arg in args], parsed), rule, tuple(args), parsed, source)
    if dtype in NARROW_FORMATS and op != "cast":
        only_moves = op in _MOVES and all(arg.dtype == dtype for arg in step.values)
        require(only_moves, f"{op} cannot give {dtype}. Compute in a wider dtype, and cast.")
    require(_gives_its_dtype(rule, step), f"{op} of these args cannot give {dtype}.")
    require(op == "concat" or not step.size or all(arg.size for arg in args), f"{op} of an empty tensor is not judged.")
    return step


def _kind(dtype: str) -> str:
    return "floats" if dtype in FORMATS else "booleans" if dtype == "bool" else "integers"


def _gives_its_dtype(rule: Rule, step: Step) -> bool:
    kind, of_values = _kind(step.dtype), {_kind(arg.dtype) for arg in step.values}
    is_number = kind == "floats" or (kind == "integers" and "floats" not in of_values)
    return {
        "float": kind == "floats",
        "number": is_number,
        "any": is_number or of_values == {kind},
        "bool": kind == "booleans",
        "index": kind == "integers",
        "cast": True,
    }[rule.gives]


def needed_for(results: Sequence[Step], steps: Sequence[Step]) -> list[Step]:
    """Takes steps in order, and gives those that some results depend on."""
    needed = set(results)
    for step in reversed(steps):
        if step in needed:
            needed.update(step.args)
    return [step for step in steps if step in needed]
