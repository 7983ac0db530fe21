"""A space for an op that declares none, such as a plugin's."""

from collections.abc import Sequence

from ....errors import InvalidInput
from ...floats.formats import Array
from ..recipes.generators import Data, Draw
from ..recipes.recipe import Recipe
from .space import UPSTREAM, Make, Outline, Point, Size, Space
from .values import bell, signed


def space_around(recipes: Sequence[Recipe]) -> Space:
    """Takes an op's recipes, and gives the cases like its first one. Axes that are equally long there stay so."""
    if not recipes:
        raise InvalidInput("This op has no recipe from which other cases could be made.")
    example = recipes[0]
    names: dict[int, str] = {}
    for slot, data in example.inputs.items():
        for axis, length in enumerate(data.shape):
            if length > 1:
                names.setdefault(length, f"entries along axis {axis} of {slot}")
    attrs = [recipe.attrs for recipe in recipes if recipe.inputs.keys() == example.inputs.keys()]

    def outline(point: Point) -> Outline:
        shapes = {
            slot: tuple(point[names[length]] if length in names else length for length in data.shape)
            for slot, data in example.inputs.items()
        }
        return Outline(
            shapes, point["attrs"], {slot: data.dtype for slot, data in example.inputs.items() if data.dtype}
        )

    makers = {slot: _at_any_shape(slot, data) for recipe in recipes[::-1] for slot, data in recipe.inputs.items()}
    return Space(
        tuple(Size(name, length, few=min(length, 3)) for length, name in names.items()),
        {"attrs": tuple(each for number, each in enumerate(attrs) if each not in attrs[:number])},
        outline,
        {"example": lambda shapes, _: dict.fromkeys(shapes, bell()) | makers | {UPSTREAM: signed(0.5, 1)}},
    )


def _at_any_shape(slot: str, data: Data) -> Make:
    def make(draw: Draw) -> Array:
        try:
            return data.make(draw).reshape(draw.shape)
        except (ValueError, IndexError):
            raise InvalidInput(f"The op's own values for {slot} do not fit the shape {list(draw.shape)}.") from None

    return make
