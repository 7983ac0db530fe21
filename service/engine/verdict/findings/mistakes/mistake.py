"""What a known mistake is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....floats.formats import BFLOAT16, FLOAT16, Array, FloatFormat
from ....floats.rounding import round_nearest_even
from ....ops.base import Op
from ...report import FindingKind

HALVES = (BFLOAT16, FLOAT16)
_TILES = (4, 8, 16, 32, 64, 128, 256, 512, 1024)


@dataclass(frozen=True)
class Mistake:
    """The case as a mistaken kernel computes it: with other attributes, other inputs or another formula."""

    phrase: str
    """Follows "The output matches"."""
    kind: FindingKind = "wrong_variant"
    cause: str | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)
    tensors: Mapping[str, Array] = field(default_factory=dict)
    op: Op[Any] | None = None


def whole_tiles(length: int) -> list[int]:
    """Gives the lengths that are left where a loop ends at the last whole vector, warp or block."""
    return sorted({length // tile * tile for tile in _TILES} - {0, length}, reverse=True)


def padded_lengths(length: int) -> list[int]:
    """Gives those that a length is padded to."""
    lengths = {-(-length // tile) * tile for tile in (*_TILES, 1 << (length - 1).bit_length())}
    return sorted(each for each in lengths if length < each <= 2 * length)


def rounded_to(values: Array | float, target: FloatFormat) -> Array:
    return round_nearest_even(np.asarray(values), target).astype(np.float64)
