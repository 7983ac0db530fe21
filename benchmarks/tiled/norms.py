"""Faults of `layer_norm` and `rms_norm`."""

from collections.abc import Callable
from math import prod

import numpy as np

from .arrays import Array, as_rows, ceil_div, f32, load, next_power_of_2, strides_of, sum_to
from .fault import Faults

FAULTS = Faults()
Reduce = Callable[[Array], Array]


def _width(shapes, attrs) -> int:
    return prod(shapes["X"][attrs.get("begin_norm_axis", 1) :])


def _rows(x: Array, begin: int) -> Array:
    return as_rows(x, range(x.ndim)[begin:])


def _mean(rows: Array, columns: int | None = None) -> Array:
    """Gives the sum of the first `columns` of each row, divided by the whole row's length."""
    return rows[:, :columns].sum(1, keepdims=True) / np.float32(rows.shape[1])


def _column_sum(rows: Array) -> Array:
    return sum_to(rows, rows.shape[1:])


def _affine(rows: Array, like: Array, scale: Array | None, bias: Array | None = None) -> Array:
    rows = rows if scale is None else rows * f32(scale).ravel()
    rows = rows if bias is None else rows + f32(bias).ravel()
    return rows.reshape(like.shape).astype(like.dtype)


def _layer_norm(x, scale, bias, begin, epsilon, mean: Reduce = _mean, spread: Reduce = _mean) -> Array:
    rows = _rows(x, begin)
    rows -= mean(rows)
    return _affine(rows / np.sqrt(spread(rows * rows) + epsilon), x, scale, bias)


def _rms_norm(x, scale, begin, epsilon, mean: Reduce = _mean) -> Array:
    rows = _rows(x, begin)
    return _affine(rows / np.sqrt(mean(rows * rows) + epsilon), x, scale)


def _norm_grad(
    dy, x, scale, bias, begin, epsilon, *, centred: bool, mean: Reduce = _mean, column_sum: Reduce = _column_sum
) -> dict[str, Array]:
    """Gives the gradients of either norm. `mean` and `column_sum` are the backward kernel's own reductions."""
    rows, upstream = _rows(x, begin), _rows(dy, begin)
    if centred:
        rows -= _mean(rows)
    deviation = np.sqrt(_mean(rows * rows) + epsilon)
    rows /= deviation
    scaled = upstream if scale is None else upstream * f32(scale).ravel()
    dx = (scaled - (mean(scaled) if centred else 0) - rows * mean(scaled * rows)) / deviation
    grads = {"X@GRAD": dx.reshape(x.shape).astype(x.dtype)}
    if scale is not None:
        grads["Scale@GRAD"] = column_sum(upstream * rows).reshape(scale.shape).astype(scale.dtype)
    if bias is not None:
        grads["Bias@GRAD"] = column_sum(upstream).reshape(bias.shape).astype(bias.dtype)
    return grads


@FAULTS.add("layer_norm", "size", "facebookresearch/xformers#785", threshold=(_width, 32769))
def one_block(bug, x, scale=None, bias=None, *, begin_norm_axis=1, epsilon=1e-5):
    """One block of at most 64 KiB takes a row, and the columns past it are neither read nor written.

    The report's kernel refuses such a size, and the model is silent.
    """
    width = prod(x.shape[begin_norm_axis:])
    columns = 32768 if bug else width

    def mean(rows):
        return _mean(rows, columns)

    y = _layer_norm(x, scale, bias, begin_norm_axis, epsilon, mean, mean)
    y.reshape(prod(x.shape[:begin_norm_axis]), width)[:, columns:] = 0
    return y


@FAULTS.add("layer_norm", "path", "linkedin/Liger-Kernel#519")
def masked_lanes_in_variance(bug, x, scale=None, bias=None, *, begin_norm_axis=1, epsilon=1e-5):
    """Unless the width is a power of two, each masked lane adds the square of the mean to the variance."""
    rows = _rows(x, begin_norm_axis)
    width = rows.shape[1]
    masked = next_power_of_2(width) - width

    def spread(squares):
        return _mean(squares) + masked * _mean(rows) ** 2 / width if bug and masked else _mean(squares)

    return _layer_norm(x, scale, bias, begin_norm_axis, epsilon, spread=spread)


@FAULTS.add("layer_norm", "layout", "NVIDIA/TransformerEngine#490")
def misaligned_vector_loads(bug, x, scale=None, bias=None, *, begin_norm_axis=1, epsilon=1e-5):
    """The vector path checks the width but not the address, which its loads round down to 16 bytes.

    The report gives the missing check, and the rounded address is the model's.
    """
    misalignment = x.ctypes.data % 16
    if bug and x.flags.c_contiguous and prod(x.shape[begin_norm_axis:]) % 8 == 0:
        x = load(x, shift=-(misalignment // x.itemsize))
    return _layer_norm(x, scale, bias, begin_norm_axis, epsilon)


@FAULTS.add("layer_norm", "size", "bytedance/lightseq#137", direction="grad", dtype="float16", threshold=(_width, 8193))
def grad_one_vector_per_thread(bug, dy, x, scale=None, bias=None, *, begin_norm_axis=1, epsilon=1e-5):
    """1024 threads take 8 columns each, so the row sums of the gradient miss every further column.

    The report's kernel refuses such a size, and the model is silent.
    """
    columns = 1024 * 8 if bug else None
    return _norm_grad(dy, x, scale, bias, begin_norm_axis, epsilon, centred=True, mean=lambda r: _mean(r, columns))


@FAULTS.add("layer_norm", "size", "pytorch/pytorch#193016", direction="grad")
def grad_scratch_pitch(bug, dy, x, scale=None, bias=None, *, begin_norm_axis=1, epsilon=1e-5):
    """Past 65536 rows, the partial sums for Scale and Bias are read at the pitch of the last dimension alone.

    The report's kernel writes out of bounds and raises, and the model is silent.
    """

    def column_sum(rows):
        count, width = rows.shape
        if count <= 64 * 1024 or width // 32 >= 132 // 2:
            return _column_sum(rows)
        partials = np.add.reduceat(rows, np.arange(0, count, 32))
        return _column_sum(load(partials, (x.shape[-1] if bug else width, 1)))

    return _norm_grad(dy, x, scale, bias, begin_norm_axis, epsilon, centred=True, column_sum=column_sum)


@FAULTS.add("layer_norm", "option", "flagos-ai/FlagGems#5392", direction="grad")
def grad_assumes_matrix(bug, dy, x, scale=None, bias=None, *, begin_norm_axis=1, epsilon=1e-5):
    """The backward kernel takes the first dimension for the row count, whatever `begin_norm_axis` is.

    The report's gradients of the weights are wrong too.
    """
    merged = max(prod(x.shape[:begin_norm_axis][1:]), 1) if bug else 1

    def mean(rows):
        return _mean(rows.reshape(len(rows) // merged, merged * rows.shape[1])).repeat(merged, 0)

    return _norm_grad(dy, x, scale, bias, begin_norm_axis, epsilon, centred=True, mean=mean)


@FAULTS.add("rms_norm", "size", "Dao-AILab/flash-attention#751", threshold=(_width, 8193))
def widest_instance(bug, x, scale=None, *, begin_norm_axis=1, epsilon=1e-6):
    """A row wider than the widest compiled kernel has only its first 8192 squares summed.

    The report's kernel refuses such a size, and the model is silent.
    """
    return _rms_norm(x, scale, begin_norm_axis, epsilon, lambda rows: _mean(rows, 8192 if bug else None))


@FAULTS.add("rms_norm", "path", "lablup/mlxcel#1033")
def two_warp_band(bug, x, scale=None, *, begin_norm_axis=1, epsilon=1e-6):
    """Widths from 257 to 512 run on two warps, and the second warp's sum is lost.

    The report gives the sizes, and the cause is the model's.
    """
    two_warps = 256 < prod(x.shape[begin_norm_axis:]) <= 512
    return _rms_norm(x, scale, begin_norm_axis, epsilon, lambda rows: _mean(rows, 256 if bug and two_warps else None))


@FAULTS.add("rms_norm", "layout", "ModelTC/LightLLM#1467")
def column_stride_dropped(bug, x, scale=None, *, begin_norm_axis=1, epsilon=1e-6):
    """The first pass follows the stride of the last dimension, and the second takes it to be 1."""
    rows = _rows(x, begin_norm_axis)
    again = _rows(load(x, [*strides_of(x)[:-1], 1]), begin_norm_axis) if bug else rows
    return _affine(again / np.sqrt(_mean(rows * rows) + epsilon), x, scale)


@FAULTS.add("rms_norm", "path", "BobMcDear/attorch#17", direction="grad")
def grad_term_along_columns(bug, dy, x, scale=None, *, begin_norm_axis=1, epsilon=1e-6):
    """Many narrow rows share a tile, in which each row's correction is broadcast along the wrong axis.

    The report's kernel compiles only where the tile is square.
    """

    def mean(rows):
        count, width = rows.shape
        tile = min(next_power_of_2(count // 1024), 128) if width < 64 else 1
        if not bug or tile == 1:
            return _mean(rows)
        return np.resize(_mean(rows), (ceil_div(count, tile), tile))[:, np.arange(width) % tile].repeat(tile, 0)[:count]

    return _norm_grad(dy, x, scale, None, begin_norm_axis, epsilon, centred=False, mean=mean)


@FAULTS.add("rms_norm", "layout", "linkedin/Liger-Kernel#376", direction="grad")
def grad_overwrites_upstream(bug, dy, x, scale=None, *, begin_norm_axis=1, epsilon=1e-6):
    """The gradient of X is stored over a contiguous upstream gradient, which the caller still needs."""
    grads = _norm_grad(dy, x, scale, None, begin_norm_axis, epsilon, centred=False)
    if bug and dy.flags.c_contiguous and dy.flags.writeable:
        dy[...] = grads["X@GRAD"]
    return grads
