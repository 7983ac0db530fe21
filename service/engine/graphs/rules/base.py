"""What a rule is: all that the engine knows of one op of a graph."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from ....errors import InvalidInput
from ...floats.formats import Array
from ...intervals.interval import Interval
from ...intervals.precision import Precision
from ...ops.attributes import Attributes
from ...ops.geometry.axes import broadcast
from ...tensors.specs import MAX_RANK, Shape

Axis = Annotated[int, Field(ge=0, lt=MAX_RANK, strict=True)]
Axes = Annotated[tuple[Axis, ...], Field(max_length=MAX_RANK)]
Shapes = Sequence[Shape]
Split = tuple[bool, ...] | None
"""For each operand, whether it is cut into rows as the result is, or shared by them. None where rows are linked."""


class AlongAxis(Attributes):
    axis: Axis


class OverAxes(Attributes):
    axes: Axes


class Call(NamedTuple):
    """One node, as its rule sees it while it runs."""

    attrs: Any
    shape: Shape
    """Of the result, in the block of rows at hand."""
    dtype: str
    precision: Precision

    def exactly(self, low: Array, high: Array | None = None) -> Interval:
        """Gives the interval with these ends, which owes no rounding."""
        low = np.asarray(low, np.float64)
        is_point = high is None or np.array_equal(low, high, equal_nan=True)
        return Interval(low, low if is_point else np.asarray(high, np.float64), self.precision)

    def decided(self, low: Array, high: Array) -> Interval:
        """Gives the outcomes of a decision. A run that replays another's branches takes that run's outcomes."""
        return self.exactly(*(self.precision.branches.take(low, high) if self.precision.branches else (low, high)))


class Layout(NamedTuple):
    """One node's shapes, which are known before it runs."""

    operands: Shapes
    attrs: Any
    shape: Shape


def broadcast_shape(shapes: Shapes, _: Any = None) -> Shape:
    result: Shape | None = ()
    for shape in shapes:
        result = None if result is None else broadcast(result, shape)
    if result is None:
        raise InvalidInput(f"The shapes {', '.join(str(list(shape)) for shape in shapes[:4])} do not broadcast.")
    return result


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise InvalidInput(complaint)


def require_axes(shape: Shape, *axes: int) -> None:
    is_valid = len(set(axes)) == len(axes) and all(axis < len(shape) for axis in axes)
    require(is_valid, f"{list(axes)} are not distinct axes of the shape {list(shape)}.")


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def split_broadcast(node: Layout, depth: int) -> Split:
    """Splits the operands that have the result's first `depth` axes, and shares those that are broadcast along them."""
    leading = [((1,) * (len(node.shape) - len(shape)) + shape)[:depth] for shape in node.operands]
    if any(each != node.shape[:depth] and math.prod(each) != 1 for each in leading):
        return None
    return tuple(each == node.shape[:depth] for each in leading)


def split_before_axis(node: Layout, depth: int) -> Split:
    return split_broadcast(node, depth) if depth <= node.attrs.axis else None


def split_before_axes(node: Layout, depth: int) -> Split:
    return split_broadcast(node, depth) if depth <= min(node.attrs.axes, default=depth) else None


@dataclass(frozen=True)
class Rule:
    name: str
    operands: str
    """Their names, as in "x scale? bias?". One that ends in `?` may be left out, and one in `*` repeats."""
    evaluate: Callable[..., Interval]
    """Takes a Call and the operands' intervals, and gives the result's."""
    attributes: type[Attributes] = Attributes
    shape: Callable[[Shapes, Any], Shape] = broadcast_shape
    """Gives the result's shape, or raises InvalidInput."""
    split: Callable[[Layout, int], Split] = split_broadcast
    """Takes how many of the result's leading axes are cut into rows."""
    gives: Literal["float", "number", "any", "bool", "index", "cast"] = "float"
    """The result's dtype. A `number` is a float or an integer, and `any` may be a boolean too."""
    sums: bool = False
    multiplies: bool = False
    """It runs on matrix units."""
    exponentiates: bool = False
    lossy_form: str | None = None
    steps: Callable[[Layout], int] = lambda _: 0
    """Gives the arithmetic that it needs beyond a few steps for each element."""
    scratch: Callable[[Layout], int] = lambda _: 0
    """Gives the size of its largest intermediate, where that is larger than its operands and its result."""

    def operand_names(self, count: int) -> list[str]:
        """Takes a number of operands, and gives the name of each. Raises InvalidInput if the op takes more or fewer."""
        listed = self.operands.split()
        least = sum(not name.endswith("?") for name in listed)
        repeats = self.operands.endswith("*")
        is_valid = least <= count and (repeats or count <= len(listed))
        require(is_valid, f"It takes the args [{', '.join(listed)}], and has {count}.")
        return [listed[min(place, len(listed) - 1)].rstrip("?*") for place in range(count)]
