"""Block formats: a matrix of narrow elements, in which each block shares a scale. A value is element × scale."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from .formats import E2M1, E4M3FN, E8M0, FLOAT32, Array, FloatFormat
from .rounding import Rounder

ScalingName = Literal["tensor", "row", "group", "block", "mx", "nvfp4"]
ScaleRule = Literal["floor", "ceil", "rceil", "even"]
"""How an MX scale, which is a power of two, follows from a block's largest magnitude."""
SCALE_RULES: tuple[ScaleRule, ...] = get_args(ScaleRule)

NVFP4_RANGE = E2M1.largest * E4M3FN.largest


@dataclass(frozen=True)
class Scaling:
    """Which elements share a scale, and its format. Blocks at the last rows and columns may be smaller."""

    height: int | None
    """Of a block. None stands for the whole axis."""
    width: int | None
    scale_format: FloatFormat = FLOAT32
    has_global_scale: bool = False
    """One float32 multiplies all the scales."""

    def scale_shape(self, shape: tuple[int, ...]) -> tuple[int, int]:
        rows, columns = shape
        return -(-rows // self.height) if self.height else 1, -(-columns // self.width) if self.width else 1

    def spread(self, scales: Array, shape: tuple[int, ...]) -> Array:
        """Takes the scales of a matrix of this shape, and gives them so that they broadcast against it."""
        for axis, length in enumerate((self.height, self.width)):
            if length and length > 1:
                scales = scales.repeat(length, axis)
        return scales[: shape[0], : shape[1]]

    def largest_in_blocks(self, sizes: Array, maximum: np.ufunc = np.maximum) -> Array:
        """Takes a matrix that is not empty, and gives the largest element of each block."""
        for axis, length in ((1, self.width), (0, self.height)):
            if length != 1:
                starts = np.arange(0, sizes.shape[axis], length or sizes.shape[axis])
                sizes = maximum.reduceat(sizes, starts, axis)
        return sizes


SCALINGS: dict[str, Scaling] = {
    "tensor": Scaling(None, None),
    "row": Scaling(1, None),
    "group": Scaling(1, 128),
    "block": Scaling(128, 128),
    "mx": Scaling(1, 32, E8M0),
    "nvfp4": Scaling(1, 16, E4M3FN, has_global_scale=True),
}


@np.errstate(all="ignore")
def mx_scales(amax: Array, elements: FloatFormat, rule: ScaleRule) -> Array:
    """Takes the largest magnitudes of blocks, and gives their scales in float64."""
    # Infinity counts as the power of two after float32's largest.
    fraction, exponent = np.frexp(np.minimum(amax.astype(np.float64), 2.0**128))
    goes_up = {
        "floor": False,
        "ceil": fraction > 0.5,
        "rceil": fraction > np.frexp(elements.largest)[0],
        "even": fraction >= 1 - elements.unit_roundoff / 2,
    }[rule]
    scales = np.ldexp(1.0, exponent - 1 + goes_up - elements.max_exponent)
    scales = np.where(amax == 0, 0, np.where(np.isinf(amax) & (rule == "rceil"), np.inf, scales))
    return np.where(np.isnan(amax), np.nan, scales.clip(E8M0.smallest_normal, E8M0.largest))


@dataclass(frozen=True)
class Quantiser:
    """Quantises a matrix, or a band of its rows that holds whole blocks. It computes in float32, as libraries do."""

    elements: FloatFormat
    scaling: Scaling
    rule: ScaleRule = "floor"

    def amax(self, matrix: Array) -> Array:
        """Takes wide floats, and gives the largest magnitude in each block, which is NaN where the block holds one."""
        unsigned = np.dtype(f"u{matrix.itemsize}")
        # Without the sign, patterns are in the order of their values, and integers compare far faster.
        largest = self.scaling.largest_in_blocks(matrix.view(unsigned) & np.iinfo(unsigned).max >> 1)
        with np.errstate(all="ignore"):
            return largest.view(matrix.dtype).astype(np.float32)

    def global_scale(self, amax: Array) -> Array:
        """Takes the largest magnitude of the whole matrix."""
        return _float32_scales(amax, NVFP4_RANGE)

    @np.errstate(all="ignore")
    def scales(self, amax: Array, global_scale: Array | None = None) -> Array:
        """Takes the blocks' largest magnitudes, and gives their scales as they are stored."""
        if self.scaling.scale_format is E8M0:
            return mx_scales(amax, self.elements, self.rule).astype(E8M0.dtype)
        if global_scale is None:
            return _float32_scales(amax, self.elements.largest)
        scales = amax / self.elements.largest / global_scale
        return np.asarray(scales.clip(E4M3FN.smallest_normal, E4M3FN.largest).astype(E4M3FN.dtype))

    @np.errstate(all="ignore")
    def quantise(
        self, matrix: Array, scales: Array, global_scale: Array | None = None, rounder: Rounder | None = None
    ) -> Array:
        """Gives the elements. `rounder` must saturate, and by default rounds to nearest."""
        wide, scales = widened(matrix), scales.astype(np.float32)
        if global_scale is None:
            quotients = wide / self.scaling.spread(scales, matrix.shape)
        else:
            quotients = wide * self.scaling.spread(1 / global_scale / scales, matrix.shape)
        if self.elements.nans == "none" and np.isnan(quotients.max(initial=0)):
            quotients[np.isnan(quotients)] = 0  # The scale is NaN or infinite, and so tells.
        rounder = rounder or Rounder(self.elements, "nearest_even", saturate=True)
        return rounder.round(quotients.ravel()).reshape(matrix.shape)


def _float32_scales(amax: Array, largest: float) -> Array:
    """Zeros get the scale 1. No scale is subnormal, since its reciprocal could overflow."""
    return np.where(amax == 0, np.float32(1), np.maximum(amax / largest, FLOAT32.smallest_normal))


def widened(values: Array) -> Array:
    """Gives floats in float32, unless they are wider."""
    if values.itemsize == 1:
        return Rounder(FLOAT32, "nearest_even").round(values.ravel()).reshape(values.shape)
    return values.astype(np.promote_types(values.dtype, np.float32), copy=False)


@np.errstate(all="ignore")
def dequantise(elements: Array, scales: Array, scaling: Scaling) -> Array:
    """Takes a matrix and its scales, with any global one multiplied in, and gives its values in float32."""
    return np.asarray(widened(elements) * scaling.spread(scales.astype(np.float32), elements.shape))
