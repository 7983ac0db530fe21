"""Faults in the backward pass."""

import numpy as np

from ...tiled import arrays
from .arithmetic import Array, grouped_product, safe_shift, slices, truncated_to_bfloat16
from .kernel import Attended, Attention
from .registry import Faults
from .variants import Base2, RoundedHeadGradients, SmallTiles

FAULTS = Faults("grad")


@FAULTS.add("triton-lang/triton#5660", "wrong_variant", "key_dropped", dtype="float16")
class BackwardAlwaysCausal(Base2):
    """The backward pass applies a causal mask even where the forward pass had none."""

    def prepare_backward(self) -> None:
        super().prepare_backward()
        if self.causal == "none":
            self.causal, self.window = "top_left", 0


@FAULTS.add("xlite-dev/ffpa-attn#300", "causal_alignment")
class BackwardCausalOffsetMissing(Attention):
    """The forward pass aligns the diagonal to the bottom right, and the backward pass to the top left."""

    def prepare_backward(self) -> None:
        super().prepare_backward()
        if self.causal == "bottom_right":
            self.causal = "top_left"


@FAULTS.add("ROCm/aiter#3742", "mask_ignored")
class BackwardIgnoresWindow(SmallTiles):
    """Only the forward pass applies the window.

    The report adds the missing support. That the window was silently ignored until then is the model's reading.
    """

    def prepare_backward(self) -> None:
        super().prepare_backward()
        self.window = 0


@FAULTS.add("Dao-AILab/flash-attention#1033", "wrong_variant")
class SoftcapSlopeMissing(Base2):
    """P is recomputed with the softcap, but dS lacks the tanh's derivative.

    The report adds that derivative as a feature. It does not say that wrong gradients were shipped.
    """

    def cap_slope(self, capped: Array, tile: slice) -> Array:
        return np.ones_like(capped)


@FAULTS.add("openxla/tokamax#1121", "overflow")
class SoftcapSlopeAfterMask(Attention):
    """The tanh's derivative is taken from the masked scores, so a masked key gives 0 times infinity.

    The report names this hazard, and avoids it.
    """

    def cap_slope(self, capped: Array, tile: slice) -> Array:
        return super().cap_slope(self.masked(capped, tile), tile)


@FAULTS.add("pytorch/pytorch#196678", "padding_lanes", "overflow")
class PaddedKeysOverflowDq(Attention):
    """With a mask and 64 keys in the last tile of 128, the padding scores 0, and an LSE below -88.7 makes dQ NaN."""

    def accumulate_dq(self, dq: Array, ds: Array, tile: slice) -> Array:
        if self.mask is not None and tile.stop - tile.start == 64:
            padding_ds = self.exp(-safe_shift(self.attended.maximum)) * -self.delta
            dq = dq + padding_ds * 0  # The padding of K is zeros, so only an infinity shows.
        return super().accumulate_dq(dq, ds, tile)


@FAULTS.add("flagos-ai/FlagAttention#1", "layout")
class DeltaIgnoresUpstreamStrides(Attention):
    """The kernel that computes D reads the upstream gradient as if it were contiguous, which spoils dQ and dK.

    In the report Out is read in the same way.
    """

    def row_delta(self) -> Array:
        upstream = arrays.f32(arrays.load(self.tensors["Out@GRAD"]))
        return (upstream * self.rounded(self.attended.out)).sum(-1, keepdims=True)


@FAULTS.add("marin-community/levanter#449", "tail", "wrong_head")
class GroupNotSummed(Attention):
    """dK and dV are not summed over a group's query heads: the last head's share overwrites the others.

    In the report the missing sum raises an error.
    """

    def sum_over_group(self, per_head: Array) -> Array:
        return per_head[:, self.group - 1 :: self.group]


@FAULTS.add("XunhaoLai/native-sparse-attention-triton#27", "wrong_head")
class GradientsSummedIntoWrongGroup(RoundedHeadGradients):
    """The dK and dV kernel splits the head's index otherwise than the forward pass, and so sums the wrong heads.

    In the report the writes also leave their buffer. Here head h goes to the kv head h % kv_heads.
    """

    def sum_over_group(self, per_head: Array) -> Array:
        return super().sum_over_group(per_head[:, np.arange(self.heads).reshape(self.group, -1).T.ravel()])


@FAULTS.add("XunhaoLai/native-sparse-attention-triton#27", "tail")
class DqUsesKeyWidthForValues(Attention):
    """The dQ kernel bounds V and the upstream gradient by Q's width, so wider values lose columns in dP."""

    def accumulate_dq(self, dq: Array, ds: Array, tile: slice) -> Array:
        if self.value_width > self.width:
            dp = grouped_product(self.upstream[..., : self.width], self.v[:, :, tile, : self.width].mT)
            capped = self.capped(self.scaled_products(tile))
            ds = self.probabilities(self.masked(capped, tile)) * (dp - self.delta)
            ds = self.rounded(ds * self.cap_slope(capped, tile) if self.softcap else ds)
        return super().accumulate_dq(dq, ds, tile)


@FAULTS.add("flagos-ai/FlagGems#898", "tail", "wrong_head", dtype="float16")
class LastTileOverwritesNextHead(SmallTiles):
    """The last tile of dV is stored whole, so its padding lands on the next head's first keys.

    The report gives the pattern of wrong elements. The unmasked store, and the zeros that it writes, are the model's.
    """

    def gradients(self) -> tuple[Array, Array, Array]:
        dq, dk, dv = super().gradients()
        dv.reshape(-1, self.keys, self.value_width)[1:, : -self.keys % self.tile_size] = 0
        return dq, dk, dv


@FAULTS.add("Dao-AILab/flash-attention#2568", "unwritten")
class UnseenTilesNotZeroed(Attention):
    """A tile of keys that no query sees leaves early, without writing zeros to dK and dV.

    In the report the zeroing was broken for empty sequences, and crashed. Here the causal rule or the window hides the
    tile, and the buffers hold stale copies of K and V.
    """

    def gradients(self) -> tuple[Array, Array, Array]:
        dq, dk, dv = super().gradients()
        for tile in self.tiles(0, self.keys):
            if self.causal != "none" and not self.causally_visible(tile).any():
                dk[:, :, tile], dv[:, :, tile] = self.k[:, :, tile], self.v[:, :, tile]
        return dq, dk, dv


@FAULTS.add("DeepLink-org/DeepLinkExt#22", "narrow_intermediate")
class SavedLseRounded(Attention):
    """The LSE is saved for the backward pass in bfloat16, so each row of P is off by a factor.

    The report is only a title, on making the LSE float32.
    """

    def saved(self, attended: Attended) -> Attended:
        lse = self.rounded(self.lse(attended))[..., None]
        return Attended(attended.out, lse, np.ones_like(lse))


@FAULTS.add("tenstorrent/tt-metal#53207", "narrow_intermediate")
class ScalesDisagree(Attention):
    """The forward pass truncates the scale to bfloat16 and the backward pass does not, so P does not sum to 1.

    In the report only the forward pass's P has the truncated scale. Here the saved LSE has it too.
    """

    def prepare_backward(self) -> None:
        exact, self.scale = self.scale, float(truncated_to_bfloat16(self.scale))
        super().prepare_backward()
        self.scale = exact


@FAULTS.add("meta-recsys/generative-recommenders#549", "low_precision_accumulation")
class DqAccumulatedInBfloat16(SmallTiles):
    """Each tile of keys adds its share of dQ to a bfloat16 buffer.

    The report offers bfloat16 accumulation as an option, in HSTU attention's backward pass.
    """

    def accumulate_dq(self, dq: Array, ds: Array, tile: slice) -> Array:
        return self.rounded(super().accumulate_dq(dq, ds, tile))


@FAULTS.add("NVIDIA/TransformerEngine#716", "low_precision_accumulation")
class KeyGradientsAccumulatedInBfloat16(Attention):
    """dK and dV are rounded to bfloat16 after each block of queries.

    The report's discussion is of sums across the ranks of context parallelism. Here the blocks have 64 queries.
    """

    def sum_over_queries(self, weights: Array, rows: Array) -> Array:
        total = np.float32(0)
        for block in slices(0, self.queries, 64):
            total = self.rounded(total + super().sum_over_queries(weights[:, :, block], rows[:, :, block]))
        return total


@FAULTS.add("ROCm/flash-attention#78", "truncation")
class GradientsTruncated(Base2):
    """The three gradients are truncated to bfloat16.

    The report is only a title, on changing bfloat16's rounding to nearest. The choice of the gradients is the model's.
    """

    def store(self, x: Array) -> Array:
        return super().store(truncated_to_bfloat16(x))
