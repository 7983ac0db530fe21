"""Sums of fp8 products that keep 13 fraction bits, as the tensor cores of Ada and Hopper do by design."""

from dataclasses import replace
from itertools import product

import numpy as np

from ...floats.formats import FLOAT32, Array
from ...intervals.formula import Operands
from ...intervals.precision import REFERENCE
from ...intervals.scaled_products import FEWEST_FUSED, MOST_FUSED, SHORT
from ...ops.scaled_matmul import operands_of
from ..grading import FAR
from ..policy import SHORT_TERMS, Accumulator
from .evidence import MOST, Cause, Evidence, share

_POLICIES: tuple[Accumulator, ...] = ("promoted", "short")
_Step = tuple[int, bool]
_STEPS: tuple[_Step, ...] = ((MOST_FUSED, True), (FEWEST_FUSED, True), (MOST_FUSED, False))
"""How many products one step adds, and whether it truncates each: Hopper, Ada, and a model in software."""
_SIMULATED_SIDE = 16
"""So many rows and columns of the sample are simulated."""


def _cause(e: Evidence, evidence: str, policy: Accumulator) -> Cause:
    period = f", for {SHORT_TERMS[policy]} terms at a time" if policy == "promoted" else " throughout"
    message = (
        f"{evidence} sums that keep 13 fraction bits{period} ({e.example(e.is_outside)}). The fp8 tensor cores of Ada "
        f"and Hopper do so by design. If that is meant, judge with accumulator={policy}."
    )
    return Cause("low_precision_accumulation", message, "short_accumulator")


def _untried_policies(e: Evidence) -> list[Accumulator]:
    return [each for each in _POLICIES if e.has_failed and SHORT_TERMS[each] > e.allowed.short_terms]


def simulated(e: Evidence) -> Cause | None:
    """Gives a cause if the output is far nearer to what such a tensor core gives than to the reference."""
    if e.case.op != "scaled_matmul" or not _untried_policies(e):
        return None
    x = Operands(e.formula.inputs, REFERENCE)
    left, right = operands_of(x, e.case.attrs)
    marks = e.is_outside.reshape(e.formula.rows, -1)
    rows, columns = (np.sort(np.argsort(-marks.sum(axis), kind="stable")[:_SIMULATED_SIDE]) for axis in (1, 0))
    is_tried, chosen = np.zeros(marks.shape, bool), np.ix_(rows, columns)
    is_tried[chosen] = True
    elements = left.elements.low[rows], right.elements.low[columns]
    values = left.values.low[rows], right.values.low[columns]
    for policy, step in product(_untried_policies(e), _STEPS):
        predicted = e.reference.reshape(marks.shape).copy()
        predicted[chosen] -= _lost(elements, values, step, SHORT_TERMS[policy])
        fits = e.is_far_nearer(e.rounded(predicted.ravel())) & np.isfinite(e.got)
        if share(fits, e.is_outside & is_tried.ravel()) >= MOST:
            return _cause(e, "The output matches", policy)
    return None


def _lost(elements: tuple[Array, Array], values: tuple[Array, Array], step: _Step, period: int) -> Array:
    """Takes both operands without and with their scales, and gives by how much each sum falls short."""
    lost = np.zeros((len(elements[0]), len(elements[1])))
    for start in range(0, elements[0].shape[1], period):
        x, y, scaled_x, scaled_y = (each[:, start : start + period] for each in (*elements, *values))
        # The scales are taken to be constant over a run, as they are where a kernel applies them afterwards.
        scale = np.nan_to_num((np.abs(scaled_x) @ np.abs(scaled_y).T) / (np.abs(x) @ np.abs(y).T))
        lost += (x @ y.T - _short_sum(x, y, *step)) * scale
    return lost


def _short_sum(x: Array, y: Array, fused: int, truncates_products: bool) -> Array:
    def truncated(values: Array, exponent: Array) -> Array:
        return np.asarray(np.ldexp(np.trunc(np.ldexp(values, SHORT.precision - exponent)), exponent - SHORT.precision))

    def exponents(values: Array) -> Array:
        return np.asarray(np.where(values == 0, FLOAT32.min_exponent, np.frexp(values)[1]))

    total = np.zeros((len(x), len(y), 1))
    for start in range(0, x.shape[1], fused):
        left, right = x[:, None, start : start + fused], y[None, :, start : start + fused]
        # A product is not normalised first: its exponent is the sum of its factors'.
        top = np.maximum((exponents(left) + exponents(right) - 1).max(-1, keepdims=True), exponents(total))
        products = truncated(left * right, top) if truncates_products else left * right
        total = truncated(total, top) + products.sum(-1, keepdims=True)
        total = truncated(total, exponents(total))
    return total[..., 0]


def within_bounds(e: Evidence) -> Cause | None:
    """Gives a cause if the errors are small, and such sums would allow them. That is all that a graph can tell."""
    if e.case.op not in ("scaled_matmul", "graph") or not e.formula.multiplies or not _untried_policies(e):
        return None  # In a graph without a scaled product, the bounds below are those that it has failed.
    is_small = np.abs(e.got - e.reference) <= FAR * np.nanmax(np.abs(e.reference))
    for policy in _untried_policies(e):
        bounds = e.formula.bounds(replace(e.allowed, short_terms=SHORT_TERMS[policy], probable_errors=1))
        if e.is_explained_by(e.fits(bounds) & is_small) and e.has_many_sizes(e.is_outside):
            return _cause(e, "The errors are no larger than those of", policy)
    return None
