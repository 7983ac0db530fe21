"""Bundles: the tensors of one case by slot name, as safetensors, `.npz` or a JSON object."""

import io
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, Literal

from ...errors import InvalidInput, TooLarge, quote
from ..floats.formats import BFLOAT16, NARROW_FORMATS, Array
from .decoding import decode_text
from .file_types import HEAD_BYTES, binary_format
from .json import read_json_tensor, write_json_tensor
from .json_syntax import parse_tensors
from .layouts import Layout
from .lazy import Checkpoint, LazyTensor
from .npz import read_npz, write_npz
from .patterns import BYTES
from .safetensors import read_safetensors, write_safetensors

BundleFormat = Literal["safetensors", "npz", "json"]

MEDIA_TYPES: dict[BundleFormat, str] = {
    "safetensors": "application/octet-stream",
    "npz": "application/zip",
    "json": "application/json",
}

_LIMIT_NAME = "BF16CHECK_MAX_BUNDLE_BYTES"
_WHAT_A_BUNDLE_IS = "A bundle is a safetensors file, an .npz, or a JSON object of tensors by slot name."


def bundle_format(head: bytes) -> BundleFormat:
    """Takes a file's first `HEAD_BYTES` bytes, and gives its format. Refuses one that can hold no bundle."""
    found = binary_format(head)
    if found == "npy":
        raise InvalidInput(f"An .npy file does not name its tensor: use np.savez. {_WHAT_A_BUNDLE_IS}")
    return found or "json"


def read_bundle(source: Path | bytes, dtype_of: Callable[[str], str], max_bytes: int) -> dict[str, Array]:
    """Takes a file or its bytes, and gives its tensors by slot, writable and in C order.

    `dtype_of(slot)` decides for bare JSON lists, and for bit patterns in an `.npz`.
    """
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
        if stream.seek(0, io.SEEK_END) > max_bytes:
            raise TooLarge(f"The bundle is larger than {_LIMIT_NAME} ({max_bytes} bytes).")
        stream.seek(0)
        head = stream.read(HEAD_BYTES)
        match bundle_format(head):
            case "json":
                nodes = parse_json_bundle(head + stream.read())
                return {slot: read_json_tensor(node, dtype_of(slot), quote(slot)) for slot, node in nodes.items()}
            case "npz":
                return _read_npz(stream, dtype_of, max_bytes)
            case "safetensors":
                return {slot: tensor.load() for slot, tensor in read_safetensors(source, stream).unpacked().items()}


def parse_json_bundle(data: bytes) -> dict[str, Any]:
    text = decode_text(data)
    if not re.match(r"\s*+\{", text):
        raise InvalidInput(f"This is {'no bundle' if data else 'empty'}. {_WHAT_A_BUNDLE_IS}")
    nodes: dict[str, Any] = parse_tensors(text)
    return nodes


def _read_npz(stream: IO[bytes], dtype_of: Callable[[str], str], max_bytes: int) -> dict[str, Array]:
    arrays = {}
    for slot, tensor in read_npz(stream, max_bytes, _LIMIT_NAME).unpacked().items():
        holds_bits = tensor.dtype == BFLOAT16.bits_dtype and dtype_of(slot) == BFLOAT16.name
        arrays[slot] = (tensor.view(BFLOAT16.dtype) if holds_bits else tensor).load()
        narrow = NARROW_FORMATS.get(dtype_of(slot))
        if narrow and tensor.dtype in BYTES and int(arrays[slot].view("u1").max(initial=0)) < 2**narrow.bits:
            arrays[slot] = arrays[slot].view(narrow.dtype)
    return arrays


def write_bundle(
    tensors: Mapping[str, Array], format: BundleFormat, layouts: Mapping[str, Layout] | None = None
) -> bytes:
    """Takes tensors by slot, and gives the bytes of a file. Equal tensors give equal bytes, whatever their strides.

    The data is dense. `layouts` say how to lay it out, in a place that a reader of tensors passes over.
    """
    stated = {slot: layout.model_dump() for slot, layout in (layouts or {}).items()}
    if format == "json":
        nodes = {slot: write_json_tensor(array) for slot, array in tensors.items()}
        for slot in nodes.keys() & stated.keys():
            nodes[slot]["layout"] = stated[slot]
        return json.dumps(nodes).encode()
    lazy = {slot: LazyTensor.of(array) for slot, array in tensors.items()}
    text = json.dumps(stated, separators=(",", ":")) if stated else ""
    if format == "safetensors":
        _, chunks = write_safetensors(Checkpoint({**lazy}, {"layouts": text} if text else None))
        return b"".join(chunks)
    archive = io.BytesIO()
    write_npz(lazy, archive, comment=text)
    return archive.getvalue()
