"""What `from` makes of an input's integers. NumPy's files have no type for bfloat16 or a narrow float but its bits."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..engine.floats.formats import FORMATS, NARROW_FORMATS, numpy_dtype
from ..engine.tensors.lazy import LazyTensor
from ..engine.tensors.patterns import as_narrow
from ..errors import InvalidInput, quote

FLOAT_DTYPES = {each.dtype for each in FORMATS.values()}
_UNNAMED_BYTES = np.dtype("V1")
"""As which NumPy saves most of ml_dtypes' narrow types."""
_NAME_THE_FORMAT = "one byte for each element, and not which format that is. Name it, as in from=float8_e4m3fn."
_USUAL_BITS = {"uint16": "bfloat16", "int16": "bfloat16", "uint8": "float8_e4m3fn"}


def _may_hold(dtype: np.dtype[Any], stated: str) -> bool:
    """Says whether elements of this dtype can be the bit patterns of the stated one."""
    is_short_float = stated in FORMATS and FORMATS[stated].bits <= 16
    is_bits = dtype.kind in "iu" or dtype == _UNNAMED_BYTES
    return is_short_float and is_bits and dtype.itemsize == FORMATS[stated].dtype.itemsize


def _as_floats(tensor: LazyTensor, stated: str) -> LazyTensor:
    if stated in NARROW_FORMATS:
        return tensor.mapped(partial(as_narrow, narrow=NARROW_FORMATS[stated]), numpy_dtype(stated))
    return tensor.view(numpy_dtype(stated))


def array_as_stated(tensor: LazyTensor, stated: str | None) -> tuple[LazyTensor, list[str]]:
    """Takes a lone array and `from`, and gives the array to convert, with warnings."""
    name = tensor.dtype.name
    if stated and (_may_hold(tensor.dtype, stated) or (name == stated and name in NARROW_FORMATS)):
        return _as_floats(tensor, stated), []
    if tensor.dtype == _UNNAMED_BYTES:
        raise InvalidInput(f"The file says that it has {_NAME_THE_FORMAT}")
    if tensor.dtype not in FLOAT_DTYPES and tensor.dtype.kind not in "iu":
        raise InvalidInput(
            f"The array's dtype is {quote(tensor.dtype)}. Only integers and floats of up to 64 bits are converted."
        )
    if stated and name != stated:
        raise InvalidInput(f"The input says that it is {tensor.dtype}, but 'from' says {stated}. Leave 'from' out.")
    if stated or name not in _USUAL_BITS:
        return tensor, []
    choice = f"from={_USUAL_BITS[name]} for bits, from={name} for integers."
    if name == "uint16":
        raise InvalidInput(f"A uint16 array may hold bfloat16 bit patterns or integers. Say which: {choice}")
    return tensor, [f"The {name} array was read as integers, but may hold bit patterns. Say which: {choice}"]


def tensors_as_stated(
    tensors: Mapping[str, LazyTensor], stated: str | None, has_own_types: bool
) -> tuple[dict[str, LazyTensor], list[str]]:
    """Takes the tensors of a file and `from`, and gives those that it turns into floats, with warnings.

    A file that `has_own_types` for bfloat16 is not suspected of holding it as int16.
    """
    for name, tensor in tensors.items():
        if tensor.dtype.kind == "f" and tensor.dtype not in FLOAT_DTYPES:
            raise InvalidInput(f"Tensor {quote(name)} is a long double, whose layout is unknown. Save it as float64.")
    bits = {name: tensor for name, tensor in tensors.items() if stated and _may_hold(tensor.dtype, stated)}
    has_stated = any(tensor.dtype.name == stated for tensor in tensors.values())
    # Signed integers are taken for bits only where `from` can mean nothing else.
    chosen = {name: tensor for name, tensor in bits.items() if tensor.dtype.kind != "i"} or ({} if has_stated else bits)
    if stated and chosen:
        return {name: _as_floats(tensor, stated) for name, tensor in chosen.items()}, []
    if stated and not has_stated:
        raise InvalidInput(f"'from' says {stated}, but the file holds no such tensor. Leave 'from' out.")
    if unnamed := next((name for name, tensor in tensors.items() if tensor.dtype == _UNNAMED_BYTES), None):
        return {}, [f"{quote(unnamed)} was passed through. The file says that it has {_NAME_THE_FORMAT}"]
    suspects = {tensor.dtype.name: name for name, tensor in reversed(list(tensors.items()))}
    return {}, [
        f"Tensors of {dtype}, such as {quote(suspects[dtype])}, were passed through as integers. "
        f"If they are {usual} bit patterns, give from={usual}."
        for dtype, usual in _USUAL_BITS.items()
        if dtype in suspects and dtype != stated and (dtype == "uint16" or (dtype == "int16" and not has_own_types))
    ]
