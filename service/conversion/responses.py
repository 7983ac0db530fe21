"""The JSON responses of a conversion."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import Field
from pydantic_core import to_json

from ..engine.floats.formats import Array, FloatFormat, FloatName
from ..engine.tensors.json import ELEMENTS_AT_ONCE, json_items, pieces
from ..models import Number, ResponseModel
from .options import Target
from .report import LossReport


class Scales(ResponseModel):
    """Of a block format. A value is its element times its block's scale, and over `global_divisor` if there is one."""

    dtype: FloatName
    shape: list[int]
    values: list[Number]
    global_divisor: Number | None = None


class ConvertedArray(ResponseModel):
    """`values`, `bits` and `hex` are flat, in C order. In a block format the last two are those of the elements."""

    dtype: FloatName
    shape: list[int]
    values: list[Number]
    bits: list[int]
    hex: list[str]
    warnings: list[str]
    report: LossReport
    scales: Scales | None = None


class ConvertedCheckpoint(ResponseModel):
    """The float tensors of a safetensors or `.npz` file."""

    tensors: dict[str, ConvertedArray]
    warnings: list[str]


class TensorError(ResponseModel):
    name: str
    overflowed: int
    relative_error: float = Field(description="The 2-norm of the errors over that of the values.")


class Reports(ResponseModel):
    """What a conversion does, without the converted values."""

    dtype: Target
    tensors: dict[str, LossReport]
    report: LossReport = Field(description="All tensors together.")
    passed_through: list[str] = Field(description="Tensors that are left as they are.")
    warnings: list[str]
    worst: list[TensorError] = Field([], description="The ten that suffer most: by overflows, and then by error.")
    dequantised: list[str] = Field([], description="Tensors that were multiplied by their scales first.")


def array_json(
    rounded: Array,
    target: FloatFormat,
    report: LossReport,
    warnings: list[str],
    scaled: tuple[Array, Scales] | None = None,
) -> Iterator[bytes]:
    """Gives the JSON of a `ConvertedArray`, in pieces: as one model, millions of elements would take gigabytes.

    `scaled` has the values that the elements of a block format stand for, and their scales.
    """
    arrays = dict.fromkeys(_LISTS, rounded.ravel()) | ({"values": scaled[0].ravel()} if scaled else {})
    opening = {"dtype": target.name, "shape": rounded.shape}
    closing: dict[str, Any] = {"warnings": warnings, "report": vars(report)} | ({"scales": scaled[1]} if scaled else {})
    if rounded.size <= ELEMENTS_AT_ONCE:
        lists = {name: listed(arrays[name], target) for name, listed in _LISTS.items()}
        yield to_json(opening | lists | closing, inf_nan_mode="strings")
        return
    yield to_json(opening)[:-1]
    for name, listed in _LISTS.items():
        yield b',"%s":[' % name.encode()
        for index, piece in enumerate(pieces(arrays[name])):
            if index:
                yield b","
            yield json_items(listed(piece, target))
        yield b"]"
    yield b"," + to_json(closing, inf_nan_mode="strings")[1:]


_LISTS: dict[str, Callable[[Array, FloatFormat], list[Any]]] = {
    "values": lambda values, _: values.tolist(),
    "bits": lambda values, target: values.view(target.bits_dtype).tolist(),
    "hex": lambda values, target: list(map(target.hex, values.view(target.bits_dtype).tolist())),
}
