"""A row is loaded in a block that is longer than it, and the lanes past its end enter a sum."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...cases.reference import formula_of, split_into_rows
from ...floats.formats import Array
from ...intervals.formula import Formula, Operands
from ...intervals.interval import Interval
from ...ops.geometry.axes import reduced_axes
from .evidence import MOST, Cause, Evidence

_WIDTHS = tuple(2**exponent for exponent in range(2, 14))
"""Of vectors, warps and blocks."""
_LONGEST_ROW = 2**18
_NORMALISING = ("softmax", "log_softmax", "layer_norm", "rms_norm")


def padding_lanes(e: Evidence) -> Cause | None:
    if not e.has_failed or not _summed_axes(e):
        return None
    # One wrong row chooses among the lengths, so that the whole sample is computed only once.
    row = int(np.argmax(e.is_outside)) // e.formula.row_length
    rows, elements = slice(row, row + 1), slice(row * e.formula.row_length, (row + 1) * e.formula.row_length)
    got, due, is_wrong = e.got[elements], e.due[elements], e.is_outside[elements]
    best, least = None, math.inf
    for number, (_, formula) in enumerate(_padded_formulas(e, rows)):
        error = np.abs(got - e.rounded(formula.reference()))[is_wrong]
        if np.mean(error < np.abs(got - due)[is_wrong]) >= MOST and np.nansum(error) < least:
            best, least = number, np.nansum(error)
    if best is None:
        return None
    phrase, formula = list(_padded_formulas(e, slice(None)))[best]
    return Cause("tail", f"{phrase} ({e.example(e.is_outside)}).", "padding_lanes") if e.matches(formula) else None


def _summed_axes(e: Evidence) -> tuple[int, ...]:
    """Gives the axes of the formula's X along which a kernel loads blocks."""
    if e.case.op in _NORMALISING:
        return (1,) if e.formula.shares_sums else ()
    # Zeros change no sum, and in a maximum they cannot be told from an accumulator that starts at zero.
    if e.case.op != "reduce_mean" or e.case.direction != "forward":
        return ()
    attrs = split_into_rows(e.case, e.output)[1]
    return reduced_axes(e.formula.inputs["X"].shape, attrs.dim, attrs.reduce_all)


def _padded_formulas(e: Evidence, rows: slice) -> Iterator[tuple[str, Formula]]:
    """Yields the formula of some rows of the sample, as each way of letting padding in makes it."""
    formula = e.formula.restricted(rows)
    x = formula.inputs["X"]
    if x.size > _LONGEST_ROW * formula.rows:
        return
    for axis in _summed_axes(e):
        length = x.shape[axis]
        for lanes in _block_lengths(length):
            start = f"The output matches rows of {length} padded to {lanes} lanes, where the {lanes - length} extra"
            if e.case.op == "layer_norm":
                phrase = f"{start} ones each add the squared mean to the variance. Mask x - mean, and not only x"
                yield phrase, _with_padded_variance(e, formula, lanes)
            phrase = f"{start} zeros count as elements. Mask them, with -inf before an exp"
            yield phrase, _with_zeros(formula, axis, lanes)


def _block_lengths(length: int) -> list[int]:
    rounded_up = {-(-length // width) * width for width in (*_WIDTHS, 1 << (length - 1).bit_length())}
    return sorted(lanes for lanes in rounded_up if length < lanes <= max(2 * length, 1024)) if length > 1 else []


def _with_zeros(formula: Formula, axis: int, lanes: int) -> Formula:
    shape = formula.inputs["X"].shape
    longer = (*shape[:axis], lanes, *shape[axis + 1 :])

    def padded(array: Array) -> Array:
        is_weight = array.shape == shape[axis:] == shape[-1:]
        if array.shape != shape and not is_weight:
            return array
        result = np.zeros(longer[-array.ndim :], array.dtype)
        result[tuple(map(slice, array.shape))] = array
        return result

    def cropped(values: Array) -> Array:
        return values.reshape(longer)[tuple(map(slice, shape))] if values.size == math.prod(longer) else values

    def evaluate(x: Operands) -> Interval:
        result = formula.evaluate(Operands({name: padded(array) for name, array in x.arrays.items()}, x.precision))
        return result.moved(cropped)

    return replace(formula, evaluate=evaluate)


def _with_padded_variance(e: Evidence, formula: Formula, lanes: int) -> Formula:
    """A lane that holds 0 - mean adds the same to the variance as a larger epsilon for that row does."""
    x = formula.inputs["X"].astype(np.float64)
    extra = (lanes - x.shape[1]) / x.shape[1] * np.square(x.mean(1, keepdims=True))
    attrs = e.case.attrs.model_copy(update={"epsilon": e.case.attrs.epsilon + extra})
    return replace(formula, evaluate=formula_of(replace(e.case, attrs=attrs), e.output).evaluate)
