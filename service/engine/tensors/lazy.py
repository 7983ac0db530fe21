"""Tensors that are read block by block, so that a file of any size needs little memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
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
        return self.mapped(lambda block: block.view(dtype), dtype)

    def mapped(
        self, change: Callable[[Array], Array], dtype: np.dtype[Any], shape: Shape | None = None
    ) -> "LazyTensor":
        """Gives the tensor whose blocks are `change` of this one's. By default it has the same shape."""
        return LazyTensor(dtype, self.shape if shape is None else shape, lambda: map(change, self.blocks()))

    def pieces(self, sizes: Iterable[int]) -> Iterator[Array]:
        """Gives the elements in flat arrays of these sizes, none of which is 0."""
        blocks, rest = self.blocks(), np.empty(0, self.dtype)
        for size in sizes:
            parts = [rest] if rest.size else []
            while sum(part.size for part in parts) < size:
                parts.append(next(blocks))
            joined = parts[0] if len(parts) == 1 else np.concatenate(parts)
            rest = joined[size:]
            yield joined[:size]
        for _ in blocks:  # An archive compares its checksum at the end.
            pass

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
    """A safetensors tensor of a type whose packing is not known, such as a 6-bit float. It can only be copied."""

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


def read_blocks(stream: IO[bytes], dtype: np.dtype[Any], elements: int, offset: int | None = None) -> Iterator[Array]:
    """Gives so many elements in flat blocks, from the stream's position on.

    From an `offset` on, they may be read in turns with others of the same stream.
    """
    step = max(BLOCK_BYTES // dtype.itemsize, 1)
    for start in range(0, elements, step):
        if offset is not None:
            stream.seek(offset + start * dtype.itemsize)
        wanted = min(step, elements - start) * dtype.itemsize
        data = stream.read(wanted)
        if len(data) != wanted:
            raise InvalidInput(_CUT_SHORT)
        yield np.frombuffer(data, dtype).astype(native(dtype), copy=False)


def stored_at(stream: IO[bytes], offset: int, dtype: np.dtype[Any], shape: Shape) -> LazyTensor:
    """Gives the tensor that lies at this offset in C order."""

    def blocks() -> Iterator[Array]:
        return read_blocks(stream, dtype, math.prod(shape), offset)

    def read_into(flat: Array) -> None:
        stream.seek(offset)
        if cast(BufferedIOBase, stream).readinto(flat.view(np.uint8).data) != flat.nbytes:
            raise InvalidInput(_CUT_SHORT)

    return LazyTensor(native(dtype), shape, blocks, read_into if dtype.isnative else None)
