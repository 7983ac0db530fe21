"""The named cases of adamw."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..attributes import Attributes
from ..spaces.adamw import DESIGNS, IN_FLOAT32, TENSORS
from .designed import designed, with_inputs
from .generators import EDGE_LENGTHS, NON_FINITE, constant, magnitudes, normal, uniform
from .recipe import EVERY_DTYPE, HALVES, WIDE_RANGE, Recipe

_SHAPE = (1031,)
_PREFIXES = {"nothing": "", "state": "float32_state_", "all_but_grad": "master_"}


def adamw_recipes(attributes: type[Attributes]) -> Iterator[Recipe]:
    def case(name: str, description: str, values: str = "marked", shape: Any = _SHAPE, **attrs: Any) -> Recipe:
        return designed(name, description, DESIGNS[values], dict.fromkeys(TENSORS, shape), attributes(**attrs))

    zeros = constant(_SHAPE, 0)
    yield replace(case("basic", "The tenth step.", "normal", (10, 23), step=10), suite="smoke")
    first = with_inputs(case("first_step", "Both moments start at zero."), ExpAvg=zeros, ExpAvgSq=zeros)
    idle = case("decay_alone", "With no gradient the second moment falls by a thousandth.", step=5000)
    unused = with_inputs(first, Grad=zeros)
    tiny = with_inputs(first, Grad=magnitudes(_SHAPE, -32, -22))
    spoilt = case("non_finite", "A NaN or an infinity in the gradient reaches its own element alone.")
    recipes = [
        first,
        *(
            case(f"step_{step}", f"The bias corrections of step {step:,}.", step=step)
            for step in (2, 3, 257, 2049, 70000)
        ),
        with_inputs(
            idle,
            Grad=zeros,
            ExpAvgSq=constant(_SHAPE, 1).changed(lambda ones, draw: ones + draw.integers(0, 1) * draw.uniform()),
        ),
        case("weight_decay", "The decay takes the old weight, times the rate.", lr=0.25, weight_decay=2, step=3),
        case("small_decay", "A decay of 10^-5 is lost if its factor is rounded to 16 bits.", "lost", step=3),
        case("below_half_a_step", "Updates below half a step of a 16-bit weight.", "lost", weight_decay=0, step=100),
        case("eps", "eps is added after the root and the bias correction.", eps=2, step=3),
        case("betas", "Other betas, and the gradient's sign turned.", betas=[0.5, 0.75], maximize=True, step=2),
        replace(unused, name="unused", description="Only eps keeps a weight finite that never had a gradient."),
        replace(tiny, name="tiny_gradients", description="Gradients on both sides of eps.", dtypes=WIDE_RANGE),
        replace(case("wide_range", "Gradients beyond float16's range.", "large", step=3), dtypes=WIDE_RANGE),
        with_inputs(spoilt, Grad=normal(_SHAPE, mean=4).with_values(NON_FINITE, 19)),
    ]
    for kept, prefix in _PREFIXES.items():
        for recipe in recipes:
            wide = {slot: recipe.inputs[slot].stored_as("float32") for slot in IN_FLOAT32[kept]}
            dtypes = tuple(dtype for dtype in recipe.dtypes if dtype in (HALVES if wide else EVERY_DTYPE))
            yield replace(with_inputs(recipe, **wide), name=prefix + recipe.name, dtypes=dtypes)
    wide = {slot: zeros.stored_as("float32") for slot in IN_FLOAT32["state"]}
    for name, description, grad in [
        (
            "large_squares",
            "The square of a gradient overflows float16, but not a float32 state.",
            uniform(_SHAPE, 300, 9000),
        ),
        ("small_squares", "It underflows float16, but not a float32 state.", magnitudes(_SHAPE, -20, -13)),
    ]:
        yield replace(with_inputs(first, Grad=grad, **wide), name=name, description=description, dtypes=HALVES)
    for length in EDGE_LENGTHS:
        yield case(f"length_{length}", "A vector body and a tail.", shape=(length,), step=2)
    yield replace(case("large", "A layer's two million weights.", "normal", (512, 4096), step=100), suite="full")
