"""safetensors. Its library checks the header; the data is read and written here, as the library wants it whole."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors

from ...errors import InvalidInput, quote
from ..floats.formats import numpy_dtype
from .json import parse_json
from .lazy import Checkpoint, Chunk, LazyTensor, PackedTensor, checked_shape, stored_at

_DTYPES = {
    code: numpy_dtype(name)
    for code, name in {
        "BF16": "bfloat16",
        "BOOL": "bool",
        "C64": "complex64",
        **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
        **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    }.items()
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_METADATA = "__metadata__"
_LENGTH_BYTES = 8
_PLAINER_CAUSES = {
    "not fully covered": "it is cut short, or has trailing bytes: the header does not add up to the file's size",
    "invalid offset": "tensors overlap, or leave a gap",
    "invalid shape": "a tensor's shape and dtype do not match its number of bytes",
    "invalid header length": "it is cut short: the header claims more than the file holds",
}


def header_length(head: bytes) -> int:
    return int.from_bytes(head[:_LENGTH_BYTES], "little")


def read_safetensors(source: Path | bytes, stream: IO[bytes]) -> Checkpoint:
    """Takes a safetensors file, and gives its tensors unread.

    `stream` holds the bytes of `source`, and has to stay open while the tensors are read.
    """
    with _damage_refused():
        if isinstance(source, bytes):
            safetensors.deserialize(source)  # type: ignore[no-untyped-call]
        else:
            safetensors.safe_open(os.fspath(source), "numpy", backend="pread")
    stream.seek(0)
    length = header_length(stream.read(_LENGTH_BYTES))
    # The library tells no offsets, and of two tensors with one name it drops the first in silence.
    entries = parse_json(stream.read(length))
    metadata = entries.pop(_METADATA, None)
    tensors = {name: _tensor(stream, _LENGTH_BYTES + length, name, entry) for name, entry in entries.items()}
    in_file_order = sorted(tensors, key=lambda name: entries[name]["data_offsets"])
    return Checkpoint({name: tensors[name] for name in in_file_order}, metadata, is_sequential=True)


def _tensor(stream: IO[bytes], data_offset: int, name: str, entry: Any) -> LazyTensor | PackedTensor:
    if not isinstance(entry, dict) or not isinstance(entry["dtype"], str):
        raise InvalidInput(f"The safetensors header describes {quote(name)} in an unknown way.")
    code, shape, (start, end) = entry["dtype"], checked_shape(entry["shape"]), entry["data_offsets"]
    if code in _DTYPES:
        return stored_at(stream, data_offset + start, _DTYPES[code], shape)
    return PackedTensor(code, shape, stored_at(stream, data_offset + start, np.dtype(np.uint8), (end - start,)))


@contextmanager
def _damage_refused() -> Iterator[None]:
    try:
        yield
    except safetensors.SafetensorError as error:
        told = re.sub(r"^Error while deserializing( header)?: ", "", str(error))
        plainer = [f"{cause} ({quote(told)})" for words, cause in _PLAINER_CAUSES.items() if words in told]
        raise InvalidInput(f"The safetensors file is damaged: {plainer[0] if plainer else quote(told)}.") from None


def aligned_order(checkpoint: Checkpoint) -> list[str]:
    """The names as they are written: in their own order if that aligns every tensor, and otherwise the widest first."""
    contents = {name: _stored(name, tensor)[1] for name, tensor in checkpoint.tensors.items()}
    offsets = accumulate((content.nbytes for content in contents.values()), initial=0)
    if all(offset % content.dtype.itemsize == 0 for content, offset in zip(contents.values(), offsets, strict=False)):
        return list(contents)
    return sorted(contents, key=lambda name: -contents[name].dtype.itemsize)


def write_safetensors(checkpoint: Checkpoint) -> tuple[int, Iterator[Chunk]]:
    """The file's size and its content."""
    entries: dict[str, Any] = {} if checkpoint.metadata is None else {_METADATA: checkpoint.metadata}
    stored = {name: _stored(name, checkpoint.tensors[name]) for name in aligned_order(checkpoint)}
    offset = 0
    for name, (code, content) in stored.items():
        shape = checkpoint.tensors[name].shape
        entries[name] = {"dtype": code, "shape": shape, "data_offsets": [offset, offset + content.nbytes]}
        offset += content.nbytes
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % _LENGTH_BYTES)

    def chunks() -> Iterator[Chunk]:
        yield len(header).to_bytes(_LENGTH_BYTES, "little") + header
        for _, content in stored.values():
            yield from content.chunks()

    return _LENGTH_BYTES + len(header) + offset, chunks()


def _stored(name: str, tensor: LazyTensor | PackedTensor) -> tuple[str, LazyTensor]:
    if isinstance(tensor, PackedTensor):
        return tensor.code, tensor.content
    if name == _METADATA or tensor.dtype not in _CODES:
        raise InvalidInput(f"safetensors cannot hold {quote(name)} of dtype {quote(tensor.dtype)}. Ask for npz.")
    return _CODES[tensor.dtype], tensor
