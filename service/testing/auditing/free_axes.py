"""The axes along which a call can be cut: a slice of its results depends on that slice of its arguments alone."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ...tracing.aten import short_name, written_by
from ...tracing.lowerings.attention import KERNELS as ATTENTION
from .calls import OpCall, listed, tensors_among


@dataclass(frozen=True)
class FreeAxis:
    length: int
    of_arguments: Mapping[str, int]
    """Its number in each argument that has it, counted from the end. An argument may also be a shape."""
    of_results: Mapping[int, int]


_Axes = Iterator[FreeAxis]


def _axis(call: OpCall, of_results: Mapping[int, int], **of_arguments: int) -> _Axes:
    """Takes an axis by its number in the tensors that may have it. Those that broadcast along it are left out."""
    results = {place: axis % call.results[place].ndim for place, axis in of_results.items() if place in call.results}
    if not results:
        return
    length = max(call.results[place].shape[axis] for place, axis in results.items())

    def from_the_end(value: Any, axis: int) -> int | None:
        first = next(iter(listed(value)), None)
        shape = first.shape if isinstance(first, torch.Tensor) else value if isinstance(value, list | tuple) else ()
        fits = -len(shape) <= axis < len(shape) and shape[axis] == length
        return axis % len(shape) - len(shape) if fits else None

    found = {name: from_the_end(call.arguments.get(name), axis) for name, axis in of_arguments.items()}
    yield FreeAxis(length, {name: axis for name, axis in found.items() if axis is not None}, results)


def _everywhere(call: OpCall, axis: int, *shapes: str) -> _Axes:
    """Takes an axis that has the same number in all tensors, and in these arguments that are shapes."""
    names = [name for name, value in call.arguments.items() if tensors_among({name: value})]
    return _axis(call, dict.fromkeys(call.results, axis), **dict.fromkeys([*names, *shapes], axis))


def _rank(call: OpCall) -> int:
    return int(min(result.ndim for result in call.results.values()))


def _pointwise(call: OpCall) -> _Axes:
    for axis in range(-_rank(call), 0):
        yield from _everywhere(call, axis, "size")


def _filled(call: OpCall) -> _Axes:
    for axis in range(-_rank(call), 0):
        yield from _axis(call, {0: axis}, size=axis)


def _products(call: OpCall) -> _Axes:
    *bias, left, right = (name for name, value in call.arguments.items() if isinstance(value, torch.Tensor))
    if len(bias) <= 1 and "out" not in call.arguments:
        for axis, names in ((-1, [right]), (-2, [left]), (-3, [left, right]))[: _rank(call)]:
            yield from _axis(call, {0: axis}, **dict.fromkeys([*bias, *names], axis))


def _scaled_product(call: OpCall) -> _Axes:
    if "out" not in call.arguments:
        yield from _axis(call, {0: -1}, mat2=-1, scale_b=-1, bias=-1)
        yield from _axis(call, {0: -2}, self=-2, scale_a=0)


def _along_dim(call: OpCall) -> _Axes:
    """For an op that works along `dim`, and may drop those axes."""
    tensors, dims = tensors_among(call.arguments), call.arguments.get("dim")
    rank = tensors[0].ndim
    if dims is None or dims == [] or not rank or any(each.ndim != rank for each in tensors):
        return
    free = [axis for axis in range(rank) if axis not in {dim % rank for dim in listed(dims)}]
    names = [name for name, value in call.arguments.items() if tensors_among({name: value})]
    for place, axis in enumerate(free):
        of_results = dict.fromkeys(call.results, axis if _rank(call) == rank else place)
        yield from _axis(call, of_results, **dict.fromkeys([*names, "input_sizes"], axis))


def _layer_norm(call: OpCall) -> _Axes:
    for axis in range(call.arguments["input"].ndim - len(call.arguments["normalized_shape"])):
        yield from _axis(call, dict.fromkeys(call.results, axis), input=axis)


def _batch_norm(call: OpCall) -> _Axes:
    ranks = {name: value.ndim for name, value in call.arguments.items() if isinstance(value, torch.Tensor)}
    of_results = {place: int(result.ndim > 1) for place, result in call.results.items()}
    return _axis(call, of_results, **{name: int(rank > 1) for name, rank in ranks.items()})


def _convolution(call: OpCall) -> _Axes:
    yield from _axis(call, {0: 0}, input=0)
    if call.arguments["groups"] == 1:
        yield from _axis(call, {0: 1}, weight=int(call.arguments["transposed"]), bias=0)


def _convolution_backward(call: OpCall) -> _Axes:
    if call.arguments["groups"] == 1:
        in_weight = int(not call.arguments["transposed"])
        yield from _axis(call, {0: 1, 1: in_weight}, input=1, weight=in_weight)


def _pooling(call: OpCall) -> _Axes:
    for axis in range(_rank(call) - (3 if "3d" in short_name(call.op) else 2)):
        yield from _everywhere(call, axis)


def _attention(call: OpCall) -> _Axes:
    names = ("grad_out", "grad_out_", "query", "key", "value", "out", "logsumexp")
    has_equal_heads = call.arguments["query"].shape[1] == call.arguments["key"].shape[1]
    for axis in range(1 + has_equal_heads):
        masks = dict.fromkeys(("attn_mask", "attn_bias"), axis - 4)
        yield from _axis(call, dict.fromkeys(call.results, axis), **dict.fromkeys(names, axis), **masks)


def _loss_backward(call: OpCall) -> _Axes:
    if _rank(call) == 2:
        yield from _axis(call, {0: 0}, self=0, target=0, grad_output=0)


_FAMILIES: dict[str, Callable[[OpCall], _Axes]] = {
    "_to_copy clone copy fill zero zeros_like ones_like full_like masked_fill rsub lerp": _pointwise,
    "zeros ones full new_zeros new_ones new_full": _filled,
    "mm addmm bmm baddbmm": _products,
    "_scaled_mm _scaled_mm_v2": _scaled_product,
    "_softmax _log_softmax _safe_softmax _softmax_backward_data _log_softmax_backward_data": _along_dim,
    "sum mean amax amin max min var std var_mean linalg_vector_norm cumsum sort topk cat slice_backward": _along_dim,
    "native_layer_norm": _layer_norm,
    "native_batch_norm native_batch_norm_backward": _batch_norm,
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    " ".join(f"{name}{ending}" for name in ATTENTION for ending in ("", "_backward")): _attention,
    "embedding": lambda call: _axis(call, {0: -1}, weight=-1),
    "embedding_dense_backward": lambda call: _axis(call, {0: -1}, grad_output=-1),
    "nll_loss_backward": _loss_backward,
}
_BY_NAME = {name: family for names, family in _FAMILIES.items() for name in names.split()}


def free_axes(call: OpCall) -> list[FreeAxis]:
    name = short_name(call.op).removesuffix("_")
    family = _pointwise if torch.Tag.pointwise in call.op.tags else _pooling if "_pool" in name else _BY_NAME.get(name)
    if family is None or call.op.namespace != "aten":
        return []
    return [axis for axis in family(call) if axis.length > 1 and axis.of_arguments.keys() >= set(written_by(call.op))]
