"""Faults of `pool2d`. The shared code pools along the width, and then along the height."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array, ceil_div, scatter_add
from .fault import Faults
from .windows import Attrs, channels_last, from_nchw, image_size, paddings, to_nchw

FAULTS = Faults()


class Windows(NamedTuple):
    """The windows along one axis: their real cells, their share of an average's divisor, and the leading padding."""

    start: Array
    end: Array
    divisor: Array
    padding: int = 0

    def cells(self) -> tuple[Array, Array]:
        """Gives a row of cells for each window, filled up with its last one, and which of them are its own."""
        cells = self.start[:, None] + np.arange((self.end - self.start).max(initial=1))
        return np.minimum(cells, self.end[:, None] - 1), cells < self.end[:, None]


def _adaptive(size: int, count: int, *, round_up: bool = True) -> Windows:
    edges = np.arange(count + 1) * size
    start = edges[:-1] // count
    end = ceil_div(edges[1:], count) if round_up else np.maximum(edges[1:] // count, start + 1)
    return Windows(start, end, end - start)


def _sliding(size: int, window: int, stride: int, pad: tuple[int, int], attrs: Attrs) -> Windows:
    room = size + sum(pad) - window
    start = np.arange((ceil_div(room, stride) if attrs.get("ceil_mode") else room // stride) + 1) * stride - pad[0]
    start = start[start < size]
    first, end = np.maximum(start, 0), np.minimum(start + window, size)
    divisor = end - first if attrs.get("exclusive", True) else np.minimum(start + window, size + pad[1]) - start
    return Windows(first, end, divisor, pad[0])


def _windows(shape: Sequence[int], attrs: Attrs, *, round_up: bool = True) -> list[Windows]:
    size = image_size(shape, attrs)
    if attrs.get("global_pooling"):
        return [_adaptive(n, 1) for n in size]
    if attrs.get("adaptive"):
        return [_adaptive(n, count, round_up=round_up) for n, count in zip(size, attrs["ksize"], strict=True)]
    axes = zip(size, attrs["ksize"], attrs.get("strides", (1, 1)), paddings(size, attrs["ksize"], attrs), strict=True)
    return [_sliding(*axis, attrs) for axis in axes]


def _longest_window(shapes, attrs) -> int:
    return max(int((axis.end - axis.start).max(initial=0)) for axis in _windows(shapes["X"], attrs))


def _is_average(attrs: Attrs) -> bool:
    return attrs.get("pooling_type") == "avg"


def _divisors(windows: Sequence[Windows]) -> Array:
    return np.outer(*(axis.divisor for axis in windows)).astype(np.float32)


def _pool(x: Array, windows: Sequence[Windows], attrs: Attrs) -> Array:
    y = to_nchw(x, attrs)
    for axis in reversed(windows):
        cells, own = axis.cells()
        values = y.take(cells, -1)
        y = (np.where(own, values, 0).sum(-1) if _is_average(attrs) else values.max(-1)).swapaxes(2, 3)
    return from_nchw(y / _divisors(windows) if _is_average(attrs) else y, x, attrs)


def _argmax(images: Array, windows: Sequence[Windows]) -> Array:
    """Gives the index in its plane of each window's first maximum."""
    height, width = images.shape[2:]
    index = np.broadcast_to(np.arange(height * width, dtype=np.int32).reshape(height, width), images.shape)
    for axis in reversed(windows):
        best = axis.start + images.take(axis.cells()[0], -1).argmax(-1)
        images, index = (np.take_along_axis(tensor, best, -1).swapaxes(2, 3) for tensor in (images, index))
    return index


def _pool_grad(dout: Array, x: Array, windows: Sequence[Windows], attrs: Attrs, index_dtype=np.int32) -> Array:
    images, dx = to_nchw(x, attrs), to_nchw(dout, attrs)
    batch, channels, height, width = images.shape
    if _is_average(attrs):
        dx /= _divisors(windows)
        for dimension, axis in enumerate(windows, 2):
            cells, own = axis.cells()
            spread = scatter_add(np.moveaxis(dx, dimension, 0), own.nonzero()[0], cells[own], images.shape[dimension])
            dx = np.moveaxis(spread, 0, dimension)
        return from_nchw(dx, x, attrs)
    index = np.minimum(_argmax(images, windows).astype(index_dtype).astype(np.float64), height * width - 1)
    targets = index.astype(np.int64) + np.arange(batch * channels).reshape(batch, channels, 1, 1) * height * width
    dx = scatter_add(dx.ravel(), np.arange(dx.size), targets.ravel(), images.size)
    return from_nchw(dx.reshape(images.shape), x, attrs)


@FAULTS.add("pool2d", "size", "flagos-ai/FlagGems#4924", threshold=(_longest_window, 65))
def window_loop_ends_at_64(bug, x, **attrs):
    """The loops over a window stop after 64 rows and 64 columns.

    The report is of adaptive average pooling alone.
    """
    windows = _windows(x.shape, attrs)
    if bug:
        windows = [axis._replace(end=np.minimum(axis.end, axis.start + 64)) for axis in windows]
    return _pool(x, windows, attrs)


@FAULTS.add("pool2d", "option", "flagos-ai/FlagGems#4915")
def adaptive_end_rounded_down(bug, x, **attrs):
    """An adaptive window's end is rounded down, which shows when the output's size does not divide the input's."""
    return _pool(x, _windows(x.shape, attrs, round_up=not bug), attrs)


@FAULTS.add("pool2d", "size", "opencv/opencv#15996", direction="grad", dtype="float16")
def grad_index_in_float16(bug, dout, x, **attrs):
    """The place of a maximum in its plane is kept in float16, which is exact only up to 2048.

    The report is of max unpooling, which scatters as this gradient does.
    """
    return _pool_grad(dout, x, _windows(x.shape, attrs), attrs, np.float16 if bug else np.int32)


@FAULTS.add("pool2d", "option", "pytorch/pytorch#198119", direction="grad")
def grad_counts_overhang(bug, dout, x, **attrs):
    """With `ceil_mode` and without `exclusive`, a window that hangs over the edge is divided by its full size."""
    windows = _windows(x.shape, attrs)
    if bug and not (attrs.get("exclusive", True) or attrs.get("adaptive") or attrs.get("global_pooling")):
        sizes = zip(windows, attrs["ksize"], strict=True)
        windows = [axis._replace(divisor=np.full_like(axis.divisor, size)) for axis, size in sizes]
    return _pool_grad(dout, x, windows, attrs)


@FAULTS.add("pool2d", "option", "pytorch/pytorch#188345", direction="grad")
def grad_nhwc_ignores_padding(bug, dout, x, **attrs):
    """The NHWC kernel for an average's gradient does not add the padding to a cell's coordinates."""
    windows = _windows(x.shape, attrs)
    if bug and channels_last(attrs) and _is_average(attrs):
        windows = [
            axis._replace(start=axis.start + axis.padding, end=np.minimum(axis.end + axis.padding, size))
            for axis, size in zip(windows, image_size(x.shape, attrs), strict=True)
        ]
    return _pool_grad(dout, x, windows, attrs)
