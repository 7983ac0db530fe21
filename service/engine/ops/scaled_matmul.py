"""scaled_matmul: the product of two matrices of narrow floats, each with its scales."""

from collections.abc import Iterator

from ...errors import InvalidInput
from ..floats.formats import ELEMENT_DTYPES, FLOAT32, format_of
from ..floats.scaling import ScalingName
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.scaled_products import ScaledMatrix, scaled_product
from ..intervals.tiles import Cuts
from .base import WEIGHT, Rows, Shapes, Slot, Tiles, require_shape
from .dequantize import SCALE_DTYPES, OfScaledMatrices, Widening, scales_of
from .geometry.scales import by_rows, require_scales
from .recipes.recipe import Recipe
from .recipes.scaled_matmul import scaled_matmul_recipes
from .spaces.narrow import scaled_matmul_space
from .spaces.space import Space


class ScaledMatmulAttributes(Widening):
    scaling_X: ScalingName = "row"
    scaling_Y: ScalingName = "row"


def operands_of(x: Operands, attrs: ScaledMatmulAttributes) -> tuple[ScaledMatrix, ScaledMatrix]:
    def operand(slot: str, scaling: str) -> ScaledMatrix:
        return ScaledMatrix(x[slot], format_of(x.arrays[slot]) or FLOAT32, scales_of(x, slot, scaling, slot))

    return operand("X", attrs.scaling_X), operand("Y", attrs.scaling_Y)


class ScaledMatmul(OfScaledMatrices[ScaledMatmulAttributes]):
    name = "scaled_matmul"
    summary = "(X * ScaleX) @ (Y * ScaleY).T + Bias. Y is [N, K], as a linear layer's weight is."
    attributes = ScaledMatmulAttributes
    inputs = (
        *(Slot(name, dtypes=ELEMENT_DTYPES, has_gradient=False) for name in ("X", "Y")),
        *(Slot(name, dtypes=SCALE_DTYPES, has_gradient=False) for name in ("ScaleX", "ScaleY")),
        Slot("Bias", optional=True, dtypes=WEIGHT),
        *(Slot(f"GlobalScale{name}", optional=True, dtypes=("float32",), has_gradient=False) for name in "XY"),
    )
    multiplies = True

    def output_shapes(self, shapes: Shapes, attrs: ScaledMatmulAttributes) -> Shapes:
        require_scales(shapes, "X", attrs.scaling_X, "X")
        require_scales(shapes, "Y", attrs.scaling_Y, "Y")
        (rows, terms), (columns, other_terms) = shapes["X"], shapes["Y"]
        if terms != other_terms:
            raise InvalidInput(f"X {list(shapes['X'])} and Y {list(shapes['Y'])} must be [M, K] and [N, K].")
        require_shape(shapes, "Bias", [(columns,)], f"for Y {list(shapes['Y'])}")
        return {"Out": (rows, columns)}

    def steps(self, shapes: Shapes, attrs: ScaledMatmulAttributes) -> int:
        return 2 * shapes["X"][0] * shapes["X"][1] * shapes["Y"][0]

    def rows(self, shapes: Shapes, attrs: ScaledMatmulAttributes) -> Rows[ScaledMatmulAttributes] | None:
        if attrs.scaling_X == "block":
            return None
        return Rows({**by_rows(shapes, "X", "ScaleX", attrs.scaling_X), **self.output_shapes(shapes, attrs)}, attrs)

    def tiles(self, shapes: Shapes, attrs: ScaledMatmulAttributes, slot: str) -> Tiles[ScaledMatmulAttributes]:
        left, right = by_rows(shapes, "X", "ScaleX", attrs.scaling_X), by_rows(shapes, "Y", "ScaleY", attrs.scaling_Y)
        cuts = Cuts(dict.fromkeys([*left, "X.rows"], 0), dict.fromkeys([*right, "Y.rows", "Bias"], 0))
        return Tiles(left | right, attrs, cuts, "X.rows", "Y.rows")

    def forward(self, x: Operands, attrs: ScaledMatmulAttributes, slot: str) -> Interval:
        return scaled_product(*operands_of(x, attrs), x.get("Bias"))

    def space(self) -> Space:
        return scaled_matmul_space()

    def recipes(self) -> Iterator[Recipe]:
        return scaled_matmul_recipes()


OPS = [ScaledMatmul()]
