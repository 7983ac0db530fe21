"""Faults of `scaled_matmul`."""

import numpy as np

from benchmarks.transformer.layers.catalog import Catalog
from benchmarks.transformer.layers.steps import rounded

from .formats import E2M1, FP8, chopped, with_nibbles_swapped
from .matmul import BlockScaled, Epilogue, SplitK, Tiled

CATALOG = Catalog()


class HalfTiles(Tiled):
    scalings = ("group", "block")
    tile = 64


class Nvfp4(BlockScaled):
    scalings = ("nvfp4",)


@CATALOG.fault("deepseek-ai/DeepGEMM#37", "short_accumulator")
class NeverPromoted(Epilogue):
    """The sums stay in the tensor core, which cuts them to 13 fraction bits after every 32 products.

    The report describes the hardware. Its truncation of each product is left out.
    """

    def sums(self):
        total = self.zeros()
        for column in range(0, self.depth, 32):
            total = chopped(total + self.x[:, column : column + 32] @ self.y[:, column : column + 32].T, 13)
        return total


@CATALOG.fault("", "misplaced_scale", "scale_error")
class BiasBeforeScales(Epilogue):
    """The accumulator starts from the bias, so that the scales multiply the bias too."""

    def sums(self):
        return super().sums() + super().bias()

    def bias(self):
        return np.float32(0)


@CATALOG.fault("pytorch/pytorch#159940", "misplaced_scale", "wrong_variant")
class OneTokenMeansPerTensor(Epilogue):
    """A single scale of X selects the per-tensor epilogue, which reads only the first of Y's scales.

    The report's dispatch errs the other way, toward row scales.
    """

    def scales(self, side):
        scales = super().scales(side)
        return scales[:1] if self.tensors["ScaleX"].size == 1 else scales


@CATALOG.fault("", "fnuz_for_fn", "wrong_variant")
class OneFormatForBoth(Epilogue):
    """The kernel is chosen by X's fp8 format alone, and decodes Y's bytes in that format."""

    def read(self, slot):
        tensor = super().read(slot)
        return tensor.view(self.dtype) if slot == "Y" and tensor.dtype in FP8 and self.dtype in FP8 else tensor


@CATALOG.fault("pytorch/FBGEMM#6159", "tail", "scale_error")
class ShortLastBlockUnscaled(HalfTiles):
    """Scales are applied at the end of a block or in a partial tile, and a last block of one whole tile is neither.

    The report's kernel rescales one running sum. Here only the last block's sums go unscaled.
    """

    def scaled(self, sums, column, start):
        missed = self.depth % 128 == self.tile and column + self.tile == self.depth
        return sums if missed else super().scaled(sums, column, start)


@CATALOG.fault("sgl-project/sglang#20819", "misplaced_scale")
class ScalePointerStuck(HalfTiles):
    """The scale pointers advance by tile // 128, which is zero, so that every tile has the first block's scales."""

    def scales_at(self, side, column):
        return super().scales_at(side, 0)


@CATALOG.fault("", "layout", "misplaced_scale")
class ColumnMajorActivationScales(Tiled):
    """X's group scales are read as column-major, which TMA wants, though they are row-major."""

    def scales(self, side):
        scales = super().scales(side)
        if side == "X" and self.attrs["scaling_X"] == "group":
            return scales.reshape(scales.shape[::-1]).T
        return scales


@CATALOG.fault("NVIDIA/cutlass#3537", "misplaced_scale")
class SplitsRestartScales(SplitK):
    """Each split looks its scales up by its own loop counter, and so uses those of the first split."""

    def scaled(self, sums, column, start):
        return super().scaled(sums, column - start, start)


@CATALOG.fault("ROCm/aiter#5286", "tail", "misplaced_scale")
class SplitsOverlap(SplitK):
    """A split's share is not rounded up to whole tiles, so that its last tile reads on into the next share.

    Only up to eight rows and from 1,024 columns is K split. The report's kernel also reads past K.
    """

    def share(self):
        return -(-self.depth // self.splits) if len(self.x) <= 8 and self.depth >= 1024 else super().share()


@CATALOG.fault("", "low_precision_accumulation")
class AtomicAddsToOutput(SplitK):
    """The splits add their results atomically to the output, which rounds after each."""

    def add(self, total, part):
        return rounded(total + rounded(part, self.out_dtype), self.out_dtype)


@CATALOG.fault(
    "vllm-project/vllm#37135", "overflow", "float16_intermediate", "low_precision_accumulation", dtype="float16"
)
class HalfSumsBeforeGlobalScale(Nvfp4):
    """For a float16 output the sums are kept in float16, and overflow before the global scales shrink them."""

    def sums(self, x, y):
        if self.out_dtype != np.float16:
            return super().sums(x, y)
        total = self.zeros()
        for column in range(0, self.depth, 64):
            total = rounded(total + x[:, column : column + 64] @ y[:, column : column + 64].T, np.float16)
        return total


@CATALOG.fault("vllm-project/vllm#37135", "scale_error")
class InputGlobalScaleDropped(Nvfp4):
    """X's global scale is not passed on to the kernel."""

    def alpha(self):
        return self.global_scale("Y")


@CATALOG.fault("triton-lang/triton#5197", "swapped_nibbles")
class WeightHighNibbleFirst(BlockScaled):
    """Fp4 weights are unpacked with the high nibble first.

    The report names no operand. Swapping both would cancel.
    """

    def read(self, slot):
        tensor = super().read(slot)
        return with_nibbles_swapped(tensor) if slot == "Y" and tensor.dtype == E2M1 else tensor


@CATALOG.fault("", "tail")
class PartialScaleTileSkipped(BlockScaled):
    """The main loop counts tiles of four blocks by floor division, at least one, and never reaches the rest of K."""

    def sums(self, x, y):
        tile = 4 * self.block("X")[1]
        stop = max(self.depth // tile, 1) * tile
        return super().sums(x[:, :stop], y[:, :stop])
