"""The space of adamw."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...floats.formats import Array
from ...tensors.specs import Shape
from ..recipes.generators import Draw
from .lengths import ELEMENTS, HUGE_COLUMNS, HUGE_ROWS
from .space import BOTH, UPSTREAM, Design, Make, Outline, Point, Size, Space, without_ones
from .values import bell, between, exponents, signed, times

TENSORS = ("Param", "Grad", "ExpAvg", "ExpAvgSq")
IN_FLOAT32 = {"nothing": (), "state": ("ExpAvg", "ExpAvgSq"), "all_but_grad": ("Param", "ExpAvg", "ExpAvgSq")}


def _outline(point: Point) -> Outline:
    shape = (*without_ones(point["rows"]), point["columns"])
    attrs = {name: point[name] for name in ("step", "eps", "weight_decay", "lr", "maximize")}
    dtypes = dict.fromkeys(IN_FLOAT32[point["in_float32"]], "float32")
    return Outline(dict.fromkeys(TENSORS, shape), attrs | {"betas": list(point["betas"])}, dtypes)


def design(grad: Make, steps: float = 2) -> Design:
    """Gives moments of the gradient's size as they are at that step, and weights of about so many updates' size."""

    def by_slot(_: Mapping[str, Shape], attrs: Any) -> dict[str, Make]:
        first, second = (min(max(attrs.step - 1, 1) * (1 - beta), 1) for beta in attrs.betas)

        def squares(draw: Draw) -> Array:
            return np.asarray(np.square(grad(draw)) * second)

        param = times(signed(0.5, 1), steps * (attrs.lr or 1))
        return {"Param": param, "Grad": grad, "ExpAvg": times(grad, first), "ExpAvgSq": squares, UPSTREAM: grad}

    return by_slot


DESIGNS = {
    # The weights are as small as their updates, which the rounding of a larger weight would hide.
    "marked": design(signed(1, 4)),
    "normal": design(lambda draw: bell()(draw) + between(4, 4)(draw) * draw.signs(), steps=100),
    "large": design(times(signed(1, 4), 2.0**40, 2.0**5)),
    "small": design(exponents((-34, -20), (0, 1))),
    "lost": design(signed(1, 4), steps=2**12),
}


def adamw_space() -> Space:
    sizes = (
        Size("columns", 67, ELEMENTS[:-1], few=3, long=4099, most=2**26 + 2**20),
        Size("rows", 1, (65537,), paired=(5,)),
    )
    options = {
        "in_float32": tuple(IN_FLOAT32),
        "step": (1, 2, 10, 1000, 100000),
        "lr": (1e-3, 0.125),
        "weight_decay": (0.01, 0, 2),
        "eps": (1e-8, 0.25),
        "betas": ((0.9, 0.999), (0.5, 0.95)),
        "maximize": BOTH,
    }
    return Space(
        sizes,
        options,
        _outline,
        DESIGNS,
        rare=("maximize",),
        stacked=({"rows": 9, "columns": 40},),
        huge={"rows": HUGE_ROWS, "columns": HUGE_COLUMNS},
        variants={"": {}, "float32_state_": {"in_float32": "state"}},
    )
