"""conv2d and conv2d_transpose, both ways, from the three products of one convolution. cuDNN shares this."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from ...ops.geometry.convolution import Convolution, plan_convolution
from ..cuda.program import Program
from ..cuda.tensor import Tensor, image
from .elementwise import ActivationKernel
from .fusion import Fusion
from .launch import Teams, launch, teams_for

Role = Literal["image", "filter", "map"]


class ConvolutionTensors(NamedTuple):
    """The three tensors of a convolution.

    The image and the map are dense, in the case's `data_format`. The filter's memory has no gaps, in any order.
    """

    image: Tensor
    filter: Tensor
    map: Tensor


Convolve = Callable[[Program, Convolution, ConvolutionTensors, Role], None]
"""Adds the steps that compute the operand of that role from the other two."""

# With this many outputs, one thread for each already fills a card.
_ENOUGH_ITEMS = 2**15


def convolve_directly(program: Program, plan: Convolution, operands: ConvolutionTensors, wanted: Role) -> None:
    nchw, target = program.case.attrs.nchw_axes, getattr(operands, wanted)
    tensors = image(operands.image.select(nchw)), image(operands.filter), image(operands.map.select(nchw))
    slides = [(slide.stride, slide.dilation, slide.before) for slide in (plan.height, plan.width)]
    if wanted == "filter":
        teams = teams_for(math.prod(plan.map_shape) // plan.map_channels)
    elif target.size >= _ENOUGH_ITEMS:
        teams = Teams(size=1, spacing=1)
    else:
        channels = (plan.image_channels if wanted == "map" else plan.map_channels) // plan.groups
        teams = teams_for(channels, adjacent_items=target.shape[-1])
    launch(program, f"convolution.convolve_to_{wanted}", *tensors, *slides, count=target.size, teams=teams)


def convolution(program: Program, convolve: Convolve = convolve_directly, product_dtype: str = "float32") -> None:
    attrs, x, weights = program.case.attrs, program.inputs["Input"], program.inputs["Filter"]
    plan = plan_convolution(x.shape, weights.shape, attrs)
    roles: tuple[Role, Role] = ("image", "map") if program.case.op == "conv2d" else ("map", "image")
    input_role, output_role = roles
    shape = plan.map_shape if output_role == "map" else plan.image_shape

    def compute(wanted: Role, source: Tensor, kernel: Tensor, result: Tensor) -> None:
        convolve(program, plan, ConvolutionTensors(filter=kernel, **{input_role: source, output_role: result}), wanted)

    fusion = Fusion(
        program,
        lambda out: compute(output_role, x, weights, out),
        {"Bias": attrs.from_nchw((1, shape[1], 1, 1)), "ResidualData": attrs.from_nchw(shape)},
        ActivationKernel(attrs.fuse_activation, attrs.fuse_alpha, attrs.fuse_beta),
        product_dtype,
    )
    if not program.is_gradient:
        fusion.forward(program.outputs["Output"])
        return
    upstream = fusion.backward(program.inputs["Output@GRAD"])
    if by_input := program.gradient("Input"):
        compute(input_role, by_input, weights, upstream)
    if by_filter := program.gradient("Filter"):
        compute("filter", x, by_filter, upstream)
