"""The activations as ops: gelu, relu and the rest. Their formulas are in curves.py."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..floats.formats import Array
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..tensors.specs import GRAD, Shape
from .attributes import Attributes, Real
from .base import Op, Rows, Shapes, each_element
from .curves import Curve, curve
from .recipes.generators import EDGE_LENGTHS, Data, every_pattern, uniform
from .recipes.recipe import FORWARD, GRADIENT, Recipe, non_finite_upstream
from .spaces.pointwise import activation_space
from .spaces.space import Space

_UNUSUAL_FACTORS = (-0.75, 0, 2.5)
"""A kernel may take a slope to lie between 0 and 1, or the output to have the input's sign."""


class GeluAttributes(Attributes):
    approximate: Annotated[bool, Field(description="The tanh form")] = False


class LeakyReluAttributes(Attributes):
    alpha: Real = 0.02


class EluAttributes(Attributes):
    alpha: Real = 1


class SwishAttributes(Attributes):
    beta: Real = 1


def curve_arguments(op: str, attrs: Attributes) -> tuple[str, float]:
    """Takes an activation op, and gives the arguments of `curve` for it: a name, and a slope or multiplier."""
    if getattr(attrs, "approximate", False):
        return "gelu_tanh", 0
    return op, getattr(attrs, "alpha", getattr(attrs, "beta", 0))


@dataclass(frozen=True)
class Activation(Op[Any]):
    name: str
    summary: str
    attributes: type[Attributes] = Attributes
    other_attrs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Named attribute values whose cases run beside those of the defaults."""

    @property
    def exponentiates(self) -> bool:  # type: ignore[override]
        return self.name in ("gelu", "sigmoid", "tanh", "mish", "elu", "swish")

    def output_shapes(self, shapes: Shapes, attrs: Attributes) -> Shapes:
        return {"Out": shapes["X"]}

    def rows(self, shapes: Shapes, attrs: Attributes) -> Rows[Any]:
        return each_element(shapes, attrs)

    def _curve(self, attrs: Attributes) -> Curve:
        return curve(*curve_arguments(self.name, attrs))

    def forward(self, x: Operands, attrs: Attributes, slot: str) -> Interval:
        return self._curve(attrs).value(x["X"])

    def backward(self, x: Operands, attrs: Attributes, slot: str) -> Interval:
        return self._curve(attrs).gradient(x["X"], x.upstream)

    def natural_size(self, x: Operands, attrs: Attributes, slot: str) -> Array | float:
        return np.abs(x.upstream.low) if slot.endswith(GRAD) else 1

    def lossy_form(self, attrs: Attributes) -> str | None:
        return self._curve(attrs).lossy_form

    def variants(self, shapes: Shapes, attrs: Attributes) -> Iterable[Mapping[str, Any]]:
        # A parameter that is ignored leaves a default: this op's, or the 0.01 of other libraries' leaky_relu.
        defaults = [
            {name: usual}
            for name, value in attrs
            if not isinstance(value, bool)
            for usual in (1, 0.02, 0.01)
            if usual != value
        ]
        return [*super().variants(shapes, attrs), *defaults]

    def space(self) -> Space:
        options = {}
        for name, default in self.attributes():
            written = [attrs[name] for attrs in self.other_attrs.values()]
            unusual = () if isinstance(default, bool) else _UNUSUAL_FACTORS
            options[name] = tuple(dict.fromkeys((default, *written, *unusual)))
        return activation_space(options, is_positive=self.name == "sqrt")

    def recipes(self) -> Iterator[Recipe]:
        def within(shape: Shape, reach: float) -> Data:
            return uniform(shape, 1, 1 + reach) if self.name == "sqrt" else uniform(shape, -reach, reach)

        bend = 3 if self.name == "tanh" else 8
        basic, patterns, curved = ({"X": x} for x in (within((2, 4, 3, 5), 1), every_pattern(), within((4099,), bend)))
        yield Recipe("basic", "A small 4-d tensor near zero.", basic, suite="smoke")
        yield Recipe("every_pattern", "All 65,536 inputs: extremes, subnormals, infinities and NaN.", patterns)
        yield Recipe("curve", "The whole bend of the curve, where approximations differ.", curved)
        for name, attrs in self.other_attrs.items():
            stated = ", ".join(f"{attribute} = {str(value).lower()}" for attribute, value in attrs.items())
            yield Recipe(name, f"A small 4-d tensor, with {stated}.", basic, attrs)
            yield Recipe(f"{name}_every_pattern", f"All 65,536 inputs, with {stated}.", patterns, attrs)
            yield Recipe(f"{name}_curve", f"The whole bend of the curve, with {stated}.", curved, attrs)
        masked = {"X": within((257,), 3).with_values([-math.inf, math.inf], 3)}
        description = "Two thirds of the gradient's inputs are ordinary, and the rest infinite."
        yield Recipe("masked", description, masked, directions=GRADIENT)
        yield non_finite_upstream({"X": within((257,), 3)})
        yield Recipe("strided", "A transposed input.", {"X": within((19, 19), 3).strided()})
        for length in EDGE_LENGTHS:
            inputs = {"X": within((length,), 3).with_last(1.5)}
            yield Recipe(f"length_{length}", "Elements past the last whole vector.", inputs, directions=FORWARD)
        yield Recipe(
            "large", "A million elements of a feed-forward layer.", {"X": within((256, 4099), 4)}, suite="full"
        )


OPS = [
    Activation("gelu", "X times the normal distribution function.", GeluAttributes, {"tanh": {"approximate": True}}),
    Activation("relu", "max(X, 0). NaN propagates."),
    Activation("relu6", "X clipped to [0, 6]."),
    Activation("sigmoid", "1 / (1 + exp(-X))."),
    Activation("tanh", "The hyperbolic tangent."),
    Activation("exp", "The exponential."),
    Activation("sqrt", "The square root."),
    Activation("abs", "The absolute value."),
    Activation("mish", "X * tanh(log(1 + exp(X)))."),
    Activation("hard_swish", "X * clip(X + 3, 0, 6) / 6."),
    Activation(
        "leaky_relu",
        "X, or alpha * X below zero.",
        LeakyReluAttributes,
        {"alpha": {"alpha": 0.2}, "steep": {"alpha": 3}},
    ),
    Activation("elu", "X, or alpha * (exp(X) - 1) below zero.", EluAttributes, {"alpha": {"alpha": 0.2}}),
    Activation("swish", "X * sigmoid(beta * X).", SwishAttributes, {"beta": {"beta": 0.2}}),
]
