"""cast: between float formats, and from and to integers and booleans."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from pydantic import Field

from ...errors import InvalidInput
from ..floats.distances import widen
from ..floats.formats import DTYPE_NAMES, FORMATS, NARROW_FORMATS, Array, DtypeName, FloatFormat
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from .attributes import Attributes
from .base import Op, Rows, Shapes, Slot, each_element
from .recipes.generators import EDGE_LENGTHS, Data, Draw, every_pattern, given, normal
from .recipes.narrow_cast import narrow_cast_recipes
from .recipes.recipe import EVERY_DTYPE, HALVES, Recipe, Suite
from .spaces.narrow import narrow_cast_space
from .spaces.pointwise import cast_space
from .spaces.space import Space


class CastAttributes(Attributes):
    out_dtype: DtypeName = "bfloat16"
    # Unless it is set it is not listed, since a program may pass all that is listed on to its own kernel.
    saturate: bool = Field(False, exclude_if=operator.not_)


class NarrowCastAttributes(CastAttributes):
    out_dtype: DtypeName = "float8_e4m3fn"
    saturate: bool = False


def is_narrow_cast(source: str, attrs: CastAttributes) -> bool:
    """Says whether a cast needs more than a kernel for 16 bits and wider has to know."""
    return attrs.saturate or not NARROW_FORMATS.keys().isdisjoint((source, attrs.out_dtype))


class Cast(Op[CastAttributes]):
    name = "cast"
    summary = "Converts to `out_dtype`, rounding once. To an integer it truncates."
    attributes = CastAttributes
    inputs = (Slot("X", dtypes=("case", *DTYPE_NAMES)),)
    has_gradient = False
    only_moves_data = True

    def case_dtype(self, dtypes: Mapping[str, str], attrs: CastAttributes, stated: str | None) -> str:
        """Gives the narrowest case dtype on either side. Where only a narrow format is a float, that is float32."""
        sides = dtypes["X"], attrs.out_dtype
        otherwise = dtypes["X"] if NARROW_FORMATS.keys().isdisjoint(sides) else "float32"
        dtype = next((name for name in EVERY_DTYPE if name in sides), otherwise)
        if stated not in (None, dtype, *sides):
            raise InvalidInput(
                f"The dtype is {stated}, but this cast is from {dtypes['X']} to {attrs.out_dtype} (out_dtype)."
            )
        return dtype

    def output_dtype(self, attrs: CastAttributes, case_dtype: str) -> str:
        return attrs.out_dtype

    def output_shapes(self, shapes: Shapes, attrs: CastAttributes) -> Shapes:
        return {"Out": shapes["X"]}

    def rows(self, shapes: Shapes, attrs: CastAttributes) -> Rows[CastAttributes]:
        return each_element(shapes, attrs)

    def check_values(self, tensors: Mapping[str, Array], attrs: CastAttributes) -> None:
        target = FORMATS.get(attrs.out_dtype)
        if attrs.saturate and not target:
            raise InvalidInput(f"`saturate` is for a cast to floats, and out_dtype is {attrs.out_dtype}.")
        if target and target.nans == "none" and np.isnan(widen(tensors["X"])).any():
            raise InvalidInput(f"X holds a NaN, for which {target.name} has no right value: libraries differ.")

    def variants(self, shapes: Shapes, attrs: CastAttributes) -> Iterable[Mapping[str, Any]]:
        return []  # Saturation has findings of its own.

    def forward(self, x: Operands, attrs: CastAttributes, slot: str) -> Interval:
        value = widen(x.arrays["X"])  # Not x["X"], which a staged kernel could round on the way.
        if attrs.out_dtype == "bool":
            value = (value != 0).astype(np.float64)
        elif attrs.out_dtype not in FORMATS:
            value, limit = np.trunc(value), 2.0 ** (np.iinfo(attrs.out_dtype).bits - 1)
            value = np.where((value >= -limit) & (value < limit), value, np.nan)
        elif attrs.saturate:
            value = value.clip(-FORMATS[attrs.out_dtype].largest, FORMATS[attrs.out_dtype].largest)
        return Interval(value, value, x.precision)

    def space(self) -> Space:
        return cast_space()

    def recipes(self) -> Iterator[Recipe]:
        for dtype in EVERY_DTYPE:
            yield from _recipes_of(dtype)


class NarrowCast(Cast):
    """It has a name of its own so that the checks of `cast` stay those that any 16-bit kernel can take."""

    name = "narrow_cast"
    summary = "The same as `cast`. Its checks are those into and out of the formats of 8 bits or fewer."
    attributes = NarrowCastAttributes

    def space(self) -> Space:
        return narrow_cast_space()

    def recipes(self) -> Iterator[Recipe]:
        return narrow_cast_recipes()


def _recipes_of(dtype: str) -> Iterator[Recipe]:
    def cast(name: str, description: str, x: Data, to: str = dtype, suite: Suite = "standard") -> Recipe:
        return Recipe(name, description, {"X": x}, {"out_dtype": to}, suite, dtypes=(dtype,))

    wide = "float32" if dtype in HALVES else "float64"
    known = given([1, 0.5, 0.33333, 0, -0.0, 65536, -1, 3.14, 65505, 2.0**-127]).stored_as(wide)
    yield cast("basic", "Ordinary values: rounding to nearest.", normal((33, 31)).stored_as(wide), suite="smoke")
    yield cast("known_values", "Values whose bits are well known, such as 0.33333, -0 and 65536.", known)
    yield cast("non_finite", "Infinity stays infinite and every NaN a NaN.", _non_finite(wide))
    yield cast("identity", "Every pattern survives a copy to the device and back.", every_pattern())
    yield cast("widen", "Every pattern widens exactly, subnormals, infinities and NaNs too.", every_pattern(), wide)
    yield cast("ties", "Every pattern with each telling low half: ties, carries, overflow, NaN.", _around_ties(wide))
    yield cast("strided", "A transposed input.", normal((17, 33)).stored_as(wide).strided())
    for length in EDGE_LENGTHS:
        yield cast(f"length_{length}", "Elements past the last whole vector.", normal((length,)).stored_as(wide))
    if dtype in HALVES:
        yield cast("from_float64", "Values a hair from a tie, which float32 on the way loses.", _around_ties("float64"))
        yield cast("to_float64", "Every pattern widens exactly to float64.", every_pattern(), "float64")
    if dtype == "bfloat16":
        yield cast("to_float16", "Every pattern into float16's narrower range.", every_pattern(), "float16")
        yield cast("from_float16", "Every float16 pattern.", given(_float16_patterns()).stored_as("float16"))
    for integer in ("int32", "int64"):
        yield cast(f"from_{integer}", "Integers at and beside ties, such as 259, round once.", _integer_ties(integer))
        yield cast(f"to_{integer}", "Every pattern that the integer can hold is truncated.", every_pattern(), integer)
    yield cast("from_bool", "True becomes 1, and false 0.", given([True, False, True]).stored_as("bool"))
    yield cast("to_bool", "Everything but the two zeros is true.", every_pattern(), "bool")
    large = normal((1024, 4099)).stored_as(wide)
    yield cast("large", "Four million elements: more than one pass of a grid.", large, suite="full")


def _float16_patterns() -> Array:
    return np.arange(2**16, dtype=np.uint16).view(np.float16)


def _non_finite(source: str) -> Data:
    source_format = FORMATS[source]
    infinity = np.array([math.inf], source_format.dtype).view(source_format.bits_dtype)
    # The smallest payload lies in the bits that a plain shift drops, and the largest carries into the sign.
    positive = infinity + np.array(
        [0, 1, 2 ** (source_format.precision - 2), 2 ** (source_format.precision - 1) - 1], infinity.dtype
    )
    sign = np.array([-0.0], source_format.dtype).view(source_format.bits_dtype)
    return given(np.concatenate([positive, positive | sign]).view(source_format.dtype)).stored_as(source)


def _around_ties(source: str) -> Data:
    """Gives each pattern, and wider values just above it, just under, at and over the tie, and just under the next."""
    wide = FORMATS[source]

    def make(draw: Draw) -> Array:
        with np.errstate(all="ignore"):
            value = every_pattern().make(Draw("ties", (2**16,), draw.format)).astype(np.float64)
            step = np.copysign(draw.format.spacing(value), value)
            at, tie, following = ((value + part * step).astype(wide.dtype) for part in (0, 0.5, 1))
            zero, away = np.zeros_like(at), np.copysign(math.inf, at).astype(wide.dtype)
            beside = [np.nextafter(at, away), np.nextafter(tie, zero), np.nextafter(tie, away)]
            return _with_nan_payloads(np.stack([at, tie, *beside, np.nextafter(following, zero)], axis=1), wide)

    return Data((2**16, 6), make, source)


def _with_nan_payloads(values: Array, wide: FloatFormat) -> Array:
    """Gives the values with chosen bits in their NaNs.

    Arithmetic leaves a NaN's bits to the machine, and an input must be the same everywhere.
    """
    is_nan = np.isnan(values)
    patterns = _non_finite(wide.name).make(Draw("", (), wide))
    values[is_nan] = np.resize(patterns[np.isnan(patterns)], np.count_nonzero(is_nan))
    return values


def _integer_ties(source: str) -> Data:
    bits = np.iinfo(source).bits

    def make(draw: Draw) -> Array:
        precision = draw.format.precision
        ties = [(2**precision + odd) << shift for shift in range(bits - 1 - precision) for odd in (1, 3)]
        beside = [sign * (tie + offset) for tie in ties for offset in (-1, 0, 1) for sign in (1, -1)]
        return np.resize(np.array([0, -1, 259, 2 ** (bits - 1) - 1, -(2 ** (bits - 1)), *beside], source), draw.shape)

    return Data((12 * bits,), make, source)


OPS = [Cast(), NarrowCast()]
