"""Errors that pass only because the intervals are wide: after a chain of products, or with a short accumulator."""

from dataclasses import replace

import numpy as np

from ..floats.distances import widen
from ..floats.formats import BFLOAT16, Array
from ..intervals.formula import Formula
from ..intervals.precision import IDEAL
from ..intervals.tiles import SAMPLE_ELEMENTS
from .findings.evidence import BEYOND_CHANCE
from .policy import Policy

_TIMES_THE_USUAL = 4
"""A staged kernel also rounds inside a node such as gelu, which gives it up to three times the witness's error.

Ada truncates its sums twice as often as Hopper, which is the core that is simulated.
"""
_NEGLIGIBLE = 2.0**-12
"""The witness adds up exactly. Below this, the order of a long float32 sum may explain an error."""
_WIDE = 8 * BFLOAT16.unit_roundoff
_SAMPLE_SIDE = 32


@np.errstate(all="ignore")
def excess_error(name: str, formula: Formula, output: Array, policy: Policy) -> str | None:
    """Takes an output that lies inside its intervals, and says why it is in doubt if it errs far more than is usual.

    Usual is the error of the witness, or of a simulated short accumulator where one is allowed. It looks at a sample.
    All sizes are root mean squares.
    """
    target, allowed = formula.output_format, policy.precision(policy.require, formula.roles)
    short_terms = allowed.short_terms if formula.multiplies_narrow else 0
    if target is None or output.size < BEYOND_CHANCE or policy.require == "loose" or policy.rounding != "nearest_even":
        return None
    if not formula.witness and not short_terms:
        return None
    sample, got = _sample(formula, output)
    true = sample.reference()
    seen = sample.witnessed() if formula.witness else true
    # Where a decision is open, one element may be far off in a correct kernel. So the largest errors are left out.
    error = np.abs(got - true)
    usable = np.isfinite(error + seen)
    usable &= error <= (np.quantile(error[usable], 0.9) if usable.any() else 0)
    if np.unique(true[usable]).size < BEYOND_CHANCE:
        return None

    def size(values: Array) -> float:
        return float(np.sqrt(np.square(values[usable]).mean()))

    usual = max(size(seen - true), size(target.spacing(true)) / 3)
    if size(error) <= max(_TIMES_THE_USUAL * usual, _NEGLIGIBLE * size(true)):
        return None
    bounds = sample.bounds(replace(allowed, short_terms=0))
    radius = (bounds.high - bounds.low) / 2
    proves_enough = not formula.witness or np.median(radius[usable]) <= _WIDE * np.median(np.abs(true[usable]))
    if proves_enough and (not short_terms or bounds.accepts(got)[usable].all()):
        return None
    if short_terms:
        by_design = sample.interval(replace(IDEAL, short_terms=short_terms))
        usual = max(usual, size(by_design.high - by_design.low))
        if size(error) <= _TIMES_THE_USUAL * usual:
            return None
    measure = "a short accumulator" if short_terms else "the reference in its own dtypes"
    return (
        f"{name}: its error is {size(error) / size(true):.2%} of its size, {size(error) / usual:.0f} times that of "
        f"{measure}, yet inside intervals that are too wide to tell. Use inputs that cancel less, such as positive ones"
    )


def _sample(formula: Formula, output: Array) -> tuple[Formula, Array]:
    """Gives the formula on evenly spaced rows, and columns where it has them, and the output there in float64."""

    def spaced(length: int, count: int) -> Array:
        return np.linspace(0, length - 1, min(count, length)).astype(np.int64)

    got = output.reshape(formula.rows, -1)
    if formula.grid.cuts.column_axes:
        rows, columns = spaced(formula.rows, _SAMPLE_SIDE), spaced(formula.row_length, _SAMPLE_SIDE)
        return formula.restricted(rows, columns), widen(got[np.ix_(rows, columns)]).ravel()
    rows = spaced(formula.rows, max(SAMPLE_ELEMENTS // formula.row_length, 1))
    return formula.restricted(rows), widen(got[rows]).ravel()
