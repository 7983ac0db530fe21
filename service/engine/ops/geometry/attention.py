"""The shapes of attention, and which keys each query sees."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ....errors import InvalidInput
from ...floats.formats import Array
from ...tensors.specs import Shape
from .axes import broadcast


class Sizes(NamedTuple):
    batches: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    width: int
    value_width: int

    @property
    def group(self) -> int:
        """Gives how many query heads share a head of K and V."""
        return self.heads // self.kv_heads

    @property
    def scores(self) -> Shape:
        return self.batches, self.heads, self.queries, self.keys


def sizes_of(shapes: Mapping[str, Shape]) -> Sizes:
    """Takes the shapes of Q, K, V and perhaps Mask, and gives their sizes. Raises InvalidInput if they do not fit."""
    for slot in ("Q", "K", "V"):
        if len(shapes[slot]) != 4 or 0 in shapes[slot][1::2]:
            raise InvalidInput(
                f"{slot} must be [batch, heads, length, width], with at least one head and one column, but is "
                f"{list(shapes[slot])}."
            )
    q, k, v = shapes["Q"], shapes["K"], shapes["V"]
    if (k[0], k[3]) != (q[0], q[3]):
        raise InvalidInput(f"K {list(k)} must have the batch and the width of Q {list(q)}.")
    if v[:3] != k[:3]:
        raise InvalidInput(f"V {list(v)} must have the batch, the heads and the length of K {list(k)}.")
    if q[1] % k[1]:
        raise InvalidInput(
            f"The {q[1]} heads of Q are no multiple of the {k[1]} of K. The axes are [batch, heads, length, width]."
        )
    if not k[2]:
        raise InvalidInput(f"K {list(k)} has no key.")
    sizes = Sizes(q[0], q[1], k[1], q[2], k[2], q[3], v[3])
    if "Mask" in shapes and broadcast(shapes["Mask"], sizes.scores) != sizes.scores:
        raise InvalidInput(f"Mask {list(shapes['Mask'])} does not broadcast to the scores, {list(sizes.scores)}.")
    return sizes


def scale_of(attrs: Any, width: int) -> float:
    return float(1 / math.sqrt(width) if attrs.scale is None else attrs.scale)


@dataclass(frozen=True)
class Band:
    """Query i sees the keys from `i + lowest` to `i + highest`, of those that there are."""

    lowest: int
    highest: int
    keys: int

    @classmethod
    def of(cls, attrs: Any, queries: int, keys: int) -> "Band":
        diagonal = {"none": keys, "top_left": 0, "bottom_right": keys - queries}[attrs.causal]
        return cls(diagonal - attrs.window + 1 if attrs.window else -queries - keys, diagonal, keys)

    def ends(self, queries: Array) -> tuple[Array, Array]:
        """Takes the numbers of queries, and gives each one's first key, and the one after its last."""
        return np.clip(queries + self.lowest, 0, self.keys), np.clip(queries + self.highest + 1, 0, self.keys)

    def sees(self, queries: Array, keys: Array) -> Array:
        """Takes the numbers of queries and of keys, and gives a mask with a row for each query."""
        first, end = self.ends(queries)
        return np.asarray((keys >= first[:, None]) & (keys < end[:, None]))
