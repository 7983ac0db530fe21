"""concat: joins a list of tensors along an axis."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..intervals.formula import Operands
from ..intervals.interval import Interval, joined
from ..tensors.specs import list_slot
from .attributes import Attributes, Integer
from .base import Op, Rows, Shapes, Slot, require_shape
from .geometry.axes import resolve_axis
from .recipes.generators import EDGE_LENGTHS, every_pattern, normal, special_values, uniform
from .recipes.recipe import FORWARD, Recipe, numbered
from .spaces.pointwise import concat_space
from .spaces.space import Space


class ConcatAttributes(Attributes):
    axis: Integer = 0


class Concat(Op[ConcatAttributes]):
    name = "concat"
    summary = "Joins tensors along an axis."
    attributes = ConcatAttributes
    inputs = (Slot("X", is_list=True),)
    only_moves_data = True

    def output_shapes(self, shapes: Shapes, attrs: ConcatAttributes) -> Shapes:
        first = shapes["X.0"]
        axis = resolve_axis(attrs.axis, first, "axis")
        for slot, shape in shapes.items():
            length = shape[axis] if axis < len(shape) else first[axis]
            require_shape(shapes, slot, [(*first[:axis], length, *first[axis + 1 :])], f"to join X.0 on axis {axis}")
        return {"Out": (*first[:axis], sum(shape[axis] for shape in shapes.values()), *first[axis + 1 :])}

    def rows(self, shapes: Shapes, attrs: ConcatAttributes) -> Rows[ConcatAttributes]:
        axis = resolve_axis(attrs.axis, shapes["X.0"], "axis")
        everything = {**shapes, **self.output_shapes(shapes, attrs)}
        rows = {slot: (math.prod(shape[:axis]), math.prod(shape[axis:])) for slot, shape in everything.items()}
        return Rows(rows, ConcatAttributes(axis=1))

    def forward(self, x: Operands, attrs: ConcatAttributes, slot: str) -> Interval:
        return joined(x.members("X"), partial(np.concatenate, axis=attrs.axis))

    def backward(self, x: Operands, attrs: ConcatAttributes, slot: str) -> Interval:
        members = list_slot(x.arrays, "X")
        start = sum(x.arrays[member].shape[attrs.axis] for member in members[: members.index(slot)])
        places = np.arange(start, start + x.arrays[slot].shape[attrs.axis])
        return x.upstream.moved(lambda values: values.take(places, attrs.axis))

    def space(self) -> Space:
        return concat_space()

    def recipes(self) -> Iterator[Recipe]:
        for axis in range(4):
            members = [uniform(tuple(length if i == axis else 2 + i for i in range(4))) for length in (1, 2, 3)]
            name, description = f"axis_{axis}", f"Three 4-d tensors of unequal length, joined on axis {axis}."
            yield Recipe(name, description, numbered(members), {"axis": axis}, "smoke" if axis == 1 else "standard")
        yield Recipe("basic", "Three matrices, one under the other.", numbered([uniform((3, 40))] * 3))
        yield Recipe("tall", "Three tall matrices, side by side.", numbered([uniform((25, 8))] * 3), {"axis": -1})
        lengths = numbered([normal((3, length)) for length in EDGE_LENGTHS])
        yield Recipe("lengths", "Members of every awkward length, at unaligned offsets.", lengths, {"axis": 1})
        yield Recipe("empty_member", "An empty member.", numbered([normal((2, 3)), normal((0, 3)), normal((4, 3))]))
        yield Recipe("strided", "One member is transposed.", numbered([normal((9, 9)), normal((9, 9)).strided()]))
        patterns = numbered([every_pattern(), special_values()])
        yield Recipe("every_pattern", "Every value arrives unchanged, -0 too.", patterns, directions=FORWARD)


OPS = [Concat()]
