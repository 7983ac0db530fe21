"""Styles of `quantize`."""

import ml_dtypes
import numpy as np

from benchmarks.transformer.layers.catalog import Catalog
from benchmarks.transformer.layers.steps import Steps

from .formats import (
    E2M1,
    E4M3,
    E8M0,
    FLOAT_SCALINGS,
    FP8,
    MX,
    Array,
    block_max,
    block_of,
    dtype_of,
    f32,
    largest,
    require,
    saturated,
    spread,
)

CATALOG = Catalog()
_LEAST = np.finfo(np.float32).smallest_subnormal


class Quantizer(Steps):
    """A subclass has `scales`, which gives the stored scales from each block's amax."""

    op = "quantize"
    scalings: tuple[str, ...]
    formats: tuple[np.dtype, ...]

    def __init__(self, tensors, attrs):
        super().__init__(tensors, attrs)
        self.out_dtype = dtype_of(attrs["out_dtype"])
        self.x = self.load("X")
        require(attrs["scaling"] in self.scalings and self.out_dtype in self.formats and self.x.size > 0)
        self.block = block_of(attrs["scaling"], self.x.shape)

    def forward(self):
        scales = self.scales(self.amax())
        return {"Out": self.elements(self.quotients(f32(scales))), "Scale": scales}

    def amax(self) -> Array:
        return block_max(np.abs(self.x), self.block)

    def quotients(self, scales: Array) -> Array:
        return self.x / self.spread(scales)

    def elements(self, quotients: Array) -> Array:
        return saturated(quotients, self.out_dtype)

    def spread(self, scales: Array) -> Array:
        return spread(scales, self.block, self.x.shape)


@CATALOG.style
class Dividing(Quantizer):
    """Divides by amax / largest in float32, as vLLM's dynamic kernels and DeepSeek's `act_quant` do."""

    scalings = FLOAT_SCALINGS
    formats = FP8

    def scales(self, amax):
        return np.where(amax == 0, np.float32(1), np.maximum(amax / self.bound(), _LEAST))

    def bound(self) -> np.float32:
        return largest(self.out_dtype)


@CATALOG.style
class Multiplying(Dividing):
    """Multiplies by largest / amax and stores the reciprocal of that, as TransformerEngine does."""

    def scales(self, amax):
        self.multipliers = self.bound() / amax
        return np.where(np.isinf(self.multipliers), super().scales(amax), 1 / self.multipliers)

    def quotients(self, scales):
        # A tiny amax has no finite multiplier.
        multipliers = self.spread(self.multipliers)
        return np.where(np.isinf(multipliers), super().quotients(scales), self.x * multipliers)


@CATALOG.style
class Eager(Dividing):
    """Keeps the scale and the quotient in the input's dtype, as compressed-tensors does."""

    def scales(self, amax):
        exact = super().scales(amax)
        narrowed = self.narrowed(exact)
        return np.where(narrowed == 0, exact, narrowed)

    def quotients(self, scales):
        return self.narrowed(super().quotients(scales))


@CATALOG.style
class ToMx(Quantizer):
    """Takes the scale from amax's exponent and fraction by any of the four rules, as torchao's `to_mx` does."""

    scalings = ("mx",)
    formats = MX

    def scales(self, amax):
        biased = np.where(amax == 0, 0, np.clip(self.exponents(amax) + 127, 0, 254))
        return np.where(np.isfinite(amax), biased, 255).astype(np.uint8).view(E8M0)

    def exponents(self, amax: Array) -> Array:
        fraction, exponent = np.frexp(amax)
        top_fraction, top_exponent = np.frexp(largest(self.out_dtype))
        carries = {
            "floor": False,
            "ceil": fraction > 0.5,
            "rceil": fraction > top_fraction,
            "even": fraction >= 1 - 2.0 ** -(ml_dtypes.finfo(self.out_dtype).nmant + 2),
        }
        return exponent - top_exponent + carries[self.attrs["scale_rule"]]


@CATALOG.style
class DividingNvfp4(Quantizer):
    """Divides by both scales, and gives an all-zero block the scale 1, as modelopt does."""

    scalings = ("nvfp4",)
    formats = (E2M1,)

    def forward(self):
        amax = np.abs(self.x).max(keepdims=True)
        self.global_scale = np.where(amax == 0, np.float32(1), np.maximum(amax / np.float32(2688), _LEAST))
        return {**super().forward(), "GlobalScale": self.global_scale}

    def scales(self, amax):
        return saturated(np.where(amax == 0, np.float32(1), self.ideal_scales(amax)), E4M3)

    def ideal_scales(self, amax: Array) -> Array:
        return amax / (6 * self.global_scale)

    def quotients(self, scales):
        scales = self.spread(scales)
        return np.where(scales == 0, self.x * 0, self.x / self.global_scale / scales)


@CATALOG.style
class ClampingNvfp4(DividingNvfp4):
    """Keeps the block scales normal and multiplies by a reciprocal, as torchao's `nvfp4_quantize` does."""

    def scales(self, amax):
        return saturated(np.maximum(amax / 6 / self.global_scale, np.float32(2**-6)), E4M3)

    def quotients(self, scales):
        # Tiny scales have no finite reciprocal.
        reciprocals = self.spread(1 / self.global_scale / scales)
        return np.where(np.isinf(reciprocals), super().quotients(scales), self.x * reciprocals)
