"""The fused kernels that scaled_dot_product_attention chooses among."""

from typing import Any

from ...errors import InvalidInput
from ..aten import short_name
from ..values import Unknown, Value
from .base import Call, Lowering

KERNELS = tuple(
    f"_scaled_dot_product_{name}"
    for name in ("flash_attention_for_cpu", "flash_attention", "efficient_attention", "cudnn_attention")
)


def mask_of(given: dict[str, Any]) -> Any:
    return given.get("attn_mask", given.get("attn_bias"))


def _operands_and_attrs(call: Call) -> tuple[list[Value], dict[str, Any]]:
    given = dict(call.given)
    if given["dropout_p"]:
        raise InvalidInput("Its dropout draws random numbers.")
    q, k, v = (call.read(given[name]) for name in ("query", "key", "value"))
    mask = mask_of(given)
    masks = [] if mask is None else [call.read(mask).reshape((1,) * (4 - mask.ndim) + tuple(mask.shape))]
    # FlashAttention itself lets the last query see the last key.
    is_flash = short_name(call.op).removesuffix("_backward").endswith("flash_attention")
    causal = "none" if not given["is_causal"] else "bottom_right" if is_flash else "top_left"
    return [q, k, v, *masks], {"scale": given["scale"], "causal": causal, "mask_is_boolean": False}


def _forward(call: Call, *_: Any) -> list[Any]:
    (q, *others), attrs = _operands_and_attrs(call)
    saved = Unknown("The reference reads what an attention kernel has saved.")
    return [q.apply("attention", *others, **attrs), *[saved] * (len(call.made) - 1)]


def _backward(call: Call, upstream: Value, *_: Any) -> list[Any]:
    operands, attrs = _operands_and_attrs(call)
    gradients: list[Any] = [upstream.apply("attention_gradient", *operands, of=slot, **attrs) for slot in "QKV"]
    gradients.append(Unknown("The gradient of a fused attention kernel's mask has no rule."))
    return [gradient for gradient, real in zip(gradients, call.result, strict=False) if real is not None]


LOWERINGS: dict[str, Lowering] = {
    " ".join(KERNELS): _forward,
    " ".join(f"{name}_backward" for name in KERNELS): _backward,
}
