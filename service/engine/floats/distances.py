"""How far an output lies from the reference, in steps of its dtype. These figures are reported; they decide nothing."""

import numpy as np

from .formats import Array, FloatFormat

HISTOGRAM_BINS = {"0": 0, "1": 1, "2": 2, "3-4": 4, "5-16": 16, "17+": np.inf}


def widen(values: Array) -> Array:
    """Takes an array, and gives it in float64.

    An integer that float64 cannot hold goes to an odd neighbour, so that it matches no rounder one.
    """
    with np.errstate(invalid="ignore"):
        wide = values.astype(np.float64)
        if values.dtype != np.int64 or not (np.abs(wide) >= 2**53).any():
            return wide
    high, low = (values >> 32).astype(np.float64) * 2**32, (values & 0xFFFFFFFF).astype(np.float64)
    remainder = (high - wide) + low
    is_even = wide.view(np.uint64) & 1 == 0
    return np.where((remainder != 0) & is_even, np.nextafter(wide, np.copysign(np.inf, remainder)), wide)


def ulps(got: Array, reference: Array, output_format: FloatFormat | None) -> Array:
    """The distance between float64 arrays. It is infinite where only one side is finite, or only one is NaN."""
    with np.errstate(all="ignore"):
        distance = np.abs(got - reference)
        if output_format:
            distance /= output_format.spacing(reference)
    return np.where(np.isnan(distance), np.inf, distance)


def largest_rounding(got: Array, reference: Array, output_format: FloatFormat) -> float:
    """Takes an output as it is stored, and gives the largest of its `ulps` that are at most 1."""
    with np.errstate(all="ignore"):
        distance = widen(got)
        distance -= reference
        np.abs(distance, out=distance)
        distance /= output_format.spacing(reference)
        largest = distance.max()
        return float(largest if largest <= 1 else distance[distance <= 1].max(initial=0))


def histogram(distances: Array) -> Array:
    """Counts of elements that are not correctly rounded, by whole steps."""
    *ends, _ = HISTOGRAM_BINS.values()
    steps = np.clip(np.rint(distances), 1, ends[-1] + 1).astype(np.intp)
    counts = np.bincount(steps, minlength=int(ends[-1]) + 2)
    return np.add.reduceat(counts, [0, *(int(end) + 1 for end in ends)])
