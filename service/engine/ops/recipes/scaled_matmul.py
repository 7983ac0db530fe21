"""The recipes of scaled_matmul. Its space adds sizes and layouts."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...floats.formats import FORMATS, Array
from ..spaces.narrow import PAIRS, RARE_PAIRS, scaled_matmul_outline
from ..spaces.narrow_values import PRODUCT_DESIGNS, PROMOTION, any_element, bell_elements, both, scaled, swallowed
from ..spaces.space import Design
from .dequantize import outlined
from .designed import with_inputs
from .generators import Draw
from .recipe import EVERY_DTYPE, Recipe


def _one_in_each_row(draw: Draw) -> Array:
    rows, terms = draw.shape
    return np.asarray(np.arange(terms) == np.arange(rows)[:, None] * 37 % terms, np.float64)


def _subnormal(draw: Draw) -> Array:
    return draw.uniform(-1, 1) * FORMATS[draw.dtype].smallest_normal


def _largest(draw: Draw) -> Array:
    return draw.uniform(0.7, 1) * FORMATS[draw.dtype].largest


_DESIGNS: dict[str, tuple[str, Design]] = {
    "normal": ("Bell-shaped values, as a model has them.", PRODUCT_DESIGNS["normal"]),
    "exact": ("Small integers and powers of two, so that every sum is exact.", PRODUCT_DESIGNS["marked"]),
    "positive": ("Long sums of one sign, in which a 16-bit accumulator stalls.", PRODUCT_DESIGNS["positive"]),
    "elements": (
        "Each result is one element, so that a misread format shows.",
        scaled({"X": any_element, "Y": _one_in_each_row}, 2.0**-1, are_powers=True),
    ),
    "subnormals": ("All of X is subnormal.", scaled({"X": _subnormal, "Y": bell_elements}, 2.0**-1)),
    "largest": (
        "The unscaled sums overflow float16, and the two scales underflow it.",
        scaled(both(_largest), 2.0**-13),
    ),
    "short_sums": (
        "Each run of 128 terms has small ones that 13 fraction bits lose.",
        scaled({"X": swallowed(1, True, PROMOTION), "Y": swallowed(1, False, PROMOTION)}, 2.0**-4, are_powers=True),
    ),
    "unpromoted": (
        "One large term and then tiny ones, which a short sum loses unless it moves on to float32.",
        scaled(both(swallowed(1 / 4, False, None)), 2.0**-4, are_powers=True, spread=3),
    ),
}


def scaled_matmul_recipes() -> Iterator[Recipe]:
    for dtype in EVERY_DTYPE:
        yield from _recipes_of(dtype)


def _recipes_of(dtype: str) -> Iterator[Recipe]:
    def recipe(scheme: str, values: str, terms: int = 256, rows: int = 16, columns: int = 16, **more: bool) -> Recipe:
        point = {"scheme": scheme, "rows": rows, "columns": columns, "terms": terms, "dtype": dtype, **more}
        return outlined(f"{scheme}_{values}", *_DESIGNS[values], scaled_matmul_outline(point))

    yield replace(recipe("row", "normal", 64), name="basic", suite="smoke")
    for name, (left, _) in PAIRS.items():
        yield from (recipe(name, values) for values in ("normal", "exact", "elements", "subnormals", "largest"))
        yield recipe(name, "positive", 4096)
        with_bias = recipe(name, "normal", bias=True) if left.elements.bits == 8 else recipe(name, "exact", bias=True)
        yield replace(with_bias, name=f"{name}_bias", description="A bias, which no scale multiplies.")
        plain = recipe(name, "normal")
        spoilt = "X" if left.elements.nans != "none" else "ScaleX"
        with_nan = plain.inputs[spoilt].with_values([math.nan], math.prod(plain.inputs[spoilt].shape) - 3)
        nan = replace(plain, name=f"{name}_nan", description="A NaN must reach its row of the result, and no other.")
        yield with_inputs(nan, **{spoilt: with_nan})
        if left.elements.bits == 8:
            yield recipe(name, "short_sums", 1024)
    yield from (recipe(name, "unpromoted", 4096) for name in ("row", "tensor"))
    for name in RARE_PAIRS:
        yield from (recipe(name, values) for values in ("normal", "elements"))
    for name in ("row", "block", "nvfp4"):
        large = recipe(name, "normal", 4096, 128, 1024)
        yield replace(large, name=f"{name}_large", description="A layer of a model.", suite="full")
