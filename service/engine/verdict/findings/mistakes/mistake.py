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


def rounded_to(values: Array | float, target: FloatFormat) -> Array:
    return round_nearest_even(np.asarray(values), target).astype(np.float64)
