"""Interpolation and its gradient. Along each axis it is a product with a matrix of weights."""

from typing import Any

import torch

from ...engine.backends.torch.tensors import to_array
from ...errors import InvalidInput
from ..values import Value
from .base import Call, Lowering


def _weights(call: Call, name: str, axis: int, cells: int, dtype: Any) -> Value:
    """Gives [cells, places] for one axis, by having PyTorch resample an identity matrix."""
    rank = len(call.given["output_size"])

    def along(length: Any, otherwise: Any) -> list[Any]:
        return [length if each == axis else otherwise for each in range(rank)]

    scales = [value for key, value in call.given.items() if key.startswith("scales")]
    corners = [call.given["align_corners"]] if "align_corners" in call.given else []
    identity = torch.eye(cells, dtype=dtype).reshape(cells, 1, *along(cells, 1))
    size = along(call.given["output_size"][axis], 1)
    matrix = getattr(torch.ops.aten, name).default(identity, size, *corners, *along(scales[axis], None))
    return call.builder.input(to_array(matrix.reshape(cells, -1)))


def _resample(name: str, is_backward: bool) -> Lowering:
    def resample(call: Call, x: Value, *_: Any) -> Value:
        if not next(iter(call.given.values())).isfinite().all():
            raise InvalidInput("Its argument holds a NaN or an infinity.")
        for axis in range(2, x.rank):
            cells = (call.shape if is_backward else x.shape)[axis]
            # A kernel computes its weights in float32, and may store them in the tensor's dtype.
            true, single = (_weights(call, name, axis - 2, cells, dtype) for dtype in (torch.float64, torch.float32))
            weights = true.apply("either", single, dtype=call.dtype)
            order = list(range(x.rank))
            order[axis], order[-1] = order[-1], order[axis]
            x = x.permute(order).apply("matmul", weights.permute((1, 0)) if is_backward else weights).permute(order)
        return x

    return resample


_SMOOTH = ("upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d")
# Going forward these only move elements, as PyTorch's own definition says.
_NEAREST = ("upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d")

LOWERINGS: dict[str, Lowering] = {
    **{name: _resample(name, is_backward=False) for name in _SMOOTH},
    **{f"{name}_backward": _resample(name, is_backward=True) for name in (*_SMOOTH, *_NEAREST)},
}
