"""Products of 8-bit floats with scales: torch._scaled_mm, and torch.nn.functional.scaled_mm."""

from typing import Any

from ...engine.floats.formats import NARROW_FORMATS
from ...errors import InvalidInput
from ..values import Value
from .base import Call, Lowering

_BY_TENSOR_OR_ROW = ([0], [1])
"""Of torch.nn.functional.ScalingType."""
_ONLY_PLAIN_SCALES = "Scales by tensor and by row are followed. For blocks, dequantise with plain ops in the reference."


def _scaled_mm(
    call: Call,
    x: Value,
    y: Value,
    x_scale: Value,
    y_scale: Value,
    bias: Value | None,
    result_scale: Value | None,
    *_: Any,
) -> Value:
    y = y.permute([1, 0])
    scales = []
    for matrix, scale in ((x, x_scale), (y, y_scale)):
        if scale.dtype != "float32" or scale.step.size not in (1, matrix.shape[0]):
            raise InvalidInput(_ONLY_PLAIN_SCALES)
        scales.append(scale.reshape((scale.step.size, 1)))
    is_narrow = call.dtype in NARROW_FORMATS
    biases = [bias.reshape(y.shape[:1])] if bias else []
    dtype = "float32" if is_narrow else call.dtype
    product = x.apply("scaled_matmul", y, *scales, *biases, dtype=dtype, formats=(x.dtype, y.dtype))
    if not (result_scale and is_narrow):
        return product
    if not call.made[0].is_cpu:
        raise InvalidInput("What scale_result does is known only on the CPU.")
    return product / result_scale.reshape(())


def _scaled_mm_v2(call: Call, x: Value, y: Value, x_scales: Any, _: Any, __: Any, y_scales: Any, *rest: Any) -> Value:
    if any(list(call.given[name]) not in _BY_TENSOR_OR_ROW for name in ("recipe_a", "recipe_b")):
        raise InvalidInput(_ONLY_PLAIN_SCALES)
    return _scaled_mm(call, x, y, x_scales[0], y_scales[0], rest[2], None)


LOWERINGS: dict[str, Lowering] = {"_scaled_mm": _scaled_mm, "_scaled_mm_v2": _scaled_mm_v2}
