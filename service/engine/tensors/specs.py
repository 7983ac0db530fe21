"""How tensors are named and described: slots, shapes and dtypes."""

import math
from collections.abc import Mapping
from typing import Any

from ...errors import InvalidInput, quote
from ...models import ResponseModel
from ..floats.formats import DTYPE_NAMES, Array, numpy_dtype
from ..names import Direction as Direction

Shape = tuple[int, ...]

GRAD = "@GRAD"
MAX_RANK = 16


class TensorSpec(ResponseModel, frozen=True):
    dtype: str
    shape: Shape
    optional: bool = False

    @classmethod
    def of(cls, name: str, array: Array) -> "TensorSpec":
        if array.dtype.name not in DTYPE_NAMES:
            advice = " An .npz does not tell narrow floats apart: send safetensors." if array.itemsize == 1 else ""
            known = ", ".join(DTYPE_NAMES)
            raise InvalidInput(f"{quote(name)} is {array.dtype.name}. A tensor is one of {known}.{advice}")
        return cls(dtype=array.dtype.name, shape=array.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * numpy_dtype(self.dtype).itemsize


def list_slot(tensors: Mapping[str, Any], name: str) -> list[str]:
    """The members of a list slot, in order: `X.0`, `X.1`, ..."""
    members: list[str] = []
    while (member := f"{name}.{len(members)}") in tensors:
        members.append(member)
    return members
