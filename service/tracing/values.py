"""The nodes of a graph while it is built, with operators to write formulas in."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NoReturn

import numpy as np

from ..engine.backends.torch.tensors import cast_saturates, torch_dtype
from ..engine.floats.formats import E8M0, FORMATS, NARROW_FORMATS, Array
from ..engine.graphs.graph import GRAPH, Graph
from ..engine.graphs.reading import Step, make_step, needed_for, parse_graph
from ..engine.tensors.specs import Shape
from ..errors import InvalidInput

_ROUND_NOTHING = ("reshape", "expand", "permute", "slice", "concat", "gather", "max", "min", "abs", "neg")


def as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.@-]", "_", text)[-180:]


class Untraceable(InvalidInput):
    """The reference does something that no bound can be derived for."""


@dataclass(frozen=True)
class Unknown:
    """Stands for a tensor that could not be traced. That is an error only once something needs it."""

    reason: str

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else Untraceable(self.reason)

    def _refuse(self, *_: Any) -> NoReturn:
        raise Untraceable(self.reason)

    __add__ = __sub__ = __mul__ = __truediv__ = __neg__ = __lt__ = __gt__ = _refuse


class Builder:
    def __init__(self) -> None:
        self.source: str | None = None
        self.stage: str | None = None
        """Within a 16-bit op that is traced through its parts, the dtype that those may be rounded to."""
        self._steps: dict[object, Step] = {}
        self._arrays: dict[str, Array] = {}
        self._names = {GRAPH}
        self._numbers = count(1)
        self._of_data: set[Step] = set()
        self._exact: set[Step] = set()

    def _name(self, wanted: str, is_numbered: bool) -> str:
        stem = as_name(wanted)
        name = f"{stem}_{next(self._numbers)}" if is_numbered else stem
        while name in self._names:
            name = f"{stem}_{next(self._numbers)}"
        self._names.add(name)
        return name

    def input(self, array: Array, name: str | None = None) -> "Value":
        step = Step(self._name(name or "tensor", is_numbered=not name), array.dtype.name, array.shape)
        self._steps[step.name], self._arrays[step.name] = step, array
        self._exact.add(step)
        if step.dtype in FORMATS:
            self._of_data.add(step)
        return Value(self, step)

    def node(self, op: str, args: Sequence["Value"], dtype: str, attrs: Mapping[str, Any]) -> "Value":
        """Gives a new node, or the one that computes the same already."""
        steps = tuple(arg.step for arg in args)
        is_of_data = not self._of_data.isdisjoint(steps)
        if self.stage and dtype == "float32" and is_of_data:
            dtype = self.stage
        if op == "cast" and steps[0].dtype == dtype:
            return args[0]
        key = (op, steps, dtype, repr(attrs), self.source if op == "constant" else None)
        if key not in self._steps:
            step = self._steps[key] = make_step(self._name(op, True), op, steps, attrs, dtype, self.source)
            if is_of_data:
                self._of_data.add(step)
            widens = op == "cast" and dtype in ("float32", "float64") and steps[0].dtype != "float64"
            if (op in _ROUND_NOTHING or widens) and self._exact.issuperset(steps):
                self._exact.add(step)
        return Value(self, self._steps[key])

    def constant(self, value: float, dtype: str) -> "Value":
        if isinstance(value, complex):
            raise InvalidInput("Complex numbers are not judged.")
        if dtype in NARROW_FORMATS:
            return self.constant(value, "float32").cast(dtype)
        return self.node("constant", (), dtype, {"value": float(value)})

    def is_certain(self, value: "Value") -> bool:
        """Says whether every correct kernel has this value: no rounding of the inputs has gone into it."""
        return value.step in self._exact or value.step not in self._of_data

    def needed(self, outputs: Iterable["Value"]) -> list[Step]:
        return needed_for([value.step for value in outputs], list(self._steps.values()))

    def finish(self, outputs: Mapping[str, "Value"]) -> tuple[Graph, dict[str, Array]]:
        """Gives the graph of what these outputs need, and its inputs by name."""
        steps = self.needed(outputs.values())
        inputs = [{"name": step.name, "dtype": step.dtype, "shape": step.shape} for step in steps if not step.rule]
        nodes = [
            {"name": step.name, "op": step.op, "args": [arg.name for arg in step.args], "attrs": dict(step.attrs)}
            | {"dtype": step.dtype, "source": step.source}
            for step in steps
            if step.rule
        ]
        named = {self._name(name, is_numbered=False): value.step.name for name, value in outputs.items()}
        graph = parse_graph({"inputs": inputs, "nodes": nodes, "outputs": named})
        return graph, {entry.name: self._arrays[entry.name] for entry in graph.inputs}


@dataclass(frozen=True, eq=False)
class Value:
    """One node. A result has the dtype of the value whose method gave it, and so has a number beside it."""

    builder: Builder
    step: Step

    @property
    def shape(self) -> Shape:
        return self.step.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> str:
        return self.step.dtype

    def lift(self, other: "Operand") -> "Value":
        return self.builder.constant(other, self.dtype) if isinstance(other, int | float | complex) else other

    def apply(self, op: str, *others: "Operand", dtype: str | None = None, **attrs: Any) -> "Value":
        return self.builder.node(op, [self, *map(self.lift, others)], dtype or self.dtype, attrs)

    def __add__(self, other: "Operand") -> "Value":
        return self.apply("add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.apply("sub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self if isinstance(other, int | float) and other == 1 else self.apply("mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self if isinstance(other, int | float) and other == 1 else self.apply("div", other)

    def __neg__(self) -> "Value":
        return self.apply("neg")

    def __lt__(self, other: "Operand") -> "Value":
        return self.apply("less", other, dtype="bool")

    def __gt__(self, other: "Operand") -> "Value":
        return self.lift(other) < self

    def equals(self, other: "Operand") -> "Value":
        return self.apply("equal", other, dtype="bool")

    def where(self, condition: "Value", otherwise: "Operand") -> "Value":
        """Gives this value where the condition holds."""
        return condition.apply("where", self, self.lift(otherwise), dtype=self.dtype)

    def cast(self, dtype: str) -> "Value":
        if dtype == E8M0.name != self.dtype:  # PyTorch drops the sign, and takes zero for the least value.
            return self.cast("float32").apply("abs").apply("maximum", 2.0**-E8M0.bias).apply("cast", dtype=dtype)
        if dtype in NARROW_FORMATS and dtype != self.dtype and cast_saturates(torch_dtype(dtype)):
            wide, largest = self.cast("float32"), NARROW_FORMATS[dtype].largest
            return wide.apply("maximum", -largest).apply("minimum", largest).apply("cast", dtype=dtype)
        return self.apply("cast", dtype=dtype)

    def reshape(self, shape: Sequence[int]) -> "Value":
        return self if tuple(shape) == self.shape else self.apply("reshape", shape=tuple(shape))

    def expand(self, shape: Sequence[int]) -> "Value":
        return self if tuple(shape) == self.shape else self.apply("expand", shape=tuple(shape))

    def permute(self, axes: Sequence[int]) -> "Value":
        return self if list(axes) == sorted(axes) else self.apply("permute", axes=tuple(axes))

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> "Value":
        if (start, count, step) == (0, self.shape[axis], 1):
            return self
        return self.apply("slice", axis=axis, start=start, count=count, step=step)

    def with_slice(self, axis: int, start: int, step: int, part: "Value") -> "Value":
        """Gives this value with `part` in place of a slice."""
        length, count = self.shape[axis], part.shape[axis]
        if step == 1:
            after = self.slice(axis, start + count, length - start - count)
            return concat([self.slice(axis, 0, start), part, after], axis)
        places = np.arange(length)
        places[start::step][:count] = length + np.arange(count)
        index = self.builder.input(places.reshape([length if each == axis else 1 for each in range(self.rank)]))
        return concat([self, part], axis).apply("gather", index, axis=axis)

    def axis(self, dim: int) -> int:
        """Takes an axis that may count from the end, and gives it counted from 0."""
        return dim % max(self.rank, 1)

    def around(self, first: int, last: int) -> "Value":
        """Gives this value as [everything before some axes, those axes, everything after them]."""
        parts = (self.shape[:first], self.shape[first : last + 1], self.shape[last + 1 :])
        return self.reshape([math.prod(part) for part in parts])


Operand = Value | float


def concat(parts: Sequence[Value], axis: int) -> Value:
    first, *rest = [part for part in parts if part.shape[axis]] or parts[:1]
    return first.apply("concat", *rest, axis=axis) if rest else first
