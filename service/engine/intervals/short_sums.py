"""What the fp8 tensor cores of Ada and Hopper really give. They keep 13 fraction bits of a sum."""

from typing import NamedTuple

import numpy as np

from ..floats.formats import FLOAT32, Array, FloatFormat

SHORT = FloatFormat("a short accumulator", np.dtype(np.uint32), exponent_bits=8, precision=14, bias=127)


class Core(NamedTuple):
    """It aligns some products and the accumulator to the largest exponent, truncates each, and truncates their sum."""

    fused: int
    truncates_products: bool = True


HOPPER, ADA = Core(32), Core(16)


def shortfall(elements: tuple[Array, Array], values: tuple[Array, Array], core: Core, period: int) -> Array:
    """Takes [M, K] and [N, K] without and with their scales, and gives by how much each sum falls short of the truth.

    After each `period` terms, a sum moves on to a wide accumulator.
    """
    lost = np.zeros((len(elements[0]), len(elements[1])))
    for start in range(0, elements[0].shape[1], period):
        x, y, scaled_x, scaled_y = (each[:, start : start + period] for each in (*elements, *values))
        # The scales are taken to be constant over a run, as they are where a kernel applies them afterwards.
        scale = np.nan_to_num((np.abs(scaled_x) @ np.abs(scaled_y).T) / (np.abs(x) @ np.abs(y).T))
        lost += (x @ y.T - _short_sum(x, y, core)) * scale
    return lost


def _truncated(values: Array, exponent: Array) -> Array:
    return np.asarray(np.ldexp(np.trunc(np.ldexp(values, SHORT.precision - exponent)), exponent - SHORT.precision))


def _exponents(values: Array) -> Array:
    return np.asarray(np.where(values == 0, FLOAT32.min_exponent, np.frexp(values)[1]))


def _short_sum(x: Array, y: Array, core: Core) -> Array:
    total = np.zeros((len(x), len(y), 1))
    for start in range(0, x.shape[1], core.fused):
        left, right = x[:, None, start : start + core.fused], y[None, :, start : start + core.fused]
        # A product is not normalised first: its exponent is the sum of its factors'.
        top = np.maximum((_exponents(left) + _exponents(right) - 1).max(-1, keepdims=True), _exponents(total))
        products = _truncated(left * right, top) if core.truncates_products else left * right
        total = _truncated(total, top) + products.sum(-1, keepdims=True)
        total = _truncated(total, _exponents(total))
    return total[..., 0]
