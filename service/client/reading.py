"""Reads the responses of a server that may be later than this client.

The models keep their closed lists, for the server and for its OpenAPI schema. Here a value that is not on a list is
kept as the string that it is, so whoever reads a status must ask whether it is `passed`, and not whether it is bad.
"""

from contextlib import suppress
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json

Model = TypeVar("Model", bound=BaseModel)


def read_response(model: type[Model], body: bytes) -> Model:
    """Takes JSON and gives the model. Raises a ValueError if a field is missing or of another type."""
    try:
        return model.model_validate_json(body)
    except ValidationError:
        return read_parsed(model, from_json(body))


def read_parsed(model: type[Model], parsed: object) -> Model:
    """Like `read_response`, for JSON that has been parsed."""
    return cast(Model, _read(model, parsed))


def _read(annotation: Any, value: Any) -> Any:
    """Validates a value. If it is refused, reads it part by part, and if that fails too, raises the refusal."""
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError:
        with suppress(ValueError):
            return _read_parts(annotation, value)
        raise


def _read_parts(annotation: Any, value: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal and isinstance(value, str):
        return value
    if origin is Annotated:  # Patterns and ranges limit what a caller may ask, and not what a server may say.
        return _read(arguments[0], value)
    if origin is list and isinstance(value, list):
        return [_read(arguments[0], item) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: _read(arguments[1], item) for key, item in value.items()}
    if origin in (Union, UnionType):
        return _read_union(arguments, value)
    if _is_model(annotation) and isinstance(value, dict):
        return _read_fields(annotation, value)
    raise ValueError(f"This is no {annotation}.")


def _read_fields(model: type[BaseModel], values: dict[str, Any]) -> BaseModel:
    fields = {}
    for name, field in model.model_fields.items():
        key = field.alias or name
        if key in values:
            fields[name] = _read(field.annotation, values[key])
        elif field.is_required():
            raise ValueError(f"The field {key} is missing.")
    return model.model_construct(**fields)


def _read_union(members: tuple[Any, ...], value: Any) -> Any:
    """Gives the value as the member that it fits best."""
    for member in sorted(members, key=lambda member: _misfits(member, value)):
        with suppress(ValueError):
            return _read(member, value)
    raise ValueError("No member of the union fits.")


def _misfits(annotation: Any, value: Any) -> int:
    """Counts what validation has against a value, other than names that are not on a list."""
    try:
        _adapter(annotation).validate_python(value)
    except ValidationError as refusal:
        return sum(error["type"] != "literal_error" for error in refusal.errors())
    return 0


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)
