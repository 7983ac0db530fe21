"""Counts the wrong elements of an output that has plainly failed, with one interval where ranking takes up to nine."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..floats.formats import Array
from ..intervals.formula import Formula
from ..intervals.precision import Precision

PLAIN_FAILURE = 2**12
"""So many elements outside the required interval settle a verdict."""


class Count(NamedTuple):
    """Masks over a batch. What is in neither needs to be ranked."""

    is_outside: Array
    is_inside: Array


def count(formula: Formula, required: Precision, index: Array, got: Array) -> Count:
    """Takes the output at the ascending flat `index`, in float64, and holds it to the widest interval that may pass.

    That is the required one with every excuse at once: sums in the worst order, flushed subnormals and lossy forms.
    """
    formula, index = formula.around(index)
    widest = replace(required, flushes=True, lossy_forms="unstaged")
    bounds = formula.bounds(widest, index)
    is_held = bounds.accepts_or_flushes(got)
    # A zero, an infinity and a NaN have rules of their own.
    is_inside = is_held & (got != 0) & np.isfinite(got) & ~bounds.is_finite_at_pole(got)
    if flushed := formula.with_flushed_inputs():
        is_held |= flushed.bounds(widest, index).accepts_or_flushes(got)
    return Count(~is_held, is_inside)
