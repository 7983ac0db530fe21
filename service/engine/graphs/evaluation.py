"""Runs the steps of one output on intervals, each at the precision that its own dtype allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import InvalidInput, quote
from ..floats.formats import FLOAT32, FLOAT64, FORMATS, NARROW_FORMATS, WIDE_FORMATS, Array
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.precision import REFERENCE, Precision
from .reading import Step
from .rows import Rows
from .rules.base import Call


@dataclass(frozen=True)
class Evaluation:
    """Takes the inputs, or a block of their rows, and gives the output's interval."""

    steps: Sequence[Step]
    rows: Rows
    rounds_each_node: bool = False
    """In a simulation, each node is really rounded to its dtype, as eager code does."""
    changes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By node, fields of the Precision that differ there. Findings try hypotheses with them."""

    def __call__(self, x: Operands) -> Interval:
        rows = next((len(array) for name, array in x.arrays.items() if name in self.rows.split), 1)
        precisions = _Precisions(x.precision)
        live: dict[str, Interval] = {}
        for step in self.steps:
            shape, precision = self.rows.shape_of(step, rows), precisions.of(step)
            if step.name in self.changes:
                precision = replace(precision, **self.changes[step.name])
            call = Call(step.attrs, shape, step.dtype, precision)
            value = _apply(step, call, live) if step.rule else call.exactly(x.arrays[step.name].reshape(shape))
            if step.name in self._narrowing:
                value = replace(value, unrounded=True)
            live[step.name] = _as_stored(value, step, step is self.steps[-1]) if self.rounds_each_node else value
            for name in self.last_read_by.get(step.name, ()):
                del live[name]
        return live[self.steps[-1].name]

    @cached_property
    def last_read_by(self) -> dict[str, list[str]]:
        """Gives by step the values that are dead after it."""
        last = {arg.name: step.name for step in self.steps for arg in step.args}
        dead: dict[str, list[str]] = {}
        for name, reader in last.items():
            dead.setdefault(reader, []).append(name)
        return dead

    @cached_property
    def _narrowing(self) -> frozenset[str]:
        """Gives the steps that owe a rounding even where they only pass a value on. No kernel holds float64."""

        def is_narrowing(step: Step) -> bool:
            held = {
                step.dtype,
                "bool",
                *NARROW_FORMATS,
                *(("bfloat16", "float16", "float32") if _is_wide(step.dtype) else ()),
            }
            return any(arg.dtype not in held for arg in step.values) if step.rule else step.dtype == "float64"

        return frozenset(step.name for step in self.steps if step.dtype in WIDE_FORMATS and is_narrowing(step))


def _is_wide(dtype: str) -> bool:
    return FORMATS[dtype].precision >= FLOAT32.precision


class _Precisions:
    """The precision of each node. Equal ones are one object, so that a value can tell whether it changes precision."""

    def __init__(self, whole: Precision) -> None:
        self._whole, self._by_dtype = whole, dict[str, Precision]()

    def of(self, step: Step) -> Precision:
        if step.dtype in FORMATS and self._whole.accumulator and step.rule and step.rule.sums:
            return self._whole  # A sum that is kept in 16 bits ends in them too.
        if step.dtype not in self._by_dtype:
            self._by_dtype[step.dtype] = self._of_dtype(step.dtype)
        return self._by_dtype[step.dtype]

    def _of_dtype(self, dtype: str) -> Precision:
        whole = self._whole
        if dtype in NARROW_FORMATS:  # Its cast really rounds, and nothing else does.
            return self._of_dtype("float32")
        if dtype not in FORMATS:
            return REFERENCE if whole.is_reference else Precision(work=FLOAT64, is_ideal=True, branches=whole.branches)
        if whole.is_reference or whole.stage in (None, FORMATS[dtype]):
            return whole
        return replace(whole, stage=(FLOAT32 if whole.truncates else None) if _is_wide(dtype) else FORMATS[dtype])


def _apply(step: Step, call: Call, live: Mapping[str, Interval]) -> Interval:
    assert step.rule is not None
    if not step.size:
        return call.exactly(np.zeros(call.shape))
    # One object for each arg, so that a rule can see that two operands are the same value.
    operands = {arg.name: _at(live[arg.name], call.precision) for arg in step.args}
    try:
        value = step.rule.evaluate(call, *(operands[arg.name] for arg in step.args))
    except InvalidInput as cause:
        raise InvalidInput(f"Node {quote(step.name)}, {step.place}: {cause}") from None
    if step.dtype not in FORMATS and step.rule.gives == "number":
        _require_no_overflow(value, step)
    return value if value.shape == call.shape else value.broadcast(call.shape)


def _require_no_overflow(value: Interval, step: Step) -> None:
    """Integers are computed in float64, which neither wraps round nor holds all of int64."""
    limits = np.iinfo(step.dtype)
    if (value.high < max(limits.min, -(2**53))).any() or (value.low > min(limits.max, 2**53)).any():
        raise InvalidInput(f"Node {quote(step.name)}, {step.place}: integers that overflow are not judged.")


def _at(value: Interval, precision: Precision) -> Interval:
    """Gives a value for use at a precision. A rounding that it owes at another one is paid first."""
    return value if value.precision is precision else replace(value.rounded, precision=precision, unrounded=False)


def _as_stored(value: Interval, step: Step, is_output: bool) -> Interval:
    """Gives a simulated value rounded to its node's dtype. Constants stay in float32, as they do in eager code."""
    may_round = value.unrounded or is_output or (step.rule and step.rule.gives == "float")
    if not may_round or step.dtype not in WIDE_FORMATS:
        return value
    stored: Array = np.asarray(value.low).astype(np.float32)
    if not _is_wide(step.dtype) and (is_output or step.op != "constant"):
        narrow = stored.astype(FORMATS[step.dtype].dtype)
        # No grade excuses an intermediate that overflows float16, so that rounding is skipped.
        stored = np.where(np.isinf(narrow), stored, narrow) if step.dtype == "float16" and not is_output else narrow
    stored = stored.astype(np.float64)
    return Interval(stored, stored, value.precision)
