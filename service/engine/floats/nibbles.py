"""4-bit elements, two to a byte. Every library puts the one with the even index in the low half."""

import numpy as np

from .formats import E2M1, Array


def pack_nibbles(elements: Array) -> Array:
    """Takes float4 elements whose last axis has an even length, and gives half as many bytes."""
    pairs = np.ascontiguousarray(elements).view("<u2")
    return np.asarray(((pairs & 0x0F) | (pairs >> 4 & 0xF0)).astype(np.uint8))


def unpack_nibbles(packed: Array) -> Array:
    """Takes bytes, and gives twice as many float4 elements along the last axis."""
    pairs = packed.view(np.uint8).astype("<u2", order="C")
    return np.asarray(((pairs | pairs << 4) & 0x0F0F).view(E2M1.dtype))
