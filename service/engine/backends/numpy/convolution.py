"""Convolutions as matrix products over unfolded windows (im2col)."""

import math

import numpy as np

from ...floats.formats import Array
from ...ops.geometry.convolution import Convolution, ConvolutionAttributes, TransposedAttributes, plan_convolution
from ...ops.geometry.windows import Slide
from .activations import activate
from .kernel import Kernel, Tensors


def _cells(slide: Slide) -> Array:
    """Gives the cell that is read at each [tap, position]. All padding is one spare cell past the end."""
    cells = np.arange(slide.taps)[:, None] * slide.dilation + np.arange(slide.positions) * slide.stride - slide.before
    return np.where((cells >= 0) & (cells < slide.cells), cells, slide.cells)


def _windows(plan: Convolution) -> tuple[Array, Array]:
    return _cells(plan.height)[:, None, :, None], _cells(plan.width)[None, :, None, :]


def _unfold(sample: Array, plan: Convolution) -> Array:
    """One image as [groups, channels per group * taps, positions]."""
    rows, columns = _windows(plan)
    windows = np.pad(sample, ((0, 0), (0, 1), (0, 1)))[:, rows, columns]
    return windows.reshape(plan.groups, math.prod(plan.filter_shape[1:]), -1)


def _fold(windows: Array, plan: Convolution) -> Array:
    rows, columns = _windows(plan)
    height, width = plan.height.cells + 1, plan.width.cells + 1
    targets = np.arange(plan.image_channels)[:, None] * (height * width) + (rows * width + columns).ravel()
    sample = np.zeros(plan.image_channels * height * width, np.float32)
    np.add.at(sample, targets.ravel(), windows.ravel())
    return sample.reshape(-1, height, width)[:, :-1, :-1]


def _by_group(tensor: Array, plan: Convolution) -> Array:
    """A filter, or one sample's map, as [groups, map channels per group, the rest]."""
    return tensor.reshape(plan.groups, plan.map_channels // plan.groups, -1)


def _to_map(image: Array, weights: Array, plan: Convolution) -> Array:
    samples = [_by_group(weights, plan) @ _unfold(sample, plan) for sample in image]
    return np.array(samples, np.float32).reshape(plan.map_shape)


def _to_image(feature_map: Array, weights: Array, plan: Convolution) -> Array:
    samples = [_fold(_by_group(weights, plan).mT @ _by_group(sample, plan), plan) for sample in feature_map]
    return np.array(samples, np.float32).reshape(plan.image_shape)


def _to_filter(image: Array, feature_map: Array, plan: Convolution) -> Array:
    gradient = _by_group(np.zeros(plan.filter_shape, np.float32), plan)
    for sample, mapped in zip(image, feature_map, strict=True):
        gradient += _by_group(mapped, plan) @ _unfold(sample, plan).mT
    return gradient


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
