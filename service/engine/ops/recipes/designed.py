"""Recipes whose inputs come from a design, which fills all inputs of a case to suit each other."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...tensors.specs import Shape
from ..attributes import Attributes
from ..spaces.space import UPSTREAM, Design
from .generators import Data
from .recipe import Recipe


def designed(
    name: str,
    description: str,
    design: Design,
    shapes: Mapping[str, Shape],
    attrs: Attributes,
    stored: Mapping[str, str] | None = None,
    **fields: Any,
) -> Recipe:
    """Gives the recipe with a design's values at these shapes. `stored` has the dtypes that are not the default."""
    makers = design(shapes, attrs)
    inputs = {slot: Data(shape, makers[slot], (stored or {}).get(slot)) for slot, shape in shapes.items()}
    upstream = Data((), makers[UPSTREAM]) if UPSTREAM in makers else None
    return Recipe(name, description, inputs, attrs.model_dump(exclude_defaults=True), upstream=upstream, **fields)


def with_inputs(recipe: Recipe, **inputs: Data) -> Recipe:
    return replace(recipe, inputs={**recipe.inputs, **inputs})
