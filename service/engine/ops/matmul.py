"""Matrix products: matmul, mul and fc."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from ..floats.formats import Array
from ..intervals.choices import forms
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.sums import Bilinear, dot, total_or_product_with_ones
from ..intervals.tiles import Cuts
from ..tensors.specs import GRAD, Shape
from .attributes import Attributes, Count, Real
from .base import WEIGHT, Attrs, Op, Rows, Shapes, Slot, Tiles, require_shape
from .curves import curve
from .geometry.products import Product, plan_flattened, plan_matmul
from .recipes.matmul import fc_recipes, matmul_recipes, mul_recipes
from .recipes.recipe import Recipe
from .spaces.products import fc_space, matmul_space, mul_space
from .spaces.space import Space

FcActivation = Literal["", "relu", "gelu", "gelu_tanh"]


class MatmulAttributes(Attributes):
    transpose_X: bool = False
    transpose_Y: bool = False
    alpha: Real = 1
    force_fp32_output: bool = False


class MulAttributes(Attributes):
    x_num_col_dims: Count = 1
    y_num_col_dims: Count = 1


class FcAttributes(Attributes):
    in_num_col_dims: Count = 1
    activation_type: FcActivation = ""
    force_fp32_output: bool = False


def _transposed(matrices: Array, wanted: bool = True) -> Array:
    return matrices.swapaxes(-1, -2) if wanted else matrices


@dataclass(frozen=True)
class _ProductMaps:
    """A product and its two gradients, as bilinear maps of float64 arrays."""

    plan: Product

    def _left(self, x: Array) -> Array:
        return _transposed(x.reshape(self.plan.x_shape), self.plan.transpose_x)

    def _right(self, y: Array) -> Array:
        return _transposed(y.reshape(self.plan.y_shape), self.plan.transpose_y)

    def _stacked(self, upstream: Array) -> Array:
        return upstream.reshape((*self.plan.batch, self.plan.m, self.plan.n))

    def _broadcast_axes(self, operand: Shape) -> tuple[int, ...]:
        padded = (1,) * (len(self.plan.batch) + 2 - len(operand)) + operand
        return tuple(axis for axis, length in enumerate(self.plan.batch) if padded[axis] != length)

    def repeats(self, operand: Shape) -> int:
        return math.prod(self.plan.batch[axis] for axis in self._broadcast_axes(operand))

    def product(self, x: Array, y: Array) -> Array:
        return np.asarray(self._left(x) @ self._right(y))

    def left_gradient(self, upstream: Array, y: Array) -> Array:
        full = self._stacked(upstream) @ _transposed(self._right(y))
        return _transposed(full.sum(self._broadcast_axes(self.plan.x_shape)), self.plan.transpose_x)

    def right_gradient(self, upstream: Array, x: Array) -> Array:
        full = _transposed(self._left(x)) @ self._stacked(upstream)
        return _transposed(full.sum(self._broadcast_axes(self.plan.y_shape)), self.plan.transpose_y)


@forms
def _scaled_dot(x: Interval, y: Interval, multiply: Bilinear, terms: int, alpha: float) -> Iterator[Interval]:
    if alpha == 1:
        yield dot(x, y, multiply, terms)
        return
    yield dot(x, y, multiply, terms) * alpha
    yield dot(x * alpha, y, multiply, terms)
    yield dot(x, y * alpha, multiply, terms)


class _ProductOp(Op[Attrs]):
    """The first two inputs are multiplied."""

    inputs: tuple[Slot, ...] = (Slot("X"), Slot("Y", dtypes=WEIGHT))
    multiplies = True

    @abstractmethod
    def plan(self, left: Shape, right: Shape, attrs: Attrs) -> Product: ...

    @abstractmethod
    def on_matrices(self, plan: Product, attrs: Attrs) -> Attrs:
        """Gives the attributes for the same product, with both operands reshaped to matrices."""

    def _plan(self, shapes: Shapes, attrs: Attrs) -> Product:
        return self.plan(shapes[self.inputs[0].name], shapes[self.inputs[1].name], attrs)

    def _maps(self, x: Operands, attrs: Attrs) -> _ProductMaps:
        return _ProductMaps(self._plan({slot: array.shape for slot, array in x.arrays.items()}, attrs))

    def output_shapes(self, shapes: Shapes, attrs: Attrs) -> Shapes:
        return {"Out": self._plan(shapes, attrs).output_shape}

    def steps(self, shapes: Shapes, attrs: Attrs) -> int:
        plan = self._plan(shapes, attrs)
        return 2 * math.prod(plan.batch) * plan.m * plan.k * plan.n

    def tiles(self, shapes: Shapes, attrs: Attrs, slot: str) -> Tiles[Attrs] | None:
        plan, left, right = self._plan(shapes, attrs), self.inputs[0].name, self.inputs[1].name
        batch, upstream = math.prod(plan.batch), "Out" + GRAD
        if math.prod(plan.y_shape[:-2]) > 1 or (plan.transpose_x and batch > 1):
            return None
        matrices = {
            left: (batch * plan.x_shape[-2], plan.x_shape[-1]),
            right: plan.y_shape[-2:],
            "Bias": (plan.n,),
            upstream: (batch * plan.m, plan.n),
        }
        # Each of the product's three dimensions, with the axis that it is in each tensor.
        m = {left: int(plan.transpose_x), upstream: 0}
        k = {left: int(not plan.transpose_x), right: int(plan.transpose_y)}
        n = {right: int(not plan.transpose_y), upstream: 1, "Bias": 0}
        cuts = {
            "Out": Cuts(m, n),
            left + GRAD: Cuts(k, m) if plan.transpose_x else Cuts(m, k),
            right + GRAD: Cuts(n, k) if plan.transpose_y else Cuts(k, n),
            "Bias" + GRAD: Cuts(n),
        }
        return Tiles(matrices, self.on_matrices(plan, attrs), cuts[slot])

    def forward(self, x: Operands, attrs: Attrs, slot: str) -> Interval:
        maps = self._maps(x, attrs)
        return _scaled_dot(x["X"], x["Y"], maps.product, maps.plan.k, getattr(attrs, "alpha", 1))

    def backward(self, x: Operands, attrs: Attrs, slot: str) -> Interval:
        return self._operand_gradient(x, attrs, slot, x.upstream)

    def _operand_gradient(self, x: Operands, attrs: Attrs, slot: str, upstream: Interval) -> Interval:
        maps, alpha = self._maps(x, attrs), getattr(attrs, "alpha", 1)
        left, right, plan = self.inputs[0].name, self.inputs[1].name, maps.plan
        if slot == left:
            return _scaled_dot(upstream, x[right], maps.left_gradient, plan.n * maps.repeats(plan.x_shape), alpha)
        return _scaled_dot(upstream, x[left], maps.right_gradient, plan.m * maps.repeats(plan.y_shape), alpha)


class Matmul(_ProductOp[MatmulAttributes]):
    name = "matmul"
    summary = "alpha * op(X) @ op(Y). Batches broadcast."
    attributes = MatmulAttributes

    def plan(self, left: Shape, right: Shape, attrs: MatmulAttributes) -> Product:
        return plan_matmul(left, right, attrs.transpose_X, attrs.transpose_Y)

    def on_matrices(self, plan: Product, attrs: MatmulAttributes) -> MatmulAttributes:
        return attrs.model_copy(update={"transpose_X": plan.transpose_x, "transpose_Y": plan.transpose_y})

    def scratch(self, shapes: Shapes, attrs: MatmulAttributes) -> int:
        plan = self._plan(shapes, attrs)
        return math.prod(plan.batch) * plan.k * max(plan.m, plan.n) if len(shapes["Y"]) > 2 else 0

    def rows(self, shapes: Shapes, attrs: MatmulAttributes) -> Rows[MatmulAttributes] | None:
        plan = self._plan(shapes, attrs)
        batch = math.prod(plan.batch)
        if len(shapes["Y"]) <= 2 and not plan.transpose_x:
            return Rows(
                {"X": (batch * plan.m, plan.k), "Out": (batch * plan.m, plan.n)},
                attrs.model_copy(update={"transpose_X": False}),
            )
        if plan.batch and shapes["X"][:-2] == shapes["Y"][:-2]:
            matrices = {"X": plan.x_shape[-2:], "Y": plan.y_shape[-2:], "Out": (plan.m, plan.n)}
            return Rows({slot: (batch, *matrix) for slot, matrix in matrices.items()}, attrs)
        return None

    def variants(self, shapes: Shapes, attrs: MatmulAttributes) -> Iterable[Mapping[str, Any]]:
        return [*super().variants(shapes, attrs), *([{"alpha": 1}] if attrs.alpha != 1 else [])]

    def space(self) -> Space:
        return matmul_space(self.plan)

    def recipes(self) -> Iterator[Recipe]:
        return matmul_recipes()


class Mul(_ProductOp[MulAttributes]):
    name = "mul"
    summary = "X @ Y, each flattened to a matrix at its `num_col_dims`."
    attributes = MulAttributes

    def plan(self, left: Shape, right: Shape, attrs: MulAttributes) -> Product:
        return plan_flattened(left, right, attrs.x_num_col_dims, attrs.y_num_col_dims, ("X", "Y"))

    def on_matrices(self, plan: Product, attrs: MulAttributes) -> MulAttributes:
        return MulAttributes()

    def rows(self, shapes: Shapes, attrs: MulAttributes) -> Rows[MulAttributes]:
        plan = self._plan(shapes, attrs)
        return Rows({"X": plan.x_shape, "Out": (plan.m, plan.n)}, attrs.model_copy(update={"x_num_col_dims": 1}))

    def space(self) -> Space:
        return mul_space(self.plan)

    def recipes(self) -> Iterator[Recipe]:
        return mul_recipes()


class Fc(_ProductOp[FcAttributes]):
    name = "fc"
    summary = "activation(Input @ W + Bias), with Input flattened to a matrix at `in_num_col_dims`."
    attributes = FcAttributes
    inputs = (Slot("Input"), Slot("W", dtypes=WEIGHT), Slot("Bias", optional=True, dtypes=WEIGHT))

    def plan(self, left: Shape, right: Shape, attrs: FcAttributes) -> Product:
        return plan_flattened(left, right, attrs.in_num_col_dims, 1, ("Input", "W"))

    def output_shapes(self, shapes: Shapes, attrs: FcAttributes) -> Shapes:
        plan = self._plan(shapes, attrs)
        require_shape(shapes, "W", [plan.y_shape], "as a matrix")
        require_shape(shapes, "Bias", [(plan.n,), (1, plan.n)], f"for W {list(shapes['W'])}")
        return {"Out": plan.output_shape}

    def on_matrices(self, plan: Product, attrs: FcAttributes) -> FcAttributes:
        return attrs.model_copy(update={"in_num_col_dims": 1})

    def rows(self, shapes: Shapes, attrs: FcAttributes) -> Rows[FcAttributes]:
        plan = self._plan(shapes, attrs)
        return Rows({"Input": plan.x_shape, "Out": (plan.m, plan.n)}, self.on_matrices(plan, attrs))

    def tiles(self, shapes: Shapes, attrs: FcAttributes, slot: str) -> Tiles[FcAttributes] | None:
        # An activation's slope needs the forward product, whose sums run across the tiles of these two gradients.
        needs_whole_sums = attrs.activation_type and slot in ("Input" + GRAD, "W" + GRAD)
        return None if needs_whole_sums else super().tiles(shapes, attrs, slot)

    def _affine(self, x: Operands, attrs: FcAttributes) -> Interval:
        maps, biases = self._maps(x, attrs), [x["Bias"]] if "Bias" in x else []
        product = dot(x["Input"], x["W"], maps.product, maps.plan.k, carried=biases)
        return product + biases[0] if biases else product

    def forward(self, x: Operands, attrs: FcAttributes, slot: str) -> Interval:
        affine = self._affine(x, attrs)
        return curve(attrs.activation_type).value(affine) if attrs.activation_type else affine

    def backward(self, x: Operands, attrs: FcAttributes, slot: str) -> Interval:
        plan = self._maps(x, attrs).plan
        upstream = x.upstream.reshape((plan.m, plan.n))
        if attrs.activation_type:
            upstream = curve(attrs.activation_type).gradient(self._affine(x, attrs), upstream)
        return (
            total_or_product_with_ones(upstream, (0,))
            if slot == "Bias"
            else self._operand_gradient(x, attrs, slot, upstream)
        )

    def lossy_form(self, attrs: FcAttributes) -> str | None:
        return curve(attrs.activation_type).lossy_form if attrs.activation_type else None

    def variants(self, shapes: Shapes, attrs: FcAttributes) -> Iterable[Mapping[str, Any]]:
        return [{"activation_type": name} for name in get_args(FcActivation) if name != attrs.activation_type]

    def space(self) -> Space:
        return fc_space(self.plan, get_args(FcActivation))

    def recipes(self) -> Iterator[Recipe]:
        return fc_recipes()


OPS = [Matmul(), Mul(), Fc()]
