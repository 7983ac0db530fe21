"""rope: the rotary position embedding."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...errors import InvalidInput
from ..floats.formats import Array
from ..intervals.elementary import cos, power, sin
from ..intervals.formula import Operands
from ..intervals.interval import Interval, joined
from ..intervals.roles import FormatRoles
from ..intervals.staging import in_float32, restaged
from ..tensors.specs import GRAD, TensorSpec
from .attributes import Attributes, Real, Size
from .base import IDS, WEIGHT, Op, Rows, Shapes, Slot
from .geometry.rope import pair_columns, rotated_width
from .recipes.recipe import Recipe
from .recipes.rope import rope_recipes
from .spaces.rope import rope_space
from .spaces.space import Space


class RopeAttributes(Attributes):
    interleaved: Annotated[bool, Field(description="Neighbouring columns pair up, and not the two halves")] = False
    rotary_embedding_dim: Annotated[Size, Field(description="The leading columns that are rotated. 0 is all")] = 0
    base: Annotated[Real, Field(gt=0, description="Without tables or Frequencies, those are base ** (-2i / dim)")] = (
        10000
    )


class Rope(Op[RopeAttributes]):
    name = "rope"
    summary = "Rotates pairs of columns of X [batch, heads, length, width] by an angle that grows with the position."
    attributes = RopeAttributes
    inputs = (
        Slot("X"),
        Slot("Cos", optional=True, dtypes=WEIGHT, has_gradient=False),
        Slot("Sin", optional=True, dtypes=WEIGHT, has_gradient=False),
        Slot("Positions", optional=True, dtypes=IDS),
        Slot("Frequencies", optional=True, dtypes=("float32",), has_gradient=False),
    )

    def output_shapes(self, shapes: Shapes, attrs: RopeAttributes) -> Shapes:
        rotated_width(shapes, attrs)
        return {"Out": shapes["X"]}

    def rows(self, shapes: Shapes, attrs: RopeAttributes) -> Rows[RopeAttributes]:
        """A row is a head, or a batch if each batch has positions of its own."""
        batch, heads, length, width = shapes["X"]
        ranks = {"Positions": 2, "Cos": 3, "Sin": 3}
        own = {slot: shape for slot, shape in shapes.items() if len(shape) == ranks.get(slot) and shape[0] > 1}
        shape = shapes["X"] if own else (batch * heads, 1, length, width)
        return Rows({"X": shape, "Out": shape, **own}, attrs)

    def format_roles(self, inputs: Mapping[str, TensorSpec], attrs: RopeAttributes, case_dtype: str) -> FormatRoles:
        roles = super().format_roles(inputs, attrs, case_dtype)
        return replace(
            roles, operand_stages={slot: to for slot, to in roles.operand_stages.items() if slot != "Frequencies"}
        )

    def check_values(self, tensors: Mapping[str, Array], attrs: RopeAttributes) -> None:
        if "Cos" in tensors and "Positions" in tensors:
            positions, rows = tensors["Positions"], len(tensors["Cos"])
            if (is_strange := (positions < 0) | (positions >= rows)).any():
                raise InvalidInput(f"Positions holds {positions[is_strange][0]}, but Cos and Sin have {rows} rows.")

    def positions(self, x: Operands) -> Array:
        """Gives them as [batch or 1, length]."""
        return np.atleast_2d(x.arrays.get("Positions", np.arange(x.arrays["X"].shape[2])))

    def frequencies(self, x: Operands, attrs: RopeAttributes) -> Interval:
        if "Frequencies" in x:
            return in_float32(x["Frequencies"])
        rotated = attrs.rotary_embedding_dim or x.arrays["X"].shape[3]
        steps = np.arange(0, rotated, 2, dtype=np.float64)
        exponents = in_float32(Interval(steps, steps, x.precision)) / rotated
        return 1 / power(exponents.lift(attrs.base), exponents)

    def angles(self, x: Operands, attrs: RopeAttributes) -> Interval:
        """They stay in float32: 16 bits cannot tell the positions from 257 on apart."""
        return self.frequencies(x, attrs) * self.positions(x)[..., None]

    def turns(self, x: Operands, attrs: RopeAttributes) -> tuple[Interval, Interval]:
        """Gives the cosine and the sine of each pair, as [batch or 1, length, pairs]."""
        if "Cos" not in x:
            # A fast sine first divides its argument by 2 pi, which rounds it once more.
            angles = self.angles(x, attrs).blurred()
            return restaged(cos(angles), x.precision), restaged(sin(angles), x.precision)
        rows = slice(None) if x.arrays["Cos"].ndim == 3 else self.positions(x)
        tables = Operands({slot: x.arrays[slot][rows] for slot in ("Cos", "Sin")}, x.precision)
        return tables["Cos"], tables["Sin"]

    def rotated(self, values: Interval, x: Operands, attrs: RopeAttributes, is_backward: bool) -> Interval:
        width = values.shape[3]
        rotated = attrs.rotary_embedding_dim or width
        columns = (*pair_columns(rotated, attrs.interleaved), slice(rotated, width))
        first, second, rest = (values.moved(lambda array, part=part: array[..., part]) for part in columns)  # type: ignore[misc]
        cosine, sine = (each.moved(lambda array: array[:, None]) for each in self.turns(x, attrs))
        sine = -sine if is_backward else sine
        parts = [first * cosine - second * sine, first * sine + second * cosine, rest]
        # The last rounding is that of the output.
        owing = joined([replace(part, unrounded=False) for part in parts], lambda arrays: np.concatenate(arrays, -1))
        order = np.argsort(np.concatenate([np.arange(width)[part] for part in columns]))
        return replace(owing.moved(lambda array: array[..., order]), unrounded=True)

    def forward(self, x: Operands, attrs: RopeAttributes, slot: str) -> Interval:
        return self.rotated(x["X"], x, attrs, is_backward=False)

    def backward(self, x: Operands, attrs: RopeAttributes, slot: str) -> Interval:
        return self.rotated(x.upstream, x, attrs, is_backward=True)

    def natural_size(self, x: Operands, attrs: RopeAttributes, slot: str) -> Array:
        values = (x.upstream if slot.endswith(GRAD) else x["X"]).low
        return np.broadcast_to(np.abs(values).max(-1, keepdims=True, initial=0), values.shape)

    def variants(self, shapes: Shapes, attrs: RopeAttributes) -> Iterable[Mapping[str, Any]]:
        return [{"interleaved": not attrs.interleaved}, {"rotary_embedding_dim": 0}, {"base": 10000}]

    def space(self) -> Space:
        return rope_space()

    def recipes(self) -> Iterator[Recipe]:
        return rope_recipes(RopeAttributes)


OPS = [Rope()]
