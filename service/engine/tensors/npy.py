"""NumPy's `.npy`. NumPy parses the header, but `np.load` would allocate whatever it claims."""

import io
import math
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from ...errors import InvalidInput, quote
from ..floats.formats import BFLOAT16, E5M2, FORMATS, NARROW_FORMATS, Array
from . import fortran
from .file_types import NO_PICKLES
from .lazy import BLOCK_BYTES, Chunk, LazyTensor, Shape, checked_shape, native, read_blocks

_LONGEST_HEADER = 10_000
_E5M2_DESCR = re.compile(rb"\A(.{10,12}\{'descr': ')[<>|]f1(?=')", re.DOTALL)


@dataclass(frozen=True)
class NpyHeader:
    dtype: np.dtype[Any]
    shape: Shape
    is_fortran: bool
    """The order matters: the array is in Fortran order and has several axes longer than 1."""
    data_offset: int

    def blocks(self, stream: IO[bytes], scratch: Path | None) -> Iterator[Array]:
        """Gives the array in flat blocks, in C order.

        A large array in Fortran order passes through nameless files in the folder `scratch`.
        """
        stream.seek(self.data_offset)
        elements = math.prod(self.shape)
        if not self.is_fortran:
            yield from read_blocks(stream, self.dtype, elements)
        elif elements * self.dtype.itemsize <= fortran.TILE_BYTES:
            stored = LazyTensor(native(self.dtype), self.shape[::-1], lambda: read_blocks(stream, self.dtype, elements))
            yield stored.load().T.ravel()
        else:
            with tempfile.TemporaryFile(dir=scratch) as ordered, tempfile.TemporaryFile(dir=scratch) as unzipped:
                if not isinstance(stream, io.BufferedReader):  # Seeking in an archive unzips it from its start.
                    shutil.copyfileobj(stream, unzipped, BLOCK_BYTES)
                    if unzipped.tell() != elements * self.dtype.itemsize:
                        raise InvalidInput("The array holds less data than the archive claims.")
                    stream = unzipped
                    stream.seek(0)
                fortran.reorder(stream, ordered, self.shape, self.dtype)
                ordered.seek(0)
                yield from read_blocks(ordered, self.dtype, elements)


def read_npy_header(stream: IO[bytes], file_size: int) -> NpyHeader:
    """Reads the header of an `.npy`, and holds it against the file's real size.

    `V2` and `f1`, as which NumPy saves bfloat16 and float8_e5m2, are read as those.
    """
    # NumPy itself refuses the `f1` that it writes.
    first_bytes, is_e5m2 = _E5M2_DESCR.subn(rb"\1|V1", stream.read(_LONGEST_HEADER), count=1)
    head = io.BytesIO(first_bytes)
    shape, is_fortran, dtype = _parse_header(head)
    if is_e5m2:
        dtype = E5M2.dtype
    shape = checked_shape(shape, dtype.itemsize)
    if dtype.hasobject:
        raise InvalidInput(f"The array holds Python objects. {NO_PICKLES}")
    if dtype.subdtype or not 0 < dtype.itemsize <= BLOCK_BYTES:
        raise InvalidInput(f"The .npy header names the dtype {quote(dtype)}, which holds no numbers.")
    if dtype == np.dtype("V2"):
        dtype = BFLOAT16.dtype

    claimed, held = math.prod(shape) * dtype.itemsize, file_size - head.tell()
    if claimed != held:
        cause = "is cut short" if held < claimed else "has trailing bytes, such as a second array"
        raise InvalidInput(f"The .npy file {cause}: its header claims {claimed} bytes of data, and it holds {held}.")
    has_order = claimed > 0 and sum(length > 1 for length in shape) > 1
    return NpyHeader(dtype, shape, is_fortran and has_order, head.tell())


def _parse_header(head: IO[bytes]) -> tuple[Shape, bool, np.dtype[Any]]:
    try:
        version = npy_format.read_magic(head)
        if version not in ((1, 0), (2, 0), (3, 0)):
            raise ValueError(f"version {version[0]}.{version[1]} is unknown")
        # NumPy has no public reader for version 3, which differs from 2 only in allowing UTF-8 field names.
        read = npy_format.read_array_header_1_0 if version == (1, 0) else npy_format.read_array_header_2_0
        shape, is_fortran, dtype = read(head)
        is_known = dtype.hasobject or dtype.name in FORMATS
        if not is_known and npy_format.descr_to_dtype(npy_format.dtype_to_descr(dtype)) != dtype:
            raise ValueError(f"NumPy never saves a dtype as {dtype}")
    except Exception as error:  # The header is evaluated as a Python literal, which can fail in many ways.
        raise InvalidInput(f"The .npy header is damaged or cut short: {quote(error)}.") from None
    if version == (3, 0) and not str(dtype).isascii():
        raise InvalidInput("The array is a record whose field names are not ASCII. Save its fields as arrays.")
    return shape, is_fortran, dtype


def npy_header(tensor: LazyTensor) -> bytes:
    """Gives the bytes of a tensor's `.npy` header.

    bfloat16 and the narrow formats are written as unsigned bit patterns, which every reader of `.npy` can load.
    """
    name = tensor.dtype.name
    dtype = FORMATS[name].bits_dtype if name in (BFLOAT16.name, *NARROW_FORMATS) else tensor.dtype
    header = io.BytesIO()
    fields = {"descr": npy_format.dtype_to_descr(dtype), "fortran_order": False, "shape": tensor.shape}
    try:
        npy_format.write_array_header_1_0(header, fields)
    except ValueError:
        raise InvalidInput(f"The dtype {quote(dtype)} cannot be written. Save its fields as arrays.") from None
    return header.getvalue()


def write_npy(tensor: LazyTensor) -> Iterator[Chunk]:
    yield npy_header(tensor)
    yield from tensor.chunks()
