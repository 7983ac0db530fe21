"""Faults of `reduce_sum`, `reduce_mean` and `reduce_max`."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from .arrays import Array, as_rows, ceil_div, load
from .fault import Faults

FAULTS = Faults()


def _axes(rank: int, attrs: Mapping[str, Any]) -> list[int]:
    dim = attrs.get("dim", [0])
    if attrs.get("reduce_all") or not len(dim) or not rank:
        return list(range(rank))
    return sorted({axis % rank for axis in dim})


def _length(shapes, attrs) -> int:
    return prod(shapes["X"][axis] for axis in _axes(len(shapes["X"]), attrs))


def _reduce(x: Array, attrs: Mapping[str, Any], reduce_rows: Callable[[Array], Array]) -> Array:
    axes = _axes(x.ndim, attrs)
    y = reduce_rows(as_rows(x, axes)).reshape([1 if axis in axes else size for axis, size in enumerate(x.shape)])
    return (y if attrs.get("keep_dim") else y.squeeze(tuple(axes))).astype(x.dtype)


@FAULTS.add("reduce_sum", "size", "CoffeeBeforeArch/cuda_programming#9", threshold=(_length, 256 * 256 + 1))
def second_stage_is_one_block(bug, x, **attrs):
    """Blocks of 256 leave partial sums, of which the second launch adds only the first 256.

    The report gives the cause, and the block's size is the model's.
    """

    def two_stages(rows):
        partials = np.add.reduceat(rows, np.arange(0, rows.shape[1], 256), axis=1)
        return partials[:, : 256 if bug else None].sum(1)

    return _reduce(x, attrs, two_stages)


@FAULTS.add("reduce_mean", "path", "tile-ai/tilelang#2542")
def butterfly_drops_warps(bug, x, **attrs):
    """The block has as many warps as the row needs, up to 32, and the butterfly joins only a power of two of them.

    The report's block has a fixed number of threads, and the model's grows with the row.
    """

    def butterfly(rows):
        length = rows.shape[1]
        warps = min(max(ceil_div(length, 32), 1), 32)
        joined = 1 << (warps.bit_length() - 1) if bug else warps
        return rows[:, : None if joined == warps else 32 * joined].sum(1) / np.float32(length)

    return _reduce(x, attrs, butterfly)


@FAULTS.add("reduce_max", "size", "baidu-research/warp-ctc#30", threshold=(_length, 129))
def thread_keeps_last_value(bug, x, **attrs):
    """Each of 128 threads strides along the row, and keeps its last value instead of its largest."""
    return _reduce(x, attrs, lambda rows: rows[:, -128 if bug else 0 :].max(1, initial=-np.inf))


@FAULTS.add("reduce_max", "layout", "arrayfire/arrayfire#1011")
def small_view_copied_flat(bug, x, **attrs):
    """A whole tensor of under 4096 elements is reduced on the host, from a copy that ignores its strides."""
    if x.size < 4096 and _length({"X": x.shape}, attrs) == x.size:
        x = load(x) if bug else x.copy()
    return _reduce(x, attrs, lambda rows: rows.max(1, initial=-np.inf))
