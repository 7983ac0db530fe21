"""elementwise_add, _sub, _mul, _div, _max and _min."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..floats.formats import CASE_DTYPES, Array
from ..intervals.choices import forms, gated, piecewise_slope
from ..intervals.formula import Operands
from ..intervals.functions import maximum, minimum
from ..intervals.interval import Interval
from ..intervals.sums import sum_to_shape
from ..tensors.specs import GRAD, Shape
from .attributes import Attributes, Integer
from .base import Op, Routes, Rows, Shapes, Slot, routes_where
from .geometry.axes import align
from .recipes.generators import EDGE_LENGTHS, Data, constant, integers, magnitudes, special_values, subnormals, uniform
from .recipes.recipe import FORWARD, GRADIENT, WIDE_RANGE, Recipe, non_finite_upstream
from .spaces.pointwise import elementwise_space
from .spaces.space import Space

Gradient = Callable[[Interval, Interval, Interval], Interval]
"""From X, Y and the upstream gradient, before any broadcasting is summed away."""


class ElementwiseAttributes(Attributes):
    axis: Annotated[Integer, Field(description="Where the operand of lower rank starts; -1 is NumPy's rule")] = -1


@dataclass(frozen=True)
class Elementwise(Op[ElementwiseAttributes]):
    name: str
    summary: str
    formula: Callable[[Interval, Interval], Interval]
    x_gradient: Gradient
    y_gradient: Gradient

    attributes = ElementwiseAttributes
    inputs = (Slot("X", dtypes=("case", *CASE_DTYPES)), Slot("Y", dtypes=("case", *CASE_DTYPES)))
    mixes_dtypes = True

    def case_dtype(self, dtypes: Mapping[str, str], attrs: ElementwiseAttributes, stated: str | None) -> str:
        """Gives the stated dtype, or else that of X. Two float dtypes that differ give float32, as in PyTorch."""
        is_mixed = dtypes["X"] != dtypes["Y"] and dtypes["X"] in CASE_DTYPES and dtypes["Y"] in CASE_DTYPES
        return stated or ("float32" if is_mixed else dtypes["X"])

    def output_shapes(self, shapes: Shapes, attrs: ElementwiseAttributes) -> Shapes:
        return {"Out": align(shapes["X"], shapes["Y"], attrs.axis)[2]}

    def rows(self, shapes: Shapes, attrs: ElementwiseAttributes) -> Rows[ElementwiseAttributes] | None:
        x, y, out = align(shapes["X"], shapes["Y"], attrs.axis)
        spare = abs(len(shapes["X"]) - len(shapes["Y"]))
        if spare and attrs.axis:
            merged, split = spare if attrs.axis == -1 else attrs.axis, {"X": x} if shapes["X"] == x else {"Y": y}
        else:
            merged, split = next((i for i in range(len(out)) if x[i] != y[i]), len(out)), {"X": x, "Y": y}
        if not merged:
            return None
        rows = {name: (math.prod(out[:merged]), *shape[merged:]) for name, shape in (split | {"Out": out}).items()}
        return Rows(rows, ElementwiseAttributes(axis=1 if len(split) == 1 else -1))

    def _aligned(self, x: Operands, attrs: ElementwiseAttributes) -> tuple[Interval, Interval]:
        x_shape, y_shape, _ = align(x.arrays["X"].shape, x.arrays["Y"].shape, attrs.axis)
        return x["X"].reshape(x_shape), x["Y"].reshape(y_shape)

    def forward(self, x: Operands, attrs: ElementwiseAttributes, slot: str) -> Interval:
        return self.formula(*self._aligned(x, attrs))

    def backward(self, x: Operands, attrs: ElementwiseAttributes, slot: str) -> Interval:
        first, second = self._aligned(x, attrs)
        gradient, operand = (self.x_gradient, first) if slot == "X" else (self.y_gradient, second)
        return sum_to_shape(gradient(first, second, x.upstream), operand.shape)

    def natural_size(self, x: Operands, attrs: ElementwiseAttributes, slot: str) -> float:
        """Nothing cancels but in the sum that undoes broadcasting, so the other elements stand for themselves."""
        is_summed = slot.endswith(GRAD) and x.arrays[slot.removesuffix(GRAD)].size != x.arrays["Out" + GRAD].size
        return math.inf if is_summed else 0

    def routes(self, tensors: Mapping[str, Array], attrs: ElementwiseAttributes) -> Mapping[str, Routes]:
        if self.formula not in (maximum, minimum):
            return {}
        x_shape, y_shape, shape = align(tensors["X"].shape, tensors["Y"].shape, attrs.axis)
        x, y = tensors["X"].reshape(x_shape), tensors["Y"].reshape(y_shape)
        loses_to = np.less if self.formula is maximum else np.greater
        return {"X": routes_where(~loses_to(x, y), shape, x_shape), "Y": routes_where(~loses_to(y, x), shape, y_shape)}

    def variants(self, shapes: Shapes, attrs: ElementwiseAttributes) -> Iterable[Mapping[str, Any]]:
        spare = abs(len(shapes["X"]) - len(shapes["Y"]))
        return [{"axis": axis} for axis in (*range(spare), -1) if axis != attrs.axis and spare]

    def space(self) -> Space:
        return elementwise_space()

    def recipes(self) -> Iterator[Recipe]:
        def pair(x_shape: Shape, y_shape: Shape) -> dict[str, Data]:
            return {"X": uniform(x_shape, 0.1, 1), "Y": uniform(y_shape, 0.1, 1)}

        def signed(x_shape: Shape, y_shape: Shape) -> dict[str, Data]:
            return {"X": magnitudes(x_shape, -3, 2), "Y": magnitudes(y_shape, -3, 2)}

        picks = self.formula in (maximum, minimum)
        basic = _apart((13, 17)) if picks else pair((13, 17), (13, 17))
        yield Recipe("basic", "Two matrices of one shape.", basic, suite="smoke")
        yield Recipe("x_only", "The gradient of X alone.", basic, directions=GRADIENT, grad=("X",))
        yield Recipe("y_only", "The gradient of Y alone.", basic, directions=GRADIENT, grad=("Y",))
        yield Recipe("vector", "Two vectors.", pair((100,), (100,)))
        yield Recipe("broadcast", "Y repeats along the leading axes.", pair((2, 3, 4, 100), (100,)))
        yield Recipe(
            "axis", "Y starts at axis 1 of a cube, where others fit too.", signed((5, 5, 5), (5,)), {"axis": 1}
        )
        yield Recipe("broadcast_x", "X is the operand of lower rank.", signed((7,), (3, 5, 7)))
        yield Recipe("broadcast_both", "Each operand repeats along an axis.", signed((9, 1, 5), (1, 7, 5)))
        yield Recipe("scalars", "0-d tensors.", pair((), ()))
        yield Recipe("rounding", "Mixed signs and sizes, with many ties to round.", signed((67, 61), (67, 61)))
        strided = {"X": uniform((19, 19), 0.1, 1).strided(), "Y": uniform((19, 19), 0.1, 1)}
        yield Recipe("strided", "X is transposed in memory, and Y is not.", strided)
        for length in EDGE_LENGTHS:
            description = "Elements past the last whole vector."
            yield Recipe(f"length_{length}", description, signed((length,), (length,)), directions=FORWARD)
        special = {"X": special_values(repeat_each=12), "Y": special_values(repeat_all=12)}
        yield Recipe(
            "special_values", "Every pair of NaN, infinities, zeros and extremes.", special, directions=FORWARD
        )
        tiny = {"X": subnormals((257,)), "Y": subnormals((257,)) if self.name != "elementwise_mul" else uniform((257,))}
        yield Recipe("subnormals", "Subnormals in and out.", tiny, directions=FORWARD)
        wide = {"X": magnitudes((509,), -40, 40), "Y": magnitudes((509,), -40, 40)}
        yield Recipe("wide_range", "Values beyond float16's range both ways.", wide, dtypes=WIDE_RANGE)
        long = {"X": integers((4099, 3), 1, 8), "Y": constant((3,), 4.5)}
        description = "Y's gradient sums 4,099 integers: a 16-bit accumulator stalls."
        yield Recipe("long_broadcast", description, long, directions=GRADIENT, upstream=integers((), 1, 3))
        yield non_finite_upstream(signed((257,), (257,)))
        if picks:
            loser = [-math.inf if self.formula is maximum else math.inf]
            masked = {"X": uniform((257,)).with_values(loser, 2), "Y": uniform((257,)).with_values(loser, 3)}
            yield Recipe("masked", "An infinity that loses gets no gradient, and spoils none.", masked)
            yield Recipe(
                "ties", "One element in five is a tie.", {"X": integers((257,), -2, 2), "Y": integers((257,), -2, 2)}
            )
        large = signed((512, 4096), (4096,))
        yield Recipe("large", "A bias-like operand on two million elements.", large, suite="full", upstream=uniform(()))


def _apart(shape: Shape) -> dict[str, Data]:
    """Gives operands at least 0.1 apart, so that central differences never cross the kink."""
    return {
        "X": uniform(shape, 0.4, 0.7),
        "Y": Data(shape, lambda draw: 0.55 + draw.signs() * draw.uniform(0.26, 0.44)),
    }


@forms
def _divisor_gradient(x: Interval, y: Interval, upstream: Interval) -> Iterator[Interval]:
    yield -upstream * (x / y / y)
    yield -upstream * (x / y) / y
    yield -upstream * x / y.square()


OPS = [
    Elementwise("elementwise_add", "X + Y.", operator.add, lambda x, y, g: g, lambda x, y, g: g),
    Elementwise("elementwise_sub", "X - Y.", operator.sub, lambda x, y, g: g, lambda x, y, g: -g),
    Elementwise("elementwise_mul", "X * Y.", operator.mul, lambda x, y, g: g * y, lambda x, y, g: g * x),
    Elementwise("elementwise_div", "X / Y.", operator.truediv, lambda x, y, g: g / y, _divisor_gradient),
    Elementwise(
        "elementwise_max",
        "The larger of X and Y. NaN propagates.",
        maximum,
        lambda x, y, g: gated(g, piecewise_slope(x, y, below=0, above=1)),
        lambda x, y, g: gated(g, piecewise_slope(x, y, below=1, above=0)),
    ),
    Elementwise(
        "elementwise_min",
        "The smaller of X and Y. NaN propagates.",
        minimum,
        lambda x, y, g: gated(g, piecewise_slope(x, y, below=1, above=0)),
        lambda x, y, g: gated(g, piecewise_slope(x, y, below=0, above=1)),
    ),
]
