"""add_rms_norm: a residual connection and the rms_norm after it, as transformers fuse them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ...errors import InvalidInput
from ..floats.formats import Array
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.roles import FormatRoles
from ..intervals.staging import in_float32, maybe_stored, restaged
from ..intervals.sums import total
from ..tensors.specs import GRAD, TensorSpec
from .attributes import Attributes, Real
from .base import WEIGHT, Op, Rows, Shapes, Slot, require_shape
from .norms import DOWN_COLUMNS, Epsilon, Moments
from .recipes.generators import (
    EDGE_LENGTHS,
    NON_FINITE,
    Data,
    constant,
    integers,
    magnitudes,
    normal,
    stalling,
    uniform,
)
from .recipes.recipe import FORWARD, GRADIENT, HALVES, WIDE_RANGE, Recipe, non_finite_upstream
from .spaces.norms import add_rms_norm_space
from .spaces.space import Space

_GEMMA = {"offset": 1, "casting_mode": "gemma"}


class AddRmsNormAttributes(Attributes):
    eps: Epsilon = 1e-6
    offset: Annotated[Real, Field(description="Added to Weight. Gemma has 1")] = 0
    casting_mode: Annotated[
        Literal["llama", "gemma"],
        Field(description="`llama` may round before Weight multiplies. `gemma` stays in float32 after the sum"),
    ] = "llama"


class AddRmsNorm(Op[AddRmsNormAttributes]):
    name = "add_rms_norm"
    summary = "ResidualOut = X + Residual, and Out = its rms_norm over the last axis, times offset + Weight."
    attributes = AddRmsNormAttributes
    inputs = (Slot("X"), Slot("Residual", dtypes=WEIGHT), Slot("Weight", optional=True, dtypes=WEIGHT))
    outputs = (Slot("Out"), Slot("ResidualOut", has_upstream=True, updates="Residual"))
    normalises = True

    def output_shapes(self, shapes: Shapes, attrs: AddRmsNormAttributes) -> Shapes:
        shape = shapes["X"]
        if not shape or not shape[-1]:
            raise InvalidInput(f"X {list(shape)} has no last axis with anything to normalise.")
        require_shape(shapes, "Residual", [shape], "of X")
        require_shape(shapes, "Weight", [shape[-1:]], f"for X {list(shape)}")
        return {"Out": shape, "ResidualOut": shape}

    def rows(self, shapes: Shapes, attrs: AddRmsNormAttributes) -> Rows[AddRmsNormAttributes]:
        matrix = math.prod(shapes["X"][:-1]), shapes["X"][-1]
        return Rows(dict.fromkeys(("X", "Residual", "Out", "ResidualOut"), matrix), attrs)

    def format_roles(self, inputs: Mapping[str, TensorSpec], attrs: AddRmsNormAttributes, dtype: str) -> FormatRoles:
        """A float32 residual is there to keep its bits."""
        may_narrow = {slot: spec for slot, spec in inputs.items() if slot == "Weight" and attrs.casting_mode == "llama"}
        return super().format_roles(may_narrow, attrs, dtype)

    def _matrix(self, x: Operands, slot: str) -> Interval:
        return x[slot].reshape((-1, x.arrays["X"].shape[-1]))

    def _staged(self, value: Interval, attrs: AddRmsNormAttributes, x: Operands) -> Interval:
        return in_float32(value) if attrs.casting_mode == "gemma" else restaged(value, x.precision)

    def moments(self, x: Operands, attrs: AddRmsNormAttributes) -> Moments:
        """The norm may take the sum as it is, or as it was stored."""
        added = in_float32(self._matrix(x, "X")) + in_float32(self._matrix(x, "Residual"))
        added = maybe_stored(added, x.precision.stage).rounded
        return Moments(self._staged(added, attrs, x), attrs.eps, centres=False)

    def scale(self, x: Operands, attrs: AddRmsNormAttributes) -> Interval | None:
        if "Weight" not in x:
            return None
        weight = self._staged(x["Weight"], attrs, x)
        return weight + attrs.offset if attrs.offset else weight

    def forward(self, x: Operands, attrs: AddRmsNormAttributes, slot: str) -> Interval:
        if slot == "ResidualOut":
            return x["X"] + x["Residual"]
        return self.moments(x, attrs).output(self.scale(x, attrs))

    def backward(self, x: Operands, attrs: AddRmsNormAttributes, slot: str) -> Interval:
        moments, scale = self.moments(x, attrs), self.scale(x, attrs)
        upstream = self._staged(self._matrix(x, "Out" + GRAD), attrs, x)
        if slot == "Weight":
            return restaged(total(upstream * moments.normalised, DOWN_COLUMNS), x.precision)
        gradient = restaged(moments.gradient(upstream if scale is None else upstream * scale), x.precision)
        if "ResidualOut" + GRAD not in x:
            return gradient
        # Automatic differentiation may add this path to a part of the other, and round that.
        return gradient + self._matrix(x, "ResidualOut" + GRAD).blurred()

    def natural_size(self, x: Operands, attrs: AddRmsNormAttributes, slot: str) -> Array | float:
        if slot not in ("Out", "Weight" + GRAD):
            return math.inf
        if slot == "Out":
            scale = self.scale(x, attrs)
            return np.broadcast_to(1 if scale is None else np.abs(scale.low), self._matrix(x, "X").shape)
        return np.asarray(np.linalg.norm(self._matrix(x, "Out" + GRAD).low, axis=0))

    def variants(self, shapes: Shapes, attrs: AddRmsNormAttributes) -> Iterable[Mapping[str, Any]]:
        return [{"offset": 0}, {"offset": 1}, *({"eps": usual} for usual in (0, 1e-12, 1e-6, 1e-5, 1e-3))]

    def space(self) -> Space:
        return add_rms_norm_space()

    def recipes(self) -> Iterator[Recipe]:
        def inputs(x: Data, residual: Data | None = None, weight: Data | None = None) -> dict[str, Data]:
            return {"X": x, "Residual": residual or x, "Weight": weight or uniform(x.shape[-1:], 0.5, 1.5)}

        yield Recipe("basic", "Ten rows of twenty.", inputs(normal((10, 20))), suite="smoke")
        exact = {"X": integers((64, 67), -60, 60), "Residual": integers((64, 67), -60, 60)}
        yield Recipe("no_weight", "An exact sum and no weight: a biased rounding shows.", exact)
        small = {"Weight": uniform((67,), -0.25, 0.25)}
        description = "Gemma's order: 1 + Weight and the normalised row are never rounded."
        yield Recipe("gemma", description, exact | small, _GEMMA)
        wide = {"Weight": small["Weight"].stored_as("float32")}
        yield Recipe("gemma_float32_weight", "A float32 weight is not rounded either.", exact | wide, _GEMMA)
        yield Recipe("offset", "An offset, in Llama's order.", exact | small, {"offset": 1})
        kept = inputs(normal((16, 67)), normal((16, 67), 8).stored_as("float32"))
        yield Recipe("float32_residual", "A float32 residual keeps its bits.", kept, dtypes=HALVES)
        description = "A large epsilon, which belongs inside the root."
        yield Recipe("epsilon", description, inputs(normal((18, 48), 0.4)), {"eps": 0.5})
        for name, description, x in [
            ("short_rows", "Rows of five: the mean divides by n.", normal((33, 5))),
            ("tiny_variance", "Mean squares near epsilon.", normal((18, 48), 2.0**-11)),
            ("last_term", "A large last element, past the last whole vector.", normal((5, 1027)).with_last(20)),
            ("large_squares", "Values whose squares are more than float16 holds.", normal((5, 1024), 400)),
            ("hidden_8192", "Rows of an 8,192-wide model: a 16-bit sum stalls.", normal((4, 8192), mean=0.5)),
            *((f"length_{n}", "Terms past the last whole vector.", normal((9, n))) for n in EDGE_LENGTHS[1:]),
        ]:
            yield Recipe(name, description, inputs(x))
        yield Recipe("zero_rows", "Only epsilon keeps zeros finite.", inputs(constant((3, 48), 0)), directions=FORWARD)
        spoilt = inputs(normal((24, 37)).with_values(NON_FINITE, 211), normal((24, 37)))
        yield Recipe("non_finite", "NaN and infinities spoil their own rows alone.", spoilt, directions=FORWARD)
        yield non_finite_upstream(inputs(normal((24, 37))), every=211)
        yield Recipe("wide_range", "Beyond float16's range.", inputs(magnitudes((8, 48), 17, 20)), dtypes=WIDE_RANGE)
        description = "The weight's gradient sums 4,099 rows: a 16-bit accumulator stalls."
        tall = inputs(normal((4099, 16), 0.25, mean=1))
        yield Recipe("many_rows", description, tall, directions=GRADIENT, upstream=integers((), -1, 4))
        description = "The weight's gradient loses small terms in any 16-bit sum of a few rows."
        ones = inputs(constant((64, 48), 0.5))
        yield Recipe("short_sums", description, ones, directions=GRADIENT, upstream=stalling(()), grad=("Weight",))
        yield Recipe("large", "128 tokens of a 4,096-wide model.", inputs(normal((128, 4096))), suite="full")


OPS = [AddRmsNorm()]
