"""Faults in the forward pass's causal rule, window, mask and softcap."""

import numpy as np

from .arithmetic import Array
from .kernel import Attention
from .registry import Faults
from .variants import Base2, SmallTiles, SplitDecode

FAULTS = Faults()


@FAULTS.add("huggingface/transformers#39408", "mask_off_by_one")
class WindowOneTooWide(Base2):
    """The window's size is passed as the number of keys left of the diagonal, so one more key is seen."""

    def in_window(self, keys: Array) -> Array:
        return keys >= self.diagonal() - self.window


@FAULTS.add("sgl-project/sglang#32087", "mask_off_by_one")
class DecodeWindowDropsOldestKey(SplitDecode):
    """With one query, the window's radius is taken for its size, so its oldest key is lost."""

    def in_window(self, keys: Array) -> Array:
        return super().in_window(keys - 1 if self.queries == 1 else keys)


@FAULTS.add("gittensor-ai-lab/sparkinfer#3", "causal_alignment", dtype="float16")
class CausalOffsetMissing(Attention):
    """The diagonal always starts at the top left, though the queries are the tail of the keys."""

    def diagonal(self) -> Array:
        return np.arange(self.queries)[:, None]


@FAULTS.add("ml-explore/mlx#2967", "causal_alignment")
class CausalOffsetNeverNegative(SmallTiles):
    """With more queries than keys, the bottom-right diagonal moves to the top left."""

    def diagonal(self) -> Array:
        return np.maximum(super().diagonal(), np.arange(self.queries)[:, None])


@FAULTS.add("vllm-project/tpu-inference#1161", "mask_ignored")
class WindowByWholePages(Attention):
    """Pages of 16 keys before the window are skipped, but the page that holds its edge is not masked."""

    def in_window(self, keys: Array) -> Array:
        return super().in_window(keys | 15)


@FAULTS.add("pytorch/executorch#9105", "mask_ignored")
class OnlyLastTileMasked(Attention):
    """The causal mask is applied only to the last key tile of a block of queries, though its diagonal may cross two.

    The report says only that partial blocks were masked wrongly in chunked prefill. The rule, and the blocks of 32
    queries, are the model's.
    """

    def not_in_future(self, keys: Array) -> Array:
        last_query_of_block = np.minimum(np.arange(self.queries) | 31, self.queries - 1)
        last_key_of_block = np.minimum(self.diagonal()[last_query_of_block], self.keys - 1)
        return super().not_in_future(keys) | (keys < last_key_of_block // self.tile_size * self.tile_size)


@FAULTS.add("ml-explore/mlx#2068", "mask_ignored")
class DecodeIgnoresAdditiveMask(SplitDecode):
    """One query is routed to a vector kernel that knows only boolean masks."""

    def configure(self) -> None:
        if self.queries == 1 and self.has_bias:
            self.mask, self.has_bias = None, False


@FAULTS.add("tenstorrent/tt-metal#55337", "wrong_variant")
class DecodeScalesBias(Attention):
    """With one query, the additive mask is added before the scale, which weakens any finite bias."""

    def configure(self) -> None:
        if self.queries == 1 and self.has_bias:
            self.mask = self.mask * self.scale


@FAULTS.add("ohdearquant/lattice#361", "mask_ignored", "finite_sentinel")
class MaskValueTooHigh(SmallTiles):
    """A masked score becomes -10,000, so masked keys win in a row whose real scores are lower, or that has none.

    The report is of a padding mask. Here the causal rule uses the same value.
    """

    masked_score = -10_000.0


@FAULTS.add("onnx/onnx#7865", "mask_ignored", "wrong_variant")
class SoftcapAfterMask(Attention):
    """The softcap follows the mask and turns its -inf into -softcap, so masked keys keep some weight."""

    def scores(self, tile: slice) -> Array:
        return self.capped(self.masked(self.scaled_products(tile), tile))


@FAULTS.add("vllm-project/vllm#56578", "overflow")
class SoftcapOverflows(SmallTiles):
    """The tanh is a ratio of exponentials, which is inf / inf once a score passes 88 times the cap."""

    def tanh(self, x: Array) -> Array:
        rising, falling = np.exp(x), np.exp(-x)
        return (rising - falling) / (rising + falling)
