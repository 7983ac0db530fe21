"""Narrow floats as bytes, which is how they travel wherever a library has no type for them."""

import numpy as np

from ...errors import InvalidInput
from ..floats.formats import E2M1, NARROW_FORMATS, Array, FloatFormat
from ..floats.nibbles import unpack_nibbles
from .specs import TensorSpec

BYTES = (np.dtype(np.uint8), np.dtype("V1"))
"""NumPy saves ml_dtypes' narrow types as the second."""
_SCALES = ("Scale", "GlobalScale")


def as_narrow(patterns: Array, narrow: FloatFormat) -> Array:
    """Takes one byte for each element, and gives the elements. Refuses a byte that is no pattern of the format."""
    largest = int(patterns.view(np.uint8).max(initial=0)) if narrow.bits < 8 else 0
    if largest >> narrow.bits:
        raise InvalidInput(
            f"The byte {largest:#04x} does not fit the {narrow.bits} bits of {narrow.name}. "
            "If several elements share a byte, unpack them first."
        )
    return patterns.view(narrow.dtype)


def as_due(slot: str, array: Array, spec: TensorSpec | None) -> Array:
    """Gives bytes as the narrow floats that are due, and anything else as it is. Half as many are packed nibbles.

    A scale may lack its axes of length 1.
    """
    if spec is None:
        return array
    if slot in _SCALES and array.squeeze().shape == tuple(length for length in spec.shape if length != 1):
        array = array.reshape(spec.shape)
    narrow = NARROW_FORMATS.get(spec.dtype)
    if narrow is None or array.dtype not in BYTES:
        return array
    is_packed = narrow is E2M1 and array.ndim and (*array.shape[:-1], 2 * array.shape[-1]) == spec.shape
    return unpack_nibbles(array) if is_packed else as_narrow(array, narrow)
