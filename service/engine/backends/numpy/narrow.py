"""Casts, quantisation and products of narrow floats. The rounding is ml_dtypes' own."""

import numpy as np

from ...floats.formats import E2M1, E4M3FN, E8M0, FORMATS, Array, FloatFormat
from ...floats.scaling import SCALINGS
from ...ops.cast import CastAttributes
from ...ops.dequantize import DequantizeAttributes
from ...ops.quantize import QuantizeAttributes
from ...ops.scaled_matmul import ScaledMatmulAttributes
from .kernel import Kernel, Tensors


def _cast(t: Tensors, attrs: CastAttributes) -> Tensors:
    x = t["X"]
    if attrs.saturate:
        return {"Out": x.astype(np.float64).clip(-FORMATS[attrs.out_dtype].largest, FORMATS[attrs.out_dtype].largest)}
    # ml_dtypes does not cast between all of its own types.
    is_narrow = any(name in FORMATS and FORMATS[name].is_narrow for name in (x.dtype.name, attrs.out_dtype))
    return {"Out": x.astype(np.float64) if is_narrow and x.dtype.name in FORMATS else x}


def _power_of_two(amax: Array, elements: FloatFormat, rule: str) -> Array:
    """Works on the bits of a float32, as kernels do: each rule adds something before it drops the fraction."""
    if rule == "rceil":
        bits, shift = (amax.astype(np.float64) / elements.largest * 2**8).astype(np.float32).view(np.uint32), 8
    else:
        bits, shift = amax.view(np.uint32), elements.max_exponent
    added = {"floor": 0, "even": 2 ** (23 - elements.precision)}.get(rule, 2**23 - 1)
    patterns = (((bits + added) >> 23).astype(np.int32) - shift).clip(0, E8M0.largest_code)
    return np.where(np.isnan(amax), np.nan, np.ldexp(np.float32(1), patterns - E8M0.bias))


def _quantize(t: Tensors, attrs: QuantizeAttributes) -> Tensors:
    x, elements, scaling = t["X"], FORMATS[attrs.out_dtype], SCALINGS[attrs.scaling]
    amax, outer = scaling.largest_in_blocks(np.abs(x)), np.ones((), np.float32)
    if attrs.scaling == "mx":
        scales = _power_of_two(amax, elements, attrs.scale_rule)
    elif attrs.scaling == "nvfp4":
        outer = amax.max() / (E2M1.largest * E4M3FN.largest)
        scales = np.minimum(amax / E2M1.largest / (outer or 1), E4M3FN.largest).astype(E4M3FN.dtype).astype(np.float32)
    else:
        scales = amax / elements.largest
    divisors = scaling.spread(scales * outer, x.shape)
    quotients = np.where(divisors == 0, x * 0, x / divisors)
    return {"Out": quotients.clip(-elements.largest, elements.largest), "Scale": scales, "GlobalScale": outer}


def _dequantised(t: Tensors, matrix: str, scaling: str, suffix: str = "") -> Array:
    x, blocks = t[matrix], SCALINGS[scaling]
    scales = t[f"Scale{suffix}"].reshape(blocks.scale_shape(x.shape)) * t.get(f"GlobalScale{suffix}", 1)
    return np.asarray(x * blocks.spread(scales, x.shape))


def _dequantize(t: Tensors, attrs: DequantizeAttributes) -> Tensors:
    return {"Out": _dequantised(t, "X", attrs.scaling)}


def _scaled_matmul(t: Tensors, attrs: ScaledMatmulAttributes) -> Tensors:
    x, y = _dequantised(t, "X", attrs.scaling_X, "X"), _dequantised(t, "Y", attrs.scaling_Y, "Y")
    return {"Out": x @ y.T + t.get("Bias", 0)}


KERNELS = {
    "cast": Kernel(_cast),
    "narrow_cast": Kernel(_cast),
    "quantize": Kernel(_quantize),
    "dequantize": Kernel(_dequantize),
    "scaled_matmul": Kernel(_scaled_matmul),
}
