"""Styles and faults of `add_rms_norm`."""

import numpy as np

from benchmarks.tiled.arrays import Array, load, strides_of

from .catalog import Catalog
from .steps import Steps, rounded, row_mean, row_sum, running_sum, tiles, truncated

CATALOG = Catalog()


@CATALOG.style
class Fused(Steps):
    """FlashInfer's kernel, which normalises the sum before it is rounded and keeps everything in float32."""

    op = "add_rms_norm"

    def forward(self):
        total = self.total()
        normalised, _ = self.normalise(total)
        out = self.before_weight(normalised) * self.gain()
        return {"Out": self.store(out, "X"), "ResidualOut": self.store(total, "Residual")}

    def backward(self):
        normalised, inverse_rms = self.normalise(self.total())
        upstream = self.load("Out@GRAD")
        gradient = self.total_gradient(upstream, self.load("ResidualOut@GRAD"), normalised, inverse_rms)
        terms = (upstream * self.before_weight(normalised)).reshape(-1, upstream.shape[-1])
        return self.store_gradients(X=gradient, Residual=gradient, Weight=self.weight_gradient(terms.T))

    def total(self) -> Array:
        return self.load("X") + self.load("Residual")

    def normalise(self, total: Array) -> tuple[Array, Array]:
        inverse_rms = 1 / np.sqrt(self.mean_square(total) + self.attrs["eps"])
        return total * inverse_rms, inverse_rms

    def mean_square(self, total: Array) -> Array:
        return row_mean(total * total)

    def before_weight(self, values: Array) -> Array:
        """Gives what passes between the norm and its weight, in either direction."""
        return values

    def gain(self) -> Array | float:
        return self.load("Weight") + self.attrs["offset"] if "Weight" in self.tensors else 1.0

    def total_gradient(self, upstream: Array, residual_upstream: Array, normalised: Array, inverse_rms: Array) -> Array:
        weighted = self.before_weight(upstream * self.gain())
        return inverse_rms * (weighted - normalised * row_mean(weighted * normalised)) + residual_upstream

    def weight_gradient(self, terms: Array) -> Array:
        """Sums terms of [width, rows]."""
        return row_sum(terms)


@CATALOG.style
class RoundedSum(Fused):
    """Normalises the sum as it is stored, and divides by the root where others multiply by its inverse."""

    def total(self):
        return rounded(super().total(), self.tensors["Residual"].dtype)

    def normalise(self, total):
        rms = np.sqrt(self.mean_square(total) + self.attrs["eps"])
        return total / rms, 1 / rms


@CATALOG.style
class Eager(RoundedSum):
    """transformers' modules, which round the sum and, in Llama's mode, the normalised row and its gradient."""

    def before_weight(self, values):
        return self.narrowed(values) if self.attrs["casting_mode"] == "llama" else values


@CATALOG.fault("ROCm/aiter#5151", "truncation")
class TruncatedResidual(Fused):
    """Up to a width of 8,192, a bfloat16 residual is truncated, so that it shrinks from layer to layer.

    Only the residual is truncated here.
    """

    def store(self, values, like):
        truncates = like == "Residual" and self.tensors[like].itemsize == 2 and values.shape[-1] <= 8192
        return super().store(truncated(values) if truncates else values, like)


@CATALOG.fault("linkedin/Liger-Kernel#1462", "narrow_intermediate")
class OffsetAddedBeforeWidening(Fused):
    """In Gemma's mode the offset is added to the weight in the weight's dtype."""

    def gain(self):
        if self.attrs["casting_mode"] == "gemma" and "Weight" in self.tensors:
            return rounded(super().gain(), self.tensors["Weight"].dtype)
        return super().gain()


@CATALOG.fault("NVIDIA/TensorRT-LLM#14810", "layout")
class SharedRowStride(Fused):
    """The residual is read with the row strides of X, after a check of the last stride alone.

    The report is a review, and its kernel also writes with those strides.
    """

    def read(self, slot):
        tensor = self.tensors[slot]
        tensor = tensor if strides_of(tensor)[-1] == 1 else tensor.copy()
        return load(tensor, strides_of(self.read("X"))) if slot == "Residual" else tensor


@CATALOG.fault("vllm-project/vllm#17364", "float16_intermediate", "narrow_intermediate", dtype="float16")
class SumInHalf(Fused):
    """The sum passes through float16 even where the residual is float32, and overflows above 65,504.

    In the report the residual itself is float16, and the fix widens it.
    """

    def total(self):
        return rounded(super().total(), self.dtype)


@CATALOG.fault("NVIDIA/TensorRT-LLM#16111", "tail")
class PartialWarpDropped(Fused):
    """Each thread takes eight columns, and the sum of squares leaves out a last warp that is not full.

    The report's block is smaller than one warp and hangs. Here such a block is right, and a larger one is wrong.
    """

    def mean_square(self, total):
        width = total.shape[-1]
        threads = -(-width // 8)
        return row_sum(np.square(total[..., : max(threads // 32, 1) * 256])) / width


@CATALOG.fault("linkedin/Liger-Kernel#950", "low_precision_accumulation", direction="grad")
class BlockSumsInBfloat16(Eager):
    """In Llama's mode, the weight's gradient is summed in bfloat16 within each block of 16 rows.

    The block is summed in order, not as a tree.
    """

    def weight_gradient(self, terms):
        if self.attrs["casting_mode"] == "llama":
            terms = running_sum(tiles(terms, 16), self.dtype)[..., -1]
        return row_sum(terms)


@CATALOG.fault("Dao-AILab/quack#53", "wrong_variant", direction="grad")
class ResidualGradientThroughNorm(Fused):
    """The residual's upstream gradient is added before the norm's backward pass instead of after it."""

    def total_gradient(self, upstream, residual_upstream, normalised, inverse_rms):
        return super().total_gradient(upstream + residual_upstream, 0, normalised, inverse_rms)
