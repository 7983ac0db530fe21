"""safetensors. Its library checks the header; the data is read and written here, as the library wants it whole."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors

from ...errors import InvalidInput, quote
from ..floats.formats import E2M1, NARROW_FORMATS, numpy_dtype
from ..floats.nibbles import pack_nibbles, unpack_nibbles
from .json import parse_json
from .lazy import Checkpoint, Chunk, LazyTensor, PackedTensor, checked_shape, stored_at
from .patterns import as_narrow

_DTYPES = {
    code: numpy_dtype(name)
    for code, name in {
        "BF16": "bfloat16",
        "BOOL": "bool",
        "C64": "complex64",
        "F8_E4M3": "float8_e4m3fn",
        "F8_E4M3FNUZ": "float8_e4m3fnuz",
        "F8_E5M2": "float8_e5m2",
        "F8_E5M2FNUZ": "float8_e5m2fnuz",
        "F8_E8M0": "float8_e8m0fnu",
        **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
        **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    }.items()
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_METADATA = "__metadata__"
_NIBBLES = "F4"
_UNPACKED = "bf16check.dtype."
"""Begins the key in the metadata that names the format of a tensor of bytes, for which safetensors has no dtype."""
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
    for key in [key for key in metadata or () if key.startswith(_UNPACKED)]:
        name, narrow = key.removeprefix(_UNPACKED), NARROW_FORMATS.get(metadata[key])
        if narrow and isinstance(tensor := tensors.get(name), LazyTensor) and tensor.dtype == np.uint8:
            tensors[name] = tensor.mapped(partial(as_narrow, narrow=narrow), narrow.dtype)
            del metadata[key]
    in_file_order = sorted(tensors, key=lambda name: entries[name]["data_offsets"])
    return Checkpoint({name: tensors[name] for name in in_file_order}, metadata, is_sequential=True)


def _tensor(stream: IO[bytes], data_offset: int, name: str, entry: Any) -> LazyTensor | PackedTensor:
    if not isinstance(entry, dict) or not isinstance(entry["dtype"], str):
        raise InvalidInput(f"The safetensors header describes {quote(name)} in an unknown way.")
    code, shape, (start, end) = entry["dtype"], checked_shape(entry["shape"]), entry["data_offsets"]
    if code in _DTYPES:
        return stored_at(stream, data_offset + start, _DTYPES[code], shape)
    content = stored_at(stream, data_offset + start, np.dtype(np.uint8), (end - start,))
    return content.mapped(unpack_nibbles, E2M1.dtype, shape) if code == _NIBBLES else PackedTensor(code, shape, content)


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


def data_bytes(checkpoint: Checkpoint) -> int:
    """Gives the size of the file without its header."""
    return sum(_stored(name, tensor)[1].nbytes for name, tensor in checkpoint.tensors.items())


def write_safetensors(checkpoint: Checkpoint) -> tuple[int, Iterator[Chunk]]:
    """The file's size and its content."""
    stored = {name: _stored(name, checkpoint.tensors[name]) for name in aligned_order(checkpoint)}
    unpacked = {_UNPACKED + name: content.dtype.name for name, (_, content) in stored.items() if _is_unpacked(content)}
    metadata = {**(checkpoint.metadata or {}), **unpacked} if unpacked else checkpoint.metadata
    entries: dict[str, Any] = {} if metadata is None else {_METADATA: metadata}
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


def _is_unpacked(tensor: LazyTensor) -> bool:
    return tensor.dtype.name in NARROW_FORMATS and tensor.dtype not in _CODES


def _stored(name: str, tensor: LazyTensor | PackedTensor) -> tuple[str, LazyTensor]:
    if isinstance(tensor, PackedTensor):
        return tensor.code, tensor.content
    if name == _METADATA or not (tensor.dtype in _CODES or _is_unpacked(tensor)):
        raise InvalidInput(f"safetensors cannot hold {quote(name)} of dtype {quote(tensor.dtype)}. Ask for npz.")
    if tensor.dtype == E2M1.dtype and tensor.shape and tensor.shape[-1] % 2 == 0:
        return _NIBBLES, tensor.mapped(pack_nibbles, np.dtype(np.uint8), (tensor.size // 2,))
    return _CODES.get(tensor.dtype, "U8"), tensor
