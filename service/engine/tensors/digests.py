"""SHA-256 of tensors: of their little-endian bytes in C order, whatever their layout in memory."""

import hashlib
from collections.abc import Mapping

import numpy as np

from ..floats.formats import Array


def _bytes_of(array: Array) -> memoryview:
    return np.ravel(array).view(f"u{array.itemsize}").astype(f"<u{array.itemsize}", copy=False).data


def digest(array: Array) -> str:
    return hashlib.sha256(_bytes_of(array)).hexdigest()


def digest_all(tensors: Mapping[str, Array]) -> str:
    """Takes tensors by slot, and gives one SHA-256 of their names, dtypes, shapes and bits."""
    running = hashlib.sha256()
    for slot in sorted(tensors):
        array = tensors[slot]
        running.update(f"{slot} {array.dtype.name} {list(array.shape)}\n".encode())
        running.update(_bytes_of(array))
    return running.hexdigest()
