"""Axes, broadcasting and flattening."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from ....errors import InvalidInput
from ...tensors.specs import Shape


def resolve_axis(axis: int, shape: Shape, attribute: str) -> int:
    """Takes an axis, which counts from the end if it is negative, and gives it counted from 0."""
    if not shape:
        raise InvalidInput(f"Attribute '{attribute}' needs an axis, and X is 0-d. Give it the shape [1].")
    if not -len(shape) <= axis < len(shape):
        raise InvalidInput(
            f"Attribute '{attribute}' is {axis}, but X has the shape {list(shape)}: "
            f"use {-len(shape)} to {len(shape) - 1}."
        )
    return axis % len(shape)


def reduced_axes(shape: Shape, dim: Sequence[int], reduce_all: bool) -> tuple[int, ...]:
    """Takes a reduction's attributes, and gives the axes that it reduces, in order.

    An empty `dim` means every axis, and a 0-d tensor reduces to itself.
    """
    if reduce_all or not dim or (not shape and list(dim) in ([0], [-1])):
        return tuple(range(len(shape)))
    axes = sorted(resolve_axis(axis, shape, "dim") for axis in dim)
    if len(set(axes)) < len(axes):
        raise InvalidInput(f"Attribute 'dim' names an axis of X {list(shape)} twice: {list(dim)}.")
    return tuple(axes)


def kept_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    """Gives the shape that a reduction leaves if it keeps its axes, with length 1."""
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))


def around_axis(shape: Shape, axis: int) -> tuple[int, int, int]:
    """Gives the shape as (everything before the axis, the axis, everything after)."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def as_matrix(shape: Shape, first_column_axis: int) -> tuple[int, int]:
    return math.prod(shape[:first_column_axis]), math.prod(shape[first_column_axis:])


def broadcast(first: Shape, second: Shape) -> Shape | None:
    """Gives the shape that two broadcast to, or None. The rule is NumPy's, without its limit on the size."""
    pairs = list(zip_longest(reversed(first), reversed(second), fillvalue=1))[::-1]
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        return None
    return tuple(b if a == 1 else a for a, b in pairs)


def align(x: Shape, y: Shape, axis: int) -> tuple[Shape, Shape, Shape]:
    """Takes the shapes of an elementwise op's operands, and gives both at one rank, and the result's shape.

    The operand of lower rank starts at dimension `axis`; -1 lines up the last dimensions, as NumPy does.
    """
    rank, spare = max(len(x), len(y)), abs(len(x) - len(y))
    if axis != -1 and not 0 <= axis <= spare:
        raise InvalidInput(f"Attribute 'axis' is {axis}, but for X {list(x)} and Y {list(y)} it is -1 or 0 to {spare}.")
    before = spare if axis == -1 else axis
    x_aligned, y_aligned = (s if len(s) == rank else (1,) * before + s + (1,) * (spare - before) for s in (x, y))
    result = broadcast(x_aligned, y_aligned)
    if result is None:
        raise InvalidInput(f"X {list(x)} and Y {list(y)} do not broadcast with axis {axis}.")
    return x_aligned, y_aligned, result
