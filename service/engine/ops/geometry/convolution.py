"""Convolution shapes. A transposed convolution is the data gradient of the one whose geometry it shares."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from ....errors import InvalidInput
from ...tensors.specs import Shape
from ..attributes import Count, Pair, Real, Size
from .windows import Slide, WindowAttributes

FusedActivation = Literal[
    "", "relu", "relu6", "sigmoid", "tanh", "exp", "sqrt", "abs", "mish", "hard_swish",
    "leaky_relu", "elu", "swish", "gelu", "gelu_tanh", "clip",
]  # fmt: skip


class ConvolutionAttributes(WindowAttributes):
    dilations: Pair = Field([1, 1])
    groups: Count = 1
    fuse_activation: FusedActivation = ""
    fuse_alpha: Annotated[Real, Field(description="The activation's slope or multiplier, or where clip starts")] = 0
    fuse_beta: Annotated[Real, Field(description="Where clip ends")] = 0
    force_fp32_output: bool = False


class TransposedAttributes(ConvolutionAttributes):
    output_size: Annotated[list[Count], Field(max_length=2)] = Field([])
    output_padding: Annotated[list[Size], Field(max_length=2)] = Field([])


@dataclass(frozen=True)
class Convolution:
    """Windows slide over an *image* and give a *map*. The filter is [map channels, image channels / groups, h, w].

    conv2d takes the image and gives the map. conv2d_transpose takes the map and gives the image.
    """

    batch: int
    groups: int
    image_channels: int
    map_channels: int
    slides: tuple[Slide, ...]
    """One for each axis that the windows slide along. The named ops have two."""

    @property
    def height(self) -> Slide:
        return self.slides[0]

    @property
    def width(self) -> Slide:
        return self.slides[1]

    @property
    def image_shape(self) -> Shape:
        return self.batch, self.image_channels, *(slide.cells for slide in self.slides)

    @property
    def map_shape(self) -> Shape:
        return self.batch, self.map_channels, *(slide.positions for slide in self.slides)

    @property
    def filter_shape(self) -> Shape:
        return self.map_channels, self.image_channels // self.groups, *(slide.taps for slide in self.slides)


def plan_convolution(input_shape: Shape, filter_shape: Shape, attrs: ConvolutionAttributes) -> Convolution:
    """Takes shapes in `data_format`, and gives the geometry of conv2d, or with its attributes of conv2d_transpose."""
    batch, channels, *sizes = attrs.to_nchw(input_shape, "Input")
    shapes = f"Input {list(input_shape)} ({attrs.data_format}) and Filter {list(filter_shape)}"
    if len(filter_shape) != 4 or 0 in filter_shape:
        raise InvalidInput(f"Filter must have four dimensions, none of them empty: got {shapes}.")
    if channels % attrs.groups or filter_shape[0] % attrs.groups:
        raise InvalidInput(f"Attribute 'groups' is {attrs.groups}, which does not divide the channels of {shapes}.")
    if attrs.fuse_activation == "clip" and attrs.fuse_alpha > attrs.fuse_beta:
        raise InvalidInput("Attribute 'fuse_alpha' is where clip starts, so it cannot be above 'fuse_beta'.")
    map_channels, image_channels = filter_shape[0], filter_shape[1] * attrs.groups
    is_transposed = isinstance(attrs, TransposedAttributes)
    if channels != (expected := map_channels if is_transposed else image_channels):
        raise InvalidInput(f"{shapes} do not fit: with {attrs.groups} groups, Filter takes {expected} channels.")
    height, width = (_slide(axis, sizes[axis], filter_shape[2 + axis], attrs) for axis in (0, 1))
    if min(height.positions, width.positions, height.cells, width.cells) < 1:
        raise InvalidInput(f"{shapes} leave no output with paddings {attrs.paddings} and dilations {attrs.dilations}.")
    return Convolution(batch, attrs.groups, image_channels, map_channels, (height, width))


def _slide(axis: int, size: int, taps: int, attrs: ConvolutionAttributes) -> Slide:
    before, after = attrs.padding(axis, size, taps)
    stride, dilation = attrs.strides[axis], 1 if attrs.padding_algorithm == "SAME" else attrs.dilations[axis]
    span = dilation * (taps - 1) + 1
    if not isinstance(attrs, TransposedAttributes):
        return Slide(size, (size + before + after - span) // stride + 1, taps, stride, dilation, before, after)
    cells = (size - 1) * stride - before - after + span
    return Slide(cells + _extra_cells(axis, cells, dilation, attrs), size, taps, stride, dilation, before, after)


def _extra_cells(axis: int, cells: int, dilation: int, attrs: TransposedAttributes) -> int:
    stride = attrs.strides[axis]
    if attrs.output_size and attrs.output_padding:
        raise InvalidInput("Give attribute 'output_size' or 'output_padding', not both.")
    if 1 in (len(attrs.output_size), len(attrs.output_padding)):
        raise InvalidInput("Attributes 'output_size' and 'output_padding' are [] or [h, w].")
    if attrs.output_size:
        if not cells <= attrs.output_size[axis] < cells + stride:
            raise InvalidInput(
                f"Attribute 'output_size' is {attrs.output_size}, but its {('height', 'width')[axis]} "
                f"must be {cells} to {cells + stride - 1} for this Input and Filter."
            )
        return attrs.output_size[axis] - cells
    if attrs.output_padding and attrs.output_padding[axis] >= max(stride, dilation):
        raise InvalidInput(
            f"Attribute 'output_padding' is {attrs.output_padding}, but must be below the stride {attrs.strides} "
            f"or the dilation {attrs.dilations}."
        )
    return attrs.output_padding[axis] if attrs.output_padding else 0
