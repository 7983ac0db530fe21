"""Styles and faults of `dequantize`."""

import numpy as np

from benchmarks.transformer.layers.catalog import Catalog
from benchmarks.transformer.layers.steps import Steps, rounded

from .formats import (
    BFLOAT16,
    E4M3,
    E4M3_FNUZ,
    FLOAT_SCALINGS,
    SCALINGS,
    Array,
    block_of,
    chopped,
    dtype_of,
    require,
    spread,
)

CATALOG = Catalog()


@CATALOG.style
class Broadcast(Steps):
    """Multiplies by the repeated scales in float32 and rounds once, as DeepSeek's `weight_dequant` does."""

    op = "dequantize"
    scalings = SCALINGS

    def forward(self):
        self.shape, self.out_dtype = self.tensors["X"].shape, dtype_of(self.attrs["out_dtype"])
        require(self.attrs["scaling"] in self.scalings)
        return {"Out": self.values().astype(self.out_dtype)}

    def values(self) -> Array:
        return self.load("X") * spread(self.scales(), self.block(), self.shape) * self.global_scale()

    def scales(self) -> Array:
        return self.load("Scale")

    def global_scale(self) -> Array:
        return self.load_or("GlobalScale", 1, 1)

    def block(self) -> tuple[int, int]:
        return block_of(self.attrs["scaling"], self.shape)


@CATALOG.style
class FoldedScales(Broadcast):
    """Multiplies NVFP4's two scales with each other first, as modelopt does."""

    scalings = ("nvfp4",)

    def values(self):
        return self.load("X") * spread(self.scales() * self.global_scale(), self.block(), self.shape)


class FloatScales(Broadcast):
    scalings = FLOAT_SCALINGS


class Microscaled(Broadcast):
    scalings = ("mx",)


@CATALOG.fault("NVIDIA/TensorRT-Model-Connect#1115", "misplaced_scale", "tail")
class InferredBlockSize(FloatScales):
    """The block size is the matrix's size over the number of scales, which is too small if the last block is short."""

    def block(self):
        return tuple(-(-size // count) for size, count in zip(self.shape, self.tensors["Scale"].shape, strict=True))


@CATALOG.fault("sgl-project/sglang#28455", "fnuz_for_fn")
class FnuzDecodedAsFn(FloatScales):
    """The bytes of e4m3fnuz are decoded as e4m3fn, which doubles them."""

    def read(self, slot):
        tensor = super().read(slot)
        return tensor.view(E4M3) if tensor.dtype == E4M3_FNUZ else tensor


@CATALOG.fault("", "double_rounding")
class ScaleInOutputDtype(FloatScales):
    """The scale is cast to the output's dtype before it multiplies."""

    def scales(self):
        return rounded(super().scales(), self.out_dtype)


@CATALOG.fault("", "truncation")
class StoresUpperHalf(Broadcast):
    """A bfloat16 result is the upper half of the float32 product."""

    def values(self):
        values = super().values()
        return chopped(values, 7) if self.out_dtype == BFLOAT16 else values


@CATALOG.fault("vllm-project/vllm#46676", "flush_to_zero")
class ShiftedScaleByte(Microscaled):
    """The e8m0 byte is shifted into a float32's exponent, so that byte 0 gives zero instead of 2^-127.

    The report is a review of a matmul. NaN is decoded correctly here.
    """

    def scales(self):
        return np.where(self.read("Scale").view(np.uint8) == 0, np.float32(0), super().scales())


@CATALOG.fault("modular/modular#6600", "inverted_scale")
class GlobalScaleAsDivisor(FoldedScales):
    """The global scale divides, as it does in the checkpoints of compressed-tensors.

    The report confuses the two conventions the other way round.
    """

    def global_scale(self):
        return 1 / super().global_scale()


@CATALOG.fault("modular/modular#6600", "layout", "misplaced_scale")
class LinearScalesTakenAsSwizzled(FoldedScales):
    """Row-major block scales are read as if they were in the tensor cores' tiles of 128 by 4.

    A read past the scales wraps around.
    """

    def scales(self):
        scales = super().scales()
        row, column = np.indices(scales.shape, sparse=True)
        tile = row // 128 * -(-scales.shape[1] // 4) + column // 4
        return scales.take(tile * 512 + row % 32 * 16 + row % 128 // 32 * 4 + column % 4, mode="wrap")


@CATALOG.fault("local-inference-lab/b12x#388", "scale_error", "flush_to_zero")
class SubnormalScalesAsNormal(FoldedScales):
    """A subnormal e4m3 block scale is decoded with an implicit leading one.

    The report's decoder is part of a quantizer.
    """

    def scales(self):
        scales = super().scales()
        return np.where((scales > 0) & (scales < 2**-6), 2**-7 + scales / 2, scales)
