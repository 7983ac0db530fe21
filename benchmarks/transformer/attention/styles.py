"""Correct kernels whose arithmetic differs as that of shipped ones does. None is a library's own code."""

from . import variants
from .kernel import Attention
from .registry import as_style


class Textbook(Attention):
    """Online softmax with exp over tiles of 128 keys, with P rounded in the numerator only."""


class Flash1(variants.NormaliseEachTile):
    """After FlashAttention-1: tiles of 256 keys, each with its own maximum, and Out normalised after every tile."""

    tile_size = 256


class Flash2(
    variants.Base2, variants.LastTileFirst, variants.Reciprocal, variants.RoundedHeadGradients, variants.SmallTiles
):
    """After FlashAttention-2: exp2, tiles of 64 keys from the last to the first, and dK and dV rounded per head."""


class Flash3(variants.Base2, variants.LastTileFirst, variants.Reciprocal, variants.ApproximateTanh):
    """After FlashAttention-3: exp2, tiles of 176 keys from the last to the first, and tanh.approx."""

    tile_size = 176


class Flash4(variants.CubicExp2, variants.LazyRescale, variants.LastTileFirst, variants.ApproximateTanh):
    """After FlashAttention-4: a cubic exp2, tanh.approx, and no rescale until a weight would pass 256."""


class PrescaledQueries(variants.Base2, variants.PrescaledQ, variants.SmallTiles):
    """As in many Triton kernels: Q is multiplied by the scale and log2(e), and rounded, before the loop."""


class PrescaledKeys(variants.PrescaledK, variants.RoundedHeadGradients):
    """K is scaled and rounded tile by tile, 96 keys at a time, and dK and dV are rounded per head."""

    tile_size = 96


class RoundedWeights(variants.RoundedDenominatorTerms, variants.Base2):
    """As in FlashInfer's prefill: the denominator sums the same rounded P that multiplies V."""


class FlashDecoding(variants.SplitKV, variants.Base2, variants.LastTileFirst):
    """Up to 8 splits of whole tiles, with float32 partial results that are merged by their LSEs."""

    def split_size(self) -> int:
        return -(-self.keys // (8 * self.tile_size)) * self.tile_size


class Partitioned(variants.RoundedPartials, variants.TwoPass):
    """After vLLM's paged attention 2: a whole softmax for each 512 keys, with partial Out in the case's dtype."""

    tile_size = 512


class NormalisedFirst(variants.TwoPass, variants.DeltaFromProbabilities):
    """Two passes, with P normalised before it is rounded, and D = sum(P * dP)."""

    tile_size = 1024


class Splash(variants.FiniteMaskValue, variants.NormaliseEachTile, variants.PrescaledQ):
    """As in Pallas kernels: a finite mask value, Q scaled and rounded by the caller, and tiles of 512 keys."""

    tile_size = 512


class Upcast(variants.NoInnerRounding, variants.DeltaFromProbabilities):
    """As on a CPU: float32 from the loads to the stores, tiles of 512 keys, and D = sum(P * dP)."""

    tile_size = 512


class LazySplits(variants.LazyRescale, variants.RoundedDenominatorTerms, variants.RoundedPartials):
    """A stale maximum over tiles of 48 keys, rounded P in both sums, and splits of 384 keys with rounded Out."""

    tile_size = 48

    def split_size(self) -> int:
        return 384


STYLES = tuple(
    as_style(kernel)
    for kernel in (
        Textbook,
        Flash1,
        Flash2,
        Flash3,
        Flash4,
        PrescaledQueries,
        PrescaledKeys,
        RoundedWeights,
        FlashDecoding,
        Partitioned,
        NormalisedFirst,
        Splash,
        Upcast,
        LazySplits,
    )
)
