"""Faults of `quantize`."""

import numpy as np

from benchmarks.transformer.layers.catalog import Catalog
from benchmarks.transformer.layers.steps import rounded

from .formats import BFLOAT16, E2M1, E4M3, E4M3_FNUZ, E5M2, block_max, f32, largest, with_nibbles_swapped
from .quantize import ClampingNvfp4, Dividing, DividingNvfp4, ToMx

CATALOG = Catalog()


class PerToken(Dividing):
    scalings = ("row",)


class PerGroup(Dividing):
    scalings = ("group",)


class ToMxfp4(ToMx):
    formats = (E2M1,)


class ToMxfp8(ToMx):
    formats = (E4M3, E5M2)


@CATALOG.fault("huggingface/kernels-community#681", "no_saturation", "scale_rule")
class ZeroGroupDividesByZero(PerGroup):
    """An all-zero group gets the scale zero, and 0 / 0 makes its elements NaN."""

    def scales(self, amax):
        return amax / self.bound()


@CATALOG.fault("ROCm/aiter#4288", "tail", "scale_rule")
class PaddingLanesInAmax(PerToken):
    """The lanes that pad a row to a power of two take part in its amax.

    In the report their values are undefined. Here they hold the start of the next row.
    """

    def amax(self):
        amax, width = super().amax(), self.x.shape[1]
        padding = (1 << (width - 1).bit_length()) - width
        amax[:-1] = np.maximum(amax[:-1], np.abs(self.x[1:, :padding]).max(1, keepdims=True, initial=0))
        return amax


@CATALOG.fault("sgl-project/sglang#8543", "tail", "unwritten")
class VectorTailUnwritten(PerToken):
    """Elements are stored 16 at a time, and no scalar loop stores the rest of a row.

    The report's kernel fails on such a width. This one runs.
    """

    def elements(self, quotients):
        elements = super().elements(quotients)
        elements[:, elements.shape[1] // 16 * 16 :] = 0
        return elements


@CATALOG.fault("vllm-project/vllm#50467", "fnuz_for_fn", "scale_error")
class FnuzBoundForFn(PerGroup):
    """The scale of e4m3fn is amax / 240, which is the largest value of e4m3fnuz."""

    def bound(self):
        return largest(E4M3_FNUZ) if self.out_dtype == E4M3 else super().bound()


@CATALOG.fault("sgl-project/sglang#28455", "sign_of_zero", "fnuz_for_fn")
class NegativeUnderflowIsNan(Dividing):
    """A negative value that underflows keeps its sign bit, which makes it NaN in the fnuz formats."""

    def elements(self, quotients):
        elements = super().elements(quotients)
        elements.view(np.uint8)[(quotients < 0) & (f32(elements) == 0)] = 0x80
        return elements


@CATALOG.fault("vllm-project/vllm#43557", "scale_rule")
class ExponentAfterDivision(ToMxfp4):
    """The scale is the exponent of amax / 6 under every rule, so that it is often half of what it should be."""

    def exponents(self, amax):
        return np.frexp(amax / 6)[1] - 1


@CATALOG.fault("ml-explore/mlx#4353", "scale_rule")
class NearestExponent(ToMx):
    """Under rceil, log2(amax / largest) is rounded to nearest instead of up, and half of the blocks clip."""

    def exponents(self, amax):
        if self.attrs["scale_rule"] != "rceil":
            return super().exponents(amax)
        return np.rint(np.log2(amax / largest(self.out_dtype)))


@CATALOG.fault("pytorch/ao#4725", "scale_rule", "double_rounding", dtype="float32")
class AmaxThroughBfloat16(ToMxfp8):
    """The exponent is read from amax in bfloat16, which rounds some values across the rule's threshold."""

    def amax(self):
        return rounded(super().amax(), BFLOAT16)


@CATALOG.fault("ROCm/aiter#3992", "ties_away")
class MidpointsRoundUp(ToMxfp4):
    """The ladder of comparisons that encodes fp4 takes the larger neighbour at every midpoint."""

    def elements(self, quotients):
        magnitudes = f32([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        codes = np.searchsorted((magnitudes[:-1] + magnitudes[1:]) / 2, np.abs(quotients), side="right")
        return np.copysign(magnitudes[codes], quotients).astype(E2M1)


@CATALOG.fault("sgl-project/sglang#33533", "float16_intermediate", "overflow", dtype="float16")
class HalfMultiplier(ToMxfp8):
    """The power of two that multiplies a block is held in the input's dtype, and overflows float16 for small values.

    The report's groups have 128 elements. The mechanism is inferred from its title.
    """

    def quotients(self, scales):
        # An all-zero block takes a path of its own.
        multipliers = np.where(self.amax() == 0, np.float32(1), rounded(1 / scales, self.dtype))
        return self.x * self.spread(multipliers)


@CATALOG.fault("", "nan_lost")
class FmaxSkipsNan(ToMxfp4):
    """The amax is reduced with `fmaxf`, which skips NaN, and the conversion to fp4 turns that NaN into 6."""

    def amax(self):
        return np.fmax(block_max(np.abs(self.x), self.block, np.fmax), 0)

    def elements(self, quotients):
        return super().elements(np.where(np.isnan(quotients), np.float32(6), quotients))


@CATALOG.fault("NVIDIA/Model-Optimizer#1397", "no_saturation")
class ZeroBlockScaleOverflows(DividingNvfp4):
    """An all-zero block's stand-in of 1 is divided by the global scale too, and is cast to e4m3 without a clamp."""

    def scales(self, amax):
        return np.where(amax == 0, 1 / self.global_scale, self.ideal_scales(amax)).astype(E4M3)


@CATALOG.fault("NVIDIA/Model-Optimizer#2243", "scale_error", "scale_rule")
class UnroundedBlockScale(DividingNvfp4):
    """The elements are divided by the block scale as it was before its rounding to e4m3."""

    def quotients(self, scales):
        return super().quotients(self.ideal_scales(self.amax()))


@CATALOG.fault("pytorch/ao#2939", "swapped_nibbles")
class EvenIndexInHighNibble(ClampingNvfp4):
    """The first element of each pair is packed into the high nibble."""

    def elements(self, quotients):
        return with_nibbles_swapped(super().elements(quotients))
