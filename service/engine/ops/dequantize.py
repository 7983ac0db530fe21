"""dequantize: narrow elements times their scales. It also holds what scaled_matmul shares with it."""

import operator
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import TypeVar

from ...errors import InvalidInput
from ..floats.formats import E4M3FN, E8M0, ELEMENT_DTYPES, FORMATS, CaseDtype
from ..floats.scaling import ScalingName
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.roles import FormatRoles
from ..intervals.staging import in_float32
from ..intervals.tiles import Cuts
from ..tensors.specs import TensorSpec
from .attributes import Attributes
from .base import Op, Rows, Shapes, Slot, Tiles
from .geometry.scales import by_rows, require_scales, scales_of_part
from .recipes.dequantize import dequantize_recipes
from .recipes.recipe import Recipe
from .spaces.narrow import dequantize_space
from .spaces.space import Space

SCALE_DTYPES = ("float32", E8M0.name, E4M3FN.name, "bfloat16", "float16")


class Widening(Attributes):
    out_dtype: CaseDtype = "bfloat16"


class DequantizeAttributes(Widening):
    scaling: ScalingName = "row"


Attrs = TypeVar("Attrs", bound=Widening)


class OfScaledMatrices(Op[Attrs]):
    """An op whose inputs are narrow, so that its case's dtype is that of its output."""

    has_gradient = False

    def case_dtype(self, dtypes: Mapping[str, str], attrs: Attrs, stated: str | None) -> str:
        if stated not in (None, attrs.out_dtype):
            raise InvalidInput(f"The dtype is {stated}, but out_dtype is {attrs.out_dtype}.")
        return attrs.out_dtype

    def output_dtype(self, attrs: Attrs, case_dtype: str) -> str:
        return attrs.out_dtype

    def format_roles(self, inputs: Mapping[str, TensorSpec], attrs: Attrs, case_dtype: str) -> FormatRoles:
        """No grade allows a scale to be rounded."""
        stage = FORMATS[case_dtype]
        return FormatRoles(stage, {"Bias": stage} if "Bias" in inputs else {})


def scales_of(x: Operands, matrix: str, scaling: str, suffix: str = "") -> list[Interval]:
    """Gives the scales of a matrix, each so that it broadcasts against it."""
    shape, row_ids = x.arrays[matrix].shape, x.arrays.get(f"{matrix}.rows")
    scales = [x[f"Scale{suffix}"].moved(lambda values: scales_of_part(values, shape, scaling, row_ids))]
    return scales + [x[slot].reshape((1, 1)) for slot in [f"GlobalScale{suffix}"] if slot in x]


class Dequantize(OfScaledMatrices[DequantizeAttributes]):
    name = "dequantize"
    summary = "X * Scale, where each block of X has one scale. With nvfp4, times GlobalScale too."
    attributes = DequantizeAttributes
    inputs = (
        Slot("X", dtypes=ELEMENT_DTYPES, has_gradient=False),
        Slot("Scale", dtypes=SCALE_DTYPES, has_gradient=False),
        Slot("GlobalScale", optional=True, dtypes=("float32",), has_gradient=False),
    )

    def output_shapes(self, shapes: Shapes, attrs: DequantizeAttributes) -> Shapes:
        require_scales(shapes, "X", attrs.scaling)
        return {"Out": shapes["X"]}

    def rows(self, shapes: Shapes, attrs: DequantizeAttributes) -> Rows[DequantizeAttributes] | None:
        if attrs.scaling == "block":
            return None
        return Rows({**by_rows(shapes, "X", "Scale", attrs.scaling), "Out": shapes["X"]}, attrs)

    def tiles(self, shapes: Shapes, attrs: DequantizeAttributes, slot: str) -> Tiles[DequantizeAttributes] | None:
        return Tiles({}, attrs, Cuts({"X": 0, "X.rows": 0}), "X.rows") if attrs.scaling == "block" else None

    def forward(self, x: Operands, attrs: DequantizeAttributes, slot: str) -> Interval:
        return in_float32(x["X"]) * reduce(operator.mul, map(in_float32, scales_of(x, "X", attrs.scaling)))

    def space(self) -> Space:
        return dequantize_space()

    def recipes(self) -> Iterator[Recipe]:
        return dequantize_recipes()


OPS = [Dequantize()]
