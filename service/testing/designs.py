"""Values for a reference that nobody has designed any for.

Worst-case intervals of chained products are useless on signed data. So weights are scaled to keep their sums near 1,
and in some designs little cancels: all has one sign, or few weights are not zero.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..engine.floats.formats import WIDE_FORMATS, Array
from ..engine.graphs.reading import Step
from ..engine.ops.recipes.generators import Data, Draw
from ..engine.ops.spaces.space import Make
from ..engine.ops.spaces.values import bell, between, exact_terms, exponents, power_of_two, signed, times
from ..engine.tensors.specs import Shape
from .example import Example
from .resizing import Lengths, resized, shape_at

GIVEN = "example's"
_MOVES = ("reshape", "permute", "expand", "slice", "cast")
_TERMS_LEFT = 3
"""Of each sum of products, on average, under sparse weights."""
_MASKS_BEYOND = 1e4


def _signed_weights(terms: int) -> Make:
    return bell(1 / math.sqrt(terms))


def _positive_weights(terms: int) -> Make:
    return between(0.25 / terms, 2 / terms)


def _sparse_weights(terms: int) -> Make:
    return lambda draw: signed(0.5, 1)(draw) * (draw.uniform() * terms < _TERMS_LEFT)


def _whole_weights(terms: int) -> Make:
    return times(exact_terms(2, axes=()), 0.5 / power_of_two(math.sqrt(terms)))


def _stalling(terms: int) -> Make:
    """Gives about two large terms for each sum. A 16-bit accumulator that holds one loses all the small ones."""
    small = min(2.0**-9, 0.25 / terms)
    return lambda draw: between(0.75, 1)(draw) * np.where(draw.uniform() * terms < 2, 1, small)


class Design(NamedTuple):
    data: Make
    weights: Callable[[int], Make]
    """Takes the number of terms in each of their sums."""
    upstream: Make = signed(0.5, 1)


# The first makes the last element of every axis count, so a threshold is looked for with it first.
DESIGNS = {
    "whole": Design(exact_terms(2), _whole_weights, exact_terms(2, axes=())),
    "bell": Design(bell(), _signed_weights),
    "positive": Design(between(0.125, 2), _positive_weights, between(0.5, 1)),
    "sparse": Design(signed(0.25, 2), _sparse_weights),
    "small": Design(times(bell(), 2**-10, in_float16=2**-6), _signed_weights),
    "large": Design(times(bell(), 40, in_float16=4), _sparse_weights),
    "negative": Design(between(-4, -0.25), _positive_weights, between(0.5, 1)),
    "spread": Design(exponents((-8, 2), (-5, 1)), _sparse_weights),
    "stalling": Design(between(0.75, 1), _stalling, between(0.5, 1)),
    "spikes": Design(_stalling(64), _positive_weights, between(0.5, 1)),
}


@dataclass(frozen=True)
class _Role:
    terms: int = 0
    """For a weight, the number of terms in each sum that it is a factor in."""
    is_positive: bool = False
    is_below_one: bool = False

    def make(self, design: Design, lengths: Lengths) -> Make:
        plain = design.weights(lengths.get(self.terms, self.terms)) if self.terms else design.data

        def make(draw: Draw) -> Array:
            values = np.abs(plain(draw)) if self.is_positive else plain(draw)
            return np.asarray(values / (1 + np.abs(values) * 1.02)) if self.is_below_one else values

        return make


class Values:
    """Gives the tensors of each case."""

    def __init__(
        self,
        example: Example,
        steps: Sequence[Step],
        keep: Collection[str],
        is_finite_on: Callable[[Mapping[str, Array]], bool],
    ) -> None:
        """Takes the steps of the example's trace, and what tells whether the reference is defined on other values."""
        self._example, terms = example, dict(_weights(steps))
        self._roles: dict[str, _Role] = {}
        for name, array in example.arrays.items():
            if name in keep or not _is_data(array):
                continue
            wide = array.astype(np.float32)
            is_positive = (wide >= 0).all() and not is_finite_on({name: -array})
            is_below_one = (np.abs(wide) <= 1).all() and not is_finite_on({name: np.full_like(array, 1.5)})
            self._roles[name] = _Role(terms.get(name, 0), bool(is_positive), bool(is_below_one))

    def arrays(self, lengths: Lengths, design: str | None, seed: int) -> dict[str, Array]:
        """Gives the arguments, and the parameters that change."""
        example, arrays = self._example, {}
        for name, array in example.arrays.items():
            is_argument = name in example.tensors
            if design and name in self._roles:
                make = self._roles[name].make(DESIGNS[design], lengths if is_argument else {})
                shape = shape_at(array.shape, lengths) if is_argument else array.shape
                arrays[name] = _generate(make, f"{name}/{design}/{seed}", shape, array.dtype.name)
            elif is_argument:
                arrays[name] = resized(array, lengths)
        return arrays


def upstream_of(name: str, shape: Shape, dtype: str, design: str | None, seed: int) -> Array:
    return _generate(DESIGNS[design or "bell"].upstream, f"{name}/{design}/{seed}", shape, dtype)


def _generate(make: Make, key: str, shape: Shape, dtype: str) -> Array:
    return Data(shape, make).generate(key, shape, dtype, dtype)


def _is_data(array: Array) -> bool:
    """Says whether any values will do. Lone numbers are settings, and masks and quantised values mean something."""
    if array.dtype.name not in WIDE_FORMATS or array.size < 2:
        return False
    sizes = np.abs(array.astype(np.float64))
    return bool(np.isfinite(sizes).all() and not ((sizes >= _MASKS_BEYOND).any() and (sizes == 0).any()))


def _weights(steps: Sequence[Step]) -> Iterator[tuple[str, int]]:
    """Yields one input of each product, the second factor if it is one, with the number of terms in each sum."""
    for step in reversed(steps):
        if step.op == "matmul":
            terms = step.args[0].shape[-1]
        elif step.op == "conv":
            terms = math.prod(step.args[1].shape[1:])
        elif step.op == "conv_transpose":
            terms = step.args[1].size // (step.shape[1] * math.prod(step.attrs.stride))
        else:
            continue
        for factor in step.args[1::-1]:
            while factor.op in _MOVES:
                factor = factor.args[0]
            if factor.op == "input":
                yield factor.name, max(terms, 1)
                break
