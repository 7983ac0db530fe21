"""A quantised weight as the float32 values that its library computes from it, band by band."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ..engine.floats.formats import E2M1, E4M3FN, E8M0, FLOAT32, Array, format_of
from ..engine.floats.nibbles import unpack_nibbles
from ..engine.floats.scaling import Scaling, dequantise, widened
from ..engine.tensors.lazy import LazyTensor, Shape
from ..errors import InvalidInput, TooLarge, quote
from .bands import MOST_ELEMENTS, band_heights, bands

Block = tuple[int, int]

_USUAL_WIDTHS = {E8M0.dtype: 32, E4M3FN.dtype: 16}
_USUAL_SIDE = 128
_LARGEST_TRANSPOSED = 8 * MOST_ELEMENTS


@dataclass(frozen=True)
class QuantisedWeight:
    name: str
    elements: LazyTensor
    """Narrow floats, or bytes that each hold two of 4 bits."""
    scales: LazyTensor
    """Floats, or bytes that hold the exponents of MX scales."""
    global_scale: LazyTensor | None = None
    global_divides: bool = False
    is_transposed: bool = False
    """Its library swaps the last two axes as it dequantises."""

    def dequantised(self, stated_blocks: Sequence[Block] = ()) -> LazyTensor:
        """Refuses scales that do not fit. `stated_blocks` are those that a model's config names."""
        weight = self._unpacked()
        shape = weight.elements.shape
        if format_of(np.empty(0, weight.scales.dtype)) is None or not weight.elements.size:
            raise self._misfit(shape)
        if self.global_scale and (self.global_scale.size != 1 or self.global_scale.dtype.kind != "f"):
            raise InvalidInput(f"The global scale of {quote(self.name)} is not one float32, so its layout is unknown.")
        scaling = weight._scaling(stated_blocks)
        if not self.is_transposed:
            runs = weight._runs(scaling)
            return LazyTensor(FLOAT32.dtype, shape, lambda: weight._in_bands(scaling, runs))
        if math.prod(shape[-2:]) > _LARGEST_TRANSPOSED:
            raise TooLarge(f"Each matrix of {quote(self.name)} has more than {_LARGEST_TRANSPOSED} elements.")
        return LazyTensor(FLOAT32.dtype, (*shape[:-2], shape[-1], shape[-2]), lambda: weight._transposed(scaling))

    def _unpacked(self) -> "QuantisedWeight":
        elements, scales = self.elements, self.scales
        if elements.dtype == np.uint8 and elements.shape:
            elements = elements.mapped(unpack_nibbles, E2M1.dtype, (*elements.shape[:-1], 2 * elements.shape[-1]))
        return replace(self, elements=elements, scales=scales.view(E8M0.dtype) if scales.dtype == np.uint8 else scales)

    def _misfit(self, shape: Shape) -> InvalidInput:
        return InvalidInput(
            f"The scales of {quote(self.name)} {list(shape)} are {self.scales.dtype.name} {list(self.scales.shape)}, "
            "which is no known layout. They may be swizzled or padded."
        )

    def _scaling(self, stated: Sequence[Block]) -> Scaling:
        """Gives the blocks that the shapes imply. A height of None stands for one scale in all."""
        shape, grid = self.elements.shape, self.scales.shape
        if self.scales.size == 1:
            return Scaling(None, None)
        if len(shape) == 1:
            shape, grid = (1, *shape), (1, *grid)
        grid = (*grid, 1, 1)[: len(shape)] if len(grid) >= len(shape) - 2 and len(grid) <= len(shape) else grid
        if len(grid) != len(shape) or len(shape) < 2 or grid[:-2] != shape[:-2] or 0 in grid:
            raise self._misfit(self.elements.shape)
        usual = (_USUAL_SIDE, _USUAL_WIDTHS.get(self.scales.dtype, _USUAL_SIDE))
        sides = []
        for axis, (length, count) in enumerate(zip(shape[-2:], grid[-2:], strict=True)):
            # A last block may be short, so the shapes alone do not always tell.
            choices = [*(block[axis] for block in stated), usual[axis], _USUAL_SIDE]
            choices += [length // count] if length % count == 0 else [length]
            sides.append(next((side for side in choices if -(-length // side) == count), 0))
        if not all(sides):
            raise self._misfit(self.elements.shape)
        return Scaling(min(sides[0], shape[-2]), min(sides[1], shape[-1]))

    def _runs(self, scaling: Scaling) -> list[list[int]]:
        """Gives runs of rows whose scales are read at once, each as the heights of its bands."""
        *stack, rows, columns = (1, 1, *self.elements.shape)
        if scaling.height is None:
            return [band_heights(self.name, self.elements.shape, 1)]
        if scaling.height * columns <= MOST_ELEMENTS // 8:
            return [[height] for height in band_heights(self.name, self.elements.shape, scaling.height)]
        blocks = [min(scaling.height, rows - start) for start in range(0, rows, scaling.height)]
        return [band_heights(self.name, (height, columns), 1) for height in blocks] * math.prod(stack)

    def _in_bands(self, scaling: Scaling, runs: list[list[int]]) -> Iterator[Array]:
        columns = self.elements.shape[-1] if self.elements.shape else 1
        outer = self.global_scale.load().astype(np.float32).reshape(()) if self.global_scale else None
        grids = [scaling.scale_shape((sum(run), columns)) for run in runs]
        elements = bands(self.elements, [height for run in runs for height in run], columns)
        for run, scales in zip(runs, bands(self.scales, [rows for rows, _ in grids], grids[0][1]), strict=True):
            with np.errstate(all="ignore"):
                wide = widened(scales)
                wide = wide if outer is None else wide / outer if self.global_divides else wide * outer
            within = scaling if len(wide) > 1 else replace(scaling, height=None)
            yield from (dequantise(band, wide, within).ravel() for band in islice(elements, len(run)))
        for _ in elements:  # An archive compares its checksum at the end.
            pass

    def _transposed(self, scaling: Scaling) -> Iterator[Array]:
        """Holds one matrix of elements at a time, and gives it by columns. Its blocks lie within rows."""
        *stack, rows, columns = self.elements.shape
        width, matrices = scaling.width or columns, [rows] * math.prod(stack)
        grid = bands(self.scales, matrices, scaling.scale_shape((rows, columns))[1])
        for matrix, scales in zip(bands(self.elements, matrices, columns), grid, strict=True):
            for number, start in enumerate(range(0, columns, width)):
                part = dequantise(matrix[:, start : start + width], scales[:, number : number + 1], Scaling(1, None))
                yield part.T.ravel()
