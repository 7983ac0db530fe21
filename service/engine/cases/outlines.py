"""From an outline to a recipe, with the values of one of the op's designs."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ...errors import InvalidInput, unknown
from ..floats.formats import FORMATS
from ..ops import OPS
from ..ops.base import Op
from ..ops.recipes.generators import Data
from ..ops.recipes.recipe import Recipe
from ..ops.spaces.from_example import space_around
from ..ops.spaces.space import OUT, UPSTREAM, Make, Outline, Space
from ..tensors.layouts import BROADCASTS, LAYOUTS
from ..tensors.specs import Direction, Shape
from .signatures import in_slot_order, input_slot, upstream_slot
from .spelling import spell

_PRIMES = (3, 7, 13, 31, 61, 127, 251, 509, 1021, 2039, 4093, 8191, 16381, 32749)
"""Periods. No offset that wraps at a power of two lands on the same values again."""
_PERIOD_ELEMENTS = 2**15
_FEWEST_PERIODS = 4


@cache
def space_of(op: str) -> Space:
    return OPS[op].space() or space_around(list(OPS[op].recipes()))


def recipe_of(
    op: Op[Any], outline: Outline, dtype: str, direction: Direction, name: str | None = None, **fields: Any
) -> Recipe:
    """Takes an outline, and gives the recipe of one check. By default its name spells the outline out."""
    if direction == "grad" and not op.has_gradient:
        raise InvalidInput(f"{op.name} has no gradient.")
    designs, attrs = space_of(op.name).designs, op.attributes.parse(outline.attrs, "attribute")
    values = outline.values or next(iter(designs))
    if values not in designs:
        raise InvalidInput(unknown(f"values of {op.name}", values, designs))
    shapes = {slot: outline.shapes[slot] for slot in in_slot_order(op, outline.shapes)}
    op.output_shapes(shapes, attrs)  # A design takes it that the shapes fit.
    makers = designs[values](shapes, attrs)
    slots = {UPSTREAM: upstream_slot(op), OUT: op.outputs[0].name}
    return Recipe(
        name or spell(op, outline),
        fields.pop("description", f"The case that its name spells out, with {values} values."),
        {slot: Data(shape, _unless_empty(makers[slot]), outline.dtypes.get(slot)) for slot, shape in shapes.items()},
        outline.attrs,
        dtypes=(dtype,),
        directions=(direction,),
        grad=outline.grad,
        upstream=Data((), _unless_empty(makers[UPSTREAM])) if direction == "grad" else None,
        layouts={slots.get(slot, slot): layout for slot, layout in outline.layouts.items()},
        period=_one_period(op, outline, dtype, direction) if outline.period else None,
        **fields,
    )


def _unless_empty(make: Make) -> Make:
    return lambda draw: make(draw) if math.prod(draw.shape) else np.zeros(draw.shape)


def output_shape(op: Op[Any], outline: Outline) -> Shape:
    return op.output_shapes(outline.shapes, op.attributes.parse(outline.attrs, "attribute"))[op.outputs[0].name]


def elements(op: Op[Any], outline: Outline) -> int:
    """Gives the number of elements in the inputs and the main output."""
    return sum(map(math.prod, (*outline.shapes.values(), output_shape(op, outline))))


def shapes_to_lay_out(op: Op[Any], outline: Outline, direction: Direction) -> dict[str, Shape]:
    """Gives the tensors that may have a layout. Of a list, the first two members stand for all."""
    members = [slot for slot in outline.shapes if (found := input_slot(op, slot)) and found.is_list]
    inputs = {slot: shape for slot, shape in outline.shapes.items() if slot not in members[2:]}
    return inputs | {UPSTREAM if direction == "grad" else OUT: output_shape(op, outline)}


def layouts_for(op: Op[Any], slot: str) -> tuple[str, ...]:
    """Gives the layouts besides `dense` in which a tensor still makes a case that can be judged."""
    if slot == OUT or slot.endswith(".rows"):  # Both need elements of their own.
        unfit = BROADCASTS
    elif slot in op.varied_inputs:
        unfit = BROADCASTS[1:]
    else:  # Constant rows leave a norm or a softmax nothing but cancellation.
        unfit = BROADCASTS[1:] if op.normalises and slot in (op.inputs[0].name, UPSTREAM) else ()
    return tuple(layout for layout in LAYOUTS[1:] if layout not in unfit)


def repeatable_slots(op: Op[Any], outline: Outline) -> list[str]:
    """Gives the inputs whose first axis is the output's, if each entry of that axis can be computed apart."""
    attrs = op.attributes.parse(outline.attrs, "attribute")
    shape, rows = output_shape(op, outline), op.rows(outline.shapes, attrs)
    if rows is None or op.shared_outputs(attrs):
        return []
    if not shape or not shape[0] or rows.shapes[op.outputs[0].name][0] % shape[0]:
        return []
    slots = [slot for slot in outline.shapes if slot in rows.shapes]
    return slots if all(outline.shapes[slot][:1] == shape[:1] for slot in slots) else []


def gradient_slots(op: Op[Any], outline: Outline) -> tuple[str, ...]:
    """Gives the inputs that a gradient case of this outline differentiates by."""

    def has_gradient(name: str) -> bool:
        slot = input_slot(op, name) or op.inputs[0]
        return slot.has_gradient and slot.dtypes[0] in ("case", *FORMATS)

    return outline.grad or tuple(filter(has_gradient, outline.shapes))


def _obstacle_to_a_period(op: Op[Any], outline: Outline, direction: Direction) -> str | None:
    slots = repeatable_slots(op, outline)
    if not slots:
        return "its first axis does not run over parts that can be computed apart"
    if direction == "grad" and (shared := [slot for slot in gradient_slots(op, outline) if slot not in slots]):
        return f"the gradient of {shared[0]} sums over the first axis"
    return "its tensors are not all dense" if outline.layouts else None


def with_period(op: Op[Any], outline: Outline, direction: Direction) -> Outline:
    """Gives the outline with inputs that repeat, where it can have them and they make it cheaper to judge."""
    if _obstacle_to_a_period(op, outline, direction):
        return outline
    rows = output_shape(op, outline)[0]
    row = max(math.prod(outline.shapes[slot][1:]) for slot in repeatable_slots(op, outline))
    row = max(row, math.prod(output_shape(op, outline)[1:]))
    period = max(prime for prime in _PRIMES if prime * row <= _PERIOD_ELEMENTS or prime == _PRIMES[0])
    return replace(outline, period=period) if rows >= _FEWEST_PERIODS * period else outline


def _one_period(op: Op[Any], outline: Outline, dtype: str, direction: Direction) -> Recipe:
    if obstacle := _obstacle_to_a_period(op, outline, direction):
        raise InvalidInput(f"This case can have no period: {obstacle}.")
    slots, period = repeatable_slots(op, outline), outline.period or 0
    if not 1 < period < output_shape(op, outline)[0]:
        raise InvalidInput("The period must be above 1, and below the length of the first axis.")
    shapes: Mapping[str, Shape] = {
        slot: (period, *shape[1:]) if slot in slots else shape for slot, shape in outline.shapes.items()
    }
    return recipe_of(op, replace(outline, shapes=shapes, period=None), dtype, direction)
