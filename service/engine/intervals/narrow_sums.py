"""What a sum really gives when it is kept in a 16-bit format. Findings hold outputs against it; no grade uses it."""

import math
from dataclasses import dataclass

import numpy as np

from ..floats.formats import Array, FloatFormat
from ..floats.rounding import round_nearest_even


@dataclass(frozen=True)
class NarrowSum:
    """Adds the terms along some axes in order, to several accumulators in turn. Those are added up exactly."""

    axes: tuple[int, ...]
    accumulator: FloatFormat
    lanes: int

    def __call__(self, values: Array) -> Array:
        kept = [1 if axis in self.axes else length for axis, length in enumerate(values.shape)]
        terms = np.moveaxis(values, self.axes, range(len(self.axes))).reshape(-1, math.prod(kept))
        terms = np.pad(terms, ((0, -len(terms) % self.lanes if len(terms) else self.lanes), (0, 0)))
        narrow = round_nearest_even(terms, self.accumulator).reshape(-1, self.lanes, terms.shape[1])
        return np.asarray(np.add.accumulate(narrow)[-1].astype(np.float64).sum(0).reshape(kept))


def stalled(value: Array, terms: int | Array, accumulator: FloatFormat) -> Array:
    """Takes true sums and their numbers of terms, and gives them cut off where a narrow accumulator stalls.

    It is for sums whose order is not known: equal terms stop counting once each is below half a step.
    """
    ceiling = np.exp2(np.ceil(np.log2(np.abs(value) / np.maximum(terms, 1))) + accumulator.precision)
    return np.asarray(np.copysign(np.minimum(np.abs(value), ceiling), value))
