"""Faults in the online softmax, its last tile, the LSE and the merge of splits."""

import numpy as np

from .arithmetic import LOG2E, Array
from .kernel import Attended, Attention
from .registry import Faults
from .variants import Base2, SmallTiles, SplitDecode, SplitKV

FAULTS = Faults()


@FAULTS.add("flagos-ai/FlagAttention#25", "overflow", dtype="float16")
class MaskedFirstTileGivesNan(SmallTiles):
    """A row that sees nothing in its first tile subtracts -inf from -inf, and the NaN outlives the later tiles."""

    def correction(self, old_maximum: Array, maximum: Array) -> Array:
        return self.exp(old_maximum - maximum)


@FAULTS.add("flashinfer-ai/flashinfer#4267", "finite_sentinel")
class FiniteInitialMaximum(Base2):
    """The running maximum starts at an unscaled product of -50,000, so a row that lies below that comes out as 0."""

    def configure(self) -> None:
        super().configure()
        self.initial_maximum = -5e4 * abs(self.scale) * self.score_unit


@FAULTS.add("paiml/aprender#2753", "missing_rescale")
class CorrectionAlwaysOne(Attention):
    """The old maximum is overwritten before the correction is taken from it, so earlier sums are never rescaled.

    The reported kernel takes one key at a time. Here the fault needs a second tile.
    """

    def correction(self, old_maximum: Array, maximum: Array) -> Array:
        return np.ones_like(maximum)


@FAULTS.add("HabanaAI/vllm-fork#275", "overflow")
class ConstantMaximum(Attention):
    """The softmax subtracts 10 and not the maximum, so large scores overflow."""

    def next_maximum(self, maximum: Array, scores: Array) -> Array:
        return np.full_like(maximum, 10)


@FAULTS.add("NVIDIA/TensorRT-LLM#18111", "padding_lanes")
class PaddedKeysAttended(SmallTiles):
    """K and V are padded with zeros to a whole tile, and without a mask the padding enters the denominator.

    The report is a review of an FP8 path.
    """

    def configure(self) -> None:
        if self.mask is None:
            padding = [(0, 0), (0, 0), (0, -self.keys % self.tile_size), (0, 0)]
            self.k, self.v = np.pad(self.k, padding), np.pad(self.v, padding)


@FAULTS.add("lightseekorg/tokenspeed#571", "scale_error")
class LseInBase2(Base2):
    """The LSE is stored as the exp2 loop leaves it, without the factor ln 2."""

    def lse(self, attended: Attended) -> Array:
        return super().lse(attended) * LOG2E


@FAULTS.add("NVIDIA/TransformerEngine#716", "overflow")
class MergeExponentiatesLse(SplitKV):
    """Splits are merged by exp(LSE) with no maximum subtracted, which overflows for large scores.

    The report merges the ranks of context parallelism, in float64. Here it is splits of 512 keys, in float32.
    """

    def merge(self, parts: Attended) -> Attended:
        shares = parts.denominator * np.exp(parts.maximum)
        total = shares.sum(0)
        return Attended(self.normalised((shares * parts.out).sum(0), total), np.zeros_like(total), total)


@FAULTS.add("ROCm/aiter#4420", "overflow")
class EmptySplitPoisonsMerge(SplitDecode):
    """A split that sees no key writes 0 / 0, and the merge's weight of 0 does not remove the NaN.

    The report adds guards against NaN and empty splits to the merge. Here a mask or a window empties the split.
    """

    def partial(self, split: slice) -> Attended:
        part = super().partial(split)
        return part._replace(out=np.where(part.maximum == -np.inf, np.nan, part.out))


@FAULTS.add("ml-explore/mlx#3875", "tail", "key_dropped", dtype="float16")
class MergeDropsLastSplits(SplitDecode):
    """The merge takes splits 32 at a time, and drops those past the last whole 32.

    In the report an environment variable sets the count. Here it follows from the keys, and up to 32 are merged
    rightly, so the fault needs more than 8,192 keys.
    """

    def merge(self, parts: Attended) -> Attended:
        count = max(len(parts.out) // 32, 1) * 32
        return super().merge(Attended(*(stack[:count] for stack in parts)))
