"""SHA-256 of tensors: of their little-endian bytes in C order, whatever their layout in memory."""

import hashlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from ..floats.formats import Array
from ..threads import may_use_threads

_WORTH_A_THREAD_BYTES = 2**21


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


def start_digest_all(tensors: Mapping[str, Array]) -> Callable[[], str]:
    """Takes tensors by slot, and gives a function that returns their `digest_all`.

    Large ones are hashed on another thread meanwhile.
    """
    size = sum(array.nbytes for array in tensors.values())
    if size < _WORTH_A_THREAD_BYTES or not may_use_threads():
        return partial(digest_all, tensors)
    thread = ThreadPoolExecutor(1)
    hashing = thread.submit(digest_all, tensors)
    thread.shutdown(wait=False)
    return hashing.result
