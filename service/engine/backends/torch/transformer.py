"""The other kernels of a transformer, and the norms by channel, as PyTorch and its models compute them."""

from importlib import import_module
from typing import Any

from ...ops.adamw import AdamwAttributes
from ...ops.add_rms_norm import AddRmsNormAttributes
from ...ops.channel_norms import RUNNING, BatchNormAttributes, GroupNormAttributes
from ...ops.cross_entropy import CrossEntropyAttributes
from ...ops.gated import SwigluAttributes, activation_of, halves
from ...ops.geometry.rope import pair_columns
from ...ops.rope import RopeAttributes
from ...ops.topk import TopkAttributes
from ..base import Unsupported
from ..frameworks import Kernel, Library, Tensor, Tensors, widens_output
from .kernels import activate


def _cross_entropy(torch: Library, t: Tensors, attrs: CrossEntropyAttributes) -> Tensor:
    x = t["X"]
    if widens_output(attrs, x):  # As transformers does it.
        torch.note("float")
        x = x.float()
    options = attrs.model_dump(exclude={"force_fp32_output"})
    return torch.cross_entropy(x, t["Target"].long(), torch.narrowed(t.get("Weight"), x), **options)


def _rope(torch: Library, t: Tensors, attrs: RopeAttributes) -> Tensor:
    x, rotated = t["X"], attrs.rotary_embedding_dim or t["X"].shape[3]
    positions = torch.atleast_2d(t["Positions"] if "Positions" in t else torch.arange(x.shape[2], device=x.device))
    if "Cos" in t:
        turns = [t[slot] if t[slot].ndim == 3 else t[slot][positions] for slot in ("Cos", "Sin")]
    else:
        steps = torch.arange(0, rotated, 2, dtype=_at_least_float32(x), device=x.device)
        angles = positions[..., None] * t.get("Frequencies", 1 / attrs.base ** (steps / rotated))
        turns = [torch.cos(angles), torch.sin(angles)]
    cos, sin = (torch.narrowed(each, x)[:, None] for each in turns)
    first, second = (x[..., columns] for columns in pair_columns(rotated, attrs.interleaved))
    pairs = torch.stack([first * cos - second * sin, first * sin + second * cos], -1 if attrs.interleaved else -2)
    return torch.cat([pairs.flatten(-2), x[..., rotated:]], -1)


def _at_least_float32(x: Tensor) -> Any:
    return x.dtype if x.element_size() >= 4 else import_module("torch").float32


def _gated(torch: Library, t: Tensors, attrs: SwigluAttributes) -> Tensor:
    x = t["X"]
    gate, up = (x, t["Up"]) if "Up" in t else (x[..., columns] for columns in halves(x.shape[-1], attrs))
    return torch.mul(activate(torch, gate, *activation_of(attrs)), up)


def _add_rms_norm(torch: Library, t: Tensors, attrs: AddRmsNormAttributes) -> Tensors:
    added, weight = torch.add(t["X"], t["Residual"]), t.get("Weight")
    rows = added.to(_at_least_float32(added)) if attrs.casting_mode == "gemma" else added
    if weight is not None:
        weight = weight.to(rows.dtype) + attrs.offset
    return {"Out": torch.rms_norm(rows, rows.shape[-1:], weight, attrs.eps).to(t["X"].dtype), "ResidualOut": added}


def _adamw(torch: Library, t: Tensors, attrs: AdamwAttributes) -> Tensors:
    tensors = [t[slot] for slot in ("Param", "Grad", "ExpAvg", "ExpAvgSq")]
    if len({each.dtype for each in tensors}) > 1:
        raise Unsupported("PyTorch's AdamW keeps its state in the dtype of the weight and its gradient.")
    # The fused kernel walks all tensors in memory order. The optimiser lays its state out like the weight.
    is_fused = all(each.is_contiguous() for each in tensors)
    if is_fused:
        torch.note("fused")
    steps = torch.tensor(float(attrs.step - 1), device=tensors[0].device if is_fused else "cpu")
    options: dict[str, Any] = attrs.model_dump(exclude={"betas", "step"}) | dict(
        zip(("beta1", "beta2"), attrs.betas, strict=True)
    )
    torch.adamw(*([each] for each in tensors), [], [steps], foreach=False, fused=is_fused, amsgrad=False, **options)
    return {f"{slot}Out": t[slot] for slot in ("Param", "ExpAvg", "ExpAvgSq")}


def _topk(torch: Library, t: Tensors, attrs: TopkAttributes) -> Tensors:
    return dict(zip(("Out", "Indices"), torch.topk(t["X"], **attrs.model_dump()), strict=True))


def _channels_first(x: Tensor, attrs: Any) -> Tensor:
    """NHWC becomes a view in PyTorch's channels_last."""
    return x if attrs.data_format == "NCHW" else x.movedim(-1, 1)


def _as_given(y: Tensor, attrs: Any) -> Tensor:
    return y if attrs.data_format == "NCHW" else y.movedim(1, -1)


def _require_one_dtype(t: Tensors, *slots: str) -> None:
    if len({t[slot].dtype for slot in slots if slot in t}) > 1:
        raise Unsupported("PyTorch's norm takes its weights and statistics in one dtype.")


def _batch_norm(torch: Library, t: Tensors, attrs: BatchNormAttributes) -> Tensors:
    vectors = (*RUNNING, "Weight", "Bias")
    _require_one_dtype(t, *vectors)
    x = _channels_first(t["X"], attrs)
    y = torch.batch_norm(x, *map(t.get, vectors), attrs.training, attrs.momentum, attrs.eps)
    return {"Out": _as_given(y, attrs)} | {f"{slot}Out": t[slot] for slot in RUNNING if slot in t and attrs.training}


def _group_norm(torch: Library, t: Tensors, attrs: GroupNormAttributes) -> Tensor:
    x, weights = _channels_first(t["X"], attrs), [t.get("Weight"), t.get("Bias")]
    _require_one_dtype(t, "Weight", "Bias")
    if not x.is_cpu or "Weight" not in t:  # As in layer_norm.
        weights = [torch.narrowed(weight, x) for weight in weights]
    return _as_given(torch.group_norm(x, attrs.num_groups, *weights, attrs.eps), attrs)


KERNELS: dict[str, Kernel] = {
    "cross_entropy": _cross_entropy,
    "rope": _rope,
    "swiglu": _gated,
    "geglu": _gated,
    "add_rms_norm": _add_rms_norm,
    "adamw": _adamw,
    "cumsum": lambda torch, t, attrs: torch.cumsum(t["X"], attrs.dim),
    "topk": _topk,
    "batch_norm": _batch_norm,
    "group_norm": _group_norm,
}
