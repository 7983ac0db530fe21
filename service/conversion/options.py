"""What a caller may choose. Over HTTP these are the query parameters."""

import re
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field, WithJsonSchema

from ..engine.floats.encoding import Rounding
from ..engine.floats.formats import FloatName, canonical_name
from ..engine.tensors.lazy import Shape
from ..models import RequestModel

Format = Literal["json", "text", "npy", "npz", "safetensors", "raw"]
OutputFormat = Literal[Format, "report"]
InputDtype = Annotated[
    Literal[
        "bfloat16", "float16", "float32", "float64",
        "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    ],
    BeforeValidator(canonical_name),
]  # fmt: skip

TEXT_FORMATS = ("json", "text")
_SUFFIXES: dict[str, OutputFormat] = {".csv": "text", ".txt": "text", ".bin": "raw"}
_SUFFIXES |= {f".{name}": name for name in get_args(OutputFormat)}

WARNINGS_HEADER = "Bf16check-Warnings"
"""Carries the warnings as a JSON list, since a binary response has no place for them."""


def format_of_suffix(path: Path) -> OutputFormat | None:
    """Gives the output format that a file's name stands for, if any."""
    return _SUFFIXES.get(path.suffix.lower())


def _parse_shape(text: object) -> object:
    if not isinstance(text, str):
        return text
    lengths = text.strip("()[] ").rstrip(",")
    if not re.fullmatch(r"([0-9]{1,18}( *[,x] *[0-9]{1,18})*)?", lengths):
        raise ValueError("a shape is whole numbers with commas between them, such as 2,3")
    return tuple(map(int, re.findall(r"[0-9]+", lengths)))


ShapeText = Annotated[
    Shape, BeforeValidator(_parse_shape), WithJsonSchema({"type": "string", "pattern": "^([0-9]+(,[0-9]+)*)?$"})
]


class Options(RequestModel):
    to: FloatName = Field("bfloat16", description="The dtype to round to.")
    source_dtype: InputDtype | None = Field(
        None,
        alias="from",
        description="The source dtype, where the input does not say: "
        "by default bfloat16 for bits and float64 for decimal text. `raw` needs it.",
    )
    rounding: Rounding = Field("nearest_even", description="Where a value between two neighbours goes.")
    seed: int = Field(0, ge=0, lt=2**64, description="For `stochastic` rounding: the same seed gives the same bits.")
    format: Format | None = Field(
        None, description="The input's format. By default it is told by the signature, the Content-Type or the text."
    )
    output: OutputFormat | None = Field(
        None, description="The output's format. By default that of a binary input, and `json` for the rest."
    )
    shape: ShapeText | None = Field(None, description="Another shape for the same elements, such as `2,3`.")
