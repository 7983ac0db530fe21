"""A style and the faults of `narrow_cast`."""

import ml_dtypes
import numpy as np

from benchmarks.transformer.layers.catalog import Catalog
from benchmarks.transformer.layers.steps import Steps, rounded

from .formats import E4M3, E8M0, FNUZ, FP8, Array, dtype_of, require, saturated

CATALOG = Catalog()


@CATALOG.style
class Direct(Steps):
    """Widens to float32, which is exact, clamps if asked to and rounds once, as ONNX's Cast does."""

    op = "narrow_cast"

    def forward(self):
        self.out_dtype = dtype_of(self.attrs["out_dtype"])
        require(E8M0 not in (self.dtype, self.out_dtype))
        values = self.source()
        return {"Out": saturated(values, self.out_dtype) if self.saturates() else values.astype(self.out_dtype)}

    def source(self) -> Array:
        return self.load("X")

    def saturates(self) -> bool:
        return self.attrs["saturate"]


@CATALOG.fault("triton-lang/triton#10846", "double_rounding", "float16_intermediate", dtype="float32")
class ThroughHalf(Direct):
    """Float32 reaches fp8 by way of float16, which moves a value near a midpoint onto it."""

    def source(self):
        values = super().source()
        return rounded(values, np.float16) if self.out_dtype in FP8 else values


@CATALOG.fault("triton-lang/triton#10745", "nan_lost", "fnuz_for_fn")
class FnuzNanWidensToZero(Direct):
    """The decoder takes 0x80, the only NaN of the fnuz formats, for negative zero."""

    def source(self):
        values = super().source()
        return np.where(np.isnan(values), np.float32(-0.0), values) if self.dtype in FNUZ else values


@CATALOG.fault("ROCm/rocm-systems#8800", "saturation")
class AlwaysClampsE4m3(Direct):
    """Overflow to e4m3fn gives 448 even where NaN is asked for."""

    def saturates(self):
        return self.out_dtype == E4M3 or super().saturates()


@CATALOG.fault("", "flush_to_zero")
class EarlyUnderflowExit(Direct):
    """The fp8 encoder gives zero below the least subnormal, though the upper half of that range rounds up."""

    def source(self):
        values = super().source()
        if self.out_dtype not in FP8:
            return values
        least = np.float32(ml_dtypes.finfo(self.out_dtype).smallest_subnormal)
        return np.where(np.abs(values) < least, values * 0, values)
