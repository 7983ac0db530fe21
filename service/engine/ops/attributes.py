"""The types that ops' attribute models are made of."""

from typing import Annotated, Any, get_args, get_origin

from pydantic import BeforeValidator, Field

from ...models import RequestModel
from ..floats.formats import FLOAT32

_LARGEST_INTEGER = 2**31 - 1


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("true and false are no numbers")
    return value


NotBoolean = BeforeValidator(_no_boolean)
Integer = Annotated[int, Field(ge=-_LARGEST_INTEGER, le=_LARGEST_INTEGER), NotBoolean]
Size = Annotated[int, Field(ge=0, le=_LARGEST_INTEGER), NotBoolean]
Count = Annotated[int, Field(ge=1, le=_LARGEST_INTEGER), NotBoolean]
Real = Annotated[float, Field(ge=-FLOAT32.largest, le=FLOAT32.largest, allow_inf_nan=False), NotBoolean]
Pair = Annotated[list[Count], Field(min_length=2, max_length=2)]


class Attributes(RequestModel):
    """Base of every op's attributes, and the model of an op that has none."""


def holds_list(annotation: Any) -> bool:
    return get_origin(annotation) is list or any(map(holds_list, get_args(annotation)))
