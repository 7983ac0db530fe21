"""Kernels that multiply Q or K by the scale, and round that to 16 bits, before they take the product.

That rounding depends on the input alone. So it is replayed, where a bound on it would hide many faults.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...floats.formats import FLOAT32, Array
from ...floats.rounding import round_nearest_even
from .heads import UPSTREAM, Heads
from .sums import Factors

LOSSY_FORM = "a Q or K that is scaled and rounded to 16 bits before the product, which errs with the size of the scores"
_LOG2_E = 1 / math.log(2)
_NUDGES = (1 - 4 * FLOAT32.unit_roundoff, 1 + 4 * FLOAT32.unit_roundoff)
"""The constant and the product are float32 first, which may tip a tie either way."""


def prescaled(heads: Heads) -> Iterator[tuple[Factors | None, Factors | None]]:
    """Yields the factors of the forward and of the backward pass of each such kernel. None is the exact ones."""
    q, k = heads.values("Q"), heads.values("K")
    of_q = [Factors(each, k) for each in _scaled(heads, q)]
    of_k = [Factors(q, each) for each in _scaled(heads, k)]
    for factors in (*of_q, *of_k):
        yield factors, factors
    # The two passes are kernels of their own, and need not agree.
    for factors in (*of_q, *of_k) if UPSTREAM in heads.tensors else ():
        yield from ((None, factors), (factors, None))
    yield from zip(of_q, of_k, strict=False) if UPSTREAM in heads.tensors else ()


def _scaled(heads: Heads, values: Array) -> list[Array]:
    """Gives the distinct results of scaling and rounding, each with any factor besides the scale taken out again."""
    scale, found = heads.scale, [values * heads.scale]
    narrow_scale = float(round_nearest_even(np.asarray(scale), heads.stage))
    for constant, rest in ((scale, 1), (narrow_scale, 1), (scale * _LOG2_E, 1 / _LOG2_E)):
        for nudge in (1, *_NUDGES):
            rounded = round_nearest_even(values * (constant * nudge), heads.stage).astype(np.float64) * rest
            if np.isfinite(rounded).all() and not any(np.array_equal(rounded, each) for each in found):
                found.append(rounded)
    return found[1:]
