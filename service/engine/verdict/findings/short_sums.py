"""Sums of fp8 products that keep 13 fraction bits, as the tensor cores of Ada and Hopper do by design."""

from dataclasses import replace
from itertools import product

import numpy as np

from ...intervals.formula import Operands
from ...intervals.precision import REFERENCE
from ...intervals.short_sums import ADA, HOPPER, Core, shortfall
from ...ops.scaled_matmul import operands_of
from ..grading import FAR
from ..policy import SHORT_TERMS, Accumulator
from .evidence import MOST, Cause, Evidence, share

_POLICIES: tuple[Accumulator, ...] = ("promoted", "short")
_CORES = (HOPPER, ADA, Core(HOPPER.fused, truncates_products=False))
"""The last is how software imitates them."""
_SIMULATED_SIDE = 16
"""So many rows and columns of the sample are simulated."""


def _cause(e: Evidence, evidence: str, policy: Accumulator) -> Cause:
    period = f", for {SHORT_TERMS[policy]} terms at a time" if policy == "promoted" else " throughout"
    message = (
        f"{evidence} sums that keep 13 fraction bits{period} ({e.example(e.is_suspect)}). The fp8 tensor cores of Ada "
        f"and Hopper do so by design. If that is meant, judge with accumulator={policy}."
    )
    return Cause("low_precision_accumulation", message, "short_accumulator")


def _untried_policies(e: Evidence) -> list[Accumulator]:
    return [each for each in _POLICIES if e.formula.multiplies_narrow and SHORT_TERMS[each] > e.allowed.short_terms]


def simulated(e: Evidence) -> Cause | None:
    """Gives a cause if the output is far nearer to what such a tensor core gives than to the reference."""
    if e.case.op != "scaled_matmul" or not _untried_policies(e) or not e.is_enough(e.is_suspect):
        return None
    left, right = operands_of(Operands(e.formula.inputs, REFERENCE), e.case.attrs)
    marks = e.is_suspect.reshape(left.elements.shape[0], -1)
    rows, columns = (np.argsort(-marks.sum(axis), kind="stable")[:_SIMULATED_SIDE] for axis in (1, 0))
    is_tried, chosen = np.zeros(marks.shape, bool), np.ix_(rows, columns)
    is_tried[chosen] = marks[chosen]
    elements = left.elements.low[rows], right.elements.low[columns]
    values = left.values.low[rows], right.values.low[columns]
    for policy, core in product(_untried_policies(e), _CORES) if e.is_enough(is_tried.ravel()) else ():
        predicted = e.reference.reshape(marks.shape).copy()
        predicted[chosen] -= shortfall(elements, values, core, SHORT_TERMS[policy])
        if share(e.is_far_nearer(e.rounded(predicted.ravel())) & np.isfinite(e.got), is_tried.ravel()) >= MOST:
            return _cause(e, "The output matches", policy)
    return None


def within_bounds(e: Evidence) -> Cause | None:
    """Gives a cause if the errors are small, and such sums would allow them. That is all that a graph can tell."""
    if not e.has_failed or not _untried_policies(e):
        return None
    is_small = np.abs(e.got - e.reference) <= FAR * np.nanmax(np.abs(e.reference))
    for policy in _untried_policies(e):
        bounds = e.formula.bounds(replace(e.allowed, short_terms=SHORT_TERMS[policy], probable_errors=1))
        if e.is_explained_by(e.fits(bounds) & is_small) and e.has_many_sizes(e.is_outside):
            return _cause(e, "The errors are no larger than those of", policy)
    return None
