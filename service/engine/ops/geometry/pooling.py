"""Pooling shapes."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ....errors import InvalidInput
from ...floats.formats import Array
from ...tensors.specs import Shape
from ..attributes import Pair
from .windows import WindowAttributes


class PoolingAttributes(WindowAttributes):
    pooling_type: Literal["max", "avg"]
    ksize: Annotated[Pair | None, Field(description="The window; with `adaptive`, the output size")] = None
    exclusive: Annotated[bool, Field(description="Divide by real cells only")] = True
    adaptive: bool = False
    ceil_mode: bool = False
    global_pooling: bool = False


@dataclass(frozen=True)
class Windows:
    """The windows along one axis. An adaptive pooling has no stride, and `kernel` is its longest window."""

    cells: int
    positions: int
    kernel: int
    stride: int | None
    before: int = 0
    after: int = 0
    counts_padding: bool = False

    def _unclipped(self) -> tuple[Array, Array]:
        position = np.arange(self.positions)
        if self.stride is None:
            return position * self.cells // self.positions, -(-(position + 1) * self.cells // self.positions)
        return position * self.stride - self.before, position * self.stride - self.before + self.kernel

    @property
    def starts(self) -> Array:
        """Gives each window's first real cell."""
        return np.maximum(self._unclipped()[0], 0)

    @property
    def ends(self) -> Array:
        """Gives one past each window's last real cell."""
        return np.minimum(self._unclipped()[1], self.cells)

    @property
    def holding_cells(self) -> tuple[Array, Array]:
        """Gives for each cell the first window that holds it, and one past the last. Neither ever decreases."""
        cells = np.arange(self.cells)
        return np.searchsorted(self.ends, cells, "right"), np.searchsorted(self.starts, cells, "right")

    @property
    def divisors(self) -> Array:
        """Gives this axis's factor of an average's divisor. Padding may count, and a ceil_mode overhang never."""
        starts, ends = self._unclipped()
        return np.asarray(
            np.minimum(ends, self.cells + self.after) - starts if self.counts_padding else self.ends - self.starts
        )


@dataclass(frozen=True)
class Pooling:
    batch: int
    channels: int
    height: Windows
    width: Windows

    @property
    def output_shape(self) -> Shape:
        """Gives the output's shape in NCHW."""
        return self.batch, self.channels, self.height.positions, self.width.positions


def plan_pooling(shape: Shape, attrs: PoolingAttributes) -> Pooling:
    batch, channels, height, width = attrs.to_nchw(shape, "X")
    return Pooling(batch, channels, _windows(0, height, shape, attrs), _windows(1, width, shape, attrs))


def _windows(axis: int, cells: int, shape: Shape, attrs: PoolingAttributes) -> Windows:
    if attrs.global_pooling:
        return Windows(cells, positions=1, kernel=cells, stride=1)
    if attrs.ksize is None:
        raise InvalidInput("Attribute 'ksize' is needed unless 'global_pooling' is true.")
    kernel, stride = attrs.ksize[axis], attrs.strides[axis]
    if attrs.adaptive:
        return Windows(cells, positions=kernel, kernel=min(-(-cells // kernel) + 1, cells), stride=None)
    before, after = attrs.padding(axis, cells, kernel)
    described = f"X {list(shape)}, ksize {attrs.ksize}, strides {attrs.strides} and paddings {attrs.paddings}"
    room = cells + before + after - kernel
    if room < 0:
        raise InvalidInput(f"Attribute 'ksize' is larger than the padded input: {described}.")
    if max(before, after) >= kernel:
        raise InvalidInput(f"Attribute 'paddings' must be below 'ksize', or a window holds padding alone: {described}.")
    positions = (-(-room // stride) if attrs.ceil_mode else room // stride) + 1
    if (positions - 1) * stride - before >= cells:
        raise InvalidInput(
            f"With 'ceil_mode', the last window starts beyond the input for {described}. "
            "Frameworks disagree on whether it exists, so no verdict would be fair."
        )
    return Windows(cells, positions, kernel, stride, before, after, counts_padding=not attrs.exclusive)
