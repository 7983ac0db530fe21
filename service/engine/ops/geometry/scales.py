"""The shapes of a scaled matrix and its scales."""

from collections.abc import Mapping

import numpy as np

from ....errors import InvalidInput
from ...floats.formats import Array
from ...floats.scaling import SCALINGS
from ...tensors.specs import Shape


def require_matrix(slot: str, shape: Shape) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InvalidInput(f"{slot} must be a matrix that is not empty, but has the shape {list(shape)}.")


def require_scales(shapes: Mapping[str, Shape], matrix: str, scaling: str, suffix: str = "") -> None:
    """Raises InvalidInput unless the slots `Scale` and `GlobalScale`, each with the suffix, fit a matrix.

    A scale may lack its axes of length 1.
    """
    require_matrix(matrix, shapes[matrix])
    due = {f"Scale{suffix}": SCALINGS[scaling].scale_shape(shapes[matrix]), f"GlobalScale{suffix}": (1, 1)}
    if SCALINGS[scaling].has_global_scale != (f"GlobalScale{suffix}" in shapes):
        raise InvalidInput(f"GlobalScale{suffix} is needed with the scaling nvfp4, and with no other. It is {scaling}.")
    for slot in due.keys() & shapes.keys():
        if len(shapes[slot]) > 2 or _squeezed(shapes[slot]) != _squeezed(due[slot]):
            raise InvalidInput(
                f"{slot} must have the shape {list(due[slot])} for {matrix} {list(shapes[matrix])} and the scaling "
                f"{scaling}, but has {list(shapes[slot])}."
            )


def _squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def by_rows(shapes: Mapping[str, Shape], matrix: str, scale: str, scaling: str) -> dict[str, Shape]:
    """Gives the shapes of a matrix, and of its scales too if each row has its own."""
    has_own = SCALINGS[scaling].height == 1
    return {matrix: shapes[matrix], **({scale: SCALINGS[scaling].scale_shape(shapes[matrix])} if has_own else {})}


def scales_of_part(scales: Array, shape: Shape, scaling: str, row_ids: Array | None) -> Array:
    """Takes some rows of a matrix by their shape and numbers, and gives their scales so that they broadcast.

    `scales` are those of just these rows where each row has its own, and otherwise those of the whole matrix.
    """
    blocks = SCALINGS[scaling]
    scales = scales.reshape(-1, blocks.scale_shape(shape)[1])
    if blocks.height and blocks.height > 1:
        scales = scales[(np.arange(shape[0]) if row_ids is None else row_ids) // blocks.height]
    return scales.repeat(blocks.width, 1)[:, : shape[1]] if blocks.width and scales.shape[1] > 1 else scales
