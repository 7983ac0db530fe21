"""Rounding to a float format: once, whatever the source type."""

from functools import cached_property

import numpy as np

from .encoding import Rounding, encode, exact_magnitude
from .formats import BFLOAT16, FLOAT16, FLOAT32, Array, FloatFormat, format_of
from .lookup import has_table, look_up

CACHED_ELEMENTS = 2**15
"""NumPy passes over this many elements stay in a core's own cache."""

# More, as this path has no temporaries, and in a server each NumPy call waits for the interpreter's lock again.
_HALVED_ELEMENTS = 2**20
_WORTH_TWO_STEPS = 2**11
_RARE = 32


def round_nearest_even(values: Array, target: FloatFormat) -> Array:
    """Takes numbers of any dtype, and gives the nearest values in `target.dtype`. A tie goes to the even one.

    Overflow gives `target.overflow`. A zero keeps its sign where the format has both, and a NaN stays a NaN.
    """
    if target.is_narrow or not target.is_ieee_dtype:
        return encode(values, target, "nearest_even")
    with np.errstate(all="ignore"):
        array = np.asarray(values)
        is_long = array.size >= _WORTH_TWO_STEPS and array.flags.c_contiguous
        if is_long and target is BFLOAT16 and array.dtype == np.float64:
            return _by_way_of_float32(array.reshape(-1)).reshape(array.shape)
        if is_long and target is FLOAT16 and array.dtype == np.float64:
            array = _with_float16_subnormals(array)
        return array.astype(target.dtype)


def _with_float16_subnormals(values: Array) -> Array:
    """Takes float64 values, and gives them with those below float16's normal range rounded to its subnormals.

    NumPy's cast signals an underflow for each that it has to round, which takes thirty times as long as the cast.
    """
    is_tiny = np.abs(values) < FLOAT16.smallest_normal
    if _RARE * np.count_nonzero(is_tiny) < values.size:
        return values
    steps = np.rint(values / FLOAT16.smallest_subnormal)
    return np.where(is_tiny, steps * FLOAT16.smallest_subnormal, values)


def _by_way_of_float32(values: Array) -> Array:
    """Takes flat float64 values, and gives them in bfloat16, four times as fast as the cast does.

    Every bfloat16 tie is a float32, so rounding twice can err only where the first step moves a value onto a tie.
    """
    rounded = np.empty(values.size, BFLOAT16.dtype)
    for start in range(0, values.size, CACHED_ELEMENTS):
        block, result = values[start : start + CACHED_ELEMENTS], rounded[start : start + CACHED_ELEMENTS]
        result[...] = single = block.astype(np.float32)
        is_tie = single.view(np.uint32).astype(np.uint16) == 0x8000
        if is_tie.any():
            moved = np.flatnonzero(is_tie & (single != block))
            result[moved] = block[moved]
    return rounded


def round_toward_zero(values: Array, target: FloatFormat) -> Array:
    """Takes numbers of any dtype, and gives them truncated. A finite one stops at the largest value of the format."""
    if target.is_narrow or not target.is_ieee_dtype:
        return encode(values, target, "toward_zero")
    nearest = round_nearest_even(values, target)
    with np.errstate(all="ignore"):
        high, low = exact_magnitude(np.asarray(values))
        overshot = np.abs(nearest.astype(np.float64)) - high > low
    return np.asarray(nearest.view(target.bits_dtype) - overshot).view(target.dtype)


class Rounder:
    """Rounds the blocks of one tensor in turn. How the tensor is cut into blocks changes nothing.

    Between IEEE formats a NaN keeps its sign and as much of its payload as fits, so a round trip gives the same bits.
    Overflow gives `target.overflow`, except that `toward_zero` stops at the largest finite value.
    """

    def __init__(
        self, target: FloatFormat, mode: Rounding, seed: int = 0, name: str = "", saturate: bool = False
    ) -> None:
        """Tensors of different `name` get independent random numbers from one `seed`.

        With `saturate`, overflow and infinity give the largest finite value.
        """
        self._target, self._mode, self._saturate = target, mode, saturate
        if mode == "stochastic":
            self._random = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=name.encode(errors="replace")))

    @np.errstate(all="ignore")
    def round(self, block: Array) -> Array:
        """Takes a flat block in native byte order, and gives it in the target's dtype."""
        source, target = format_of(block), self._target
        if source is target and not self._saturate:
            return block
        if source and has_table(source, target, self._mode):
            return look_up(block, source, target, self._mode, self._saturate)
        if target.is_narrow or not target.is_ieee_dtype:
            pieces = np.split(block, range(CACHED_ELEMENTS, block.size, CACHED_ELEMENTS))
            return np.concatenate([encode(each, target, self._mode, self._uniform, self._saturate) for each in pieces])
        rounded = self._round_to_ieee(block.astype(np.float32) if source and source.is_narrow else block)
        if self._saturate:
            # Infinity's pattern follows that of the largest value.
            return np.asarray((rounded.view(target.bits_dtype) - np.isinf(rounded)).view(target.dtype))
        return rounded

    def _round_to_ieee(self, block: Array) -> Array:
        if block.dtype == self._target.dtype:
            return block
        rounded, source = np.empty(block.size, self._target.dtype), format_of(block)
        is_halving = source is FLOAT32 and self._target is BFLOAT16
        step = _HALVED_ELEMENTS if is_halving else CACHED_ELEMENTS
        for start in range(0, block.size, step):
            values, result = block[start : start + step], rounded[start : start + step]
            if is_halving:
                self._drop_low_half(values.view(np.uint32), result.view(np.uint16))
                has_nan = np.isnan(values.max())  # Twice as fast as looking at each.
            else:
                result[...] = values if self._mode == "nearest_even" else self._choose_neighbour(values)
                has_nan = np.count_nonzero(np.isnan(values))
            if has_nan and source:
                is_nan = np.isnan(values)
                result.view(self._target.bits_dtype)[is_nan] = _nan_bits(values[is_nan], source, self._target)
        return rounded

    def _uniform(self, count: int) -> Array:
        return np.asarray((self._random.random_raw(count) >> 11) * 2.0**-53)

    @cached_property
    def _scratch(self) -> Array:
        return np.empty(_HALVED_ELEMENTS + 1, np.uint32)

    def _drop_low_half(self, bits: Array, result: Array) -> None:
        """Takes the bits of float32 values, and writes those of their bfloat16 roundings to `result`.

        bfloat16 is the high half of a float32, so a mode is what is added before the low half goes.
        """
        biased = self._scratch[: bits.size]
        if self._mode == "nearest_even":
            np.right_shift(bits, 16, out=biased)
            biased &= 1
            biased += 0x7FFF
        elif self._mode == "stochastic":
            biased[...] = self._random.random_raw(bits.size).view(np.uint16)[3::4]
        else:
            biased.fill(0x8000 if self._mode == "nearest_away" else 0)
        biased += bits
        # Seen from two bytes on, the high halves are low halves, which a narrowing copy keeps: no pass to shift.
        result[...] = self._scratch.view(np.uint16)[1 : 2 * bits.size + 1].view(np.uint32)

    def _choose_neighbour(self, values: Array) -> Array:
        inner = round_toward_zero(values, self._target)
        if self._mode == "toward_zero":
            return inner
        # How far across the gap a value has to be to go outward. Its top 16 bits agree with `_drop_low_half`.
        share = 0.5 if self._mode == "nearest_away" else 1 - self._uniform(values.size)
        high, low = exact_magnitude(values)
        inner_magnitude = np.abs(inner.astype(np.float64))
        beyond = high - inner_magnitude
        goes_outward = (beyond > -low) & (beyond - share * self._target.spacing(inner_magnitude) >= -low)
        outer_or_inner: Array = inner.view(self._target.bits_dtype) + goes_outward
        return outer_or_inner.view(self._target.dtype)


def _nan_bits(nans: Array, source: FloatFormat, target: FloatFormat) -> Array:
    bits = nans.view(source.bits_dtype).astype(np.uint64)
    sign = bits >> (8 * source.dtype.itemsize - 1) << (8 * target.dtype.itemsize - 1)
    payload = bits << (65 - source.precision) >> (65 - target.precision)
    # With no payload left it would be an infinity.
    payload[payload == 0] = 1 << (target.precision - 2)
    exponent = (2 * target.max_exponent + 1) << (target.precision - 1)
    pattern: Array = sign | exponent | payload
    return pattern.astype(target.bits_dtype)
