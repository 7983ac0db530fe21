"""swiglu and geglu: an activation of one projection, times another projection."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ...errors import InvalidInput
from ..floats.formats import Array
from ..intervals.formula import Operands
from ..intervals.interval import Interval, joined
from ..tensors.specs import GRAD
from .attributes import Attributes
from .base import Op, Rows, Shapes, Slot, each_element, require_shape
from .curves import Curve, curve
from .recipes.generators import EDGE_LENGTHS, NON_FINITE, Data, constant, every_pattern, magnitudes, normal, uniform
from .recipes.recipe import FORWARD, WIDE_RANGE, Recipe, non_finite_upstream
from .spaces.pointwise import gated_space
from .spaces.space import Space
from .spaces.values import signed


class SwigluAttributes(Attributes):
    gate_first: Annotated[bool, Field(description="Without Up: the first half of X goes through the activation")] = True


class GegluAttributes(SwigluAttributes):
    approximate: Literal["none", "tanh"] = "none"


def activation_of(attrs: SwigluAttributes) -> tuple[str, float]:
    """Gives the arguments of `curve`: an activation's name, and its multiplier."""
    if isinstance(attrs, GegluAttributes):
        return "gelu_tanh" if attrs.approximate == "tanh" else "gelu", 0
    return "swish", 1


def halves(width: int, attrs: SwigluAttributes) -> tuple[slice, slice]:
    """Takes the width of a packed X, and gives the columns of the gate, and those that it multiplies."""
    first, second = slice(width // 2), slice(width // 2, width)
    return (first, second) if attrs.gate_first else (second, first)


@dataclass(frozen=True)
class Gated(Op[Any]):
    name: str
    summary: str
    attributes: type[SwigluAttributes]

    inputs = (Slot("X"), Slot("Up", optional=True))
    exponentiates = True

    def output_shapes(self, shapes: Shapes, attrs: SwigluAttributes) -> Shapes:
        shape = shapes["X"]
        require_shape(shapes, "Up", [shape], "of X")
        if "Up" in shapes:
            return {"Out": shape}
        if not shape or shape[-1] % 2:
            raise InvalidInput(
                f"Without Up, the last axis of X holds two halves, and X {list(shape)} has no such axis."
            )
        return {"Out": (*shape[:-1], shape[-1] // 2)}

    def rows(self, shapes: Shapes, attrs: SwigluAttributes) -> Rows[Any]:
        if "Up" in shapes:
            return each_element(shapes, attrs)
        rows, width = math.prod(shapes["X"][:-1]), shapes["X"][-1]
        return Rows({"X": (rows, width), "Out": (rows, width // 2)}, attrs)

    def curve(self, attrs: SwigluAttributes) -> Curve:
        return curve(*activation_of(attrs))

    def _gate_and_up(self, x: Operands, attrs: SwigluAttributes) -> tuple[Interval, Interval]:
        if "Up" in x:
            return x["X"], x["Up"]
        packed = x["X"]
        gate, up = halves(packed.shape[-1], attrs)
        return packed.moved(lambda values: values[..., gate]), packed.moved(lambda values: values[..., up])

    def forward(self, x: Operands, attrs: SwigluAttributes, slot: str) -> Interval:
        gate, up = self._gate_and_up(x, attrs)
        return self.curve(attrs).value(gate) * up

    def backward(self, x: Operands, attrs: SwigluAttributes, slot: str) -> Interval:
        (gate, up), activation = self._gate_and_up(x, attrs), self.curve(attrs)
        if slot == "Up":
            return activation.value(gate) * x.upstream
        # Up may be the last factor, which then multiplies what underflowed before it.
        of_gate = activation.gradient(gate, x.upstream * up).with_underflows(abs(up).high)
        if "Up" in x:
            return of_gate
        parts = [replace(each, unrounded=False) for each in (of_gate, activation.value(gate) * x.upstream)]
        return replace(joined(parts if attrs.gate_first else parts[::-1], np.hstack), unrounded=True)

    def natural_size(self, x: Operands, attrs: SwigluAttributes, slot: str) -> Array | float:
        up = np.abs(self._gate_and_up(x, attrs)[1].low)
        if not slot.endswith(GRAD):
            return np.asarray(up)
        of_up = np.abs(x.upstream.low)
        if "Up" in x:
            return np.asarray(of_up if slot == "Up" + GRAD else of_up * up)
        return np.hstack([of_up * up, of_up][:: 1 if attrs.gate_first else -1])

    def lossy_form(self, attrs: SwigluAttributes) -> str | None:
        return self.curve(attrs).lossy_form

    def variants(self, shapes: Shapes, attrs: SwigluAttributes) -> Iterable[Mapping[str, Any]]:
        if "Up" not in shapes:
            yield {"gate_first": not attrs.gate_first}
        if isinstance(attrs, GegluAttributes):
            yield {"approximate": "tanh" if attrs.approximate == "none" else "none"}

    def space(self) -> Space:
        return gated_space({"approximate": ("none", "tanh")} if self.attributes is GegluAttributes else {})

    def recipes(self) -> Iterator[Recipe]:
        def up(*shape: int) -> Data:
            return Data(shape, signed(0.5, 2))

        basic, packed = {"X": uniform((5, 24), -3, 3), "Up": up(5, 24)}, {"X": uniform((2, 5, 48), -3, 3)}
        yield Recipe("basic", "Five rows, with separate inputs.", basic, suite="smoke")
        forms: dict[str, dict[str, Any]] = {"": {}}
        forms |= {"tanh_": {"approximate": "tanh"}} if self.attributes is GegluAttributes else {}
        for prefix, attrs in forms.items():
            yield Recipe(f"{prefix}packed", "The first half of each row is the gate.", packed, attrs)
            description = "The second half is the gate, as in PyTorch's glu."
            yield Recipe(f"{prefix}gate_last", description, packed, attrs | {"gate_first": False})
            patterns = {"X": every_pattern(), "Up": constant((2**16,), 0.75)}
            description = "All 65,536 gates: extremes, subnormals, infinities and NaN."
            yield Recipe(f"{prefix}every_pattern", description, patterns, attrs)
            curved = {"X": uniform((4099,), -8, 8), "Up": up(4099)}
            yield Recipe(f"{prefix}curve", "The whole bend of the curve, where approximations differ.", curved, attrs)
            outliers = {"X": uniform((509,), -14, 0), "Up": magnitudes((509,), 8, 14)}
            description = "A closed gate times a large Up: the gate times Up alone overflows float16."
            yield Recipe(f"{prefix}large_up", description, outliers, attrs)
        wide = {"X": magnitudes((509,), -30, 30), "Up": magnitudes((509,), -30, 30)}
        yield Recipe("wide_range", "Values beyond float16's range both ways.", wide, dtypes=WIDE_RANGE)
        spoilt = {"X": normal((257,)), "Up": up(257).with_values(NON_FINITE, 19)}
        yield Recipe("non_finite", "NaN and infinities in Up reach their own elements.", spoilt, directions=FORWARD)
        yield non_finite_upstream({"X": normal((257,)), "Up": up(257)})
        for length in EDGE_LENGTHS:
            inputs = {"X": uniform((3, 2 * length), 0.5, 3)}
            yield Recipe(f"length_{length}", "Halves that end past the last whole vector.", inputs)
        large = {"X": normal((128, 2 * 11008))}
        yield Recipe("large", "128 tokens of Llama's feed-forward layer.", large, suite="full")


OPS = [
    Gated("swiglu", "silu(X) * Up. Without Up, the two are the halves of X's last axis.", SwigluAttributes),
    Gated("geglu", "gelu(X) * Up. Without Up, the two are the halves of X's last axis.", GegluAttributes),
]
