"""attention: softmax(scale * Q K^T + Mask) V, with grouped heads, causal rules, windows and a softcap."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...floats.formats import FLOAT32, Array, format_of
from ...intervals.formula import Operands
from ...intervals.interval import Interval
from ..base import Op, Rows, Shapes, Slot
from ..geometry.attention import sizes_of
from ..recipes.recipe import Recipe
from ..spaces.attention import attention_space
from ..spaces.space import Space
from .attributes import AttentionAttributes
from .heads import FEWEST_ROWS, TILE_SCORES, Heads
from .intervals import attention_interval
from .prescaling import LOSSY_FORM
from .recipes import attention_recipes

_STEPS_PER_SCORE = 8
"""For each column of Q and V: the products of the reference and of its radii."""
_NO_WEIGHT = 1e4
"""An LSE of this size stands for no key at all: kernels that mask with a finite number give it."""


def heads_of(x: Operands, attrs: AttentionAttributes) -> Heads:
    return Heads.of(x.arrays, attrs, format_of(x.arrays["Q"]) or FLOAT32)


class Attention(Op[AttentionAttributes]):
    name = "attention"
    summary = "softmax(scale * Q K^T + Mask) V, on tensors of [batch, heads, length, width]."
    attributes = AttentionAttributes
    inputs = (
        Slot("Q"),
        Slot("K"),
        Slot("V"),
        Slot("Mask", optional=True, dtypes=("bool", "case", "float32"), has_gradient=False),
    )
    outputs = (Slot("Out"), Slot("LSE", optional=True, dtypes=("float32",)))
    multiplies = True
    open_outputs = ("LSE",)
    varied_inputs = ("Q", "K", "V", "Mask")

    def output_shapes(self, shapes: Shapes, attrs: AttentionAttributes) -> Shapes:
        sizes = sizes_of(shapes)
        return {"Out": (*sizes.scores[:3], sizes.value_width), "LSE": sizes.scores[:3]}

    def rows(self, shapes: Shapes, attrs: AttentionAttributes) -> Rows[AttentionAttributes] | None:
        """A row is a head of K with its query heads, or a batch where the mask allows no less."""
        sizes, mask = sizes_of(shapes), shapes.get("Mask", ())
        mask = (1,) * (4 - len(mask)) + mask
        split = {slot: shapes[slot] for slot in "QKV"} | {"Out": self.output_shapes(shapes, attrs)["Out"]}
        if mask[:2] in ((1, 1), sizes.scores[:2]):
            split |= {"Mask": mask} if mask[:2] != (1, 1) else {}
            heads = sizes.batches * sizes.kv_heads
            return Rows({slot: (heads, s[1] // sizes.kv_heads, *s[2:]) for slot, s in split.items()}, attrs)
        return Rows(split | ({"Mask": mask} if mask[0] > 1 else {}), attrs)

    def forward(self, x: Operands, attrs: AttentionAttributes, slot: str) -> Interval:
        result = attention_interval(heads_of(x, attrs), slot, x.precision)
        return _with_empty_rows(result, x.arrays["LSE"]) if slot == "LSE" and "LSE" in x else result

    def backward(self, x: Operands, attrs: AttentionAttributes, slot: str) -> Interval:
        return attention_interval(heads_of(x, attrs), slot, x.precision)

    def natural_size(self, x: Operands, attrs: AttentionAttributes, slot: str) -> float:
        return 1 if slot == "LSE" else math.inf

    def lossy_form(self, attrs: AttentionAttributes) -> str:
        return LOSSY_FORM

    def steps(self, shapes: Shapes, attrs: AttentionAttributes) -> int:
        sizes = sizes_of(shapes)
        return _STEPS_PER_SCORE * math.prod(sizes.scores) * (sizes.width + sizes.value_width + 16)

    def scratch(self, shapes: Shapes, attrs: AttentionAttributes) -> int:
        sizes = sizes_of(shapes)
        return min(math.prod(sizes.scores), max(TILE_SCORES, max(FEWEST_ROWS, sizes.group) * sizes.keys))

    def space(self) -> Space:
        return attention_space()

    def recipes(self) -> Iterator[Recipe]:
        return attention_recipes()


def _with_empty_rows(lse: Interval, given: Array) -> Interval:
    """A row that sees no key has an LSE of -inf, for which kernels write any value that no real row has."""
    values = given.astype(np.float64).reshape(lse.shape)
    is_free = (lse.high == -np.inf) & ~(np.abs(values) < _NO_WEIGHT)
    if not is_free.any():
        return lse
    low = np.where(is_free, values, lse.low)
    return replace(lse, low=low, high=low if lse.is_point else np.where(is_free, values, lse.high))


OPS = [Attention()]
