"""Views, copies, casts, and ops that make a tensor of nothing."""

import math
from itertools import accumulate
from typing import Any

import numpy as np
import torch

from ...errors import InvalidInput
from ..values import Operand, Value, concat
from .base import Call, Lowering


def _same_elements(call: Call, x: Value, *rest: Any) -> Value:
    """The Recorder reshapes and casts every result to what the op really gave."""
    if any(isinstance(each, torch.dtype) for each in rest):
        raise InvalidInput("The bits of a float are not followed.")
    return x


def _transpose(_: Call, x: Value, first: int = 0, second: int = -1) -> Value:
    axes = list(range(x.rank))
    if axes:
        axes[first], axes[second] = axes[second], axes[first]
    return x.permute(axes)


def _range(x: Value, dim: int, start: int | None, end: int | None, step: int) -> range:
    return range(x.shape[dim])[start:end:step]


def _slice(_: Call, x: Value, dim: int, start: int | None, end: int | None, step: int) -> Value:
    places = _range(x, dim, start, end, step)
    return x.slice(x.axis(dim), places.start, len(places), step)


def _slice_scatter(call: Call, x: Value, part: Value, dim: int, start: int | None, end: int | None, step: int) -> Value:
    return x.with_slice(x.axis(dim), _range(x, dim, start, end, step).start, step, call.lift(part))


def _select_scatter(call: Call, x: Value, part: Value, dim: int, index: int) -> Value:
    axis = x.axis(dim)
    part = call.lift(part).reshape((*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    return x.with_slice(axis, index % x.shape[axis], 1, part)


def _split(call: Call, x: Value, _: Any, dim: int) -> list[Value]:
    counts = [part.shape[dim] for part in call.made]
    return [x.slice(x.axis(dim), end - count, count) for end, count in zip(accumulate(counts), counts, strict=True)]


def _cat(call: Call, parts: list[Value], dim: int) -> Value:
    # An empty tensor of one axis may be joined to anything.
    parts = [call.lift(part) for part in parts if part.rank == len(call.shape)]
    return concat(parts, dim % len(call.shape))


def _stack(call: Call, parts: list[Value], dim: int) -> Value:
    axis = dim % len(call.shape)
    return _cat(call, [part.reshape((*part.shape[:axis], 1, *part.shape[axis:])) for part in parts], axis)


def _flip(_: Call, x: Value, dims: list[int]) -> Value:
    for axis in map(x.axis, dims) if x.step.size > 1 else ():
        x = x.slice(axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


def _repeat(_: Call, x: Value, repeats: list[int]) -> Value:
    pairs = list(zip(repeats, (1,) * (len(repeats) - x.rank) + x.shape, strict=True))
    spaced = x.reshape([each for _, length in pairs for each in (1, length)])
    return spaced.expand([each for pair in pairs for each in pair])


def _pad(call: Call, x: Value, pads: list[int], value: float) -> Value:
    for axis, before, after in zip(reversed(range(x.rank)), pads[::2], pads[1::2], strict=False):
        kept = x.slice(axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
        left, right = (call.full(value, (*x.shape[:axis], max(n, 0), *x.shape[axis + 1 :])) for n in (before, after))
        x = concat([left, kept, right], axis)
    return x


def _by_places(call: Call, x: Value, *rest: Any) -> Value:
    """Lowers any op that only moves the elements of one tensor: run on their numbers, it tells where each goes."""
    numbers = torch.arange(x.step.size, dtype=torch.float64).reshape(x.shape)
    places = call.op(numbers, *rest).long().numpy().ravel()
    return x.reshape([x.step.size]).apply("gather", call.builder.input(places), axis=0)


def _as_strided(call: Call, x: Value, size: list[int], stride: list[int], offset: int | None) -> Value:
    real = call.given["self"]
    order = sorted(range(x.rank), key=lambda axis: -real.stride(axis))
    if tuple(real.shape) != x.shape or not real.permute(order).is_contiguous():
        raise InvalidInput("Its argument has gaps in memory.")
    start = 0 if offset is None else offset - real.storage_offset()
    if start < 0 or start + sum((length - 1) * step for length, step in zip(size, stride, strict=True)) >= x.step.size:
        raise InvalidInput("It reaches beyond its argument.")
    return _by_places(call, x.permute(order), size, stride, start)


def _arange(call: Call, *ends: float) -> Value:
    start: float = call.given.get("start", 0)
    step: float = call.given.get("step", 1)
    numbers = call.lift(call.builder.input(np.arange(math.prod(call.shape)))) * step
    return numbers + start if start else numbers


def _filled(value: Operand) -> Lowering:
    return lambda call, *_: call.full(value) if call.made[0].is_floating_point() else None


def _filled_with_last(call: Call, *args: Any) -> Value | None:
    is_exact = not call.made[0].is_floating_point() and isinstance(args[-1], int | float)
    return None if is_exact else call.full(args[-1])


LOWERINGS: dict[str, Lowering] = {
    "view _unsafe_view _reshape_alias squeeze unsqueeze alias detach clone _to_copy lift_fresh": _same_elements,
    "expand": lambda call, x, _: x.expand(call.shape),
    "copy": lambda call, _, source, __: call.full(source),
    "permute": lambda _, x, dims: x.permute([x.axis(dim) for dim in dims]),
    "transpose t": _transpose,
    "slice": _slice,
    "select": lambda _, x, dim, index: x.slice(x.axis(dim), index % x.shape[dim], 1),
    "slice_scatter": _slice_scatter,
    "select_scatter": _select_scatter,
    "split split_with_sizes unsafe_split unsafe_split_with_sizes": _split,
    "unbind": lambda _, x, dim: [x.slice(x.axis(dim), index, 1) for index in range(x.shape[dim])],
    "cat": _cat,
    "stack": _stack,
    "flip": _flip,
    "repeat": _repeat,
    "constant_pad_nd": _pad,
    "diagonal unfold": _by_places,
    "as_strided": _as_strided,
    "arange": _arange,
    "zeros zeros_like new_zeros zero _efficientzerotensor": _filled(0),
    "ones ones_like new_ones": _filled(1),
    # Memory that nothing has written must not look like a result.
    "empty empty_like new_empty empty_strided new_empty_strided empty_permuted": _filled(math.nan),
    "full full_like new_full fill scalar_tensor": _filled_with_last,
}
