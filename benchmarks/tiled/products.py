"""Faults of `matmul`, `mul` and `fc`."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from .activations import VALUES
from .arrays import MAX_GRID, Array, ceil_div, f32, load, row_major, strides_of, sum_to, written
from .fault import Faults

FAULTS = Faults()
Attrs = Mapping[str, Any]
Gemm = Callable[[Array, Array], Array]


def _batch(shapes, attrs) -> int:
    return prod(np.broadcast_shapes(shapes["X"][:-2], shapes["Y"][:-2]))


def _mul_depth(shapes, attrs) -> int:
    return prod(shapes["X"][attrs.get("x_num_col_dims", 1) :])


def _oriented(x: Array, transpose: bool | None) -> Array:
    return x.swapaxes(-1, -2) if transpose and x.ndim > 1 else x


def _operands(x: Array, y: Array, attrs: Attrs) -> tuple[Array, Array]:
    """Gives the float32 matrices, or stacks of them, that `matmul` multiplies."""
    a, b = f32(_oriented(x, attrs.get("transpose_X"))), f32(_oriented(y, attrs.get("transpose_Y")))
    return a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b


def _rounded(c: Array, x: Array, attrs: Attrs) -> Array:
    return c.astype(np.float32 if attrs.get("force_fp32_output") else x.dtype)


def _matmul(x: Array, y: Array, attrs: Attrs, gemm: Gemm = np.matmul) -> Array:
    c = gemm(*_operands(x, y, attrs)) * np.float32(attrs.get("alpha", 1))
    return _rounded(c.squeeze(tuple(axis for axis, side in ((-2, x), (-1, y)) if side.ndim == 1)), x, attrs)


def _matrix(x: Array, split: int) -> Array:
    return f32(x).reshape(prod(x.shape[:split]), prod(x.shape[split:]))


def _fc(x: Array, w: Array, attrs: Attrs, gemm_with_epilogue: Gemm) -> Array:
    split = attrs.get("in_num_col_dims", 1)
    return _rounded(gemm_with_epilogue(_matrix(x, split), f32(w)).reshape(*x.shape[:split], w.shape[1]), x, attrs)


def _epilogue(c: Array, bias: Array | None, attrs: Attrs) -> Array:
    return VALUES[attrs.get("activation_type", "")](c if bias is None else c + f32(bias).ravel())


def _split_k(a: Array, b: Array, splits: int) -> list[Array]:
    return [left @ right for left, right in zip(np.array_split(a, splits, 1), np.array_split(b, splits), strict=True)]


@FAULTS.add("matmul", "size", "facebookincubator/AITemplate#958", threshold=(_batch, MAX_GRID + 1))
def batch_past_grid(bug, x, y, **attrs):
    """The batch runs along the grid's z, which ends at 65535.

    The report's launch fails, and the model silently leaves the work out.
    """

    def gemm(a, b):
        return written(a @ b, MAX_GRID * a.shape[-2] * b.shape[-1]) if bug else a @ b

    return _matmul(x, y, attrs, gemm)


@FAULTS.add("matmul", "size", "pytorch/pytorch#195163", dtype="float16")
def deep_tile_not_clipped(bug, x, y, **attrs):
    """From a depth of 32767, with 16 rows and columns or more, the last tile of K reads past both operands.

    The report gives the limits, and the tile's depth is the model's.
    """

    def gemm(a, b):
        (m, k), n = a.shape[-2:], b.shape[-1]
        if k >= 32767 and min(m, n) >= 16:
            depth = ceil_div(k, 16) * 16 if bug else k
            a = f32(load(a, row_major(a.shape), (*a.shape[:-1], depth)))
            b = f32(load(b, row_major(b.shape), (*b.shape[:-2], depth, n)))
        return a @ b

    return _matmul(x, y, attrs, gemm)


@FAULTS.add("matmul", "path", "tile-ai/tilelang#2674")
def second_wave_out_of_phase(bug, x, y, **attrs):
    """114 persistent blocks take tiles of 128 × 128, and later waves lose a step of K unless its count divides by 6.

    The report gives the condition. The tile, the count of blocks and the lost step are the model's.
    """

    def gemm(a, b):
        (m, k), n = a.shape[-2:], b.shape[-1]
        c = a @ b
        if bug and ceil_div(k, 64) % 6 and ceil_div(m, 128) * ceil_div(n, 128) > 114:
            tile = np.arange(m)[:, None] // 128 * ceil_div(n, 128) + np.arange(n) // 128
            c = np.where(tile < 114, c, a[..., 64:] @ b[..., 64:, :])
        return c

    return _matmul(x, y, attrs, gemm)


@FAULTS.add("matmul", "path", "alibaba/BladeDISC#243", dtype="float32")
def single_row_ignores_batch(bug, x, y, **attrs):
    """A product with one row goes to a matrix-vector kernel, which computes only the first of a batch."""

    def gemm(a, b):
        return written(a @ b, b.shape[-1]) if bug and a.shape[-2] == 1 else a @ b

    return _matmul(x, y, attrs, gemm)


@FAULTS.add("matmul", "layout", "gradium-ai/xn#50")
def one_batch_stride(bug, x, y, **attrs):
    """All batch dimensions are walked with the stride of the innermost one."""

    def operand(tensor):
        if not bug or tensor.ndim < 4 or tensor.flags.c_contiguous:
            return tensor
        *_, batch, row, column = strides_of(tensor)
        return load(tensor, [*(batch * step for step in row_major(tensor.shape[:-2])), row, column])

    return _matmul(operand(x), operand(y), attrs)


@FAULTS.add("matmul", "option", "alibaba/heterogeneity-aware-lowering-and-optimization#371")
def alpha_lost_for_matrices(bug, x, y, **attrs):
    """Two plain matrices go to a routine that takes no `alpha`."""
    return _matmul(x, y, attrs | {"alpha": 1} if bug and x.ndim == y.ndim == 2 else attrs)


@FAULTS.add("matmul", "path", "tile-ai/tilelang-ascend#1341", direction="grad", dtype="float16")
def grad_unaligned_tail(bug, dout, x, y, **attrs):
    """When a sum takes several tiles of 128, the last one is cut down to a multiple of 16.

    The report gives the sizes for a forward product, and the cut is the model's.
    """

    def gradient(left, right, shape, tensor, transpose):
        k = left.shape[-1]
        depth = k - k % 16 if bug and k > 128 else k
        total = sum_to(left[..., :depth] @ right[..., :depth, :], shape) * np.float32(attrs.get("alpha", 1))
        return _oriented(total, transpose).reshape(tensor.shape).astype(tensor.dtype)

    a, b = _operands(x, y, attrs)
    upstream = f32(dout).reshape(*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return (
        gradient(upstream, b.swapaxes(-1, -2), a.shape, x, attrs.get("transpose_X")),
        gradient(a.swapaxes(-1, -2), upstream, b.shape, y, attrs.get("transpose_Y")),
    )


@FAULTS.add("mul", "size", "modular/modular#7165", threshold=(_mul_depth, 1025))
def split_k_adds_in_output_dtype(bug, x, y, *, x_num_col_dims=1, y_num_col_dims=1):
    """Past 32 steps of 32, K is split in four, and the parts are added atomically in the output's dtype.

    The report gives the cause, and the depth at which K is split is the model's.
    """
    a, b = _matrix(x, x_num_col_dims), _matrix(y, y_num_col_dims)
    c, *others = (part.astype(x.dtype if bug else np.float32) for part in _split_k(a, b, 4 if len(b) > 1024 else 1))
    return sum(others, c).reshape(x.shape[:x_num_col_dims] + y.shape[y_num_col_dims:]).astype(x.dtype)


@FAULTS.add("fc", "path", "NVIDIA/TensorRT-LLM#12686")
def epilogue_per_split(bug, x, w, bias=None, **attrs):
    """With at most 128 rows and a depth of 2048 or more, K is split, and each part gets the bias and activation.

    The report is an automated review's remark, and the sizes at which K is split are the model's.
    """

    def gemm(a, b):
        parts = _split_k(a, b, 2 if len(a) <= 128 and len(b) >= 2048 else 1)
        return sum(_epilogue(part, bias, attrs) for part in parts) if bug else _epilogue(sum(parts), bias, attrs)

    return _fc(x, w, attrs, gemm)


@FAULTS.add("fc", "path", "tile-ai/tilelang#2433")
def last_tile_group_dropped(bug, x, w, bias=None, **attrs):
    """Tiles of 128 columns are scheduled in groups of 8, and a last group that is not full is never run.

    The report gives the groups, and the tile's width is the model's.
    """

    def gemm(a, b):
        tiles = ceil_div(b.shape[1], 128)
        groups = max(tiles // 8, 1) if bug else ceil_div(tiles, 8)
        c = _epilogue(a @ b, bias, attrs)
        c[:, groups * 8 * 128 :] = 0
        return c

    return _fc(x, w, attrs, gemm)
