"""An op's designed inputs at shapes that the caller gives."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from ...errors import InvalidInput
from ..ops.base import Op
from ..ops.spaces.space import Outline
from ..tensors.layouts import fits
from ..tensors.specs import Direction, Shape
from .outlines import layouts_for, output_shape, shapes_to_lay_out, space_of
from .signatures import in_slot_order
from .spelling import is_spelt_out, read_shape, read_spelling, spell_shape

MOST_SHAPES = 32


def read_outlines(op: Op[Any], text: str) -> list[Outline]:
    """Takes cases with commas between, each as the fields of a name, and gives their outlines.

    A case may start with a bare shape, which is the first input's. The other inputs then get the shapes that fit it.
    """
    cases = [case.strip() for case in text.split(",")]
    if len(cases) > MOST_SHAPES:
        raise InvalidInput(f"At most {MOST_SHAPES} shapes can be given at once.")
    return [_read_outline(op, case) for case in cases]


def _read_outline(op: Op[Any], case: str) -> Outline:
    first, _, rest = case.partition("~")
    if is_spelt_out(first):
        outline = read_spelling(op, case)
    else:
        shape = read_shape(first, op.inputs[0].name)
        outline = _around(op, shape, read_spelling(op, rest) if rest else Outline({}))
    in_slot_order(op, outline.shapes)
    output_shape(op, outline)
    return outline


def _around(op: Op[Any], shape: Shape, stated: Outline) -> Outline:
    """Gives every float input a shape that fits the first: its own, that of its last axes or its channels.

    Optional ones are left out where none fits.
    """
    first, *others = [slot for slot in op.inputs if not slot.optional or "case" in slot.dtypes]
    if op.multiplies or any("case" not in slot.dtypes for slot in others):
        example = "~".join(f"{slot.first_tensor}=..." for slot in op.inputs if not slot.optional)
        raise InvalidInput(f"One shape does not settle a case of {op.name}. Give each input's by slot: {example}.")
    leading = dict.fromkeys([f"{first.name}.0", f"{first.name}.1"] if first.is_list else [first.name], shape)
    last_axes = [(math.prod(shape[axis:]),) for axis in reversed(range(len(shape) + 1))]
    candidates = [shape, *last_axes, shape[1:2], *([None] if all(slot.optional for slot in others) else [])]
    refusal = InvalidInput(f"No case of {op.name} has the shape {spell_shape(shape)}.")
    for shapes in product(candidates, repeat=len(others)):
        given = {slot.first_tensor: each for slot, each in zip(others, shapes, strict=True) if each is not None}
        outline = replace(stated, shapes=leading | given | dict(stated.shapes))
        try:
            output_shape(op, outline)
        except InvalidInput as error:
            refusal = error
        else:
            return outline
    raise refusal


def designed_outlines(op: Op[Any], outline: Outline, direction: Direction) -> Iterator[Outline]:
    """Yields the outline with each design of values, and with each tensor in each layout. What it states is kept."""
    for values in [outline.values] if outline.values else [None, *list(space_of(op.name).designs)[1:]]:
        yield replace(outline, values=values)
    for slot, shape in shapes_to_lay_out(op, outline, direction).items():
        for layout in layouts_for(op, slot) if slot not in outline.layouts else ():
            if fits(layout, shape):
                yield replace(outline, layouts={**outline.layouts, slot: layout})
