"""The spaces of matmul, mul and fc, and the values of every op that multiplies."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...tensors.specs import Shape
from .lengths import BATCHES, HUGE_COLUMNS, HUGE_ROWS, SUMMED, TILED
from .space import BOTH, UPSTREAM, Design, Make, Outline, Point, Size, Space, in_float32, without_ones
from .values import bell, between, exact_terms, power_of_two, signed, times

Shapes = Mapping[str, Shape]
Terms = Callable[[Shapes, Any], tuple[int, int]]
"""Gives the number of terms in a forward sum, and in the longest sum of either direction."""

_SIZES = (
    Size("terms", 67, SUMMED, aligned=64, few=5, long=4104, paired=(64,)),
    Size("rows", 19, TILED, aligned=16, few=3, long=1031, paired=(1,)),
    Size("columns", 21, (*TILED, 151936), aligned=16, few=3, long=1032, paired=(1,)),
)
_BATCHES = Size("batches", 1, paired=(3,), most=2**17)
_SCENES: dict[str, Point] = {
    "decode": {"rows": 1, "terms": 4096, "columns": 136},
    "decode_ragged": {"rows": 1, "terms": 4099, "columns": 131},
    "decode_4": {"rows": 4, "terms": 1024, "columns": 520},
    "tiles": {"rows": 256, "terms": 256, "columns": 384},
    "ragged_tiles": {"rows": 257, "terms": 263, "columns": 391},
    # Tiles are taken in groups of 8 rows, and the last group is short.
    "tile_groups": {"rows": 1281, "terms": 24, "columns": 392},
    # 143 tiles of 128×128: more than a card has multiprocessors, so a persistent kernel takes a second wave.
    "waves": {"rows": 1537, "terms": 8, "columns": 1288},
}
_PATHS: dict[str, Point] = {"one_row": {"rows": 1}, "one_column": {"columns": 1}}
_STACKED = ({"rows": 9, "terms": 40, "columns": 24}, {"batches": 3, "rows": 5, "terms": 16, "columns": 8})
_BATCHED = {"rows": 320, "terms": 2048, "columns": 64}
_HUGE = {"rows": HUGE_ROWS, "terms": HUGE_COLUMNS, "columns": 8}


def product_designs(left: str, right: str, count_terms: Terms) -> dict[str, Design]:
    """Takes the two factors' slots, and gives designs whose products are near 1, so that an activation bends there."""

    def design(fill: Callable[[int, int], tuple[Make, Make, Make]], addend: Make) -> Design:
        def by_slot(shapes: Shapes, attrs: Any) -> dict[str, Make]:
            first, second, upstream = fill(*count_terms(shapes, attrs))
            makers = dict.fromkeys(shapes, addend) | {left: first, right: second, UPSTREAM: upstream}
            if getattr(attrs, "fuse_activation", "") == "sqrt":
                return {slot: _positive(make) for slot, make in makers.items()}
            return makers

        return by_slot

    def exact(terms: int, longest: int) -> tuple[Make, Make, Make]:
        # As large as leaves every sum exact in float32, and within float16.
        largest = 15 if longest <= 2**12 else 7 if longest <= 2**15 else 3
        integers = exact_terms(largest, factors=2)
        return times(integers, 1 / power_of_two(largest**2 * math.isqrt(terms) / 2)), integers, integers

    def normal(terms: int, _: int) -> tuple[Make, Make, Make]:
        return bell(), bell(1 / power_of_two(math.isqrt(terms))), signed(0.5, 1)

    def positive(terms: int, longest: int) -> tuple[Make, Make, Make]:
        root, half = power_of_two(math.isqrt(terms)), between(0.5, 1)
        return times(half, 1 / root), times(half, 1 / root), times(half, 1 / power_of_two(longest / 1024))

    def small(*_: int) -> tuple[Make, Make, Make]:
        """In float16 each product is below the smallest value, and their sum is not."""
        tiny = times(between(1, 1.375), 2.0**-40, 2.0**-13)
        return tiny, tiny, between(0.5, 1)

    addend = times(exact_terms(8, axes=()), 1 / 8)
    return {
        "marked": design(exact, addend),
        "normal": design(normal, bell()),
        "positive": design(positive, between(0.5, 1)),
        "small": design(small, times(between(1, 2), 2.0**-80, 2.0**-23)),
    }


def _positive(make: Make) -> Make:
    return lambda draw: np.abs(make(draw))


def _space(left: str, right: str, plan: Callable[..., Any], outline: Callable[[Point], Outline], **rest: Any) -> Space:
    def count_terms(shapes: Shapes, attrs: Any) -> tuple[int, int]:
        product = plan(shapes[left], shapes[right], attrs)
        return product.k, max(product.k, math.prod(product.batch) * max(product.m, product.n))

    designs = product_designs(left, right, count_terms)
    sizes = (*_SIZES, _BATCHES)
    plain = Space(
        sizes, {}, outline, designs, scenes=_SCENES, paths=_PATHS, stacked=_STACKED, batched=_BATCHED, huge=_HUGE
    )
    return replace(plain, **rest)


def _matmul_outline(point: Point) -> Outline:
    m, k, n = point["rows"], point["terms"], point["columns"]
    batch = without_ones(point["batches"], point["heads"])
    x: Shape = (k, m) if point["transpose_X"] else (m, k)
    y: Shape = (n, k) if point["transpose_Y"] else (k, n)
    ones = (1,) * len(batch)
    x, y = {
        "none": (batch + x, batch + y),
        "y": (batch + x, y),
        "x": (ones + x, batch + y),
        "y_by_heads": (batch + x, batch[:-1] + ones[:1] + y),
        "y_vector": (batch + x, (k,)),
        "x_vector": ((k,), batch + y),
    }[point["shared"]]
    attrs = {name: point[name] for name in ("transpose_X", "transpose_Y", "alpha", "force_fp32_output")}
    return Outline({"X": x, "Y": y}, attrs, in_float32(point, "Y"))


def matmul_space(plan: Callable[..., Any]) -> Space:
    options = {
        "transpose_X": BOTH,
        "transpose_Y": BOTH,
        "shared": ("none", "y", "x", "y_by_heads", "y_vector", "x_vector"),
        "alpha": (1, 0.3),
        "force_fp32_output": BOTH,
        "float32_weights": BOTH,
    }
    sizes = (*_SIZES, replace(_BATCHES, checked=BATCHES), Size("heads", 1, paired=(2,), most=2**17))
    rare = ("alpha", "force_fp32_output", "float32_weights")
    scenes = {**_SCENES, "lm_head": {"rows": 2, "terms": 16, "columns": 50257, "transpose_Y": True}}
    fields = {"sizes": sizes, "options": options, "rare": rare, "scenes": scenes}
    return _space("X", "Y", plan, _matmul_outline, **fields, stacked=(*_STACKED, _STACKED[-1] | {"heads": 2}))


def _token_axes(point: Point) -> Shape:
    return (*without_ones(point["batches"]), point["rows"])


def mul_space(plan: Callable[..., Any]) -> Space:
    def outline(point: Point) -> Outline:
        tokens, terms = _token_axes(point), (2, point["terms"]) if point["two_term_axes"] else (point["terms"],)
        attrs = {"x_num_col_dims": len(tokens), "y_num_col_dims": len(terms)}
        return Outline({"X": tokens + terms, "Y": (*terms, point["columns"])}, attrs, in_float32(point, "Y"))

    return _space("X", "Y", plan, outline, options={"two_term_axes": BOTH, "float32_weights": BOTH})


def fc_space(plan: Callable[..., Any], activations: tuple[str, ...]) -> Space:
    def outline(point: Point) -> Outline:
        tokens, k, n = _token_axes(point), point["terms"], point["columns"]
        weights: dict[str, Shape] = {"W": (k, n)}
        if point["bias"] != "none":
            weights["Bias"] = (n,) if point["bias"] == "vector" else (1, n)
        attrs = {name: point[name] for name in ("activation_type", "force_fp32_output")}
        shapes = {"Input": (*tokens, k), **weights}
        return Outline(shapes, attrs | {"in_num_col_dims": len(tokens)}, in_float32(point, *weights))

    options: dict[str, tuple[Any, ...]] = {"bias": ("vector", "none", "row"), "activation_type": activations}
    rare: dict[str, tuple[Any, ...]] = {"force_fp32_output": BOTH, "float32_weights": BOTH}
    return _space("Input", "W", plan, outline, options=options | rare, rare=tuple(rare))
