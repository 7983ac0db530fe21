"""Bare elements: little-endian, in C order."""

from typing import IO

from ...errors import InvalidInput
from ..floats.formats import numpy_dtype
from .lazy import LazyTensor, stored_at


def read_raw(stream: IO[bytes], file_size: int, dtype: str) -> LazyTensor:
    width = numpy_dtype(dtype).itemsize
    if file_size % width:
        raise InvalidInput(
            f"The raw data has {file_size} bytes, which is no multiple of the {width} of a {dtype}. "
            "It is cut short, or of another dtype."
        )
    return stored_at(stream, 0, numpy_dtype(dtype), (file_size // width,))
