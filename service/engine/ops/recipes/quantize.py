"""The recipes of quantize. Its space adds sizes and layouts."""

import math
from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from ...floats.formats import FLOAT16, Array, FloatFormat
from ...floats.scaling import SCALE_RULES
from ..spaces.narrow import RARE_SCHEMES, SCHEMES, quantize_outline
from ..spaces.narrow_values import QUANTIZE_DESIGNS, powers_of_two
from .designed import with_inputs
from .generators import Data, Draw, constant
from .recipe import WIDE_RANGE, Recipe

_DESCRIPTIONS = {
    "uneven": "Blocks of different sizes, whose largest values have either sign.",
    "ties": "Quotients on and beside every tie, the subnormal ones too.",
    "zero_blocks": "Blocks of zeros, which must not become NaN.",
    "outliers": "One large value leaves its block subnormal, and drives other scales to their least.",
    "large": "Values up to the largest of the dtype.",
    "small": "Tiny values, whose scales or their reciprocals leave float16's range.",
}


def _recipe(scheme: str, values: str, rows: int = 12, columns: int = 256, **point: str) -> Recipe:
    outline = quantize_outline({"scheme": scheme, "rows": rows, "columns": columns, **point})
    make = QUANTIZE_DESIGNS[values](outline.shapes, SimpleNamespace(**outline.attrs))["X"]
    return Recipe(f"{scheme}_{values}", _DESCRIPTIONS[values], {"X": Data((rows, columns), make)}, outline.attrs)


def _at_the_rules_edges(elements: FloatFormat, rule: str) -> Data:
    """Gives blocks of 32 whose largest magnitudes lie on and beside the places where some rule takes the next scale."""
    edges = np.array([1, elements.largest / 2**elements.max_exponent, 2 - elements.unit_roundoff, 2])

    def make(draw: Draw) -> Array:
        # One step of float32 is too close to call for the rule that divides.
        step = max(2 * draw.format.unit_roundoff, 2.0**-10 if rule == "rceil" else 0)
        peaks = np.concatenate([edges[:-1], edges[1:] - step, edges[:-1] + step, [1.25]])
        values = draw.uniform(-0.99, 0.99).reshape(-1, 32)
        blocks = np.arange(len(values))
        values[blocks, blocks % 32] = np.resize(peaks, len(values)) * draw.of(blocks.shape).signs()
        reach = 8 if draw.format is FLOAT16 else 40
        return np.asarray(values.reshape(draw.shape) * powers_of_two(draw, -reach, reach, 1, 32))

    return Data((16, 256), make)


def quantize_recipes() -> Iterator[Recipe]:
    yield replace(_recipe("row", "uneven", 7, 64), name="basic", suite="smoke")
    for name, scheme in SCHEMES.items():
        yield from (_recipe(name, values, 130 if name == "block" else 12) for values in QUANTIZE_DESIGNS)
        plain = _recipe(name, "uneven")
        x = plain.inputs["X"]
        description = "A NaN must show in its element or in its block's scale."
        yield with_inputs(
            replace(plain, name=f"{name}_nan", description=description), X=x.with_values([math.nan], 1001)
        )
        if scheme.scaling in ("tensor", "nvfp4"):
            zeros = replace(plain, name=f"{name}_zeros", description="Nothing but zeros, which must not become NaN.")
            yield with_inputs(zeros, X=constant(x.shape, 0))
        else:
            beside = replace(plain, name=f"{name}_infinity", description="An infinity must spoil no other block.")
            yield with_inputs(beside, X=x.with_values([math.inf], x.shape[0] * x.shape[1] - 3))
    for name in RARE_SCHEMES:
        yield from (_recipe(name, values) for values in ("uneven", "ties"))
    for name, scheme in (SCHEMES | RARE_SCHEMES).items():
        for rule in SCALE_RULES if scheme.scaling == "mx" else ():
            description = f"Largest values at which the rule {rule} parts from the others."
            edges = replace(_recipe(name, "uneven", scale_rule=rule), name=f"{name}_{rule}", description=description)
            yield with_inputs(edges, X=_at_the_rules_edges(scheme.elements, rule))
    for name in ("mxfp8", "mxfp4"):
        plain = _recipe(name, "uneven")
        description = "Blocks so small that their scale stops at 2^-127."
        tiny = replace(plain, name=f"{name}_least_scale", description=description, dtypes=WIDE_RANGE)
        yield with_inputs(tiny, X=plain.inputs["X"].changed(lambda values, _: values * 2.0**-124))
