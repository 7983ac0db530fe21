"""Sums for the reference that stay right when their terms cancel: float64 alone gives 0 for 1e20 + 1 - 1e20."""

import math
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from ..floats.formats import FLOAT64, Array

_CANCELS_BELOW = 2.0**-36
"""Of the terms' total size. A sum above this keeps at least 17 bits in float64, and nearly always 30."""
_SPARE_BITS = 4


def reference_sum(add_up: Callable[..., Array], terms: int, *factors: Array) -> Array:
    """Gives `add_up(*factors)`, which adds at most `terms` products, one element of each factor in each.

    Where a sum cancels, the factors are cut into slices so short that float64 adds their products without rounding.
    """
    value = add_up(*factors)
    if terms <= 1 or not _cancels(value, add_up, terms, factors):
        return value
    bits = (FLOAT64.precision - _SPARE_BITS - terms.bit_length()) // len(factors)
    sliced = [list(_slices(np.nan_to_num(factor, posinf=0, neginf=0), bits)) for factor in factors]
    if all(len(slices) == 1 for slices in sliced):
        return value
    # The coarsest come first, so that what cancels is gone before anything small is added.
    combinations = sorted(product(*sliced), key=lambda slices: -sum(exponent for exponent, _ in slices))
    exact = sum(add_up(*(part for _, part in slices)) for slices in combinations)
    return np.where(np.isfinite(value), exact, value)


def _cancels(value: Array, add_up: Callable[..., Array], terms: int, factors: tuple[Array, ...]) -> bool:
    """Says whether any of the sums in `value` is tiny beside its terms.

    The first two tests are cheap, and settle ordinary data.
    """
    ranges = [(factor.min(initial=0), factor.max(initial=0)) for factor in factors]
    if all(low == 0 or high == 0 for low, high in ranges):
        return False
    largest_size = terms * math.prod(max(-low, high) for low, high in ranges)
    size_of_sum = np.abs(value)
    if size_of_sum.min(initial=np.inf) >= _CANCELS_BELOW * largest_size:
        return False
    return bool((size_of_sum < _CANCELS_BELOW * add_up(*map(np.abs, factors))).any())


def _slices(values: Array, bits: int) -> Iterator[tuple[int, Array]]:
    """Yields exponents, each with an array. The arrays add up to `values`.

    Each holds integers of at most `bits` bits, times 2 to its exponent.
    """
    while largest := np.abs(values).max():
        exponent = math.frexp(largest)[1] - bits
        part = np.ldexp(np.trunc(np.ldexp(values, -exponent)), exponent)
        yield exponent, part
        values = values - part
