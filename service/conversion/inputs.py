"""What there is to convert: the input read in its format, with `from` and `shape` applied."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import numpy as np

from ..engine.floats.formats import Array
from ..engine.tensors.decoding import decode_text
from ..engine.tensors.file_types import HEAD_BYTES, RAW_MEND, binary_format, may_be_raw, refuse_raw_bytes
from ..engine.tensors.json import read_json_tensor
from ..engine.tensors.json_syntax import NotJson, parse_tensors
from ..engine.tensors.lazy import Checkpoint, LazyTensor, fitted_shape, native
from ..engine.tensors.npy import read_npy_header
from ..engine.tensors.npz import read_npz
from ..engine.tensors.raw import read_raw
from ..engine.tensors.safetensors import header_length, read_safetensors
from ..engine.tensors.text import json_object_in, read_text
from ..errors import InvalidInput, TooLarge
from ..settings import Settings
from .options import TEXT_FORMATS, Format, Options
from .source_dtypes import array_as_stated, tensors_as_stated

ARRAY_NAME = "tensor"
"""The name of a lone array where a name is needed."""

_CURL_ADVICE = (
    "The body has no line break. If it came from a file, send that with curl --data-binary @FILE: "
    "-d @FILE strips line breaks, which joins rows and numbers."
)
_JSON_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*+[\[{]")


@dataclass(frozen=True)
class ConversionInput:
    """An input's format and its tensors, which may not have been read yet. A lone array is named `ARRAY_NAME`."""

    format: Format
    content: Checkpoint
    warnings: list[str] = field(default_factory=list)

    @property
    def is_checkpoint(self) -> bool:
        return self.format in ("npz", "safetensors")


def sniffed_format(head: bytes, options: Options) -> Format | None:
    """Takes an input's first bytes, and gives its format. None for JSON or text, which only parsing tells apart."""
    if options.format == "raw":
        return "raw"
    found = binary_format(head)
    fits = options.format in (None, found) or (found is None and options.format in TEXT_FORMATS)
    if not fits:
        signature = f"the signature of {found}" if found else "no such signature"
        raise InvalidInput(f"The format is given as {options.format}, but the input has {signature}.")
    if found is None:
        refuse_raw_bytes(decode_text(head))  # Now, or a large file would only be told that it is too large for text.
    return options.format or found


def size_setting(format: Format | None) -> str:
    """Gives the name of the setting that limits an input of this format."""
    return "max_json_bytes" if format in (None, *TEXT_FORMATS) else "max_file_bytes"


@contextmanager
def open_file(
    path: Path, options: Options, settings: Settings, scratch: Path | None, is_form: bool = False
) -> Iterator[ConversionInput]:
    """Gives a file as an input. Of a binary one it reads the headers, and the tensors can be read within the block."""
    with path.open("rb") as stream:
        yield read_binary(stream, path, options, settings, scratch) or read_characters(stream.read(), options, is_form)


def read_binary(
    stream: IO[bytes], path: Path, options: Options, settings: Settings, scratch: Path | None
) -> ConversionInput | None:
    """Gives a binary file as an input, or None for JSON and text.

    `stream` holds the bytes of `path`, of which only a safetensors header is read by that name.
    """
    head = stream.read(HEAD_BYTES)
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    format = sniffed_format(head, options)
    require_within(size, settings, size_setting(format), "The input")
    match format:
        case "safetensors":
            require_within(min(header_length(head), size), settings, "max_json_bytes", "The safetensors header")
            return _checkpoint(format, read_safetensors(path, stream), options)
        case "npz":
            archive = read_npz(stream, settings.max_file_bytes, "BF16CHECK_MAX_FILE_BYTES", scratch)
            return _checkpoint(format, archive, options)
        case "npy":
            header = read_npy_header(stream, size)
            tensor = LazyTensor(native(header.dtype), header.shape, lambda: header.blocks(stream, scratch))
            return _array(format, tensor, options, [], is_sequential=not header.is_fortran)
        case "raw":
            if options.source_dtype is None:
                raise InvalidInput("Raw bytes do not tell their dtype. Name it, as in from=float32.")
            return _array(format, read_raw(stream, size, options.source_dtype), options, [])
    return None


def require_within(size: int, settings: Settings, setting: str, what: str) -> None:
    """Raises TooLarge if `size` is beyond the setting of that name. `what` begins the message."""
    if size > (limit := getattr(settings, setting)):
        raise TooLarge(f"{what} is larger than BF16CHECK_{setting.upper()} ({limit} bytes).")


def read_characters(data: bytes, options: Options, is_form: bool = False) -> ConversionInput:
    """Gives the input as JSON if it parses, and otherwise as text. `is_form` says that curl's `-d` may have sent it."""
    may_be_stripped = is_form and _is_one_line(data) and not _JSON_OPENING.match(data)
    try:
        parsed = _read_json_or_text(data, options)
    except InvalidInput as error:
        if RAW_MEND not in str(error) and may_be_raw(data):
            raise InvalidInput(f"{error} {RAW_MEND}") from None
        raise type(error)(f"{error} {_CURL_ADVICE}" if may_be_stripped else str(error)) from None
    if may_be_stripped:
        parsed.warnings.append(_CURL_ADVICE)
    return parsed


def _is_one_line(data: bytes) -> bool:
    return bool(data) and b"\n" not in data and b"\0" not in data


def _read_json_or_text(data: bytes, options: Options) -> ConversionInput:
    if options.format != "text" and (parsed := _read_json(decode_text(data), options)):
        return parsed
    # Decoded anew and kept by no name here, so that the reader can free it: it may take four times the bytes.
    array, warnings = read_text(decode_text(data), options.source_dtype)
    return _from_text("text", array, options, warnings)


def _read_json(text: str, options: Options) -> ConversionInput | None:
    """Gives None for what is no JSON and may be other text."""
    json_object = json_object_in(text)
    text, warnings = json_object or (text, [])
    try:
        array = read_json_tensor(parse_tensors(text), options.source_dtype, "JSON")
    except NotJson:
        if json_object or options.format == "json":
            raise
        return None
    return _from_text("json", array, options, warnings)


def read_typed(text: str, are_bits: bool, options: Options) -> ConversionInput:
    """Takes values or bit patterns from a query or a command line, and gives them as an input."""
    if options.format == "json" and not are_bits:
        return read_characters(text.encode(errors="replace"), options)
    if options.format not in (None, "text"):
        raise InvalidInput(f"The format {options.format} is for a file, and these are typed numbers. Leave it out.")
    array, warnings = read_text(text, options.source_dtype, are_bits)
    return _from_text("text", array, options, warnings)


def _from_text(format: Format, array: Array, options: Options, warnings: list[str]) -> ConversionInput:
    """Gives an array that was parsed from JSON or text as an input."""
    was_narrowed = options.source_dtype in ("bfloat16", "float16", "float32")
    infinite = np.count_nonzero(np.isinf(array)) if was_narrowed else 0
    if infinite:
        warnings.append(
            f"{infinite} of the values are infinite as {options.source_dtype}, before any conversion. "
            "The report does not count them as overflowed."
        )
    return _array(format, LazyTensor.of(array), options, warnings)


def _array(
    format: Format, tensor: LazyTensor, options: Options, warnings: list[str], is_sequential: bool = True
) -> ConversionInput:
    """Gives one array as an input, with `from` and `shape` applied."""
    tensor, doubts = array_as_stated(tensor, options.source_dtype)
    if options.shape is not None:
        tensor = replace(tensor, shape=fitted_shape(options.shape, tensor.size))
    return ConversionInput(format, Checkpoint({ARRAY_NAME: tensor}, is_sequential=is_sequential), warnings + doubts)


def _checkpoint(format: Format, content: Checkpoint, options: Options) -> ConversionInput:
    """Gives a file of named tensors as an input, with `from` applied to those that may hold bit patterns."""
    if options.shape is not None:
        raise InvalidInput(f"Each tensor of a {format} file has its own shape. Leave 'shape' out.")
    plain = {name: tensor for name, tensor in content.tensors.items() if isinstance(tensor, LazyTensor)}
    floats, warnings = tensors_as_stated(plain, options.source_dtype, has_own_types=format == "safetensors")
    return ConversionInput(format, replace(content, tensors=content.tensors | floats), warnings)
