"""What a caller may choose. Over HTTP these are the query parameters."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from ..engine.floats.encoding import Rounding
from ..engine.floats.formats import E2M1, E4M3FN, FORMATS, FloatFormat, FloatNames, canonical_name
from ..engine.floats.scaling import SCALINGS, Quantiser, ScaleRule, ScalingName
from ..engine.tensors.lazy import Shape
from ..errors import InvalidInput
from ..models import RequestModel
from ..settings import split_commas

Format = Literal["json", "text", "npy", "npz", "safetensors", "raw"]
OutputFormat = Literal[Format, "tsv", "report"]
BlockFormatName = Literal["fp8_tensor", "fp8_row", "fp8_block", "mxfp8", "mxfp4", "nvfp4"]
Target = Annotated[Literal[FloatNames, BlockFormatName], BeforeValidator(canonical_name)]
InputDtype = Annotated[
    Literal[FloatNames, "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
    BeforeValidator(canonical_name),
]

BLOCK_FORMATS: dict[str, tuple[FloatFormat, ScalingName]] = {
    "fp8_tensor": (E4M3FN, "tensor"),
    "fp8_row": (E4M3FN, "row"),
    "fp8_block": (E4M3FN, "block"),
    "mxfp8": (E4M3FN, "mx"),
    "mxfp4": (E2M1, "mx"),
    "nvfp4": (E2M1, "nvfp4"),
}
"""By name, the format of the elements and how they are scaled."""
TEXT_FORMATS = ("json", "text", "tsv")
_SUFFIXES: dict[str, OutputFormat] = {".csv": "text", ".txt": "text", ".bin": "raw"}
_SUFFIXES |= {f".{name}": name for name in get_args(OutputFormat)}
_FOREIGN_SUFFIXES = (
    ".pt .pth .ckpt .pkl .pickle .pdparams .gguf .onnx .h5 .hdf5 .keras .mat .parquet .arrow .feather "
    ".xls .xlsx .ods .xml .yaml .yml .html .jsonl .zip .gz .xz .zst .bz2 .tar"
)

WARNINGS_HEADER = "Bf16check-Warnings"
"""Carries the warnings as a JSON list, since a binary response has no place for them."""


def format_of_suffix(path: Path) -> OutputFormat | None:
    """Gives the output format that a file's name stands for, if any. Refuses a name that stands for another."""
    if path.suffix.lower() in _FOREIGN_SUFFIXES.split():
        raise InvalidInput(
            f"{path.suffix} files are not written. Name one that ends in .safetensors, .npy, .npz, .json, .csv, "
            ".tsv or .bin, or state the output format."
        )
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


def _joined(globs: object) -> object:
    return (
        ",".join(globs) if isinstance(globs, list | tuple) and all(isinstance(each, str) for each in globs) else globs
    )


Globs = Annotated[str, Field(max_length=4000), BeforeValidator(_joined)]


class Options(RequestModel):
    to: Target = Field("bfloat16", description="The dtype to round to, or a block format: elements with scales.")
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
    saturate: bool | None = Field(
        None,
        description="Whether overflow and infinity give the largest value. By default they give infinity, or else NaN. "
        "Block formats, and those of 4 and 6 bits, always saturate.",
    )
    scale_rule: ScaleRule | None = Field(None, description="For `mxfp8` and `mxfp4`. By default `floor`.")
    keep: Globs | None = Field(None, description="Globs, with commas between, of tensors to leave as they are.")

    @model_validator(mode="after")
    def _fit_the_target(self) -> Self:
        if self.scale_rule and not self.to.startswith("mx"):
            raise ValueError(f"scale_rule is for mxfp8 and mxfp4, and the target is {self.to}")
        if self.saturate is False and (self.to in BLOCK_FORMATS or FORMATS[self.to].nans == "none"):
            raise ValueError(f"{self.to} always saturates. Leave saturate out")
        return self

    @property
    def kept_globs(self) -> list[str]:
        return split_commas(self.keep or "")

    @property
    def quantiser(self) -> Quantiser | None:
        """Gives None unless the target is a block format."""
        if self.to not in BLOCK_FORMATS:
            return None
        elements, scaling = BLOCK_FORMATS[self.to]
        return Quantiser(elements, SCALINGS[scaling], self.scale_rule or "floor")
