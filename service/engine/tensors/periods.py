"""Tensors that repeat along their first axis.

The last period is whole and the first may be cut short, so that a tensor ends as its period does.
"""

from collections.abc import Mapping

import numpy as np

from ..floats.formats import Array
from .specs import TensorSpec


def repeated_inputs(period: Mapping[str, Array], specs: Mapping[str, TensorSpec]) -> dict[str, Array]:
    """Takes the inputs of one period by slot, and gives read-only ones of the shapes that are due."""
    return {
        slot: array if array.shape == specs[slot].shape else _repeated(array, specs[slot].shape[0])
        for slot, array in period.items()
    }


def last_period(whole: Mapping[str, Array], specs: Mapping[str, TensorSpec]) -> dict[str, Array]:
    """Takes inputs that repeat and the specs of one period's, and gives those."""
    return {
        slot: array if array.shape == specs[slot].shape else array[-specs[slot].shape[0] :]
        for slot, array in whole.items()
    }


def _repeated(period: Array, rows: int) -> Array:
    whole = np.empty((rows, *period.shape[1:]), period.dtype)
    cut = rows % len(period)
    whole[:cut] = period[len(period) - cut :]
    whole[cut:].reshape(rows // len(period), *period.shape)[:] = period
    whole.flags.writeable = False
    return whole


def period_starts(rows: int, period: int) -> range:
    """Gives the first row of each period. That of one which is cut short is negative."""
    return range(-(-rows % period), rows, period)


def period_at(whole: Array, start: int, period: int) -> Array:
    """Gives the period from this row. One that is cut short is filled up from the next."""
    if start >= 0:
        return whole[start : start + period]
    return np.concatenate([whole[start + period : period], whole[: start + period]])
