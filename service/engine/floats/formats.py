"""Float formats as data, and the names of dtypes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, get_args

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

Array = NDArray[Any]


@dataclass(frozen=True)
class FloatFormat:
    """An IEEE-style binary format with subnormals, infinities and NaNs."""

    name: str
    dtype: np.dtype[Any]
    precision: int
    """Significand bits, the hidden one included."""
    max_exponent: int

    @cached_property
    def bits_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.dtype.itemsize}")

    @cached_property
    def unit_roundoff(self) -> float:
        """The largest relative error of rounding a normal number to nearest."""
        return 2.0**-self.precision

    @cached_property
    def largest(self) -> float:
        return (2 - 2 * self.unit_roundoff) * 2.0**self.max_exponent

    @cached_property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.max_exponent)

    @cached_property
    def smallest_subnormal(self) -> float:
        return self.smallest_normal * 2 * self.unit_roundoff

    def spacing(self, values: Array) -> Array:
        """One unit in the last place at each finite float64 value."""
        exponent_field = np.uint64(0x7FF << 52)
        binade = (np.asarray(values).view(np.uint64) & exponent_field).view(np.float64)
        spacing: Array = np.clip(binade, self.smallest_normal, 2.0**self.max_exponent) * (2 * self.unit_roundoff)
        return spacing

    def hex(self, bits: int) -> str:
        return f"0x{bits:0{2 * self.dtype.itemsize}x}"


BFLOAT16 = FloatFormat("bfloat16", np.dtype(ml_dtypes.bfloat16), precision=8, max_exponent=127)
FLOAT16 = FloatFormat("float16", np.dtype(np.float16), precision=11, max_exponent=15)
FLOAT32 = FloatFormat("float32", np.dtype(np.float32), precision=24, max_exponent=127)
FLOAT64 = FloatFormat("float64", np.dtype(np.float64), precision=53, max_exponent=1023)

FORMATS = {each.name: each for each in (BFLOAT16, FLOAT16, FLOAT32, FLOAT64)}
_FORMATS_BY_DTYPE = {each.dtype: each for each in FORMATS.values()}
_ALIASES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32", "fp64": "float64"}


def canonical_name(name: object) -> object:
    """Reads `BF16` as `bfloat16`, and so on. What is no string is left for the validator to refuse."""
    return _ALIASES.get(name.lower(), name.lower()) if isinstance(name, str) else name


FloatName = Annotated[Literal["bfloat16", "float16", "float32", "float64"], BeforeValidator(canonical_name)]
CaseDtype = Annotated[Literal["bfloat16", "float16", "float32"], BeforeValidator(canonical_name)]
DtypeName = Annotated[
    Literal["bfloat16", "float16", "float32", "float64", "int32", "int64", "bool"], BeforeValidator(canonical_name)
]
CASE_DTYPES: tuple[str, ...] = get_args(get_args(CaseDtype)[0])
DTYPE_NAMES: tuple[str, ...] = get_args(get_args(DtypeName)[0])


def numpy_dtype(name: str) -> np.dtype[Any]:
    return FORMATS[name].dtype if name in FORMATS else np.dtype(name)


def format_of(array: Array) -> FloatFormat | None:
    """The array's float format, or None for integers and booleans."""
    return _FORMATS_BY_DTYPE.get(array.dtype)
