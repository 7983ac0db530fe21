"""Tensors that are read block by block, so that a file of any size needs little memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from io import BufferedIOBase
from typing import IO, Any, cast

import numpy as np

from ...errors import InvalidInput, quote
from ..floats.formats import Array

BLOCK_BYTES = 2**22
MAX_DIMENSIONS = 32
_MAX_BYTES = 2**62
_CUT_SHORT = "The file ends before its data does: it is cut short. Copy it again."

Shape = tuple[int, ...]
Chunk = bytes | memoryview


@dataclass(frozen=True)
class LazyTensor:
    dtype: np.dtype[Any]
    shape: Shape
    blocks: Callable[[], Iterator[Array]]
    """The elements as flat, contiguous arrays, in C order and native byte order."""
    read_into: Callable[[Array], None] | None = None
    """Fills a flat array with them all, where that spares a copy."""

    @classmethod
    def of(cls, array: Array) -> "LazyTensor":
        def blocks() -> Iterator[Array]:
            flat, step = np.ascontiguousarray(array, dtype).reshape(-1), BLOCK_BYTES // dtype.itemsize
            return (flat[start : start + step] for start in range(0, flat.size, step))

        dtype = native(array.dtype)
        return cls(dtype, array.shape, blocks)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def view(self, dtype: np.dtype[Any]) -> "LazyTensor":
        """The same bits as another type of the same width."""
        return LazyTensor(dtype, self.shape, lambda: (block.view(dtype) for block in self.blocks()))

    def load(self) -> Array:
        flat, filled = np.empty(self.size, self.dtype), 0
        if self.read_into:
            self.read_into(flat)
            return flat.reshape(self.shape)
        for block in self.blocks():
            flat[filled : filled + block.size] = block
            filled += block.size
        return flat.reshape(self.shape)

    def chunks(self) -> Iterator[Chunk]:
        return (block.view(np.uint8).data for block in self.blocks())


@dataclass(frozen=True)
class PackedTensor:
    """A safetensors tensor of a type that NumPy lacks, such as an 8-bit float. It can only be copied."""

    code: str
    shape: Shape
    content: LazyTensor


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, LazyTensor | PackedTensor]
    metadata: dict[str, str] | None = None
    is_sequential: bool = field(default=False, kw_only=True)
    """Reading the tensors in turn passes once through the file, and a block reads at most `BLOCK_BYTES` of it."""

    def unpacked(self) -> dict[str, LazyTensor]:
        tensors = {}
        for name, tensor in self.tensors.items():
            if isinstance(tensor, PackedTensor):
                raise InvalidInput(
                    f"Tensor {quote(name)} has the dtype {tensor.code}, "
                    "which can only be copied from one safetensors file to another."
                )
            tensors[name] = tensor
        return tensors


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def checked_shape(shape: Sequence[object], item_bytes: int = 8) -> Shape:
    """Takes a shape from a file, and gives it as a tuple. Refuses what NumPy could not hold even when empty."""
    lengths = tuple(length for length in shape if type(length) is int and length >= 0)
    if len(lengths) != len(shape):
        raise InvalidInput(f"A shape is a list of whole numbers, none negative (got {quote(list(shape[:16]))}).")
    if len(lengths) > MAX_DIMENSIONS:
        raise InvalidInput(f"The shape has {len(lengths)} dimensions, and at most {MAX_DIMENSIONS} are taken.")
    if math.prod(length for length in lengths if length) * max(item_bytes, 8) > _MAX_BYTES:
        raise InvalidInput("The shape claims more elements than any array can hold.")
    return lengths


def fitted_shape(shape: Sequence[object], elements: int) -> Shape:
    lengths = checked_shape(shape)
    if math.prod(lengths) != elements:
        raise InvalidInput(f"The shape {list(lengths)} holds {math.prod(lengths)} elements, but there are {elements}.")
    return lengths


def read_blocks(stream: IO[bytes], dtype: np.dtype[Any], elements: int) -> Iterator[Array]:
    """Gives so many elements in flat blocks, from the stream's position on."""
    step = max(BLOCK_BYTES // dtype.itemsize, 1)
    for start in range(0, elements, step):
        wanted = min(step, elements - start) * dtype.itemsize
        data = stream.read(wanted)
        if len(data) != wanted:
            raise InvalidInput(_CUT_SHORT)
        yield np.frombuffer(data, dtype).astype(native(dtype), copy=False)


def stored_at(stream: IO[bytes], offset: int, dtype: np.dtype[Any], shape: Shape) -> LazyTensor:
    """Gives the tensor that lies at this offset in C order. Those of one stream are read one after the other."""

    def blocks() -> Iterator[Array]:
        stream.seek(offset)
        return read_blocks(stream, dtype, math.prod(shape))

    def read_into(flat: Array) -> None:
        stream.seek(offset)
        if cast(BufferedIOBase, stream).readinto(flat.view(np.uint8).data) != flat.nbytes:
            raise InvalidInput(_CUT_SHORT)

    return LazyTensor(native(dtype), shape, blocks, read_into if dtype.isnative else None)
