"""How far a long float32 sum errs in a plausible order: one that goes by the terms' places, not by their values.

The worst case adds all positive terms first. In a plausible order the partial sums of signed terms run along the line
from zero to the result, and stray from it as a Brownian bridge does. docs/verdict.md has the whole derivation.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..floats.formats import Array
from .precision import Precision

CHANCE = 1e-9
"""That one sum passes its probable error, in a kernel that truncates at every addition."""

_MEAN_TRUNCATION = 1 / (2 * math.log(2))
"""In unit roundoffs, over significands that are spread evenly on a logarithmic scale."""
# The mean distance of a Brownian bridge from its line passes x times the terms' 2-norm with a chance below exp(-6 x²).
_STRAY = _MEAN_TRUNCATION * math.sqrt(math.log(1 / CHANCE) / 6)
# Each error also scatters about its mean, uniformly within one roundoff. Hoeffding's bound, with that variance.
_SCATTER = math.sqrt(2 * math.log(2 / CHANCE) / 3)
_PREFIXES = 8

SHORTEST = 32
"""Shorter sums gain little over their worst case."""


def probable_error(
    add_up: Callable[..., Array],
    factors: list[Array],
    terms: int | Array,
    value: Array,
    start: float | Array,
    precision: Precision,
) -> Array:
    """Takes sums, `value = add_up(*factors)`, and gives a bound on their error in any plausible order.

    The accumulator may begin as far out as `start`.
    """
    stray = _STRAY * np.sqrt(add_up(*map(np.square, factors)))
    if precision.measures_partial_sums:
        # What chance does not explain is structure, such as sorted terms, and may make every error as large as can be.
        stray = stray + 2 * np.maximum(_measured_stray(add_up, factors, value) - stray, 0)
    additions = terms + _SCATTER * np.sqrt(terms)
    error = additions * precision.roundoff(None) * (np.abs(value) + stray + 2 * start)
    return np.asarray(precision.probable_errors * error)


def _measured_stray(add_up: Callable[..., Array], factors: list[Array], value: Array) -> Array:
    """Gives how far the real partial sums lie, at most, from the range between zero and the result."""
    low, high = np.minimum(value, 0), np.maximum(value, 0)
    farthest = np.zeros(value.shape)
    for partial in _partial_sums(add_up, factors):
        farthest = np.fmax(farthest, np.maximum(low - partial, partial - high))
    return farthest


def _partial_sums(add_up: Callable[..., Array], factors: list[Array]) -> Iterator[Array]:
    """Yields the sums of leading terms, and of every second lane or block, along each axis that is summed over."""
    for number, factor in enumerate(factors):
        for axis, length in enumerate(factor.shape):
            if _is_summed_over(add_up, factors, number, axis):
                for mask in _masks(length):
                    yield _masked_sum(add_up, factors, number, axis, mask)


def _is_summed_over(add_up: Callable[..., Array], factors: list[Array], number: int, axis: int) -> bool:
    """Says whether some sum takes terms from both even and odd places along one factor's axis."""
    ones = [np.ones(factor.shape) for factor in factors]
    is_even = np.arange(factors[number].shape[axis]) % 2 == 0
    even, odd = (_masked_sum(add_up, ones, number, axis, mask) for mask in (is_even, ~is_even))
    return bool((even * odd).any())


def _masked_sum(add_up: Callable[..., Array], factors: list[Array], number: int, axis: int, mask: Array) -> Array:
    factor = factors[number]
    masked = np.where(mask.reshape((-1,) + (1,) * (factor.ndim - axis - 1)), factor, 0.0)
    return add_up(*factors[:number], masked, *factors[number + 1 :])


def _masks(length: int) -> Iterator[Array]:
    index = np.arange(length)
    for bit in range(max(length - 1, 0).bit_length()):
        yield index >> bit & 1 == 0
    for end in np.unique(np.arange(1, _PREFIXES) * length // _PREFIXES):
        yield index < end
