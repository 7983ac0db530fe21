"""One correct tiled attention kernel, in steps small enough that a fault or a style overrides only one or two."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..specimen import Kernel, Tensors
from .arithmetic import Array, grouped_product, rounded_to_float16, safe_divisor, safe_shift, slices


class Attended(NamedTuple):
    """The result over some range of keys. The two statistics are [batch, heads, queries, 1]."""

    out: Array
    maximum: Array
    denominator: Array


class Attention:
    """Online softmax over tiles of 128 keys, with P and dS rounded for their products and all else in float32.

    An instance is one call. Its arrays are float32, and a `tile` is a slice of the keys.
    """

    tile_size = 128
    initial_maximum = -np.inf
    masked_score = -np.inf
    score_unit = 1.0
    """The factor from natural scores to the kernel's own: log2(e) where that is folded into the scale."""

    def __init__(self, tensors: Tensors, attrs: Mapping[str, Any]) -> None:
        self.tensors = tensors
        self.dtype = tensors["Q"].dtype
        self.batch, self.heads, self.queries, self.width = tensors["Q"].shape
        _, self.kv_heads, self.keys, self.value_width = tensors["V"].shape
        self.group = self.heads // self.kv_heads
        self.scale = self.default_scale() if attrs["scale"] is None else float(attrs["scale"])
        self.causal, self.window, self.softcap = attrs["causal"], attrs["window"], float(attrs["softcap"])
        self.q, self.k, self.v = self.load("Q"), self.load("K"), self.load("V")
        self.mask = None if tensors.get("Mask") is None else self.load_mask()
        self.has_bias = self.mask is not None and self.mask.dtype != bool
        self.configure()

    @classmethod
    def kernel(cls, direction: str) -> Kernel:
        def run(tensors: Tensors, attrs: Mapping[str, Any]) -> Tensors:
            with np.errstate(all="ignore"):
                call = cls(tensors, attrs)
                return call.forward() if direction == "forward" else call.backward()

        return run

    # Loads and stores

    def configure(self) -> None:
        """Does what a launcher does between reading its arguments and starting the kernel."""

    def default_scale(self) -> float:
        return self.width**-0.5

    def load(self, slot: str) -> Array:
        return self.tensors[slot].astype(np.float32, order="C")

    def load_mask(self) -> Array:
        """Gives the mask with four dimensions, of which only the keys are expanded."""
        mask = self.tensors["Mask"] if self.tensors["Mask"].dtype == bool else self.load("Mask")
        leading = (1, 1, 1, 1, *mask.shape)[-4:-1]
        return np.broadcast_to(mask, (*leading, self.keys))

    def rounded(self, x: Array) -> Array:
        """Rounds to the case's dtype and back, which leaves a float32 case alone."""
        if self.dtype == np.float16:
            return rounded_to_float16(x)
        return x.astype(self.dtype, copy=False).astype(np.float32, copy=False)

    def store(self, x: Array) -> Array:
        return (rounded_to_float16(x) if self.dtype == np.float16 else x).astype(self.dtype)

    def tiles(self, start: int, stop: int) -> list[slice]:
        return slices(start, stop, self.tile_size)

    # Scores

    def products(self, tile: slice) -> Array:
        return grouped_product(self.q, self.k[:, :, tile].mT)

    def scaled_products(self, tile: slice) -> Array:
        return self.products(tile) * (self.scale * self.score_unit)

    def tanh(self, x: Array) -> Array:
        return np.tanh(x)

    def capped(self, scores: Array) -> Array:
        cap = self.softcap * self.score_unit
        return cap * self.tanh(scores / cap) if cap else scores

    def diagonal(self) -> Array:
        """Gives the last key that each query sees under the causal rule, as a column."""
        return np.arange(self.queries)[:, None] + (self.keys - self.queries if self.causal == "bottom_right" else 0)

    def not_in_future(self, keys: Array) -> Array:
        return keys <= self.diagonal()

    def in_window(self, keys: Array) -> Array:
        return keys > self.diagonal() - self.window

    def causally_visible(self, tile: slice) -> Array:
        keys = np.arange(tile.start, tile.stop)
        return self.not_in_future(keys) & self.in_window(keys) if self.window else self.not_in_future(keys)

    def masked(self, scores: Array, tile: slice) -> Array:
        if self.has_bias:
            scores = scores + self.mask[..., tile]
        elif self.mask is not None:
            scores = np.where(self.mask[..., tile], scores, self.masked_score)
        if self.causal != "none":
            scores = np.where(self.causally_visible(tile), scores, self.masked_score)
        return scores

    def scores(self, tile: slice) -> Array:
        return self.masked(self.capped(self.scaled_products(tile)), tile)

    # Forward pass

    def exp(self, x: Array) -> Array:
        return np.exp(x)

    def log(self, x: Array) -> Array:
        return np.log(x)

    def next_maximum(self, maximum: Array, scores: Array) -> Array:
        return np.maximum(maximum, scores.max(-1, keepdims=True))

    def correction(self, old_maximum: Array, maximum: Array) -> Array:
        return self.exp(old_maximum - safe_shift(maximum))

    def weights(self, scores: Array, maximum: Array) -> Array:
        return self.exp(scores - safe_shift(maximum))

    def weighted_values(self, weights: Array, tile: slice) -> Array:
        return grouped_product(self.rounded(weights), self.v[:, :, tile])

    def accumulate(self, numerator: Array, term: Array) -> Array:
        return numerator + term

    def normalised(self, numerator: Array, denominator: Array) -> Array:
        return numerator / safe_divisor(denominator)

    def nothing_attended(self) -> Attended:
        rows = self.q.shape[:3]
        return Attended(
            np.zeros((*rows, self.value_width), np.float32),
            np.full((*rows, 1), self.initial_maximum, np.float32),
            np.zeros((*rows, 1), np.float32),
        )

    def attend(self, start: int, stop: int) -> Attended:
        numerator, maximum, denominator = self.nothing_attended()
        for tile in self.tiles(start, stop):
            scores = self.scores(tile)
            old_maximum, maximum = maximum, self.next_maximum(maximum, scores)
            correction = self.correction(old_maximum, maximum)
            weights = self.weights(scores, maximum)
            denominator = denominator * correction + weights.sum(-1, keepdims=True)
            numerator = self.accumulate(numerator * correction, self.weighted_values(weights, tile))
        return Attended(self.normalised(numerator, denominator), maximum, denominator)

    def attend_all(self) -> Attended:
        return self.attend(0, self.k.shape[2])

    def lse(self, attended: Attended) -> Array:
        return (attended.maximum + self.log(attended.denominator))[..., 0] / self.score_unit

    def saved(self, attended: Attended) -> Attended:
        """Gives what a later kernel reads back: the LSE in the maximum's place, and so a denominator of 1."""
        if self.has_bias:  # A bias near the dtype's lowest value would absorb the logarithm.
            return attended
        out, maximum, denominator = attended
        return Attended(out, maximum + self.log(denominator), np.ones_like(denominator))

    def forward(self) -> Tensors:
        attended = self.attend_all()
        return {"Out": self.store(attended.out), "LSE": self.lse(attended)}

    # Backward pass

    def prepare_backward(self) -> None:
        self.attended = self.saved(self.attend_all())
        self.upstream = self.load("Out@GRAD")
        self.delta = self.row_delta()

    def row_delta(self) -> Array:
        """Gives D, the mean of dP under P."""
        return (self.upstream * self.rounded(self.attended.out)).sum(-1, keepdims=True)

    def probabilities(self, scores: Array) -> Array:
        weights = self.weights(scores, self.attended.maximum)
        return weights / safe_divisor(self.attended.denominator) if self.has_bias else weights

    def probability_gradient(self, tile: slice) -> Array:
        return grouped_product(self.upstream, self.v[:, :, tile].mT)

    def cap_slope(self, capped: Array, tile: slice) -> Array:
        return 1 - np.square(capped / (self.softcap * self.score_unit))

    def accumulate_dq(self, dq: Array, ds: Array, tile: slice) -> Array:
        return dq + grouped_product(ds, self.k[:, :, tile])

    def sum_over_queries(self, weights: Array, rows: Array) -> Array:
        """Gives each query head's share of a tile of dK or dV."""
        return weights.mT @ rows

    def sum_over_group(self, per_head: Array) -> Array:
        return per_head.reshape(self.batch, self.kv_heads, self.group, *per_head.shape[2:]).sum(2)

    def gradients(self) -> tuple[Array, Array, Array]:
        dq, dk, dv = np.zeros_like(self.q), np.zeros_like(self.k), np.zeros_like(self.v)
        for tile in self.tiles(0, self.keys):
            capped = self.capped(self.scaled_products(tile))
            p = self.probabilities(self.masked(capped, tile))
            ds = p * (self.probability_gradient(tile) - self.delta)
            ds = self.rounded(ds * self.cap_slope(capped, tile) if self.softcap else ds)
            dq = self.accumulate_dq(dq, ds, tile)
            dk[:, :, tile] = self.sum_over_group(self.sum_over_queries(ds, self.q) * self.scale)
            dv[:, :, tile] = self.sum_over_group(self.sum_over_queries(self.rounded(p), self.upstream))
        return dq * self.scale, dk, dv

    def backward(self) -> Tensors:
        self.prepare_backward()
        return {f"{slot}@GRAD": self.store(x) for slot, x in zip("QKV", self.gradients(), strict=True)}
