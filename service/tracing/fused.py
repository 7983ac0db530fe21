"""scaled_dot_product_attention and cross_entropy, traced as the single ops that kernels make of them.

Traced through their parts, they would get the bounds of two products and a softmax, which hide many faults.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .recorder import Recorder
from .values import Value


@dataclass(frozen=True)
class _Fused:
    """One call. Its first `differentiable` tensors have gradients, and each function takes all of them."""

    recorder: Recorder
    differentiable: int
    compute: Callable[..., Any]
    forward: Callable[..., Value]
    backward: Callable[..., Sequence[Value]]
    """It takes the upstream gradient first."""

    def gradients(self, upstream: Any, *tensors: Any) -> Sequence[Any]:
        leaves = [each.detach().requires_grad_() for each in tensors[: self.differentiable]]
        with torch.enable_grad():
            result = self.compute(*leaves, *tensors[self.differentiable :])
        return list(torch.autograd.grad(result, leaves, upstream))


class _AsOneOp(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, call: _Fused, *tensors: Any) -> Any:
        context.call = call
        context.save_for_backward(*tensors)
        return call.recorder.as_one_op(
            lambda *given: [call.compute(*given)], lambda *values: [call.forward(*values)], tensors
        )[0]

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, upstream: Any) -> tuple[Any, ...]:
        call, tensors = context.call, context.saved_tensors
        gradients = call.recorder.as_one_op(call.gradients, call.backward, (upstream, *tensors))
        return None, *gradients, *[None] * (len(tensors) - len(gradients))


def _are_plain(*tensors: Any) -> bool:
    return all(type(each) in (torch.Tensor, torch.nn.Parameter) and each.numel() for each in tensors)


def _autocast(dtype: Any, *tensors: Any) -> list[Any]:
    """Gives tensors as autocast hands them to an op that it runs in `dtype`, or in its own if that is None."""
    device = tensors[0].device.type
    if not torch.is_autocast_enabled(device):
        return list(tensors)
    wanted = dtype or torch.get_autocast_dtype(device)
    return [each.to(wanted) if each.is_floating_point() and each.dtype != torch.float64 else each for each in tensors]


@contextmanager
def _in_parts() -> Iterator[None]:
    """Has attention run as two products and a softmax in the tensors' own dtype, since fused kernels round there."""
    before = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(before)


def attention(
    recorder: Recorder,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    """Dropout, a mask that has a gradient, and batches that broadcast are traced through the parts."""
    masks = [] if attn_mask is None else [attn_mask]
    batch = query.shape[:-3]
    fits = min(query.ndim, key.ndim) >= 2 and key.shape[:-1] == value.shape[:-1] and key.shape[:-3] == batch
    fits = fits and query.ndim == key.ndim and (query.shape[:-2] == key.shape[:-2] or options.get("enable_gqa"))
    if dropout_p or not fits or not _are_plain(query, key, value, *masks) or any(each.requires_grad for each in masks):
        with _in_parts():
            return functional.scaled_dot_product_attention(
                query, key, value, attn_mask, dropout_p, is_causal, **options
            )

    def with_four_axes(tensor: Any) -> Any:
        tensor = tensor[(None,) * (max(query.ndim, 4) - tensor.ndim)] if tensor.ndim < max(query.ndim, 4) else tensor
        return tensor if tensor.ndim == 4 else tensor.expand(*batch, -1, -1, -1).flatten(0, -4)

    def compute(*tensors: Any) -> Any:
        return functional.scaled_dot_product_attention(*tensors, is_causal=is_causal, **options)

    attrs = {"scale": options.get("scale"), "causal": "top_left" if is_causal else "none"}
    attrs["mask_is_boolean"] = any(each.dtype == torch.bool for each in masks)
    call = _Fused(
        recorder,
        3,
        compute,
        lambda q, *others: q.apply("attention", *others, **attrs),
        lambda upstream, *values: [upstream.apply("attention_gradient", *values, of=slot, **attrs) for slot in "QKV"],
    )
    result = _AsOneOp.apply(call, *map(with_four_axes, _autocast(None, query, key, value, *masks)))
    return result if query.ndim == 4 else result.reshape(*query.shape[:-1], -1)


def cross_entropy(recorder: Recorder, input: Any, target: Any, weight: Any = None, **options: Any) -> Any:
    """Targets that are probabilities are traced through the parts."""
    weights = [] if weight is None else [weight]
    is_legacy = options.get("size_average") is not None or options.get("reduce") is not None
    if is_legacy or target.is_floating_point() or not _are_plain(input, target, *weights):
        return functional.cross_entropy(input, target, weight, **options)
    attrs = {name: options[name] for name in ("ignore_index", "label_smoothing")}
    rows, classes, *rest = input.shape if input.ndim > 1 else (1, input.numel())
    tokens = (rows, 1, math.prod(rest))

    def operands(x: Value, targets: Value, *weights: Value) -> list[Value]:
        by_class = [each.reshape((1, classes, 1)) for each in weights]
        return [x.reshape((rows, classes, tokens[2])), targets.reshape(tokens), *by_class]

    def over_divisor(value: Value, targets: Value, *weights: Value) -> Value:
        if options["reduction"] != "mean":
            return value
        is_kept = targets.apply("not_equal", attrs["ignore_index"], dtype="bool")
        each = weights[0].apply("gather", targets.where(is_kept, 0), axis=1) if weights else value.lift(1)
        return value / each.where(is_kept, 0).apply("sum", axes=(0, 1, 2), dtype=value.dtype)

    def forward(*values: Value) -> Value:
        x, *others = operands(*values)
        losses = x.apply("cross_entropy", *others, **attrs)
        return losses if options["reduction"] == "none" else over_divisor(losses.apply("sum", axes=(0, 1, 2)), *others)

    def backward(upstream: Value, *values: Value) -> list[Value]:
        x, *others = operands(*values)
        factor = over_divisor(upstream.reshape(tokens if options["reduction"] == "none" else (1, 1, 1)), *others)
        return [factor.expand(tokens).apply("cross_entropy_gradient", x, *others, **attrs)]

    call = _Fused(recorder, 1, lambda *tensors: functional.cross_entropy(*tensors, **options), forward, backward)
    return _AsOneOp.apply(call, *_autocast(torch.float32, input, target, *weights))


FUSED: dict[Any, Callable[..., Any]] = {
    functional.scaled_dot_product_attention: attention,
    functional.cross_entropy: cross_entropy,
}
