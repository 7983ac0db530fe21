"""One pass over the scores, which gives attention in float64 and the sums that the radii of all grades follow from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...floats.formats import FLOAT16, Array
from .heads import UPSTREAM, Heads, Tile


class Factors(NamedTuple):
    """Grouped queries and keys whose product is the scaled score."""

    q: Array
    k: Array


class Operand(NamedTuple):
    """A grouped input. A kernel's own is at most `size`, and differs from `value` by at most `error * size`."""

    value: Array
    size: Array
    error: float


@dataclass
class Rows:
    """Each is [heads, group, queries, columns]. P stands for the probabilities."""

    out: Array
    mass: Array
    """P |V|."""
    spread: Array
    """A bound on P |V - Out|."""
    lse: Array
    """It is -inf where the query sees no key."""
    reach: Array
    """A bound on the sum of the sizes of the products in any score that the query sees."""
    depth: Array
    """A bound on how far such a score lies below the largest."""
    terms: Array
    """How many products of a score are not zero."""
    keys: Array
    """How many keys it sees."""


@dataclass
class Gradient:
    """The gradient of one input, and the sums of the sizes of its terms. D is the sum of Out times its gradient."""

    value: Array
    mass: Array
    through_d: Array | float = 0
    """What an error of D moves it by, in units of D's own terms."""
    through_dp: Array | float = 0
    """The same for an error of dP, the gradient of P."""
    beside_d: Array | float = 0
    """`through_d` for terms whose P has errors of its own, and so do not cancel."""


@dataclass
class Sums:
    operands: Mapping[str, Operand]
    rows: Rows
    gradients: Mapping[str, Gradient]
    has_finite_inputs: bool

    @property
    def nbytes(self) -> int:
        parts = [*self.operands.values(), *(vars(each).values() for each in (self.rows, *self.gradients.values()))]
        return sum(getattr(array, "nbytes", 0) for part in parts for array in part)


def sums_of(heads: Heads, forward: Factors | None = None, backward: Factors | None = None) -> Sums:
    """Goes through the scores. The factors are a kernel's own in either pass, and by default the exact ones."""
    return _Pass(heads, forward, backward).run()


def _operand(heads: Heads, slot: str) -> Operand:
    value = heads.values(slot)
    size = np.abs(value)
    if slot not in heads.radii:
        return Operand(value, size, 0)
    radius = np.nan_to_num(heads.grouped(slot, heads.radii[slot]), posinf=0)
    error = float(radius.sum() / max((size + radius).sum(), np.finfo(float).tiny))
    return Operand(value, np.maximum(size + radius, radius / error), error) if error else Operand(value, size, 0)


def _norms(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...i,...i", rows, rows))[..., None])


def _largest_seen(tile: Tile, by_key: Array) -> Array:
    """Takes [heads, keys, 1], and gives for each row of the tile the largest among the keys that it sees."""
    values = tile.keys_of(by_key).mT
    return np.asarray((values if tile.is_seen is None else values * tile.is_seen).max(-1, keepdims=True))


class _Pass:
    def __init__(self, heads: Heads, forward: Factors | None, backward: Factors | None) -> None:
        self._heads = heads
        self._operands = {slot: _operand(heads, slot) for slot in heads.tensors if slot != "Mask"}
        self._q, self._k, self._v = (self._operands[slot] for slot in "QKV")
        exact = Factors(self._q.value * heads.scale, self._k.value)
        self._forward, self._backward = forward or exact, backward or exact
        self._key_norms, self._value_norms = _norms(self._k.size), _norms(self._v.size)
        self._value_columns = np.concatenate([self._v.value, self._v.size, np.square(self._v.value)], -1)

        by_row, out = (*self._q.value.shape[:-1], 1), (*self._q.value.shape[:-1], heads.sizes.value_width)
        terms = np.count_nonzero(self._q.size, axis=-1, keepdims=True)
        zeros = {name: np.zeros(out) for name in ("out", "mass", "spread")}
        zeros |= {name: np.zeros(by_row) for name in ("reach", "depth", "keys")}
        self._rows = Rows(lse=np.full(by_row, -np.inf), terms=terms, **zeros)
        self._gradients: dict[str, Gradient] = {}
        if UPSTREAM in heads.tensors:
            for slot, count in (("Q", 5), ("K", 4), ("V", 2)):
                self._gradients[slot] = Gradient(*np.zeros((count, *self._operands[slot].value.shape)))
            self._gradients["K"].beside_d = self._gradients["K"].through_d

    def run(self) -> Sums:
        for tile in self._heads.tiles():
            p, slope = self._add_forward(tile)
            if self._gradients:
                if self._backward is not self._forward:
                    scores, slope = self._scores(tile, self._backward)
                    lse = tile.rows_of(self._rows.lse)
                    p = np.exp(scores - np.where(lse == -np.inf, 0, lse))
                self._add_backward(tile, p, slope)
        return Sums(self._operands, self._rows, self._gradients, self._heads.has_finite_inputs)

    def _scores(self, tile: Tile, factors: Factors) -> tuple[Array, Array | None]:
        """Gives the masked scores, and the softcap's derivative if there is one."""
        scores, slope = tile.rows_of(factors.q) @ tile.keys_of(factors.k).mT, None
        if cap := self._heads.softcap:
            bent = np.tanh(scores / cap)
            scores, slope = cap * bent, 1 - bent * bent
        if tile.bias is not None:
            scores += np.nan_to_num(tile.bias, posinf=0, neginf=0)
        return scores if tile.is_seen is None else np.where(tile.is_seen, scores, -np.inf), slope

    def _add_forward(self, tile: Tile) -> tuple[Array, Array | None]:
        scores, slope = self._scores(tile, self._forward)
        peak = scores.max(-1, keepdims=True)
        scores -= np.where(peak == -np.inf, 0, peak)
        depth = None if tile.bias is None else -scores.min(-1, keepdims=True, where=scores > -np.inf, initial=0)
        p = np.exp(scores, out=scores)
        total = p.sum(-1, keepdims=True)
        p *= 1 / np.maximum(total, 1)
        out, mass, squares = np.split(p @ tile.keys_of(self._value_columns), 3, -1)
        # By the triangle inequality or by Cauchy and Schwarz, whichever gives less.
        spread = np.fmin(mass + np.abs(out), np.sqrt(np.maximum(squares - out * out, 0) + 2.0**-44 * squares))
        reach = abs(self._heads.scale) * _norms(tile.rows_of(self._q.size)) * _largest_seen(tile, self._key_norms)
        keys = p.shape[-1] if tile.is_seen is None else np.count_nonzero(tile.is_seen, axis=-1, keepdims=True)
        found = {"out": out, "mass": mass, "spread": spread, "lse": peak + np.log(total), "reach": reach}
        found |= {"depth": 2 * reach if depth is None else depth, "keys": np.broadcast_to(keys, peak.shape)}
        for name, rows in found.items():
            tile.put_rows(getattr(self._rows, name), rows)
        return p, slope

    def _add_backward(self, tile: Tile, p: Array, slope: Array | None) -> None:
        scale, stage = self._heads.scale, self._heads.stage
        upstream, upstream_size = (tile.rows_of(each) for each in self._operands[UPSTREAM][:2])
        out, mass, spread = (tile.rows_of(each) for each in (self._rows.out, self._rows.mass, self._rows.spread))
        gap = upstream @ tile.keys_of(self._v.value).mT
        gap -= np.einsum("...i,...i", upstream, out)[..., None]
        sloped, weights = p if slope is None else p * slope, p
        if stage is FLOAT16:
            # Among its subnormals P errs by as much as a larger one does by one roundoff.
            weights = np.maximum(p, np.minimum(p / stage.unit_roundoff, stage.smallest_normal))
            mass = weights @ tile.keys_of(self._v.size) + stage.smallest_normal * (mass > 0)
        ds = sloped * gap
        # It leaves out the softcap's derivative, whose error does not shrink with it.
        ds_size = np.multiply(np.abs(gap, out=gap), weights, out=gap)
        # Three roundings reach D through Out: of P, of a split's Out, and of Out itself.
        d_size = (upstream_size * (np.maximum(mass, spread) + mass + np.abs(out))).sum(-1, keepdims=True) / 3
        dp_size = _norms(upstream_size) * _largest_seen(tile, self._value_norms)

        of_q, of_k, of_v = (self._gradients[slot] for slot in "QKV")
        k, k_size = tile.keys_of(self._k.value), tile.keys_of(self._k.size)
        mean_key, mean_size = sloped @ k, weights @ k_size
        by_query = (ds_size @ k_size, d_size * np.abs(mean_key), dp_size * mean_size, d_size * mean_size)
        tile.put_rows(of_q.value, scale * (ds @ k))
        for whole, rows in zip((of_q.mass, of_q.through_d, of_q.through_dp, of_q.beside_d), by_query, strict=True):
            tile.put_rows(np.asarray(whole), abs(scale) * rows)

        q, q_size = scale * tile.rows_of(self._q.value), abs(scale) * tile.rows_of(self._q.size)
        for whole, matrix, rows in (
            (of_k.value, ds, q),
            (of_k.mass, ds_size, q_size),
            (of_k.through_d, weights, d_size * q_size),
            (of_k.through_dp, weights, dp_size * q_size),
            (of_v.value, p, upstream),
            (of_v.mass, weights, upstream_size),
        ):
            tile.keys_of(np.asarray(whole))[...] += matrix.mT @ rows
