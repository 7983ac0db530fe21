"""A scaled tensor in bands: runs of whole rows that hold whole blocks, and are small enough to work on."""

import math
from collections.abc import Iterator

from ..engine.floats.formats import Array
from ..engine.tensors.lazy import LazyTensor, Shape
from ..errors import TooLarge, quote

_USUAL_ELEMENTS = 2**18
MOST_ELEMENTS = 2**23


def band_heights(name: str, shape: Shape, block_height: int) -> list[int]:
    """Takes the shape of a matrix, or of a stack of them, and gives the rows of each band. None spans two matrices."""
    *stack, rows, columns = (1, 1, *shape)
    if min(block_height, rows) * columns > MOST_ELEMENTS:
        raise TooLarge(
            f"The rows of {quote(name)} that share scales have more than {MOST_ELEMENTS} elements. "
            "Give it a shape with shorter rows."
        )
    if block_height == 1:
        stack, rows = [], math.prod(stack) * rows
    height = max(_USUAL_ELEMENTS // (block_height * columns), 1) * block_height
    return [min(height, rows - start) for start in range(0, rows, height)] * math.prod(stack)


def bands(tensor: LazyTensor, heights: list[int], columns: int) -> Iterator[Array]:
    return (piece.reshape(-1, columns) for piece in tensor.pieces(height * columns for height in heights))
