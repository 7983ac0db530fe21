"""Faults in how the forward pass finds a head's data: grouped heads, batches, strides and widths."""

import numpy as np

from ...tiled import arrays
from .arithmetic import Array
from .kernel import Attended, Attention
from .registry import Faults
from .variants import Base2, SplitDecode

FAULTS = Faults()


@FAULTS.add("ekzhang/jax-js#180", "wrong_head")
class GroupsTiledNotRepeated(Attention):
    """Query head h reads the kv head h % kv_heads."""

    def configure(self) -> None:
        if 1 < self.kv_heads < self.heads:
            kv_head = np.arange(self.heads) % self.kv_heads
            self.k, self.v = self.k[:, kv_head], self.v[:, kv_head]


@FAULTS.add("FlashML-org/FreeToken#177", "wrong_head")
class HeadTileCrossesGroups(SplitDecode):
    """In decoding, 16 query heads share one kv head, which is wrong for a group above 16 that is no multiple of it."""

    def configure(self) -> None:
        if self.queries == 1 and self.kv_heads > 1 and self.group > 16 and self.group % 16:
            kv_head = np.arange(self.heads) // 16 // arrays.ceil_div(self.group, 16)
            self.k, self.v = self.k[:, kv_head], self.v[:, kv_head]


@FAULTS.add("ml-explore/mlx#4431", "wrong_head")
class LongDecodeReadsFirstBatch(SplitDecode):
    """The kernel for long, grouped, unmasked decoding leaves the batch out of its K and V pointers.

    The threshold of 8,192 keys is the length in the report's test, and here every group size takes this kernel.
    """

    def configure(self) -> None:
        if self.queries == 1 and self.group > 1 and self.keys >= 8192 and self.mask is None:
            self.k, self.v = (np.broadcast_to(x[:1], x.shape) for x in (self.k, self.v))


@FAULTS.add("ml-explore/mlx-lm#1903", "wrong_head")
class MaskBatchMeetsKvHeads(Attention):
    """With grouped heads the scores have five dimensions, so a mask's batch is broadcast along the kv heads.

    Where the two counts differ the reported code raises an error, and this kernel is right.
    """

    def load_mask(self) -> Array:
        mask = super().load_mask()
        if self.group > 1 and mask.shape[:2] == (self.kv_heads, 1):
            return mask.swapaxes(0, 1).repeat(self.group, axis=1)
        return mask


@FAULTS.add("vllm-project/flash-attention#87", "layout")
class SplitLseInSwappedOrder(SplitDecode):
    """In grouped decoding the groups stand in for queries, and the merge of splits stores the LSE in that order.

    The exact permutation is the model's.
    """

    def lse(self, attended: Attended) -> Array:
        lse = super().lse(attended)
        if self.queries == 1 and self.keys > self.split_size():
            return lse.reshape(self.batch, self.kv_heads, self.group).mT.reshape(lse.shape)
        return lse


@FAULTS.add("flagos-ai/FlagGems#5896", "layout", dtype="float16")
class ValueStridesIgnored(Base2):
    """V is read as if it were contiguous."""

    def load(self, slot: str) -> Array:
        return arrays.f32(arrays.load(self.tensors["V"])) if slot == "V" else super().load(slot)


@FAULTS.add("intel/ipex-llm#12619", "wrong_variant")
class ScaleFromPaddedWidth(Attention):
    """The default scale is taken from the width after it is padded.

    The multiple of 32 is the model's.
    """

    def default_scale(self) -> float:
        return (arrays.ceil_div(self.width, 32) * 32) ** -0.5
