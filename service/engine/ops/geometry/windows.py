"""The sliding windows of convolutions and pooling: their attributes, paddings and sizes."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from ....errors import InvalidInput
from ...tensors.specs import Shape
from ..attributes import Attributes, Pair, Size


class WindowAttributes(Attributes):
    strides: Pair = Field([1, 1])
    paddings: Annotated[
        list[Size], Field(min_length=2, max_length=4, description="[h, w] or [top, bottom, left, right]")
    ] = Field([0, 0])
    padding_algorithm: Literal["EXPLICIT", "SAME", "VALID"] = "EXPLICIT"
    data_format: Literal["NCHW", "NHWC"] = "NCHW"

    def to_nchw(self, shape: Shape, slot: str) -> Shape:
        if len(shape) != 4:
            raise InvalidInput(
                f"{slot} must have four dimensions, {self.data_format}, but has the shape {list(shape)}."
            )
        if 0 in shape[1:]:
            raise InvalidInput(f"{slot} {list(shape)} is empty. Only its batch may be 0.")
        return tuple(shape[axis] for axis in self.nchw_axes)

    def from_nchw(self, shape: Shape) -> Shape:
        return tuple(shape[axis] for axis in self.native_axes)

    @property
    def nchw_axes(self) -> tuple[int, ...]:
        """Gives the transposition from `data_format` to NCHW."""
        return (0, 1, 2, 3) if self.data_format == "NCHW" else (0, 3, 1, 2)

    @property
    def native_axes(self) -> tuple[int, ...]:
        """Gives the transposition from NCHW to `data_format`."""
        return (0, 1, 2, 3) if self.data_format == "NCHW" else (0, 2, 3, 1)

    def padding(self, axis: int, size: int, kernel: int) -> tuple[int, int]:
        """Gives the cells before and after the input, on axis 0 (height) or 1 (width)."""
        if len(self.paddings) == 3:
            raise InvalidInput(f"Attribute 'paddings' is {self.paddings}: give [h, w] or [top, bottom, left, right].")
        if self.padding_algorithm == "VALID":
            return 0, 0
        if self.padding_algorithm == "SAME":
            stride = self.strides[axis]
            cells = max((-(-size // stride) - 1) * stride + kernel - size, 0)
            return cells // 2, cells - cells // 2
        if len(self.paddings) == 2:
            return self.paddings[axis], self.paddings[axis]
        return self.paddings[2 * axis], self.paddings[2 * axis + 1]


@dataclass(frozen=True)
class Slide:
    """Along one axis, tap `k` of position `p` reads cell `p * stride + k * dilation - before` of the image."""

    cells: int
    positions: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def unreached(self) -> int:
        """Gives the padded image's cells past the last window: in a transposed convolution, its output padding."""
        reached = (self.positions - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        return self.before + self.cells + self.after - reached

    def reach(self, tap: int) -> tuple[slice, slice]:
        """Takes a tap, and gives the positions at which it reads a real cell, and those cells."""
        offset = tap * self.dilation - self.before
        first = max(-(offset // self.stride), 0)
        count = max(min((self.cells - 1 - offset) // self.stride + 1, self.positions) - first, 0)
        cell = first * self.stride + offset
        return slice(first, first + count), slice(cell, cell + count * self.stride, self.stride)
