"""Tells failures on ordinary inputs from those seen only at the edges: infinity, NaN and the ends of the range."""

import numpy as np

from ...errors import InvalidInput
from ..floats.distances import widen
from ..floats.formats import FLOAT16, FLOAT32, Array, FloatFormat, format_of
from ..intervals.formula import Formula
from .grading import Grading

_WIDE_RANGE = 2.0**-32, 2.0**32
"""Ordinary sizes in the formats with float32's range or more: a product of four of them is still in range."""
_FLOAT16_RANGE = FLOAT16.smallest_normal, 2.0**15


def _ordinary_sizes(float_format: FloatFormat) -> tuple[float, float]:
    return _WIDE_RANGE if float_format.max_exponent >= FLOAT32.max_exponent else _FLOAT16_RANGE


def _is_tiny(values: Array, float_format: FloatFormat) -> Array:
    return np.asarray((np.abs(values) < _ordinary_sizes(float_format)[0]) & (values != 0))


def _is_huge_or_nan(values: Array, float_format: FloatFormat) -> Array:
    return np.asarray(~(np.abs(values) < _ordinary_sizes(float_format)[1]))


def _without_edges(array: Array) -> Array:
    """Gives NaN for what is huge, so that all that it reaches is marked, and zero for what is tiny.

    Ordinary float16 data holds a few subnormals, so a tiny input counts only where the result changes without it.
    """
    float_format, values = format_of(array), widen(array)
    assert float_format is not None
    values = np.where(_is_tiny(values, float_format), values * 0, values)
    return np.where(_is_huge_or_nan(values, float_format), np.nan, values).astype(array.dtype)


@np.errstate(all="ignore")
def fails_only_at_edges(grading: Grading) -> bool:
    """Says whether every element outside its interval has an edge as its right value, or owes that value to one."""
    formula = grading.formula
    if not grading.outside or formula.output_format is None:
        return False
    try:
        return all(_are_at_edges(formula, batch, grading.got) for batch in formula.in_batches(grading.is_outside))
    except InvalidInput:  # The op takes no NaN there.
        return False


def _are_at_edges(formula: Formula, elements: Array, output: Array) -> bool:
    target, (part, places) = formula.output_format, formula.around(elements)
    assert target is not None
    true, plain = part.reference()[places], part.with_floats(_without_edges).reference()[places]
    owes_to_an_edge = ~(np.abs(plain - true) <= 2.0**-6 * np.abs(true))
    has_another_zero = (true == 0) & (widen(output[elements]) == 0)
    return bool((_is_tiny(true, target) | _is_huge_or_nan(true, target) | owes_to_an_edge | has_another_zero).all())
