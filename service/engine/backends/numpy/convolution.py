"""Convolutions as matrix products over unfolded windows (im2col)."""

import math

import numpy as np

from ...floats.formats import Array
from ...ops.geometry.convolution import Convolution, ConvolutionAttributes, TransposedAttributes, plan_convolution
from ...ops.geometry.windows import Slide
from .activations import activate
from .kernel import Kernel, Tensors

_CHUNK_ELEMENTS = 2**18


def _cells(slide: Slide) -> Array:
    """Gives the cell that is read at each [tap, position]. All padding is one spare cell past the end."""
    cells = np.arange(slide.taps)[:, None] * slide.dilation + np.arange(slide.positions) * slide.stride - slide.before
    return np.where((cells >= 0) & (cells < slide.cells), cells, slide.cells)


def _windows(plan: Convolution) -> tuple[Array, Array]:
    return _cells(plan.height)[:, None, :, None], _cells(plan.width)[None, :, None, :]


def _unfold(images: Array, plan: Convolution) -> Array:
    """Images as [batch, groups, channels per group * taps, positions]."""
    rows, columns = _windows(plan)
    windows = np.pad(images, ((0, 0), (0, 0), (0, 1), (0, 1)))[:, :, rows, columns]
    return windows.reshape(len(images), plan.groups, math.prod(plan.filter_shape[1:]), math.prod(plan.map_shape[2:]))


def _fold(windows: Array, plan: Convolution) -> Array:
    rows, columns = _windows(plan)
    planes, height, width = len(windows) * plan.image_channels, plan.height.cells + 1, plan.width.cells + 1
    targets = np.arange(planes)[:, None] * (height * width) + (rows * width + columns).ravel()
    images = np.zeros(planes * height * width, np.float32)
    np.add.at(images, targets.ravel(), windows.ravel())
    return images.reshape(-1, plan.image_channels, height, width)[:, :, :-1, :-1]


def _filters(weights: Array, plan: Convolution) -> Array:
    """A filter as [groups, map channels per group, the rest]."""
    return weights.reshape(plan.groups, plan.map_channels // plan.groups, -1)


def _maps(maps: Array, plan: Convolution) -> Array:
    """Maps as [batch, groups, map channels per group, positions]."""
    return maps.reshape(len(maps), plan.groups, plan.map_channels // plan.groups, math.prod(plan.map_shape[2:]))


def _chunks(plan: Convolution) -> list[slice]:
    """Parts of the batch whose unfolded windows stay small. An empty batch is one part."""
    unfolded = plan.groups * math.prod(plan.filter_shape[1:]) * max(math.prod(plan.map_shape[2:]), plan.map_channels)
    count = max(_CHUNK_ELEMENTS // unfolded, 1)
    return [slice(start, start + count) for start in range(0, max(plan.batch, 1), count)]


def _to_map(image: Array, weights: Array, plan: Convolution) -> Array:
    parts = [_filters(weights, plan) @ _unfold(image[chunk], plan) for chunk in _chunks(plan)]
    return np.concatenate(parts).reshape(plan.map_shape)


def _to_image(feature_map: Array, weights: Array, plan: Convolution) -> Array:
    filters = _filters(weights, plan).mT
    return np.concatenate([_fold(filters @ _maps(feature_map[chunk], plan), plan) for chunk in _chunks(plan)])


def _to_filter(image: Array, feature_map: Array, plan: Convolution) -> Array:
    parts = [(_maps(feature_map[chunk], plan) @ _unfold(image[chunk], plan).mT).sum(0) for chunk in _chunks(plan)]
    return np.asarray(np.sum(parts, axis=0))


def _value_and_slope(t: Tensors, attrs: ConvolutionAttributes, plan: Convolution) -> tuple[Array, Array]:
    convolve = _to_image if isinstance(attrs, TransposedAttributes) else _to_map
    value = convolve(t["Input"].transpose(attrs.nchw_axes), t["Filter"], plan)
    if "Bias" in t:
        value += t["Bias"][:, None, None]
    if "ResidualData" in t:
        value += t["ResidualData"].transpose(attrs.nchw_axes)
    return activate(value, attrs.fuse_activation, attrs.fuse_alpha, attrs.fuse_beta)


def _forward(t: Tensors, attrs: ConvolutionAttributes) -> Tensors:
    plan = plan_convolution(t["Input"].shape, t["Filter"].shape, attrs)
    return {"Output": _value_and_slope(t, attrs, plan)[0].transpose(attrs.native_axes)}


def _backward(t: Tensors, attrs: ConvolutionAttributes, upstream: Array) -> Tensors:
    plan = plan_convolution(t["Input"].shape, t["Filter"].shape, attrs)
    x, upstream = t["Input"].transpose(attrs.nchw_axes), upstream.transpose(attrs.nchw_axes)
    if attrs.fuse_activation:
        upstream = upstream * _value_and_slope(t, attrs, plan)[1]
    if isinstance(attrs, TransposedAttributes):
        by_input, by_filter = _to_map(upstream, t["Filter"], plan), _to_filter(upstream, x, plan)
    else:
        by_input, by_filter = _to_image(upstream, t["Filter"], plan), _to_filter(x, upstream, plan)
    return {
        "Input": by_input.transpose(attrs.native_axes),
        "Filter": by_filter,
        "Bias": upstream.sum((0, 2, 3)),
        "ResidualData": upstream.transpose(attrs.native_axes),
    }


KERNELS = dict.fromkeys(("conv2d", "conv2d_transpose"), Kernel(_forward, _backward))
