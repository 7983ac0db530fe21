"""Puts a Fortran-ordered array of any size into C order, tile by tile."""

import itertools
import math
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from .lazy import Shape

TILE_BYTES = 2**23


def reorder(source: IO[bytes], target: IO[bytes], shape: Shape, dtype: np.dtype[Any]) -> None:
    """Copies an array from Fortran order to C order: from the source's position on, to the target's start."""
    start, width = source.tell(), dtype.itemsize
    tile = _tile(shape, TILE_BYTES // width)
    for corner in itertools.product(*(range(0, length, step) for length, step in zip(shape, tile, strict=True))):
        box = tuple(min(step, length - first) for step, length, first in zip(tile, shape, corner, strict=True))
        # Fortran order is C order with the axes reversed.
        data = bytearray()
        for offset, run in _runs(shape[::-1], corner[::-1], box[::-1]):
            source.seek(start + offset * width)
            data += source.read(run * width)
        ordered = np.frombuffer(data, dtype).reshape(box[::-1]).T.ravel().view(np.uint8)
        for index, (offset, run) in enumerate(_runs(shape, corner, box)):
            target.seek(offset * width)
            target.write(ordered[index * run * width : (index + 1) * run * width].data)


def _tile(shape: Shape, most_elements: int) -> Shape:
    """The largest box that is equally long in both files' fastest axes, so that neither is visited in tiny steps."""
    run = math.prod(shape)
    while True:
        tile = tuple(map(max, _leading_box(shape, run), _leading_box(shape[::-1], run)[::-1]))
        if run == 1 or math.prod(tile) <= most_elements:
            return tile
        run //= 2


def _leading_box(shape: Shape, elements: int) -> Shape:
    box = []
    for length in shape:
        box.append(min(length, elements))
        elements = max(elements // length, 1)
    return tuple(box)


def _runs(shape: Shape, corner: Shape, box: Shape) -> Iterator[tuple[int, int]]:
    """The offset and the length of each contiguous stretch of a box in a C-ordered array."""
    last_cut = max((axis for axis, length in enumerate(shape) if box[axis] < length), default=0)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    outer = [range(corner[a] * strides[a], (corner[a] + box[a]) * strides[a], strides[a]) for a in range(last_cut)]
    for offsets in itertools.product(*outer):
        yield sum(offsets) + corner[last_cut] * strides[last_cut], box[last_cut] * strides[last_cut]
