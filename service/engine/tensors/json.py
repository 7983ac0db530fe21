"""Tensors in JSON: a bare nested list, or an object with `values`, `bits` or `base64`."""

import base64
import json
import string
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic_core import to_json

from ...errors import InvalidInput, unknown
from ..floats.formats import DTYPE_NAMES, Array, canonical_name, numpy_dtype
from .decoding import decode_text
from .json_lists import read_nested, whole_as_integers
from .json_syntax import parse_whole
from .lazy import MAX_DIMENSIONS, fitted_shape, native

ELEMENTS_AT_ONCE = 2**14
CONTENTS = ("values", "bits", "base64")
"""The fields that can hold a tensor's elements."""

_NO_SPACE = str.maketrans("", "", string.whitespace)

_NUMBER_SCHEMA = {"anyOf": [{"type": "number"}, {"type": "string", "enum": ["NaN", "Infinity", "-Infinity"]}]}
_VALUES_SCHEMA = {
    "anyOf": [_NUMBER_SCHEMA, {"type": "array", "items": {"anyOf": [_NUMBER_SCHEMA, {"type": ["array", "boolean"]}]}}]
}
TENSOR_SCHEMA: dict[str, Any] = {
    "description": "A nested list of values, or an object with exactly one of `values`, `bits` and `base64`.",
    "anyOf": [
        _VALUES_SCHEMA,
        {
            "type": "object",
            "properties": {
                "dtype": {"type": "string", "enum": list(DTYPE_NAMES)},
                "shape": {"type": "array", "items": {"type": "integer", "minimum": 0}, "maxItems": MAX_DIMENSIONS},
                "values": _VALUES_SCHEMA | {"description": "Nested or flat. Each is rounded once to the dtype."},
                "bits": {
                    "description": "Bit patterns, as integers or as hex strings such as `0x3f80`.",
                    "type": "array",
                    "items": {"type": ["integer", "string", "array"]},
                },
                "base64": {"description": "The elements' bytes: little-endian, in C order.", "type": "string"},
                "layout": {
                    "description": "How an input is to lie in memory. Ignored if sent.",
                    "type": "object",
                },
            },
            "oneOf": [{"required": [content]} for content in CONTENTS],
            "additionalProperties": False,
        },
    ],
}


def parse_json(data: bytes) -> Any:
    """Takes JSON and gives its value. It accepts Python's bare NaN and Infinity, and keeps the sign of `-0`."""
    return parse_whole(decode_text(data))


def read_json_tensor(node: Any, default_dtype: str | None, name: str) -> Array:
    """Takes a parsed list or tensor object, and gives the array.

    With no dtype at all, bits are bfloat16 and values are kept as exact as they can be. A list that
    `parse_tensors` deferred is parsed here, so this too may raise NotJson.
    """
    try:
        return _read_object(node, default_dtype) if isinstance(node, dict) else read_nested(node, default_dtype)
    except InvalidInput as error:
        raise type(error)(f"{name}: {error}") from None


def _read_object(node: dict[str, Any], dtype: str | None) -> Array:
    fields = ("dtype", "shape", *CONTENTS, "layout")
    if stranger := [key for key in node if key not in fields]:
        raise InvalidInput(unknown("field", stranger[0], fields))
    if sum(content in node for content in CONTENTS) != 1:
        raise InvalidInput("Give exactly one of 'values', 'bits' and 'base64'.")
    if "dtype" in node:
        dtype = str(canonical_name(node["dtype"]))
        if dtype not in DTYPE_NAMES:
            raise InvalidInput(unknown("dtype", dtype, DTYPE_NAMES))

    if "values" in node:
        array = read_nested(node["values"], dtype)
    elif "bits" in node:
        array = read_nested(node["bits"], dtype or "bfloat16", are_bits=True)
    else:
        array = _read_base64(node["base64"], dtype)

    if "shape" not in node:
        return array
    if not isinstance(node["shape"], list):
        raise InvalidInput("'shape' is a list of whole numbers, such as [2, 3].")
    shape = fitted_shape(whole_as_integers(node["shape"]), array.size)
    if array.ndim > 1 and array.shape != shape:
        raise InvalidInput(f"'shape' is {list(shape)}, but the lists are nested as {list(array.shape)}.")
    return array.reshape(shape)


def _read_base64(text: object, dtype: str | None) -> Array:
    if dtype is None:
        raise InvalidInput("'base64' needs a 'dtype', as bytes do not tell theirs.")
    if not isinstance(text, str):
        raise InvalidInput("'base64' is a string.")
    try:
        # The base64 command wraps its lines.
        data = base64.b64decode(text.translate(_NO_SPACE), validate=True)
    except ValueError as error:
        raise InvalidInput(f"'base64' is not valid base64: {error}.") from None
    width = numpy_dtype(dtype).itemsize
    if len(data) % width:
        raise InvalidInput(f"'base64' holds {len(data)} bytes, which is no multiple of the {width} of a {dtype}.")
    return np.frombuffer(data, np.uint8) != 0 if dtype == "bool" else np.frombuffer(bytearray(data), numpy_dtype(dtype))


def pieces(flat: Array) -> Iterator[Array]:
    """Cuts a flat array into pieces whose text is small, and is made without holding up other threads."""
    return (flat[start : start + ELEMENTS_AT_ONCE] for start in range(0, flat.size, ELEMENTS_AT_ONCE))


def json_items(items: list[Any]) -> bytes:
    """Strict JSON with commas between, and no brackets around."""
    return to_json(items, inf_nan_mode="strings")[1:-1]


def write_json_tensor(array: Array) -> dict[str, Any]:
    """Takes an array, and gives an object with its `dtype`, `shape` and `values`.

    `values` is flat, in C order. It reads back to the same bits, but for the payloads of NaNs.
    """
    flat = np.ravel(array).astype(native(array.dtype), copy=False)
    values = json.loads(b"[%s]" % json_items(flat.tolist()))
    return {"dtype": flat.dtype.name, "shape": list(array.shape), "values": values}
