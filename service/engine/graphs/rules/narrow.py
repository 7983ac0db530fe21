"""Casts to the narrow formats, and products of their elements with scales."""

import math

import numpy as np

from ...floats.formats import FORMATS, Array, ElementNames, FloatFormat
from ...intervals.interval import Interval
from ...intervals.scaled_products import ScaledMatrix, scaled_product
from ...ops.attributes import Attributes
from ...tensors.specs import Shape
from .base import Call, Layout, Rule, Shapes, Split, broadcast_shape, require


class ScaledProductAttributes(Attributes):
    formats: tuple[ElementNames, ElementNames]


def to_narrow(call: Call, x: Interval, narrow: FloatFormat) -> Interval:
    """Every kernel makes this rounding, so it is a decision: near a tie, an interval gives both neighbours."""
    x = x.rounded

    def stored(values: Array) -> Array:
        return call.precision.round(values, narrow).astype(np.float64)

    low, high = stored(x.low), stored(x.high)
    may_be_nan = x.allows_nan | np.isnan(low) | np.isnan(high)
    # Where only one end overflows to NaN, the numbers reach to the end of the range.
    is_number = (low == low) | (high == high) | ((x.low < 0) & (x.high > 0))
    least = -narrow.largest if narrow.is_signed else narrow.smallest_normal
    low, high = (
        np.where(np.isnan(end) & is_number, limit, end) for end, limit in ((low, least), (high, narrow.largest))
    )
    result = call.decided(low, high)
    if call.precision.branches and call.precision.branches.replays:
        # A rounding carries a value across one tie. What lies further is allowed only by the width of its interval.
        step = narrow.spacing(np.nan_to_num(low))
        result = call.exactly(np.clip(result.low, low - step, low), np.clip(result.high, high, high + step))
    return result if call.precision.is_reference else result.or_nan(may_be_nan & is_number)


def _shape(shapes: Shapes, _: Attributes) -> Shape:
    x, y, x_scale, y_scale, *bias = shapes
    require(len(x) == len(y) == 2 and x[1] == y[1], f"The matrices {list(x)} and {list(y)} are not [M, K] and [N, K].")
    for matrix, scale in ((x, x_scale), (y, y_scale)):
        fits = len(scale) == 2 and broadcast_shape([matrix, scale]) == matrix
        require(fits, f"The scales {list(scale)} are no matrix that broadcasts to {list(matrix)}.")
    require(bias in ([], [(y[0],)]), f"The bias must have the shape {[y[0]]}.")
    return x[0], y[0]


def _split(node: Layout, depth: int) -> Split:
    has_own_scales = node.operands[2][0] == node.shape[0]
    return (True, False, has_own_scales, False, False)[: len(node.operands)] if depth == 1 else None


def _product(call: Call, x: Interval, y: Interval, x_scale: Interval, y_scale: Interval, *bias: Interval) -> Interval:
    x_format, y_format = (FORMATS[name] for name in call.attrs.formats)
    left, right = ScaledMatrix(x, x_format, [x_scale]), ScaledMatrix(y, y_format, [y_scale])
    return scaled_product(left, right, bias[0] if bias else None)


RULES = [
    Rule(
        "scaled_matmul",
        "x y x_scale y_scale bias?",
        _product,
        ScaledProductAttributes,
        _shape,
        _split,
        sums=True,
        multiplies=True,
        steps=lambda node: 2 * math.prod(node.shape) * node.operands[0][1],
    )
]
