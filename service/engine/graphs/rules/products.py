"""Matrix products, and convolutions of one to three dimensions with their gradients."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from ...intervals.interval import Interval
from ...intervals.sums import dot
from ...ops.attributes import Attributes, Count, Size
from ...ops.convolution import STEPS_PER_TAP, ConvolutionMaps
from ...ops.geometry.convolution import Convolution
from ...ops.geometry.windows import Slide
from ...tensors.specs import Shape
from ..graph import Lengths
from .base import Call, Layout, Rule, Shapes, Split, broadcast_shape, require, split_broadcast

Counts = Annotated[tuple[Count, ...], Field(max_length=3)]
Sizes = Annotated[tuple[Size, ...], Field(max_length=3)]


class ConvAttributes(Attributes):
    stride: Counts
    padding: Sizes
    dilation: Counts
    groups: Count = 1


class SizedConvAttributes(ConvAttributes):
    size: Lengths
    """Of the result, without its first two axes."""


def _product_shape(shapes: Shapes, _: Attributes) -> Shape:
    x, y, *bias = shapes
    require(min(len(x), len(y)) >= 2 and x[-1] == y[-2], f"The matrices {list(x)} and {list(y)} do not fit.")
    shape = (*broadcast_shape([x[:-2], y[:-2]]), x[-2], y[-1])
    require(broadcast_shape([shape, *bias]) == shape, f"The bias does not broadcast to {list(shape)}.")
    return shape


def _split_product(node: Layout, depth: int) -> Split:
    x, y, *bias = node.operands
    # Every row of the result takes all the rows of y.
    as_broadcast = node._replace(operands=[x, (*y[:-2], 1, 1), *bias])
    return split_broadcast(as_broadcast, depth) if depth < len(node.shape) else None


def _matmul(_: Call, x: Interval, y: Interval, *bias: Interval) -> Interval:
    product = dot(x, y, np.matmul, x.shape[-1], bias)
    return product + bias[0] if bias else product


def _plan(image: Shape, weights: Shape, attrs: ConvAttributes) -> Convolution:
    """Takes the shapes of the tensor that the windows slide over and of the filter, and gives the geometry."""
    per_axis = (image[2:], weights[2:], attrs.stride, attrs.dilation, attrs.padding)
    shapes = f"The image {list(image)} and the filter {list(weights)}"
    require({len(each) for each in per_axis} == {len(attrs.stride)} != {0}, f"{shapes} do not fit the attributes.")
    fits = image[1] == weights[1] * attrs.groups and not weights[0] % attrs.groups and 0 not in weights
    require(fits, f"{shapes} do not fit with {attrs.groups} groups.")
    slides = tuple(
        Slide(cells, (cells + 2 * pad - dilation * (taps - 1) - 1) // stride + 1, taps, stride, dilation, pad, pad)
        for cells, taps, stride, dilation, pad in zip(*per_axis, strict=True)
    )
    require(all(slide.positions > 0 for slide in slides), f"{shapes} leave no output.")
    return Convolution(image[0], attrs.groups, image[1], weights[0], slides)


def _plan_forward(shapes: Shapes, attrs: ConvAttributes) -> Convolution:
    return _plan(shapes[0], shapes[1], attrs)


def _plan_transposed(shapes: Shapes, attrs: SizedConvAttributes) -> Convolution:
    feature_map, weights = shapes[:2]
    require(min(len(feature_map), len(weights)) > 2, "x and filter each need three axes or more.")
    plan = _plan((feature_map[0], weights[1] * attrs.groups, *attrs.size), weights, attrs)
    # Output padding may go beyond the stride where the dilation is larger. The windows there are left out.
    fits = feature_map[:2] == plan.map_shape[:2] and len(feature_map) == len(plan.map_shape)
    require(fits, f"x {list(feature_map)} does not fit the filter {list(weights)}.")
    slides = tuple(replace(slide, positions=n) for slide, n in zip(plan.slides, feature_map[2:], strict=True))
    return replace(plan, slides=slides)


def _plan_filter(shapes: Shapes, attrs: SizedConvAttributes) -> Convolution:
    image, feature_map = shapes
    require(min(len(image), len(feature_map)) > 2, "x and upstream each need three axes or more.")
    plan = _plan(image, (feature_map[1], image[1] // attrs.groups, *attrs.size), attrs)
    require(plan.map_shape == feature_map, f"upstream must have the shape {list(plan.map_shape)}.")
    return plan


def _convolution(name: str, to_map: bool) -> Rule:
    plan_of = _plan_forward if to_map else _plan_transposed

    def shape(shapes: Shapes, attrs: SizedConvAttributes) -> Shape:
        plan = plan_of(shapes, attrs)
        result = plan.map_shape if to_map else plan.image_shape
        require(all(bias == result[1:2] for bias in shapes[2:]), f"The bias must have the shape [{result[1]}].")
        return result

    def evaluate(call: Call, x: Interval, weights: Interval, *bias: Interval) -> Interval:
        maps = ConvolutionMaps(plan_of([x.shape, weights.shape], call.attrs))
        addends = [each.reshape((-1,) + (1,) * len(call.attrs.stride)) for each in bias]
        return maps.affine(x, weights, to_map, addends)

    def split(node: Layout, depth: int) -> Split:
        return (True, False, False)[: len(node.operands)] if depth == 1 else None

    def steps(node: Layout) -> int:
        return _steps(plan_of(node.operands, node.attrs), 1)

    attributes = ConvAttributes if to_map else SizedConvAttributes
    return Rule(name, "x filter bias?", evaluate, attributes, shape, split, sums=True, multiplies=True, steps=steps)


def _steps(plan: Convolution, passes: int) -> int:
    taps = math.prod(plan.filter_shape[2:])
    return 2 * math.prod(plan.map_shape) * math.prod(plan.filter_shape[1:]) + STEPS_PER_TAP * taps * passes


def _filter_gradient(call: Call, x: Interval, upstream: Interval) -> Interval:
    return ConvolutionMaps(_plan_filter([x.shape, upstream.shape], call.attrs)).filter_gradient(x, upstream)


RULES = [
    Rule(
        "matmul",
        "x y bias?",
        _matmul,
        shape=_product_shape,
        split=_split_product,
        sums=True,
        multiplies=True,
        steps=lambda node: 2 * math.prod(node.shape) * node.operands[0][-1],
    ),
    _convolution("conv", to_map=True),
    _convolution("conv_transpose", to_map=False),
    Rule(
        "conv_filter_gradient",
        "x upstream",
        _filter_gradient,
        SizedConvAttributes,
        lambda shapes, attrs: _plan_filter(shapes, attrs).filter_shape,
        lambda *_: None,
        sums=True,
        multiplies=True,
        steps=lambda node: _steps(_plan_filter(node.operands, node.attrs), node.operands[0][0]),
    ),
]
