"""The named cases of attention."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...floats.formats import Array
from ..recipes.designed import designed, with_inputs
from ..recipes.generators import NON_FINITE, Data, Draw, constant, normal
from ..recipes.recipe import FORWARD, GRADIENT, HALVES, Recipe
from ..spaces.attention_values import DESIGNS, cliff, offset
from ..spaces.space import Design
from .attributes import AttentionAttributes

_TOP, _BOTTOM = {"causal": "top_left"}, {"causal": "bottom_right"}
_FAMILIES = {
    "marked": "Each query asks for a key at, or just past, an edge",
    "readout": "Out and dV read the probabilities out",
    "uniform": "Out counts the keys that are seen",
    "rising": "The maximum rises or falls from tile to tile",
    "cliff": "What is hidden scores far above what is seen",
    "gradient": "dQ and dK read dS out",
}
_SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "plain": ("521 keys", {"queries": 70, "keys": 521}),
    "causal": ("causal, in grouped heads", {"queries": 161, "keys": 161, "heads": 4, "kv_heads": 2, "attrs": _TOP}),
    "window": ("in a window", {"queries": 67, "keys": 400, "attrs": _BOTTOM | {"window": 150, "scale": 0.1}}),
    "mask": ("under a mask", {"queries": 48, "keys": 300, "width": 128, "mask": (48, 300)}),
    "softcap": ("with a softcap", {"queries": 48, "keys": 200, "attrs": _BOTTOM | {"softcap": 30}}),
}


def _case(
    name: str,
    description: str,
    design: str | Design,
    queries: int,
    keys: int,
    *,
    batches: int = 1,
    heads: int = 1,
    kv_heads: int = 1,
    width: int = 64,
    mask: tuple[int, ...] | None = None,
    attrs: dict[str, Any] | None = None,
    **fields: Any,
) -> Recipe:
    of_keys = (batches, kv_heads, keys, width)
    shapes = {"Q": (batches, heads, queries, width), "K": of_keys, "V": of_keys} | ({"Mask": mask} if mask else {})
    chosen = DESIGNS[design] if isinstance(design, str) else design
    return designed(name, description, chosen, shapes, AttentionAttributes(**attrs or {}), **fields)


def attention_recipes() -> Iterator[Recipe]:
    yield _case("basic", "Two heads of 19 queries and keys.", "normal", 19, 19, heads=2, kv_heads=2, suite="smoke")
    every_option = _BOTTOM | {"window": 4, "softcap": 2, "scale": 0.7}
    small: dict[str, Any] = {
        "heads": 2,
        "width": 4,
        "mask": (3, 6),
        "attrs": every_option,
        "stored": {"Mask": "float32"},
    }
    yield _case("every_option", "Every option at once, on a few columns.", "normal", 3, 6, **small)
    for shape, (words, sizes) in _SHAPES.items():
        for family, purpose in _FAMILIES.items():
            yield _case(f"{shape}_{family}", f"{purpose}: {words}.", family, **sizes, dtypes=HALVES)
    yield from _of_precision()
    yield from _of_masks()
    yield from _of_decoding()
    yield from _of_special_values()
    full: dict[str, Any] = {"heads": 4, "attrs": _TOP, "suite": "full"}
    yield _case("sequence_2048", "2,048 tokens in four query heads of 128.", "marked", 2048, 2048, width=128, **full)
    yield _case("sequence_8193", "8,193 tokens.", "marked", 8193, 8193, attrs=_TOP, suite="full", dtypes=HALVES)


def _of_precision() -> Iterator[Recipe]:
    yield _case("rounding", "Enough rows to show a biased rounding or a scale error.", "readout", 256, 256)
    yield _case("offset", "Scores near 128 overflow exp, and lose too much in 16 bits.", "offset", 40, 200)
    description = "Lanes past the last key score 0, far above rows near -128."
    for keys in (40, 96, 192):
        yield _case(f"offset_{keys}", description, "offset", 16, keys, dtypes=HALVES)
        yield _case(f"offset_{keys}_mask", description, "offset", 16, keys, mask=(16, keys), dtypes=HALVES)
    description = "Scores of a hundred times the softcap overflow a tanh that is made of exp."
    yield replace(_case("saturated", description, offset(4096), 16, 70, directions=FORWARD), attrs={"softcap": 30})
    description = "Scores near 4,096 lose too much in 16 bits, and so does their LSE."
    yield _case("far_offset", description, offset(4096), 40, 200, directions=FORWARD)
    description = "Products of 131,072 overflow float16 before they are scaled."
    yield _case("large_products", description, offset(16384), 8, 70, directions=FORWARD, dtypes=HALVES)
    yield _case("stall_keys", "A 16-bit sum over 8,193 keys stalls.", "stall", 8, 8193, dtypes=HALVES)
    description = "A 16-bit sum over 8,193 queries stalls."
    yield _case("stall_queries", description, "stall", 8193, 16, directions=GRADIENT, dtypes=HALVES)
    description = "A 16-bit sum over 64 query heads stalls."
    heads = _case("stall_heads", description, "uniform", 4, 16, heads=64, directions=GRADIENT, dtypes=HALVES)
    yield replace(heads, upstream=Data((), _one_large_head))
    description = "One key and 131,072 queries: dV counts them, unless it is summed in 16 bits."
    counted = _case("one_key", description, "normal", 2**17, 1, width=8, directions=GRADIENT, grad=("V",))
    yield replace(counted, upstream=constant((), 1), dtypes=("bfloat16",))


def _one_large_head(draw: Draw) -> Array:
    values = draw.uniform(0.75, 0.9) * draw.format.unit_roundoff
    values[:, 0, :, 0::2] = values[:, -1, :, 1::2] = 1
    return values * 64


def _of_masks() -> Iterator[Recipe]:
    description = "Seen scores of -131,072 lose against a finite mask value."
    forward: dict[str, Any] = {"directions": FORWARD}
    yield _case("deep_cliff", description, cliff(2**17), 70, 70, attrs=_TOP, dtypes=HALVES, **forward)
    yield _case("deep_cliff_mask", description, cliff(2**17), 8, 70, mask=(1, 70), dtypes=HALVES, **forward)
    description = "An additive mask is added after the scale and the softcap."
    capped = {"softcap": 2, "scale": 0.3}
    yield _case("bias", description, "readout", 40, 131, mask=(40, 131), attrs=capped, stored={"Mask": "float32"})
    description = "A float32 bias of hundreds, as ALiBi's, loses too much in 16 bits."
    sloped = _case("sloped_bias", description, "readout", 8, 1031, heads=2)
    yield with_inputs(sloped, Mask=Data((2, 1, 1031), _slopes, "float32"))
    lowest = _case("lowest_bias", "A mask of the lowest finite value hides as -inf does.", "readout", 40, 200)
    yield with_inputs(lowest, Mask=Data((40, 200), _lowest_before_the_diagonal, "float32"))
    late = _case("late_key", "The first 512 keys are hidden, and their tiles give no NaN.", "marked", 9, 520)
    yield with_inputs(late, Mask=Data((1, 520), lambda _: np.arange(520) >= 512))
    description = "Rows that see no key are zeros or NaN, never a mean of V."
    yield _case("empty_rows", description, "marked", 150, 140, attrs=_BOTTOM)
    masked = _case("masked_rows", description, "marked", 40, 70)
    yield with_inputs(masked, Mask=Data((40, 70), _with_masked_rows))
    yield with_inputs(replace(masked, name="masked_rows_additive"), Mask=Data((40, 70), _with_masked_rows, "float32"))
    yield _case("tall", "Queries past the last key see them all.", "marked", 200, 70, attrs=_TOP)
    yield _case("wide", "Keys past the last query get no gradient.", "marked", 70, 200, attrs=_TOP)
    one: dict[str, Any] = {"attrs": _TOP | {"window": 1}, "grad": ("V",)}
    yield _case("window_1", "A window of one key copies V.", "marked", 70, 70, **one)


def _slopes(draw: Draw) -> Array:
    return np.asarray(np.arange(draw.shape[2]) * np.array([0.3, 0.07])[:, None, None])


def _lowest_before_the_diagonal(draw: Draw) -> Array:
    row, key = np.indices(draw.shape)
    return np.where(key < 4 * row, -draw.format.largest, 0)


def _with_masked_rows(draw: Draw) -> Array:
    is_seen = (draw.uniform() < 0.8) & (draw.row_numbers() % 16 != 5)
    return is_seen if draw.dtype == "bool" else np.where(is_seen, 0, -math.inf)


def _of_decoding() -> Iterator[Recipe]:
    step: dict[str, Any] = {"heads": 32, "attrs": _BOTTOM, "directions": FORWARD, "dtypes": HALVES}
    for family in ("marked", "uniform", "rising"):
        for keys in (4099, 32768):
            yield _case(f"decode_{keys}_{family}", f"{_FAMILIES[family]}: one query.", family, 1, keys, **step)
    yield _case("decode_32768_stall", "A 16-bit sum over the splits of the keys stalls.", "stall", 1, 32768, **step)
    yield _case("decode_16385", "One key past 16,384, in heads of 128.", "marked", 1, 16385, width=128, **step)
    description = "The kernel for long contexts finds each batch and head."
    yield _case("decode_batches", description, "marked", 1, 8200, batches=2, kv_heads=2, **step)
    yield _case("decode_65537", "More keys than 16 bits count.", "marked", 1, 65537, width=32, **step)
    yield _case("decode_width_256", "One query in heads of 256.", "marked", 1, 1031, width=256, **step)


def _of_special_values() -> Iterator[Recipe]:
    description = "A NaN or an infinity in a query spoils its own row alone."
    spoilt = _case("non_finite", description, "normal", 40, 70, directions=FORWARD)
    yield with_inputs(spoilt, Q=normal((1, 1, 40, 64)).with_values(NON_FINITE, 401))
    for slot in "KV":
        description = f"A NaN in {slot} reaches every row that sees it, and no other head."
        of_key = _case(f"nan_in_{slot.lower()}", description, "normal", 9, 70, heads=3, kv_heads=3, directions=FORWARD)
        yield with_inputs(of_key, **{slot: normal((1, 3, 70, 64)).with_values([math.nan], 2 * 70 * 64 + 999)})
    description = "A NaN or an infinity upstream must arrive: loss scaling looks for it."
    upstream = _case("non_finite_upstream", description, "normal", 9, 19, heads=8, kv_heads=8, directions=GRADIENT)
    yield replace(upstream, upstream=normal(()).with_values(NON_FINITE, 1201))
