"""sgd: one step of gradient descent, dense or on sparse rows."""

from collections.abc import Iterator, Mapping

import numpy as np

from ...errors import InvalidInput
from ..floats.formats import Array
from ..intervals.choices import forms
from ..intervals.formula import Operands
from ..intervals.interval import Interval, joined
from ..intervals.sums import scattered
from ..intervals.tiles import Cuts
from .attributes import Attributes
from .base import IDS, WEIGHT, Op, Rows, Shapes, Slot, Tiles, each_element, require_shape
from .geometry.sparse_rows import among, locate
from .recipes.generators import EDGE_LENGTHS, NON_FINITE, Data, constant, given, integers, magnitudes, normal, uniform
from .recipes.recipe import WIDE_RANGE, Recipe
from .spaces.space import Space
from .spaces.tables import sgd_space


def find_targets(tensors: Mapping[str, Array]) -> Array:
    """Gives the row of Param that each row of a sparse Grad updates."""
    return locate(tensors["Grad.rows"], "Grad.rows", len(tensors["Param"]), tensors.get("Param.rows"), "Param")


@forms
def _sparse_step(param: Interval, grad: Interval, rate: Interval, targets: Array) -> Iterator[Interval]:
    height = param.shape[0]
    yield scattered(
        joined([param, -(rate * grad)], np.concatenate), np.concatenate([np.arange(height), targets]), height
    )
    yield param - rate * scattered(grad, targets, height)
    yield param - scattered(rate * grad, targets, height)


class Sgd(Op[Attributes]):
    name = "sgd"
    summary = "Param - LearningRate * Grad. Repeated rows of a sparse Grad add up."
    attributes = Attributes
    inputs = (
        Slot("Param"),
        Slot("Param.rows", optional=True, dtypes=IDS),
        Slot("Grad"),
        Slot("Grad.rows", optional=True, dtypes=IDS),
        Slot("LearningRate", dtypes=WEIGHT),
    )
    outputs = (Slot("ParamOut", updates="Param"),)
    has_gradient = False

    def output_shapes(self, shapes: Shapes, attrs: Attributes) -> Shapes:
        param, grad = shapes["Param"], shapes["Grad"]
        require_shape(shapes, "LearningRate", [(1,), ()], "to hold one rate")
        if "Param.rows" in shapes and "Grad.rows" not in shapes:
            raise InvalidInput("A sparse Param needs a sparse Grad: give Grad.rows too.")
        if "Grad.rows" in shapes and not (param and grad):
            raise InvalidInput(f"With Grad.rows, Param {list(param)} and Grad {list(grad)} cannot be 0-d.")
        require_shape(shapes, "Grad", [grad[:1] + param[1:] if "Grad.rows" in shapes else param], "to fit Param")
        require_shape(shapes, "Grad.rows", [grad[:1]], "to name each row of Grad")
        require_shape(shapes, "Param.rows", [param[:1]], "to name each row of Param")
        return {"ParamOut": param}

    def rows(self, shapes: Shapes, attrs: Attributes) -> Rows[Attributes] | None:
        return None if "Grad.rows" in shapes else each_element(shapes, attrs, ("LearningRate",), "ParamOut")

    def tiles(self, shapes: Shapes, attrs: Attributes, slot: str) -> Tiles[Attributes] | None:
        cuts = Cuts({"Param": 0, "Param.rows": 0})
        return Tiles({}, attrs, cuts, row_ids="Param.rows") if "Grad.rows" in shapes else None

    def check_values(self, tensors: Mapping[str, Array], attrs: Attributes) -> None:
        if "Grad.rows" in tensors:
            find_targets(tensors)

    def forward(self, x: Operands, attrs: Attributes, slot: str) -> Interval:
        rate = x["LearningRate"].reshape(())
        if "Grad.rows" in x:
            is_held, targets = among(x.arrays["Grad.rows"], x.arrays.get("Param.rows"))
            return _sparse_step(x["Param"], x["Grad"].moved(lambda values: values[is_held]), rate, targets)
        return x["Param"] - rate * x["Grad"]

    def space(self) -> Space:
        return sgd_space()

    def recipes(self) -> Iterator[Recipe]:
        def step(param: Data, grad: Data, rate: float = 0.1) -> dict[str, Data]:
            return {"Param": param, "Grad": grad, "LearningRate": constant((1,), rate)}

        dense = step(uniform((102, 105)), uniform((102, 105)))
        yield Recipe("basic", "A dense step at rate 0.1.", dense, suite="smoke")
        rate = {"LearningRate": constant((1,), 0.1).stored_as("float32")}
        rows, sparse = {"Grad.rows": given([0, 4, 7])}, step(uniform((10, 12)), uniform((3, 12)))
        held = {"Param.rows": given([7, 20, 4, 1, 0, 9, 33, 2, 8, 5])}
        repeated = step(integers((3, 17)), integers((4099, 17), 0, 3), 0.5) | {"Grad.rows": integers((4099,), 0, 1)}
        spoilt = step(normal((257,)).with_values(NON_FINITE, 19), normal((257,)).with_values(NON_FINITE, 23))
        for name, description, inputs in [
            ("float32_rate", "A float32 learning rate.", dense | rate),
            ("sparse_grad", "Three rows of ten change.", sparse | rows),
            ("sparse_both", "Param holds some rows, out of order.", sparse | rows | held),
            ("repeated_rows", "Two rows, about 2,000 times each: their gradients add up.", repeated),
            ("exact_product", "A rate of 0.5 leaves one rounding.", step(normal((4099,)), normal((4099,)), 0.5)),
            ("strided", "Grad is transposed in memory.", step(normal((19, 19)), normal((19, 19)).strided())),
            ("non_finite", "NaN and infinities reach their own elements alone.", spoilt),
            *(
                (f"length_{n}", "A vector body and a tail.", step(uniform((n,), 2, 3), uniform((n,), 1, 2), 0.5))
                for n in sorted((16, *EDGE_LENGTHS))
            ),
        ]:
            yield Recipe(name, description, inputs)
        wide = step(magnitudes((509,), -40, 40), magnitudes((509,), -40, 40))
        yield Recipe("wide_range", "Values beyond float16's range both ways.", wide, dtypes=WIDE_RANGE)
        yield Recipe(
            "large", "A layer's two million weights.", step(normal((512, 4096)), normal((512, 4096))), suite="full"
        )


OPS = [Sgd()]
