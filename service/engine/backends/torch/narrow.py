"""Casts, and the ops on narrow floats as far as PyTorch has them: it computes with 8-bit floats alone."""

from collections.abc import Iterable

from ...floats.formats import FORMATS, NARROW_FORMATS
from ...floats.scaling import SCALINGS
from ...ops.cast import CastAttributes
from ...ops.dequantize import DequantizeAttributes
from ...ops.quantize import QuantizeAttributes
from ...ops.scaled_matmul import ScaledMatmulAttributes
from ..base import Unsupported
from ..frameworks import Kernel, Library, Tensor, Tensors
from .tensors import cast_saturates, torch_dtype

_CUDA_ALIGNMENT = 16
_FIRST_WITH_FP8_PRODUCTS = (8, 9)


def require_8_bits(dtypes: Iterable[str]) -> None:
    for name in dtypes:
        if name in NARROW_FORMATS and NARROW_FORMATS[name].bits < 8:
            raise Unsupported(f"PyTorch has no cast into or out of {name}.")


def _rounded(torch: Library, x: Tensor, name: str, saturate: bool) -> Tensor:
    dtype, saturates_anyway = torch_dtype(name), name in NARROW_FORMATS and cast_saturates(torch_dtype(name))
    if saturates_anyway and not saturate:
        raise Unsupported(f"PyTorch's cast to {name} always saturates, and the case has saturate=false.")
    if saturate and not saturates_anyway:
        x = torch.clamp(x.double(), -FORMATS[name].largest, FORMATS[name].largest)
    torch.note("to")
    return x.to(dtype, copy=True)


def _cast(torch: Library, t: Tensors, attrs: CastAttributes) -> Tensor:
    return _rounded(torch, t["X"], attrs.out_dtype, attrs.saturate)


def _quantize(torch: Library, t: Tensors, attrs: QuantizeAttributes) -> Tensors:
    if attrs.scaling not in ("tensor", "row"):
        raise Unsupported(f"PyTorch itself has nothing that quantises with the scaling {attrs.scaling}.")
    x = t["X"].float()
    amax = torch.amax(torch.abs(x), (0, 1) if attrs.scaling == "tensor" else 1, keepdim=True)
    scale = torch.where(amax == 0, 1, amax / FORMATS[attrs.out_dtype].largest)
    return {"Out": _rounded(torch, torch.div(x, scale), attrs.out_dtype, saturate=True), "Scale": scale}


def _dequantize(torch: Library, t: Tensors, attrs: DequantizeAttributes) -> Tensor:
    x, blocks = t["X"], SCALINGS[attrs.scaling]
    scales = t["Scale"].float().reshape(blocks.scale_shape(tuple(x.shape)))
    scales = scales * t["GlobalScale"] if "GlobalScale" in t else scales
    for axis, length in enumerate((blocks.height, blocks.width)):
        scales = torch.repeat_interleave(scales, length or 1, axis)
    return torch.mul(x.float(), scales[: x.shape[0], : x.shape[1]]).to(torch_dtype(attrs.out_dtype))


def _scaled_matmul(torch: Library, t: Tensors, attrs: ScaledMatmulAttributes) -> Tensor:
    if attrs.scaling_X != attrs.scaling_Y or attrs.scaling_X not in ("tensor", "row"):
        raise Unsupported("torch._scaled_mm is called with both operands scaled by tensor, or both by row.")
    x, y, out_dtype = t["X"], t["Y"], torch_dtype(attrs.out_dtype)
    if not x.is_cpu:
        _require_cublas(t, attrs)
        x, y = x.contiguous(), y.contiguous()
    scale_x, scale_y = (t[slot].float().reshape(-1, 1).contiguous() for slot in ("ScaleX", "ScaleY"))
    bias = t["Bias"].to(out_dtype).contiguous() if "Bias" in t else None
    return torch._scaled_mm(x, y.mT, scale_x, scale_y.reshape(1, -1), bias=bias, out_dtype=out_dtype)


def _require_cublas(t: Tensors, attrs: ScaledMatmulAttributes) -> None:
    import torch

    x, y = t["X"], t["Y"]
    obstacles = {
        "a card of capability 8.9": torch.cuda.get_device_capability(x.device) < _FIRST_WITH_FP8_PRODUCTS,
        "K and N that are multiples of 16": y.shape[0] % _CUDA_ALIGNMENT or y.shape[1] % _CUDA_ALIGNMENT,
        "operands that start at multiples of 16 bytes": any(each.data_ptr() % _CUDA_ALIGNMENT for each in (x, y)),
        "float8_e4m3fn for Y, and that or float8_e5m2 for X": y.dtype != torch.float8_e4m3fn or "fnuz" in str(x.dtype),
        "a bfloat16 output for scales by row": attrs.scaling_X == "row" and attrs.out_dtype != "bfloat16",
        "a 16-bit output beside a bias": "Bias" in t and attrs.out_dtype == "float32",
    }
    if needed := next((need for need, is_unmet in obstacles.items() if is_unmet), None):
        raise Unsupported(f"On CUDA, torch._scaled_mm is called only with {needed}.")


KERNELS: dict[str, Kernel] = {
    "cast": _cast,
    "narrow_cast": _cast,
    "quantize": _quantize,
    "dequantize": _dequantize,
    "scaled_matmul": _scaled_matmul,
}
