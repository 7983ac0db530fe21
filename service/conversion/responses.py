"""The JSON responses of a conversion."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import Field
from pydantic_core import to_json

from ..engine.floats.formats import Array, FloatFormat, FloatName
from ..engine.tensors.json import ELEMENTS_AT_ONCE, json_items, pieces
from ..models import Number, ResponseModel
from .report import LossReport


class ConvertedArray(ResponseModel):
    """`values`, `bits` and `hex` are flat, in C order."""

    dtype: FloatName
    shape: list[int]
    values: list[Number]
    bits: list[int]
    hex: list[str]
    warnings: list[str]
    report: LossReport


class ConvertedCheckpoint(ResponseModel):
    """The float tensors of a safetensors or `.npz` file."""

    tensors: dict[str, ConvertedArray]
    warnings: list[str]


class Reports(ResponseModel):
    """What the conversion would do, without the converted values."""

    dtype: FloatName
    tensors: dict[str, LossReport]
    report: LossReport = Field(description="All tensors together.")
    passed_through: list[str] = Field(description="Tensors that are no floats of 16 bits or more.")
    warnings: list[str]


def array_json(rounded: Array, target: FloatFormat, report: LossReport, warnings: list[str]) -> Iterator[bytes]:
    """Gives the JSON of a `ConvertedArray`, in pieces: as one model, millions of elements would take gigabytes."""
    values = rounded.ravel()
    opening = {"dtype": target.name, "shape": rounded.shape}
    closing = {"warnings": warnings, "report": vars(report)}
    if values.size <= ELEMENTS_AT_ONCE:
        lists = {name: listed(values, target) for name, listed in _LISTS.items()}
        yield to_json(opening | lists | closing, inf_nan_mode="strings")
        return
    yield to_json(opening)[:-1]
    for name, listed in _LISTS.items():
        yield b',"%s":[' % name.encode()
        for index, piece in enumerate(pieces(values)):
            if index:
                yield b","
            yield json_items(listed(piece, target))
        yield b"]"
    yield b"," + to_json(closing)[1:]


_LISTS: dict[str, Callable[[Array, FloatFormat], list[Any]]] = {
    "values": lambda values, _: values.tolist(),
    "bits": lambda values, target: values.view(target.bits_dtype).tolist(),
    "hex": lambda values, target: list(map(target.hex, values.view(target.bits_dtype).tolist())),
}
