"""Correct departures from the plain kernel. Each changes one thing, so that styles and twins can combine them."""

import numpy as np

from .arithmetic import LOG2E, Array, approximate_tanh, cubic_exp2, grouped_product, safe_divisor, safe_shift, slices
from .kernel import Attended, Attention


class SmallTiles(Attention):
    tile_size = 64


class LastTileFirst(Attention):
    def tiles(self, start: int, stop: int) -> list[slice]:
        return super().tiles(start, stop)[::-1]


class Base2(Attention):
    """Uses exp2, with log2(e) folded into the scale."""

    def configure(self) -> None:
        # A bias near the dtype's lowest value would overflow in base 2, so there the factor waits for the exponent.
        self.score_unit = 1.0 if self.has_bias else LOG2E
        super().configure()

    def in_base_2(self, x: Array) -> Array:
        return x * LOG2E if self.has_bias else x

    def exp(self, x: Array) -> Array:
        return np.exp2(self.in_base_2(x))

    def log(self, x: Array) -> Array:
        return np.log(x) if self.has_bias else np.log2(x)


class CubicExp2(Base2):
    def weights(self, scores: Array, maximum: Array) -> Array:
        if self.dtype == np.float32:
            return super().weights(scores, maximum)
        return cubic_exp2(self.in_base_2(scores - safe_shift(maximum)))


class LazyRescale(Attention):
    """Keeps a stale maximum until a weight would pass 256."""

    def next_maximum(self, maximum: Array, scores: Array) -> Array:
        latest = super().next_maximum(maximum, scores)
        return np.where(latest - maximum <= 8 / LOG2E * self.score_unit, maximum, latest)


class ApproximateTanh(Attention):
    def tanh(self, x: Array) -> Array:
        return np.tanh(x) if self.dtype == np.float32 else approximate_tanh(x)


class Reciprocal(Attention):
    def normalised(self, numerator: Array, denominator: Array) -> Array:
        return numerator * (1 / safe_divisor(denominator))


class PrescaledQ(Attention):
    def configure(self) -> None:
        super().configure()
        self.scaled_q = self.rounded(self.q * (self.scale * self.score_unit))

    def scaled_products(self, tile: slice) -> Array:
        return grouped_product(self.scaled_q, self.k[:, :, tile].mT)


class PrescaledK(Attention):
    def scaled_products(self, tile: slice) -> Array:
        return grouped_product(self.q, self.rounded(self.k[:, :, tile] * (self.scale * self.score_unit)).mT)


class RoundedDenominatorTerms(Attention):
    """Sums the same rounded weights that multiply V."""

    def weights(self, scores: Array, maximum: Array) -> Array:
        return self.rounded(super().weights(scores, maximum))


class NoInnerRounding(Attention):
    def rounded(self, x: Array) -> Array:
        return x


class FiniteMaskValue(Attention):
    """Masks with -0.7 times the largest float32, and afterwards clears the rows whose maximum is that value."""

    def configure(self) -> None:
        super().configure()
        if not self.has_bias:  # A bias may be lower still, and a masked key would then win.
            self.masked_score = np.float32(-0.7) * np.finfo(np.float32).max

    def attend(self, start: int, stop: int) -> Attended:
        attended = super().attend(start, stop)
        blind = attended.maximum == self.masked_score
        return Attended(*(np.where(blind, *pair) for pair in zip(self.nothing_attended(), attended, strict=True)))


class NormaliseEachTile(Attention):
    """Takes each tile's softmax about its own maximum, and keeps Out normalised throughout."""

    def attend(self, start: int, stop: int) -> Attended:
        out, maximum, denominator = self.nothing_attended()
        for tile in self.tiles(start, stop):
            scores = self.scores(tile)
            tile_maximum = scores.max(-1, keepdims=True)
            weights = self.weights(scores, tile_maximum)
            old_maximum, maximum = maximum, np.maximum(maximum, tile_maximum)
            old_share = denominator * self.correction(old_maximum, maximum)
            tile_share = self.correction(tile_maximum, maximum)
            denominator = old_share + tile_share * weights.sum(-1, keepdims=True)
            out = self.normalised(old_share * out + tile_share * self.weighted_values(weights, tile), denominator)
        return Attended(out, maximum, denominator)


class TwoPass(Attention):
    """Finds the maximum and the denominator first, so that the P which is rounded is already normalised."""

    def attend(self, start: int, stop: int) -> Attended:
        out, maximum, denominator = self.nothing_attended()
        for tile in self.tiles(start, stop):
            scores = self.scores(tile)
            old_maximum, maximum = maximum, self.next_maximum(maximum, scores)
            denominator *= self.correction(old_maximum, maximum)
            denominator += self.weights(scores, maximum).sum(-1, keepdims=True)
        for tile in self.tiles(start, stop):
            out += self.weighted_values(self.normalised(self.weights(self.scores(tile), maximum), denominator), tile)
        return Attended(out, maximum, denominator)


class SplitKV(Attention):
    """Attends to ranges of keys separately, and merges them by their LSEs."""

    def split_size(self) -> int:
        return 512

    def partial(self, split: slice) -> Attended:
        return self.saved(self.attend(split.start, split.stop))

    def merge(self, parts: Attended) -> Attended:
        """Takes the partial results stacked along a new first axis."""
        maximum = parts.maximum.max(0)
        shares = parts.denominator * self.correction(parts.maximum, maximum)
        denominator = shares.sum(0)
        return Attended(self.normalised((shares * parts.out).sum(0), denominator), maximum, denominator)

    def attend_all(self) -> Attended:
        if self.keys <= self.split_size():
            return super().attend_all()
        parts = [self.partial(split) for split in slices(0, self.keys, self.split_size())]
        return self.merge(Attended(*map(np.stack, zip(*parts, strict=True))))


class SplitDecode(SplitKV):
    """Splits only for up to 8 queries, into ranges of 256 keys."""

    def split_size(self) -> int:
        return 256 if self.queries <= 8 else self.keys


class RoundedPartials(SplitKV):
    def partial(self, split: slice) -> Attended:
        part = super().partial(split)
        return part._replace(out=self.rounded(part.out))


class DeltaFromProbabilities(Attention):
    """Takes D as sum(P * dP), in a pass of its own."""

    def row_delta(self) -> Array:
        return sum(
            (self.probabilities(self.scores(tile)) * self.probability_gradient(tile)).sum(-1, keepdims=True)
            for tile in self.tiles(0, self.keys)
        )


class RoundedHeadGradients(Attention):
    """Writes dK and dV for each query head in the case's dtype, and sums each group afterwards."""

    def sum_over_group(self, per_head: Array) -> Array:
        return super().sum_over_group(self.rounded(per_head))
