"""Attention on a few rows, with the whole matrix of scores at hand, so that any step can be made wrong."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....floats.formats import Array

Change = Callable[[Array], Array]
Product = Callable[[Array, Array], Array]


def _same(values: Array) -> Array:
    return values


def row_peaks(scores: Array) -> Array:
    peak = scores.max(-1, keepdims=True)
    return np.where(np.isfinite(peak), peak, 0)


@dataclass(frozen=True, eq=False)
class Model:
    """One head of K and V, and rows of its query heads. The fields with defaults are steps, by default right."""

    q: Array
    k: Array
    v: Array
    upstream: Array | None
    is_seen: Array
    bias: Array | float
    scale: float
    softcap: float
    of_products: Change = _same
    of_scaled: Change = _same
    of_scores: Change = _same
    """After the softcap and the mask."""
    numerator_shift: Change = row_peaks
    """Takes the scores, and gives what is subtracted from each before exp."""
    denominator_shift: Change = row_peaks
    empty_lanes: int = 0
    """Keys and values of zero."""
    add_terms: Product = np.matmul
    """Takes P or dS and the other factor, and gives the output."""
    add_weights: Change = lambda terms: terms.sum(-1, keepdims=True)
    of_lse: Change = _same
    of_d: Change = _same
    of_slope: Change = _same
    forward_pass: "Model | None" = None
    """Whose LSE and Out the backward pass is given, if not its own."""

    @cached_property
    def _scaled(self) -> Array:
        return self.of_scaled(self.of_products(self.q @ self.k.T) * self.scale)

    @cached_property
    def scores(self) -> Array:
        capped = self.softcap * np.tanh(self._scaled / self.softcap) if self.softcap else self._scaled
        return self.of_scores(np.where(self.is_seen, capped + self.bias, -np.inf))

    @cached_property
    def _denominator(self) -> Array:
        padding = self.empty_lanes * np.exp(-row_peaks(self.scores)) if self.empty_lanes else 0
        return self.add_weights(np.exp(self.scores - self.denominator_shift(self.scores))) + padding

    @cached_property
    def lse(self) -> Array:
        return self.of_lse(row_peaks(self.scores) + np.log(self._denominator))

    @cached_property
    def out(self) -> Array:
        numerator = self.add_terms(np.exp(self.scores - self.numerator_shift(self.scores)), self.v)
        return np.asarray(numerator / np.where(self._denominator == 0, 1, self._denominator))

    @cached_property
    def p(self) -> Array:
        lse = self.of_lse(self.forward_pass.lse) if self.forward_pass else self.lse
        return np.asarray(np.exp(self.scores - np.where(lse == -np.inf, np.inf, lse)))

    @property
    def _ds(self) -> Array:
        assert self.upstream is not None
        d = self.of_d((self.upstream * (self.forward_pass or self).out).sum(-1, keepdims=True))
        slope = self.of_slope(1 - np.square(np.tanh(self._scaled / self.softcap))) if self.softcap else 1
        return np.asarray(self.p * (self.upstream @ self.v.T - d) * slope * self.scale)

    def result(self, output: str) -> Array:
        match output:
            case "Out" | "LSE":
                return self.out if output == "Out" else self.lse
            case "Q@GRAD":
                return self.add_terms(self._ds, self.k)
            case "K@GRAD":
                return self.add_terms(self._ds.T, self.q)
        assert self.upstream is not None
        return self.add_terms(self.p.T, self.upstream)
