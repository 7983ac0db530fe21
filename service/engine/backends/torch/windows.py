"""Convolutions and pooling in PyTorch, which pads both sides of an axis alike. The rest is padded or cropped apart."""

import math

from ...ops.geometry.convolution import Convolution, ConvolutionAttributes, TransposedAttributes, plan_convolution
from ...ops.geometry.pooling import PoolingAttributes, plan_pooling
from ..base import Unsupported
from ..frameworks import Kernel, Library, Tensor, Tensors, widens_output
from .kernels import activate


def _convolve(torch: Library, x: Tensor, weights: Tensor, bias: Tensor, plan: Convolution) -> Tensor:
    slides = plan.height, plan.width
    padding = [slide.before for slide in slides]
    if any(slide.before != slide.after for slide in slides):
        x, padding = torch.pad(x, (plan.width.before, plan.width.after, plan.height.before, plan.height.after)), [0, 0]
    strides, dilations = [slide.stride for slide in slides], [slide.dilation for slide in slides]
    return torch.conv2d(x, weights, bias, strides, padding, dilations, plan.groups)


def _convolve_transposed(torch: Library, x: Tensor, weights: Tensor, bias: Tensor, plan: Convolution) -> Tensor:
    slides = plan.height, plan.width
    padding = [min(slide.before, slide.after) for slide in slides]
    strides, dilations = [slide.stride for slide in slides], [slide.dilation for slide in slides]
    extra = [slide.unreached for slide in slides]
    image = torch.conv_transpose2d(x, weights, bias, strides, padding, extra, plan.groups, dilations)
    for axis, slide, cropped in zip((2, 3), slides, padding, strict=True):
        image = image.narrow(axis, slide.before - cropped, slide.cells)
    return image


def _convolution(torch: Library, t: Tensors, attrs: ConvolutionAttributes) -> Tensor:
    x = t["Input"].permute(attrs.nchw_axes)
    if widens_output(attrs, x):
        raise Unsupported("PyTorch's convolutions have no float32 output for 16-bit inputs.")
    plan = plan_convolution(tuple(t["Input"].shape), tuple(t["Filter"].shape), attrs)
    convolve = _convolve_transposed if isinstance(attrs, TransposedAttributes) else _convolve
    value = convolve(torch, x, torch.narrowed(t["Filter"], x), torch.narrowed(t.get("Bias"), x), plan)
    value = value.permute(attrs.native_axes)
    if "ResidualData" in t:
        value = torch.add(value, torch.narrowed(t["ResidualData"], x))
    return activate(torch, value, attrs.fuse_activation, attrs.fuse_alpha, attrs.fuse_beta)


def _pool(torch: Library, t: Tensors, attrs: PoolingAttributes) -> Tensor:
    plan, x = plan_pooling(tuple(t["X"].shape), attrs), t["X"].permute(attrs.nchw_axes)
    kind, axes = attrs.pooling_type, (plan.height, plan.width)
    if attrs.adaptive or attrs.global_pooling:
        return getattr(torch, f"adaptive_{kind}_pool2d")(x, plan.output_shape[2:]).permute(attrs.native_axes)
    padding = [axis.before for axis in axes]
    if any(axis.before != axis.after or 2 * axis.before > axis.kernel for axis in axes):
        if kind == "avg" and attrs.exclusive:
            raise Unsupported("PyTorch leaves padding out of an average only if it is even and at most half a window.")
        sides = plan.width.before, plan.width.after, plan.height.before, plan.height.after
        x, padding = torch.pad(x, sides, value=-math.inf if kind == "max" else 0), [0, 0]
    options = {"ceil_mode": attrs.ceil_mode} | ({"count_include_pad": not attrs.exclusive} if kind == "avg" else {})
    pooled = getattr(torch, f"{kind}_pool2d")(x, attrs.ksize, attrs.strides, padding, **options)
    return pooled.permute(attrs.native_axes)


KERNELS: dict[str, Kernel] = {"conv2d": _convolution, "conv2d_transpose": _convolution, "pool2d": _pool}
