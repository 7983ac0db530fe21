"""Float formats as data, and the names of dtypes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, get_args

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from ..names import CaseDtype as CaseDtype
from ..names import ElementNames as ElementNames
from ..names import FloatNames as FloatNames
from ..names import canonical_name as canonical_name

Array = NDArray[Any]
NanPatterns = Literal["top_exponent", "all_ones", "negative_zero", "none"]


@dataclass(frozen=True)
class FloatFormat:
    """A binary float format: a sign, an exponent and a fraction. The defaults are those of IEEE 754.

    A pattern's *code* is its bits without the sign. Codes count up through the finite magnitudes. Infinity, if there is
    one, comes next, and any codes that are left are NaN.
    """

    name: str
    dtype: np.dtype[Any]
    """Holds one value. Where NumPy has no type for the format, an unsigned integer type holds its bit pattern."""
    exponent_bits: int
    precision: int
    """Significand bits, the hidden one included."""
    bias: int
    has_infinity: bool = True
    nans: NanPatterns = "top_exponent"
    """NaN lies at the top exponent with any fraction but 0, at the last code alone, in -0's place, or nowhere."""
    is_signed: bool = True
    has_subnormals: bool = True
    """Without them the lowest exponent is an ordinary one, so the format has no zero either."""

    @cached_property
    def fraction_bits(self) -> int:
        return self.precision - 1

    @cached_property
    def code_bits(self) -> int:
        return self.exponent_bits + self.fraction_bits

    @cached_property
    def bits(self) -> int:
        return self.code_bits + 1 if self.is_signed else self.code_bits

    @cached_property
    def is_narrow(self) -> bool:
        return self.bits <= 8

    @cached_property
    def bits_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.dtype.itemsize}")

    @cached_property
    def has_negative_zero(self) -> bool:
        return self.is_signed and self.has_subnormals and self.nans != "negative_zero"

    @cached_property
    def is_ieee_dtype(self) -> bool:
        """Whether the format follows IEEE 754 and has a NumPy type, whose casts can then do the rounding."""
        is_ieee = self.has_infinity and self.nans == "top_exponent" and self.has_negative_zero
        return is_ieee and self.bias == self.max_exponent and self.dtype.kind != "u"

    @cached_property
    def largest_code(self) -> int:
        """The code of the largest finite value."""
        reserved = {"top_exponent": (1 << self.fraction_bits) - 1, "all_ones": 1}.get(self.nans, 0)
        if self.has_infinity:
            reserved += 1
        return (1 << self.code_bits) - 1 - reserved

    @cached_property
    def nan_pattern(self) -> int | None:
        """The bits of one NaN, or None where the format has none."""
        if self.nans == "none":
            return None
        return 1 << self.code_bits if self.nans == "negative_zero" else (1 << self.code_bits) - 1

    @cached_property
    def min_exponent(self) -> int:
        """The exponent of the smallest normal value."""
        return 1 - self.bias if self.has_subnormals else -self.bias

    @cached_property
    def max_exponent(self) -> int:
        """The exponent of the largest finite value."""
        return (self.largest_code >> self.fraction_bits) - self.bias

    @cached_property
    def unit_roundoff(self) -> float:
        """The largest relative error of rounding a normal number to nearest."""
        return 2.0**-self.precision

    @cached_property
    def largest(self) -> float:
        return float(self.decode(np.array(self.largest_code)))

    @cached_property
    def smallest_normal(self) -> float:
        return 2.0**self.min_exponent

    @cached_property
    def smallest_subnormal(self) -> float:
        """The smallest positive value, which is a normal one in a format without subnormals."""
        return self.smallest_normal * 2 * self.unit_roundoff if self.has_subnormals else self.smallest_normal

    @cached_property
    def overflow(self) -> float:
        """What a positive value that is too large rounds to: infinity, or else NaN, or else the largest value."""
        if self.has_infinity:
            return math.inf
        return self.largest if self.nans == "none" else math.nan

    def spacing(self, values: Array) -> Array:
        """Takes finite float64 values, and gives one unit in the last place of this format at each."""
        exponent_field = np.uint64(0x7FF << 52)
        binade = (np.asarray(values).view(np.uint64) & exponent_field).view(np.float64)
        spacing: Array = binade.clip(self.smallest_normal, 2.0**self.max_exponent)
        spacing *= 2 * self.unit_roundoff
        return spacing

    @np.errstate(over="ignore", under="ignore")
    def decode(self, patterns: Array) -> Array:
        """Takes bit patterns as integers, and gives their values as float64."""
        patterns = np.asarray(patterns, np.uint64)
        codes = patterns & ((1 << self.code_bits) - 1)
        exponent = (codes >> self.fraction_bits).astype(np.int32) - self.bias
        fraction = codes & ((1 << self.fraction_bits) - 1)
        significand = np.where(exponent < self.min_exponent, fraction, fraction | 1 << self.fraction_bits)
        values = np.ldexp(significand.astype(np.float64), np.maximum(exponent, self.min_exponent) - self.fraction_bits)
        values = np.where(codes > self.largest_code, np.nan, values)
        if self.has_infinity:
            values = np.where(codes == self.largest_code + 1, np.inf, values)
        if self.nans == "negative_zero":
            values = np.where(patterns == self.nan_pattern, np.nan, values)
        return np.where(patterns == codes, values, -values)

    def hex(self, bits: int) -> str:
        return f"0x{bits:0{2 * self.dtype.itemsize}x}"


BFLOAT16 = FloatFormat("bfloat16", np.dtype(ml_dtypes.bfloat16), exponent_bits=8, precision=8, bias=127)
FLOAT16 = FloatFormat("float16", np.dtype(np.float16), exponent_bits=5, precision=11, bias=15)
FLOAT32 = FloatFormat("float32", np.dtype(np.float32), exponent_bits=8, precision=24, bias=127)
FLOAT64 = FloatFormat("float64", np.dtype(np.float64), exponent_bits=11, precision=53, bias=1023)


def _finite(name: str, exponent_bits: int, precision: int, bias: int, nans: NanPatterns) -> FloatFormat:
    return FloatFormat(name, np.dtype(name), exponent_bits, precision, bias, has_infinity=False, nans=nans)


E4M3FN = _finite("float8_e4m3fn", 4, 4, 7, "all_ones")
E4M3FNUZ = _finite("float8_e4m3fnuz", 4, 4, 8, "negative_zero")
E5M2 = FloatFormat("float8_e5m2", np.dtype(ml_dtypes.float8_e5m2), exponent_bits=5, precision=3, bias=15)
E5M2FNUZ = _finite("float8_e5m2fnuz", 5, 3, 16, "negative_zero")
E8M0 = replace(_finite("float8_e8m0fnu", 8, 1, 127, "all_ones"), is_signed=False, has_subnormals=False)
E2M3 = _finite("float6_e2m3fn", 2, 4, 1, "none")
E3M2 = _finite("float6_e3m2fn", 3, 3, 3, "none")
E2M1 = _finite("float4_e2m1fn", 2, 2, 1, "none")

WIDE_FORMATS = {each.name: each for each in (BFLOAT16, FLOAT16, FLOAT32, FLOAT64)}
NARROW_FORMATS = {each.name: each for each in (E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ, E8M0, E2M3, E3M2, E2M1)}
"""Those of 8 bits or fewer. In an array, each element has a byte to itself."""
FORMATS = WIDE_FORMATS | NARROW_FORMATS
_FORMATS_BY_DTYPE = {each.dtype: each for each in FORMATS.values()}

FloatName = Annotated[FloatNames, BeforeValidator(canonical_name)]
DtypeName = Annotated[Literal[FloatNames, "int32", "int64", "bool"], BeforeValidator(canonical_name)]
ELEMENT_DTYPES: tuple[str, ...] = get_args(ElementNames)
CASE_DTYPES: tuple[str, ...] = get_args(get_args(CaseDtype)[0])
DTYPE_NAMES: tuple[str, ...] = get_args(get_args(DtypeName)[0])


def numpy_dtype(name: str) -> np.dtype[Any]:
    return FORMATS[name].dtype if name in FORMATS else np.dtype(name)


def format_of(array: Array) -> FloatFormat | None:
    """The array's float format, or None for integers and booleans."""
    return _FORMATS_BY_DTYPE.get(array.dtype)
