"""sum: adds a list of tensors."""

from collections.abc import Iterator

import numpy as np

from ..intervals.formula import Operands
from ..intervals.interval import Interval, joined
from ..intervals.sums import total
from .attributes import Attributes
from .base import Op, Rows, Shapes, Slot, each_element, require_shape
from .recipes.generators import EDGE_LENGTHS, integers, magnitudes, normal, special_values, uniform
from .recipes.recipe import FORWARD, WIDE_RANGE, Recipe, numbered
from .spaces.pointwise import sum_space
from .spaces.space import Space


class Sum(Op[Attributes]):
    name = "sum"
    summary = "Adds tensors of one shape."
    attributes = Attributes
    inputs = (Slot("X", is_list=True),)

    def output_shapes(self, shapes: Shapes, attrs: Attributes) -> Shapes:
        for slot in shapes:
            require_shape(shapes, slot, [shapes["X.0"]], "like X.0")
        return {"Out": shapes["X.0"]}

    def rows(self, shapes: Shapes, attrs: Attributes) -> Rows[Attributes]:
        return each_element(shapes, attrs)

    def forward(self, x: Operands, attrs: Attributes, slot: str) -> Interval:
        return total(joined(x.members("X"), np.stack), (0,))

    def backward(self, x: Operands, attrs: Attributes, slot: str) -> Interval:
        return x.upstream

    def space(self) -> Space:
        return sum_space()

    def recipes(self) -> Iterator[Recipe]:
        yield Recipe(
            "basic",
            "Three matrices: (a + b) + c must not round twice.",
            numbered([uniform((3, 40))] * 3),
            suite="smoke",
        )
        yield Recipe("tall", "Three tall matrices.", numbered([uniform((25, 8))] * 3))
        yield Recipe("one", "A list of one.", numbered([normal((5, 7))]))
        yield Recipe("two", "A lone add, correctly rounded.", numbered([magnitudes((1031,), -3, 3)] * 2))
        yield Recipe("strided", "One member is transposed.", numbered([normal((9, 9)), normal((9, 9)).strided()]))
        large, small = integers((257,), 1024, 2047), integers((257,))
        for name, description, members in [
            ("many", "Thirty-three tensors of integers, the last one large.", [integers((257,), 0, 99)] * 32 + [large]),
            (
                "cancelling",
                "A small member between two that nearly cancel.",
                [large, small, integers((257,), -2047, -1024)],
            ),
            (
                "special_values",
                "Every pair of NaN, infinities and extremes.",
                [special_values(12), special_values(1, 12)],
            ),
            *((f"length_{n}", "Elements past the last whole vector.", [normal((n,))] * 3) for n in EDGE_LENGTHS),
        ]:
            yield Recipe(name, description, numbered(members), directions=FORWARD)
        wide = numbered([magnitudes((509,), -40, 40)] * 3)
        yield Recipe("wide_range", "Values beyond float16's range both ways.", wide, dtypes=WIDE_RANGE)


OPS = [Sum()]
