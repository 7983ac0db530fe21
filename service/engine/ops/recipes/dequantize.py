"""The recipes of dequantize. Its space adds sizes and layouts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...floats.formats import E4M3FN
from ...floats.scaling import SCALINGS
from ..attributes import Attributes
from ..spaces.narrow import RARE_SCHEMES, SCHEMES, dequantize_outline
from ..spaces.narrow_values import DEQUANTIZE_DESIGNS
from ..spaces.space import Design, Outline
from .designed import designed, with_inputs
from .generators import given
from .recipe import EVERY_DTYPE, Recipe

_DESCRIPTIONS = {
    "every_element": "Every finite element, under scales that differ from block to block.",
    "powers_of_two": "Scales that are powers of two, so that nearly every result is exact.",
    "small_scales": "Scales that float16 would lose.",
}


def outlined(name: str, description: str, design: Design, outline: Outline) -> Recipe:
    """Gives the recipe of an outline whose `out_dtype` is its case's dtype."""
    recipe = designed(name, description, design, outline.shapes, Attributes(), outline.dtypes)
    return replace(recipe, attrs=outline.attrs, dtypes=(outline.attrs["out_dtype"],))


def dequantize_recipes() -> Iterator[Recipe]:
    for dtype in EVERY_DTYPE:
        yield from _recipes_of(dtype)


def _recipes_of(dtype: str) -> Iterator[Recipe]:
    def recipe(scheme: str, values: str = "every_element", rows: int = 8, columns: int = 256) -> Recipe:
        outline = dequantize_outline({"scheme": scheme, "rows": rows, "columns": columns, "dtype": dtype})
        return outlined(f"{scheme}_{values}", _DESCRIPTIONS[values], DEQUANTIZE_DESIGNS[values], outline)

    yield replace(recipe("row", rows=7, columns=64), name="basic", suite="smoke")
    for name in SCHEMES:
        yield from (recipe(name, values, 130 if name == "block" else 8) for values in DEQUANTIZE_DESIGNS)
    for name, scheme in (SCHEMES | RARE_SCHEMES).items():
        patterns = np.resize(np.arange(2**scheme.elements.bits, dtype=np.uint8), (8, 256)).view(scheme.elements.dtype)
        every = replace(recipe(name), name=f"{name}_patterns", description="Every pattern, NaN and infinity too.")
        yield with_inputs(every, X=given(patterns).stored_as(scheme.elements.name))
    for name in ("mxfp8", "mxfp4", "nvfp4"):
        stored = SCALINGS[SCHEMES[name].scaling].scale_format
        plain = recipe(name, rows=8 if stored is E4M3FN else 32)
        scales = np.arange(2**stored.code_bits, dtype=np.uint8).view(stored.dtype).reshape(plain.inputs["Scale"].shape)
        every = replace(plain, name=f"{name}_scales", description="Every pattern of the scale, its least and NaN too.")
        yield with_inputs(every, Scale=given(scales).stored_as(stored.name))
