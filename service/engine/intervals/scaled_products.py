"""Products of matrices of narrow floats with scales, wherever a kernel applies those. docs/fp8.md derives the bound."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product

import numpy as np

from ..floats.formats import FLOAT32, Array, FloatFormat
from .choices import forms
from .interval import Interval
from .precision import IDEAL
from .short_sums import ADA, HOPPER, SHORT, shortfall
from .staging import in_float32
from .sums import dot

_SCALINGS = 4
"""Each operand has up to two scales. Multiplying by one errs no more than one more addition does."""


@dataclass(frozen=True)
class ScaledMatrix:
    """An operand, with the summed axis last."""

    elements: Interval
    format: FloatFormat
    scales: Sequence[Interval]
    """Each broadcasts against the elements."""

    def _scaled(self, elements: Interval) -> Interval:
        factors = (replace(each.rounded, precision=IDEAL, unrounded=False) for each in (elements, *self.scales))
        return replace(reduce(operator.mul, factors), precision=elements.precision, unrounded=False)

    @cached_property
    def values(self) -> Interval:
        return self._scaled(self.elements)

    def as_multiplied(self) -> Iterator[Interval]:
        """Yields its values, and for a `staged` kernel what is left of them if it dequantises to 16 bits first."""
        yield self.values
        precision = self.values.precision
        if (stage := precision.stage) and not precision.is_reference:

            def stored(values: Array) -> Array:
                narrow = precision.round(values, stage).astype(np.float64)
                return np.where(np.isinf(narrow), values, narrow)  # No grade excuses an overflow of float16.

            rounded = replace(in_float32(self.values), unrounded=True).rounded.moved_in_order(stored)
            if not np.array_equal(rounded.low, self.values.low, equal_nan=True):
                yield replace(rounded, precision=precision)

    def without_infinite_scales(self) -> tuple["ScaledMatrix", Array]:
        """Gives it with ±1 for an infinite scale of whole rows, and a column of what is then left to multiply by."""
        scales, rest = [], np.ones((1, 1))
        for scale in self.scales:
            if scale.shape[-1:] in ((), (1,)) and scale.is_point and np.isinf(scale.low).any():
                rest = rest * np.where(np.isinf(scale.low), np.inf, 1)
                scale = scale.moved(lambda values: np.where(np.isinf(values), np.sign(values), values))
            scales.append(scale)
        return replace(self, scales=scales), rest

    @property
    def inexact_outer_scales(self) -> int:
        """Gives how many scales may be applied after the sum, and would move it off a value of the stage."""
        outer = [scale for scale in self.scales if scale.shape[-1:] in ((), (1,))]
        return sum(not (scale.is_point and (np.frexp(scale.low)[0] == 0.5).all()) for scale in outer)

    def as_aligned(self) -> tuple[Array, Array]:
        """Gives the sizes by which a tensor core aligns the elements, and those of the subnormal ones alone.

        It takes a subnormal's exponent as it is stored, which is that of the smallest normal value.
        """
        sizes = np.nan_to_num(abs(self.elements).high, posinf=0)
        is_subnormal = (sizes > 0) & (abs(self.elements).low < self.format.smallest_normal)
        stored = self.elements.lift(np.where(is_subnormal, self.format.smallest_normal, sizes))
        aligned = np.nan_to_num(abs(self._scaled(stored)).high, posinf=0)
        return aligned, aligned * is_subnormal


def _by_transposed(x: Array, y: Array) -> Array:
    return np.asarray(x @ y.T)


def scaled_product(x: ScaledMatrix, y: ScaledMatrix, bias: Interval | None) -> Interval:
    """Gives x @ y.T + bias."""
    total = _sums(x, y, [bias] if bias else [])
    if total.precision.stage and not total.precision.is_reference:
        total = replace(total, unrounded=False)
        for _ in range(x.inexact_outer_scales + y.inexact_outer_scales):
            total = total.blurred()
        total = replace(total, unrounded=True)
    return total + bias if bias else total


@forms
def _sums(x: ScaledMatrix, y: ScaledMatrix, biases: Sequence[Interval]) -> Iterator[Interval]:
    for left, right in product(x.as_multiplied(), y.as_multiplied()):
        yield dot(left, right, _by_transposed, left.shape[-1] + _SCALINGS, biases)
    (finite_x, x_rest), (finite_y, y_rest) = x.without_infinite_scales(), y.without_infinite_scales()
    if np.isinf(rest := x_rest * y_rest.T).any() and not x.values.precision.is_reference:
        # Applied after the sum, an infinite scale gives an infinity where the scaled terms give NaN.
        total = _sums(finite_x, finite_y, biases)
        yield total * total.lift(rest)
    if x.values.precision.short_terms:
        yield _by_design(x, y) if x.values.precision.is_ideal else _short_sums(x, y)


def _by_design(x: ScaledMatrix, y: ScaledMatrix) -> Interval:
    """Where short sums are allowed, what they lose is no error, and so no reason to doubt a result."""
    precision, values = x.values.precision, (x.values.low, y.values.low)
    true = _by_transposed(*values)
    lost = shortfall((x.elements.low, y.elements.low), values, HOPPER, precision.short_terms)
    return Interval(np.fmin(true, true - lost), np.fmax(true, true - lost), precision)


def _short_sums(x: ScaledMatrix, y: ScaledMatrix) -> Interval:
    precision, length = x.values.precision, x.values.shape[-1]
    short, wide = replace(precision, work=SHORT, stage=None), replace(precision, work=FLOAT32, stage=None)

    def partial_sum(start: int) -> Interval:
        run = slice(start, start + precision.short_terms)
        left, right = (replace(each.values.moved(lambda values: values[:, run]), precision=short) for each in (x, y))
        truncations = left.shape[-1] + 2 * -(-left.shape[-1] // ADA.fused)
        return replace(dot(left, right, _by_transposed, truncations), precision=wide)

    total = reduce(operator.add, map(partial_sum, range(0, max(length, 1), precision.short_terms)))
    (x_sizes, x_subnormal), (y_sizes, y_subnormal) = x.as_aligned(), y.as_aligned()
    # A product with a subnormal may be what all the terms of its step are aligned to, and yet be far smaller.
    alignments = _by_transposed(x_subnormal, y_sizes) + _by_transposed(x_sizes, y_subnormal)
    error = (HOPPER.fused + 1) * 2 * SHORT.unit_roundoff * alignments
    return replace(total, low=total.low - error, high=total.high + error, precision=precision)
