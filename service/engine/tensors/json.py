"""Tensors in JSON: a bare nested list, or an object with `values`, `bits` or `base64`."""

import base64
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from pydantic_core import to_json

from ...errors import InvalidInput, quote, unknown
from ..floats.formats import DTYPE_NAMES, Array, canonical_name, numpy_dtype
from .lazy import MAX_DIMENSIONS, Shape, fitted_shape, native
from .numbers import EXACT_INTEGERS, HEX_PATTERN, BadElement, array_of_bits, array_of_numbers, beyond_float64

ELEMENTS_AT_ONCE = 2**14
CONTENTS = ("values", "bits", "base64")
"""The fields that can hold a tensor's elements."""

_NON_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_LONGEST_INTEGER = 400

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


class NotJson(InvalidInput):
    """The syntax is not JSON's, so the data may be in another format."""


def decode_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(
            f"Line {line}: byte 0x{error.object[error.start]:02x} is not UTF-8. Save text with the encoding UTF-8."
        ) from None


def parse_json(data: bytes) -> Any:
    """Takes JSON and gives its value. It accepts Python's bare NaN and Infinity, and keeps the sign of `-0`."""
    try:
        return _DECODER.decode(decode_text(data))
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        raise NotJson(f"This is not valid JSON: {cause} at line {error.lineno}, column {error.colno}.") from None
    except RecursionError:
        raise InvalidInput(f"The JSON is nested too deeply. An array has at most {MAX_DIMENSIONS} levels.") from None


def _parse_float(literal: str) -> float:
    number = float(literal)
    if math.isinf(number):
        raise InvalidInput(beyond_float64(literal))
    return number


def _parse_integer(literal: str) -> int | float:
    if len(literal) > _LONGEST_INTEGER:
        raise InvalidInput(beyond_float64(literal))
    return -0.0 if literal == "-0" else int(literal)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidInput(f"The JSON key {quote(key)} is given twice. Give it once.")
    return members


_DECODER = json.JSONDecoder(parse_float=_parse_float, parse_int=_parse_integer, object_pairs_hook=_unique_keys)


def read_json_tensor(node: Any, default_dtype: str | None, name: str) -> Array:
    """Takes a parsed list or tensor object, and gives the array.

    With no dtype at all, bits are bfloat16 and values are kept as exact as they can be.
    """
    try:
        return _read_object(node, default_dtype) if isinstance(node, dict) else _read_nested(node, default_dtype)
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None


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
        array = _read_nested(node["values"], dtype)
    elif "bits" in node:
        array = _read_nested(node["bits"], dtype or "bfloat16", are_bits=True)
    else:
        array = _read_base64(node["base64"], dtype)

    if "shape" not in node:
        return array
    if not isinstance(node["shape"], list):
        raise InvalidInput("'shape' is a list of whole numbers, such as [2, 3].")
    shape = fitted_shape(_whole(node["shape"]), array.size)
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
        data = base64.b64decode("".join(text.split()), validate=True)
    except ValueError as error:
        raise InvalidInput(f"'base64' is not valid base64: {error}.") from None
    width = numpy_dtype(dtype).itemsize
    if len(data) % width:
        raise InvalidInput(f"'base64' holds {len(data)} bytes, which is no multiple of the {width} of a {dtype}.")
    return np.frombuffer(data, np.uint8) != 0 if dtype == "bool" else np.frombuffer(bytearray(data), numpy_dtype(dtype))


def _read_nested(node: Any, dtype: str | None, are_bits: bool = False) -> Array:
    items, shape = _flatten(node)
    try:
        flat = (
            array_of_bits(_whole(items), dtype)
            if are_bits and dtype
            else array_of_numbers(_numbers(items, dtype), dtype)
        )
    except BadElement as error:
        raise InvalidInput(f"At {_position(error.index, shape)}, {error}" if shape else str(error)) from None
    return flat.reshape(shape)


def _whole(items: list[Any]) -> list[Any]:
    """Gives the items with whole floats as integers.

    JSON does not tell 2.0 from 2, and some writers have only the former.
    """
    return [int(x) if type(x) is float and x.is_integer() and abs(x) < EXACT_INTEGERS else x for x in items]


def _flatten(node: Any) -> tuple[list[Any], Shape]:
    items: list[Any] = [node]
    shape: Shape = ()
    while list in set(map(type, items)):
        if len(shape) == MAX_DIMENSIONS:
            raise InvalidInput(f"The array is nested too deeply. It has at most {MAX_DIMENSIONS} levels.")
        lengths = [len(item) if type(item) is list else None for item in items]
        if len(set(lengths)) > 1:
            odd = next(index for index, length in enumerate(lengths) if length != lengths[0])
            first, other = ("no list" if n is None else f"a list of {n}" for n in (lengths[0], lengths[odd]))
            raise InvalidInput(
                f"The array is ragged: {_position(0, shape)} is {first}, but {_position(odd, shape)} is {other}."
            )
        shape += (len(items[0]),)
        items = list(chain.from_iterable(items))
    return items, shape


def _position(index: int, shape: Shape) -> str:
    return "".join(f"[{each}]" for each in np.unravel_index(index, shape))


def _numbers(items: list[Any], dtype: str | None) -> list[int | float]:
    allowed = {int, float, bool} if dtype == "bool" else {int, float}
    if set(map(type, items)) <= allowed:
        return items
    return [item if type(item) in allowed else _non_finite(index, item) for index, item in enumerate(items)]


def _non_finite(index: int, item: object) -> float:
    if isinstance(item, str):
        if _NON_FINITE.fullmatch(item):
            return float(item)
        mend = 'Give bit patterns as {"bits": [...]}' if HEX_PATTERN.fullmatch(item) else "Write numbers without quotes"
        raise BadElement(index, f"the string {quote(item)} is no number. {mend}.")
    what = "an object" if isinstance(item, dict) else json.dumps(item)
    raise BadElement(index, f"{what} is no number." + (' Write "NaN" if that is meant.' if item is None else ""))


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
