"""Faults in the forward pass's precision: 16 bits where float32 is needed, and truncation."""

from .arithmetic import Array, grouped_product, truncated_to_bfloat16
from .kernel import Attended, Attention
from .registry import Faults
from .variants import SmallTiles, SplitDecode

FAULTS = Faults()


@FAULTS.add("AI-Hypercomputer/maxtext#1225", "rounded_scores")
class ProductsRounded(Attention):
    """The product of Q and K is rounded to bfloat16 before the softmax.

    The reported attention is unfused. Here the softmax itself stays in float32.
    """

    def products(self, tile: slice) -> Array:
        return self.rounded(super().products(tile))


@FAULTS.add("Xilinx/mlir-air#1606", "low_precision_accumulation")
class NumeratorInBfloat16(SmallTiles):
    """The sum of weighted values is kept in bfloat16, so that late terms are lost in a long row.

    The reported kernel rounds after every key, and this one after every 64.
    """

    def accumulate(self, numerator: Array, term: Array) -> Array:
        return self.rounded(numerator + term)


@FAULTS.add("ggml-org/llama.cpp#17746", "float16_intermediate", "low_precision_accumulation", dtype="float16")
class NumeratorOverflowsFloat16(Attention):
    """The sum of weighted values is kept in float16, and overflows before it is divided by the denominator.

    It is rounded once a tile. The twin keeps it in float32, where the reported fix only shifts its range.
    """

    def accumulate(self, numerator: Array, term: Array) -> Array:
        return self.rounded(numerator + term)


@FAULTS.add("ROCm/flash-attention#78", "truncated_probabilities")
class ProbabilitiesTruncated(Attention):
    """P is truncated to bfloat16 for the numerator and not for the denominator, so Out is a little too small.

    The report is only a title, on changing bfloat16's rounding to nearest. The choice of P is the model's.
    """

    def weighted_values(self, weights: Array, tile: slice) -> Array:
        return grouped_product(truncated_to_bfloat16(weights), self.v[:, :, tile])


@FAULTS.add("tenstorrent/tt-metal#53217", "narrow_intermediate")
class ScaleTruncated(Attention):
    """The scale is truncated to bfloat16, which makes every score up to 0.8% too small.

    In the report the LSE uses the exact scale. Here it shares the truncated one.
    """

    def configure(self) -> None:
        self.scale = float(truncated_to_bfloat16(self.scale))


@FAULTS.add("tile-ai/tilelang#328", "narrow_intermediate", dtype="float16")
class SplitLseRounded(SplitDecode):
    """Each split's LSE reaches the merge in float16, which misweights the splits.

    The report's kernel keeps these LSEs in the input's dtype, but its complaint is of a NaN in the merge.
    """

    def partial(self, split: slice) -> Attended:
        part = super().partial(split)
        return part._replace(maximum=self.rounded(part.maximum))
