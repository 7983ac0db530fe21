"""Generators of inputs.

A name and a seed give the same bytes on every machine and NumPy version. So values come from PCG64's raw bits, which
NumPy promises to keep, through exactly rounded arithmetic alone: no `Generator` method and no library function.
"""

import copy
import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...floats.formats import FORMATS, Array, FloatFormat, numpy_dtype
from ...floats.rounding import round_nearest_even
from ...tensors.specs import Shape


class Draw:
    """What a generator has to hand: the shape to fill, the case's format, and random numbers."""

    def __init__(self, key: str, shape: Shape, case_format: FloatFormat, dtype: str | None = None) -> None:
        self.shape, self.format = shape, case_format
        self.dtype = dtype or case_format.name
        """That of the tensor, which may differ from the case's."""
        self._bits = np.random.PCG64(int.from_bytes(hashlib.sha256(key.encode()).digest()))

    def of(self, shape: Shape) -> "Draw":
        """Gives a draw of another shape, which goes on with the same random numbers."""
        other = copy.copy(self)
        other.shape = shape
        return other

    def uniform(self, low: float = 0, high: float = 1) -> Array:
        fraction = (self._bits.random_raw(math.prod(self.shape)) >> 11) * 2.0**-53
        return np.asarray(low + (high - low) * fraction).reshape(self.shape)

    def integers(self, low: int, high: int) -> Array:
        """Gives integers from `low` to `high`, both included."""
        return np.asarray(low + np.floor(self.uniform(0, high - low + 1)))

    def normal(self, deviation: float = 1) -> Array:
        """Gives bell-shaped values. Each is the sum of three uniform ones, so they end at three deviations."""
        return np.asarray((self.uniform(-1, 1) + self.uniform(-1, 1) + self.uniform(-1, 1)) * deviation)

    def signs(self) -> Array:
        return np.asarray(2 * self.integers(0, 1) - 1)

    def magnitudes(self, low: int, high: int) -> Array:
        """Gives positive values whose binary exponents are spread evenly from `low` to `high`."""
        return np.asarray(np.ldexp(self.uniform(1, 2), self.integers(low, high).astype(np.int32)))

    def row_numbers(self) -> Array:
        """Gives the number of each vector along the last axis."""
        return np.arange(math.prod(self.shape[:-1])).reshape((*self.shape[:-1], 1))


@dataclass(frozen=True)
class Data:
    """One input of a named case."""

    shape: Shape
    make: Callable[[Draw], Array]
    """Gives values, to be rounded to the dtype, or an array that has the dtype already."""
    dtype: str | None = None
    """By default the slot's own."""
    is_transposed: bool = False
    """Its memory runs in Fortran order, for backends that take strides."""

    def stored_as(self, dtype: str) -> "Data":
        return replace(self, dtype=dtype)

    def strided(self) -> "Data":
        return replace(self, is_transposed=True)

    def changed(self, change: Callable[[Array, Draw], Array]) -> "Data":
        return replace(self, make=lambda draw: change(self.make(draw), draw))

    def with_values(self, values: Sequence[float], every: int) -> "Data":
        """Gives the same data with these values, in turn, at every so many elements."""

        def sprinkle(array: Array, _: Draw) -> Array:
            array.flat[every - 1 :: every] = values
            return array

        return self.changed(sprinkle)

    def with_last(self, value: float, axis: int = -1) -> "Data":
        def put(array: Array, _: Draw) -> Array:
            np.moveaxis(array, axis, 0)[-1] = value
            return array

        return self.changed(put)

    def generate(self, key: str, shape: Shape, dtype: str, case_dtype: str) -> Array:
        values = np.asarray(self.make(Draw(key, shape, FORMATS[case_dtype], dtype))).reshape(shape)
        if values.dtype != numpy_dtype(dtype):
            values = round_nearest_even(values, FORMATS[dtype]) if dtype in FORMATS else values.astype(dtype)
        return np.asarray(values, order="F" if self.is_transposed else "C")


NON_FINITE = (math.nan, math.inf, -math.inf)


# These two are partials, not lambdas, because a caller's own case takes them to a worker.
def uniform(shape: Shape, low: float = 0, high: float = 1) -> Data:
    return Data(shape, partial(Draw.uniform, low=low, high=high))


def integers(shape: Shape, low: int = -8, high: int = 8) -> Data:
    """Gives integers from `low` to `high`, both included.

    Small integers make every float32 partial sum exact, in any order, so that only the last rounding is left.
    """
    return Data(shape, partial(Draw.integers, low=low, high=high))


def normal(shape: Shape, deviation: float = 1, mean: float = 0) -> Data:
    return Data(shape, lambda draw: mean + draw.normal(deviation))


def magnitudes(shape: Shape, low: int, high: int, signed: bool = True) -> Data:
    return Data(shape, lambda draw: draw.magnitudes(low, high) * (draw.signs() if signed else 1))


def subnormals(shape: Shape) -> Data:
    """Gives values of both signs, up to twice the smallest normal value."""
    return Data(shape, lambda draw: draw.uniform(-2, 2) * draw.format.smallest_normal)


def constant(shape: Shape, value: float) -> Data:
    return uniform(shape, value, value)


def given(values: Sequence[object] | Array) -> Data:
    return Data(np.shape(values), lambda _: np.array(values))  # type: ignore[arg-type]


def cancelling(shape: Shape, axis: int = -1) -> Data:
    """Gives integers whose first half cancels the second, but for a small rest that a rounded partial sum loses."""

    def make(draw: Draw) -> Array:
        large = np.moveaxis(draw.integers(64, 120), axis, 0)
        half = len(large) // 2
        large[half : 2 * half], large[2 * half :] = -large[:half], 0
        return np.moveaxis(large, 0, axis) + draw.integers(-3, 3)

    return Data(shape, make)


def every_pattern(shape: Shape = (2**16,)) -> Data:
    """Gives all 65,536 values of a 16-bit dtype. In float32, bfloat16's with random low halves on the finite ones."""

    def make(draw: Draw) -> Array:
        patterns = np.arange(2**16, dtype=draw.format.bits_dtype).reshape(draw.shape)
        if patterns.itemsize == 4:
            is_ordinary = (patterns & 0x7F80 != 0x7F80) & (patterns & 0x7FFF != 0)
            patterns = patterns << 16 | np.where(is_ordinary, draw.integers(0, 0xFFFF), 0).astype(np.uint32)
        return patterns.view(draw.format.dtype)

    return Data(shape, make)


def special_values(repeat_each: int = 1, repeat_all: int = 1) -> Data:
    """Gives twelve values: both zeros, infinities and extremes, NaN, and ordinary ones to meet them."""

    def make(draw: Draw) -> Array:
        largest, least = draw.format.largest, draw.format.smallest_subnormal
        values = [*NON_FINITE, 0.0, -0.0, largest, -largest, least, -least, 1, -1.5, 3]
        return np.tile(np.repeat(values, repeat_each), repeat_all)

    return Data((12 * repeat_each * repeat_all,), make)


def stalling(shape: Shape, axis: int = 0, run: int = 16) -> Data:
    """Gives runs of a 1 and then terms below half a step of it, which even a short sum in the case's dtype loses."""

    def make(draw: Draw) -> Array:
        values = draw.uniform(0.85, 0.95) * draw.format.unit_roundoff
        np.moveaxis(values, axis, 0)[::run] = 1
        return values

    return Data(shape, make)


EDGE_LENGTHS = (1, 7, 9, 15, 17, 31, 33, 63, 65, 127, 129)
"""One, and either side of each usual vector and tile width. Several are prime."""
