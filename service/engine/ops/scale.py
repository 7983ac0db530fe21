"""scale: a multiplier and a bias."""

from collections.abc import Iterator

from ..intervals.choices import forms
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.sums import sum_to_shape
from .attributes import Attributes, Real
from .base import WEIGHT, Op, Rows, Shapes, Slot, each_element, require_shape
from .recipes.generators import EDGE_LENGTHS, constant, every_pattern, integers, normal, uniform
from .recipes.recipe import FORWARD, Recipe
from .spaces.pointwise import scale_space
from .spaces.space import Space


class ScaleAttributes(Attributes):
    scale: Real = 1
    bias: Real = 0
    bias_after_scale: bool = True


@forms
def _scaled(x: Interval, factor: Interval, attrs: ScaleAttributes) -> Iterator[Interval]:
    if attrs.bias == 0:
        yield x * factor
    elif attrs.bias_after_scale:
        yield x * factor + attrs.bias
    else:
        yield (x + attrs.bias) * factor
        yield x * factor + factor * attrs.bias


class Scale(Op[ScaleAttributes]):
    name = "scale"
    summary = "scale * X + bias, or scale * (X + bias). ScaleTensor overrides `scale`."
    attributes = ScaleAttributes
    inputs = (Slot("X"), Slot("ScaleTensor", optional=True, dtypes=WEIGHT))

    def output_shapes(self, shapes: Shapes, attrs: ScaleAttributes) -> Shapes:
        require_shape(shapes, "ScaleTensor", [(1,), ()], "to hold one factor")
        return {"Out": shapes["X"]}

    def rows(self, shapes: Shapes, attrs: ScaleAttributes) -> Rows[ScaleAttributes]:
        return each_element(shapes, attrs, shared=("ScaleTensor",))

    def _factor(self, x: Operands, attrs: ScaleAttributes, like: Interval) -> Interval:
        return x["ScaleTensor"].reshape(()) if "ScaleTensor" in x else like.lift(attrs.scale)

    def forward(self, x: Operands, attrs: ScaleAttributes, slot: str) -> Interval:
        value = x["X"]
        return _scaled(value, self._factor(x, attrs, value), attrs)

    def backward(self, x: Operands, attrs: ScaleAttributes, slot: str) -> Interval:
        upstream = x.upstream
        if slot == "X":
            return upstream * self._factor(x, attrs, upstream)
        terms = upstream * x["X"] if attrs.bias_after_scale else _scaled(x["X"], upstream, attrs)
        return sum_to_shape(terms, ())

    def space(self) -> Space:
        return scale_space()

    def recipes(self) -> Iterator[Recipe]:
        attrs, first = {"scale": -2.3, "bias": 0.4}, {"scale": 1.2, "bias": -1.1, "bias_after_scale": False}
        x, positive = uniform((10, 10)), uniform(())
        yield Recipe("basic", "A scale and a bias that no 16-bit format holds.", {"X": x}, attrs, "smoke")
        factor = {"X": x, "ScaleTensor": constant((1,), -2.3)}
        yield Recipe("tensor", "ScaleTensor overrides the attribute.", factor, {"scale": 5}, upstream=positive)
        factor = {"X": uniform((9, 13)), "ScaleTensor": constant((1,), 1.2).stored_as("float32")}
        yield Recipe("tensor_bias_first", "A float32 ScaleTensor, after the bias.", factor, first, upstream=positive)
        yield Recipe("bias_first", "The bias is added before the scale.", {"X": normal((9, 13))}, first)
        yield Recipe("every_pattern", "A lone multiply, correctly rounded.", {"X": every_pattern()}, {"scale": 3})
        exact = {"scale": 37, "bias": 0.5}
        yield Recipe("integers", "Constants that need no rounding.", {"X": integers((1031,), -250, 250)}, exact)
        yield Recipe("strided", "A transposed input.", {"X": normal((19, 19)).strided()}, attrs)
        for length in EDGE_LENGTHS:
            inputs = {"X": normal((length,))}
            yield Recipe(f"length_{length}", "Elements past the last whole vector.", inputs, attrs, directions=FORWARD)


OPS = [Scale()]
