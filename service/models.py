"""Base types of everything that travels as JSON."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, ValidationError, WithJsonSchema

from .errors import InvalidInput, explain

Number = Annotated[
    float,
    WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "string", "enum": ["NaN", "Infinity", "-Infinity"]}]}),
]
"""A float that may be non-finite, which strict JSON has to carry as a string."""


class ResponseModel(BaseModel):
    """Data that the service gives. Unknown fields are ignored, and `client/reading.py` accepts unknown values too."""

    model_config = ConfigDict(ser_json_inf_nan="strings")


class RequestModel(BaseModel):
    """Data that the caller gives. Unknown fields are refused: a typo must not change a verdict."""

    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")

    @classmethod
    def parse(cls, values: object, kind: str) -> Self:
        """Gives the validated model, or raises InvalidInput. `kind` is the word for a field, such as "attribute"."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            names = [field.alias or name for name, field in cls.model_fields.items()]
            raise InvalidInput(explain(error, kind, names)) from None
