"""Steps at which a `staged` kernel may round to 16 bits, for formulas that do not allow that at every step."""

from dataclasses import replace

import numpy as np

from ..floats.formats import FLOAT32, Array, FloatFormat
from .interval import Interval
from .precision import Precision


def in_float32(x: Interval) -> Interval:
    """Gives x for steps that are never rounded to the stage. A rounding that it owes is paid first."""
    if not x.precision.stage or x.precision.stages_every_step:
        return x
    return replace(x.rounded, precision=replace(x.precision, stage=None))


def restaged(x: Interval, precision: Precision) -> Interval:
    """Gives a value for further steps at `precision`. A rounding that it owes may then be one to the stage."""
    return replace(x, precision=precision)


def maybe_stored(x: Interval, target: FloatFormat | None) -> Interval:
    """Gives x as it is, or rounded to a format, if there is one.

    That rounding is really made, so the interval grows by what it does to these values, and not by the most it could.
    """
    if target is None or target is FLOAT32:
        return x
    x = x.rounded

    def stored(values: Array) -> Array:
        narrow = x.precision.round(values, target).astype(np.float64)
        return np.where(np.isinf(narrow), values, narrow)  # No grade excuses an intermediate that overflows float16.

    low, high = stored(x.low), stored(x.high)
    if x.precision.is_reference:
        return Interval(low, low, x.precision)
    low, high = np.minimum(x.low, low), np.maximum(x.high, high)
    return replace(x, low=low, high=low if np.array_equal(low, high, equal_nan=True) else high)
