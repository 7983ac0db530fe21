"""From the layouts that a recipe names to those of a check's tensors."""

from ...errors import InvalidInput
from ..ops.recipes.recipe import Recipe
from ..tensors.layouts import BROADCASTS, Layout, layout_of
from .case import Signature


def layouts_of(recipe: Recipe, signature: Signature) -> dict[str, Layout] | None:
    """Gives the layout of each input and output, or None if the recipe states nothing about memory."""
    if recipe.layouts is None:
        return None
    names = {slot: "transposed" for slot, data in recipe.inputs.items() if data.is_transposed} | dict(recipe.layouts)
    for slot in signature.outputs:
        if names.get(slot) in BROADCASTS:
            raise InvalidInput(f"The output {slot} cannot be {names[slot]}: its elements would share their memory.")
    specs = {**signature.inputs, **signature.outputs}
    return {slot: layout_of(names.get(slot, "dense"), spec.shape) for slot, spec in specs.items()}
