"""Faults of `softmax` and `log_softmax`."""

from math import prod

import numpy as np

from .arrays import MAX_GRID, Array, f32, store, strides_of
from .fault import Faults

FAULTS = Faults()


def _length(shapes, attrs) -> int:
    return (shapes["X"] or (1,))[attrs.get("axis", -1)]


def _inner(shapes, attrs) -> int:
    return prod(shapes["X"][attrs.get("axis", -1) :][1:])


def _rows(x: Array, axis: int) -> Array:
    """Gives `x` in float32 with `axis` last."""
    return f32(np.moveaxis(np.atleast_1d(x), axis, -1))


def _result(rows: Array, x: Array, axis: int) -> Array:
    return np.moveaxis(rows, -1, axis).reshape(x.shape).astype(x.dtype, order="C")


def _max(rows: Array) -> Array:
    return rows.max(-1, keepdims=True, initial=-np.inf)


def _sum(rows: Array) -> Array:
    return rows.sum(-1, keepdims=True)


def _softmax(rows: Array, peak: Array | None = None) -> Array:
    powers = np.exp(rows - (_max(rows) if peak is None else peak))
    return powers / _sum(powers)


def _log_softmax(rows: Array) -> Array:
    shifted = rows - _max(rows)
    return shifted - np.log(_sum(np.exp(shifted)))


@FAULTS.add("softmax", "size", "ggml-org/llama.cpp#24451")
def max_of_first_subgroups(bug, x, *, axis=-1):
    """Only 16 of the 64 subgroups reach the row's maximum, so a large logit in another one overflows."""
    rows = _rows(x, axis)
    subgroup = np.arange(rows.shape[-1]) % 1024 // 16
    return _result(_softmax(rows, _max(rows[..., subgroup < (16 if bug else 64)])), x, axis)


@FAULTS.add("softmax", "size", "linkedin/Liger-Kernel#1252", threshold=(_length, 65537))
def blocks_not_rescaled(bug, x, *, axis=-1):
    """A row of more than 65536 columns takes several blocks, whose sums are not rescaled to one maximum.

    The report's path does not compile, and the missing rescaling is the model's.
    """
    rows = _rows(x, axis)
    peak = _max(rows)
    total = np.zeros_like(peak)
    for start in range(0, rows.shape[-1], 65536):
        block = rows[..., start : start + 65536]
        block_peak = np.maximum(_max(block), np.finfo(np.float32).min)
        total += _sum(np.exp(block - block_peak)) * (1 if bug else np.exp(block_peak - peak))
    return _result(np.exp(rows - peak) / total, x, axis)


@FAULTS.add("softmax", "size", "torch/cunn#150", threshold=(_inner, MAX_GRID + 1))
def positions_past_grid(bug, x, *, axis=-1):
    """Each position behind the axis gets a block along the grid's y, which ends at 65535.

    The report's launch fails, and the model silently leaves the work out.
    """
    y = _result(_softmax(_rows(x, axis)), x, axis)
    if bug and y.size:
        y.reshape(-1, _inner({"X": x.shape}, {"axis": axis}))[:, MAX_GRID:] = 0
    return y


@FAULTS.add("softmax", "path", "pytorch/pytorch#147284", dtype="float32")
def odd_width_band(bug, x, *, axis=-1):
    """At odd widths from 513 to 1021, every second row starts off a vector's edge, and its sum misses an element.

    The report gives the sizes, in float64, and the cause is the model's.
    """
    rows = _rows(x, axis)
    width = rows.shape[-1]
    powers = np.exp(rows - _max(rows))
    total = _sum(powers)
    if bug and 512 < width < 1024 and width % 2 and width % 32 != 31:
        total.reshape(-1, 1)[1::2] = _sum(powers.reshape(-1, width)[1::2, :-1])
    return _result(powers / total, x, axis)


@FAULTS.add("softmax", "path", "intel/torch-xpu-ops#4772", direction="grad", dtype="float32")
def grad_bands_past_powers_of_two(bug, dy, x, *, axis=-1):
    """Widths from 257 to 384 and from 513 to 896 get the tile of the power of two below them for the row's sum.

    The report gives the sizes, and the cause is the model's.
    """
    y, upstream = _softmax(_rows(x, axis)), _rows(dy, axis)
    tile = width = y.shape[-1]
    if bug:
        tile = 256 if 256 < width <= 384 else 512 if 512 < width <= 896 else width
    return _result(y * (upstream - _sum((upstream * y)[..., :tile])), x, axis)


@FAULTS.add("log_softmax", "size", "PaddlePaddle/Paddle#53657", threshold=(_length, 100001))
def stray_log_in_long_rows(bug, x, *, axis=-1):
    """The kernel for rows of more than 100000 columns takes a logarithm too many."""
    rows = _rows(x, axis)
    shifted = rows - _max(rows)
    log_total = np.log(_sum(np.exp(shifted)))
    return _result(shifted - (np.log(log_total) if bug and rows.shape[-1] > 100000 else log_total), x, axis)


@FAULTS.add("log_softmax", "layout", "kaldi-asr/kaldi#985")
def output_at_input_pitch(bug, x, *, axis=-1, out=None):
    """The output's rows are stored with the input's strides."""
    if x.ndim and x.strides[-1] != x.itemsize:
        x = x.copy()
    out = np.zeros(x.shape, x.dtype) if out is None else out
    y = _result(_log_softmax(_rows(x, axis)), x, axis)
    if bug:
        store(out, y, strides_of(x))
    else:
        out[...] = y
    return out
