"""Faults of `conv2d` and `conv2d_transpose`.

The shared code loops over the filter's taps or the output's positions, whichever are fewer, with a product for each.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod

import numpy as np

from .activations import SLOPES, VALUES
from .arrays import MAX_GRID, Array, f32, sum_to, written
from .fault import Faults
from .windows import Attrs, channels_last, from_nchw, image_size, paddings, to_nchw

FAULTS = Faults()


def _dilations(attrs: Attrs) -> Sequence[int]:
    return (1, 1) if attrs.get("padding_algorithm") == "SAME" else attrs.get("dilations", (1, 1))


def _output_size(size: Sequence[int], window: Sequence[int], attrs: Attrs) -> list[int]:
    pads, strides = paddings(size, window, attrs), attrs.get("strides", (1, 1))
    axes = zip(size, window, pads, strides, _dilations(attrs), strict=True)
    return [(n + sum(pad) - d * (k - 1) - 1) // s + 1 for n, k, pad, s, d in axes]


def _positions(shapes, attrs) -> int:
    return shapes["Input"][0] * prod(_output_size(image_size(shapes["Input"], attrs), shapes["Filter"][2:], attrs))


def _taps(window: Sequence[int], positions: Sequence[int], attrs: Attrs) -> Iterator[tuple[tuple, tuple]]:
    """Gives the index of each tap of the filter, and that of the cells of the padded image which it meets."""
    for tap in np.ndindex(*window):
        axes = zip(tap, positions, attrs.get("strides", (1, 1)), _dilations(attrs), strict=True)
        yield (..., *tap), (..., *(slice(t * d, t * d + n * s, s) for t, n, s, d in axes))


def _patches(window: Sequence[int], positions: Sequence[int], attrs: Attrs) -> Iterator[tuple[tuple, tuple]]:
    """Gives the index of each position of the output, and that of the cells of the padded image under its window."""
    return _taps(positions, window, {"strides": _dilations(attrs), "dilations": attrs.get("strides", (1, 1))})


def _by_group(x: Array, groups: int) -> Array:
    """Gives each image as a row: [group, image, channel of the group and cell]."""
    return f32(x).reshape(len(x), groups, prod(x.shape[1:]) // groups).swapaxes(0, 1)


def _grouped(x: Array, attrs: Attrs) -> Array:
    """Gives images as [group, channel of the group, position in the batch]."""
    groups = attrs.get("groups", 1)
    return x.swapaxes(0, 1).reshape(groups, x.shape[1] // groups, len(x) * prod(x.shape[2:]))


def _ungrouped(y: Array, batch: int, size: Sequence[int]) -> Array:
    return y.reshape(y.shape[0] * y.shape[1], batch, *size).swapaxes(0, 1)


def _filters(w: Array, attrs: Attrs) -> Array:
    groups = attrs.get("groups", 1)
    return f32(w).reshape(groups, len(w) // groups, *w.shape[1:])


def _padded(x: Array, window: Sequence[int], attrs: Attrs) -> Array:
    return np.pad(x, [(0, 0), (0, 0), *paddings(x.shape[2:], window, attrs)])


def _convolve(x: Array, w: Array, attrs: Attrs) -> Array:
    """Takes float32 NCHW images, and gives their convolution before the bias."""
    window, filters = w.shape[2:], _filters(w, attrs)
    size, padded = _output_size(x.shape[2:], window, attrs), _padded(x, window, attrs)
    if prod(size) < prod(window):
        y = np.empty((len(x), len(w), *size), np.float32)
        columns = filters.reshape(*filters.shape[:2], prod(w.shape[1:])).swapaxes(1, 2)
        for position, cells in _patches(window, size, attrs):
            y[position] = (_by_group(padded[cells], len(filters)) @ columns).swapaxes(0, 1).reshape(y.shape[:2])
        return y
    y = sum(f32(filters[tap]) @ _grouped(padded[cells], attrs) for tap, cells in _taps(window, size, attrs))
    return _ungrouped(y, len(x), size)


def _scatter(y: Array, w: Array, size: Sequence[int], pads: Sequence[tuple[int, int]], attrs: Attrs) -> Array:
    """Gives the transpose of a convolution that turns images of `size`, with `pads`, into `y`."""
    filters, columns = _filters(w, attrs), _grouped(y, attrs)
    (top, bottom), (left, right) = pads
    x = np.zeros((len(y), len(filters) * w.shape[1], top + size[0] + bottom, left + size[1] + right), np.float32)
    if prod(y.shape[2:]) < prod(w.shape[2:]):
        rows = filters.reshape(*filters.shape[:2], prod(w.shape[1:]))
        for position, cells in _patches(w.shape[2:], y.shape[2:], attrs):
            x[cells] += (_by_group(y[position], len(filters)) @ rows).swapaxes(0, 1).reshape(x[cells].shape)
    else:
        for tap, cells in _taps(w.shape[2:], y.shape[2:], attrs):
            x[cells] += _ungrouped(f32(filters[tap].swapaxes(1, 2)) @ columns, len(y), y.shape[2:])
    return x[..., top : top + size[0], left : left + size[1]]


def _filter_grad(images: Array, upstream: Array, w: Array, attrs: Attrs) -> Array:
    window, size, groups = w.shape[2:], upstream.shape[2:], attrs.get("groups", 1)
    padded = _padded(images, window, attrs)
    if prod(size) < prod(window):
        dw = np.zeros(w.shape, np.float32)
        for position, cells in _patches(window, size, attrs):
            columns = _by_group(upstream[position], groups).swapaxes(1, 2)
            dw += (columns @ _by_group(padded[cells], groups)).reshape(w.shape)
        return dw
    dw, columns = _filters(w, attrs), _grouped(upstream, attrs)
    for tap, cells in _taps(window, size, attrs):
        dw[tap] = columns @ _grouped(padded[cells], attrs).swapaxes(1, 2)
    return dw.reshape(w.shape)


def _skipping_padding(product: Callable[[Array, Array], Array], images: Array, other: Array) -> Array:
    """Gives `product(images, other)`, where a NaN or infinity of `other` does nothing if it meets only padding."""
    result, is_finite = product(images, other), np.isfinite(other)
    if is_finite.all():
        return result
    is_reached = product(np.ones_like(images), f32(~is_finite)) > 0
    return np.where(is_reached, result, product(images, np.where(is_finite, other, 0)))


def _add(y: Array, bias: Array | None, residual: Array | None, attrs: Attrs) -> Array:
    y = y if bias is None else y + f32(bias).reshape(-1, 1, 1)
    return y if residual is None else y + to_nchw(residual, attrs)


def _fused(table: dict, y: Array, attrs: Attrs) -> Array:
    return table[attrs.get("fuse_activation", "")](y, attrs.get("fuse_alpha", 0), attrs.get("fuse_beta", 0))


def _result(y: Array, x: Array, attrs: Attrs) -> Array:
    return from_nchw(y, y if attrs.get("force_fp32_output") else x, attrs)


def _finish(y: Array, x: Array, bias: Array | None, residual: Array | None, attrs: Attrs) -> Array:
    return _result(_fused(VALUES, _add(y, bias, residual, attrs), attrs), x, attrs)


def _conv_grad(dout, x, w, bias, residual, attrs: Attrs, *, batch: int | None = None, channels=slice(None)) -> dict:
    """Gives every gradient. That of the filter reads the first `batch` images, and their `channels` in that order."""
    images, upstream, window = to_nchw(x, attrs), to_nchw(dout, attrs), w.shape[2:]
    if attrs.get("fuse_activation"):
        y = _skipping_padding(partial(_convolve, attrs=attrs), images, f32(w))
        upstream *= _fused(SLOPES, _add(y, bias, residual, attrs), attrs)
    dx = _scatter(upstream, w, images.shape[2:], paddings(images.shape[2:], window, attrs), attrs)
    dw = _skipping_padding(partial(_filter_grad, w=w, attrs=attrs), images[:batch, channels], upstream[:batch])
    grads = {"Input@GRAD": from_nchw(dx, x, attrs), "Filter@GRAD": dw.astype(w.dtype)}
    if bias is not None:
        grads["Bias@GRAD"] = sum_to(upstream, (len(w), 1, 1)).reshape(bias.shape).astype(bias.dtype)
    if residual is not None:
        grads["ResidualData@GRAD"] = from_nchw(upstream, residual, attrs)
    return grads


def _tf32(x: Array) -> Array:
    return np.where(np.isnan(x), x, (f32(x).view(np.uint32) & 0xFFFFE000).view(np.float32))


@FAULTS.add("conv2d", "size", "ml-explore/mlx#3893", threshold=(_positions, MAX_GRID + 1))
def unfold_past_grid(bug, x, w, bias=None, residual=None, **attrs):
    """The output positions of the whole batch are unfolded along the grid's z, which ends at 65535.

    The report's launch fails, and the model silently leaves the work out.
    """
    y = _convolve(to_nchw(x, attrs), w, attrs)
    if bug:
        y = written(y.transpose(0, 2, 3, 1), MAX_GRID * len(w)).transpose(0, 3, 1, 2)
    return _finish(y, x, bias, residual, attrs)


@FAULTS.add("conv2d", "size", "modular/modular#6248", dtype="float32", threshold=(lambda s, _: s["Filter"][1], 8))
def packed_channels_lose_bits(bug, x, w, bias=None, residual=None, **attrs):
    """From 8 input channels in a group, the operands are packed with only 10 bits of fraction.

    The report gives the sizes, and the cause is the model's.
    """
    pack = _tf32 if bug and w.shape[1] >= 8 else f32
    return _finish(_convolve(pack(to_nchw(x, attrs)), pack(f32(w)), attrs), x, bias, residual, attrs)


@FAULTS.add("conv2d", "path", "NervanaSystems/neon#361")
def partial_batch_tile(bug, x, w, bias=None, residual=None, **attrs):
    """More than 32 images are taken in tiles of 32, and a last tile that is not full is skipped.

    The report gives the sizes for a 3-d convolution, and the cause is the model's.
    """
    y = _finish(_convolve(to_nchw(x, attrs), w, attrs), x, bias, residual, attrs)
    if bug and len(x) > 32:
        y[len(x) // 32 * 32 :] = 0
    return y


@FAULTS.add("conv2d", "option", "Tencent/ncnn#315")
def dilated_depthwise_skipped(bug, x, w, bias=None, residual=None, **attrs):
    """The depthwise 3 × 3 path has no branch for a dilation, and leaves the output as the bias set it."""
    y = _convolve(to_nchw(x, attrs), w, attrs)
    if bug and 1 < attrs.get("groups", 1) == len(w) and w.shape[1:] == (1, 3, 3) and max(_dilations(attrs)) > 1:
        y = np.zeros_like(y)
    return _finish(y, x, bias, residual, attrs)


@FAULTS.add("conv2d", "option", "amd/ZenDNN#30")
def activation_before_residual(bug, x, w, bias=None, residual=None, **attrs):
    """An activation that the inner kernel can fuse runs before the residual is added.

    The report is of a matrix product.
    """
    y = _convolve(to_nchw(x, attrs), w, attrs)
    if bug and attrs.get("fuse_activation") in {"relu", "gelu", "gelu_tanh", "sigmoid", "tanh", "swish"}:
        return _result(_add(_fused(VALUES, _add(y, bias, None, attrs), attrs), None, residual, attrs), x, attrs)
    return _finish(y, x, bias, residual, attrs)


@FAULTS.add("conv2d", "size", "pytorch/pytorch#193577", direction="grad", threshold=(lambda s, _: s["Input"][0], 65536))
def grad_batch_counter_wraps(bug, dout, x, w, bias=None, residual=None, **attrs):
    """The filter's gradient counts the images in 16 bits."""
    return _conv_grad(dout, x, w, bias, residual, attrs, batch=len(x) % 65536 if bug else len(x))


@FAULTS.add("conv2d", "option", "pytorch/pytorch#51430", direction="grad")
def grad_groups_interleaved(bug, dout, x, w, bias=None, residual=None, **attrs):
    """The filter's gradient takes the groups' input channels to be interleaved.

    The report gives the condition, and the order of the channels is the model's.
    """
    channels = np.arange(x.shape[3 if channels_last(attrs) else 1])
    if bug:
        channels = channels.reshape(w.shape[1], attrs.get("groups", 1)).T.ravel()
    return _conv_grad(dout, x, w, bias, residual, attrs, channels=channels)


@FAULTS.add("conv2d_transpose", "option", "robertknight/rten#1408")
def first_groups_bias(bug, x, w, bias=None, **attrs):
    """Every group gets the bias of the first."""
    images, window = to_nchw(x, attrs), w.shape[2:]
    pads, extra = paddings(images.shape[2:], window, attrs), attrs.get("output_padding") or (0, 0)
    axes = zip(images.shape[2:], window, pads, attrs.get("strides", (1, 1)), _dilations(attrs), extra, strict=True)
    size = attrs.get("output_size") or [(n - 1) * s - sum(pad) + d * (k - 1) + 1 + e for n, k, pad, s, d, e in axes]
    if bug and bias is not None:
        bias = np.tile(bias.ravel()[: w.shape[1]], attrs.get("groups", 1))
    return _finish(_scatter(images, w, size, pads, attrs), x, bias, None, attrs)
