"""Finds the rows of an output: equal parts of it, in C order, that depend on parts of the inputs in the same way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..tensors.specs import Shape
from .reading import Step


@dataclass(frozen=True)
class Rows:
    count: int = 1
    split: frozenset[str] = frozenset()
    """The steps that fall into as many parts. The others are shared by all rows."""

    def shape_of(self, step: Step, rows: int) -> Shape:
        """Gives a step's shape in a block of so many rows. It keeps its rank, so its axes keep their numbers."""
        if step.name not in self.split:
            return step.shape
        depth = _depth(step.shape, self.count)
        return (*(1,) * (depth - 1), math.prod(step.shape[:depth]) // self.count * rows, *step.shape[depth:])


def _depth(shape: Shape, count: int) -> int:
    """Gives how many leading axes a cut into `count` parts runs through, or 0 if the parts are no whole slices."""
    for axis, length in enumerate(shape):
        if length and not length % count:
            return axis + 1
        if not length or count % length:
            return 0
        count //= length
    return 0


def find_rows(steps: Sequence[Step]) -> Rows:
    """Takes the steps of one output, and gives its finest rows."""
    shape = steps[-1].shape
    counts = {math.prod(shape[:depth]) for depth in range(len(shape) + 1)}
    # A reshape may have merged the axis that is free with one that is not, as attention does with batch and heads.
    counts |= {step.shape[0] for step in steps if step.rule is None and step.shape}
    for count in sorted(counts - {0, 1}, reverse=True)[:32]:
        if split := _split(steps, count):
            return Rows(count, split)
    return Rows()


def _split(steps: Sequence[Step], count: int) -> frozenset[str] | None:
    is_split = {steps[-1]: True}
    for step in reversed(steps):
        operands: Sequence[bool] | None = [False] * len(step.args)
        if is_split[step]:
            depth = _depth(step.shape, count)
            operands = None if not depth or not step.size else step.rule.split(step.layout, depth) if step.rule else ()
        if operands is None:
            return None
        for arg, wanted in zip(step.args, operands, strict=True):
            if is_split.setdefault(arg, wanted) != wanted:
                return None
    has_split_input = any(is_split[step] for step in steps if step.rule is None)
    return frozenset(step.name for step in steps if is_split[step]) if has_split_input else None
