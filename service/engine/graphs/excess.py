"""Errors that pass only because the intervals are wide, as they are after a chain of products of signed numbers."""

import numpy as np

from ..floats.distances import widen
from ..floats.formats import BFLOAT16, Array
from ..intervals.formula import Formula
from ..intervals.tiles import SAMPLE_ELEMENTS
from ..verdict.findings.evidence import BEYOND_CHANCE
from ..verdict.policy import Policy

_TIMES_THE_WITNESS = 4
"""A staged kernel also rounds inside a node such as gelu, which gives it up to three times the witness's error."""
_NEGLIGIBLE = 2.0**-12
"""The witness adds up exactly. Below this, the order of a long float32 sum may explain an error."""
_WIDE = 8 * BFLOAT16.unit_roundoff


@np.errstate(all="ignore")
def excess_error(name: str, formula: Formula, output: Array, policy: Policy) -> str | None:
    """Takes an output that lies inside its intervals, and says why it is in doubt if it errs far more than the witness.

    It looks at a sample of the rows. All sizes are root mean squares.
    """
    target = formula.output_format
    if target is None or output.size < BEYOND_CHANCE or policy.require == "loose" or policy.rounding != "nearest_even":
        return None
    count = min(max(SAMPLE_ELEMENTS // formula.row_length, 1), formula.rows)
    rows = np.linspace(0, formula.rows - 1, count).astype(np.int64)
    sample, got = formula.restricted(rows), widen(output.reshape(formula.rows, -1)[rows]).ravel()
    true, seen = sample.reference(), sample.witnessed()
    # Where a decision is open, one element may be far off in a correct kernel. So the largest errors are left out.
    error = np.abs(got - true)
    usable = np.isfinite(error + seen)
    usable &= error <= (np.quantile(error[usable], 0.9) if usable.any() else 0)
    if np.unique(true[usable]).size < BEYOND_CHANCE:
        return None

    def size(values: Array) -> float:
        return float(np.sqrt(np.square(values[usable]).mean()))

    usual = max(size(seen - true), size(target.spacing(true)) / 3)
    if size(error) <= max(_TIMES_THE_WITNESS * usual, _NEGLIGIBLE * size(true)):
        return None
    bounds = sample.bounds(policy.precision(policy.require, formula.roles))
    if np.median((bounds.high - bounds.low)[usable]) / 2 <= _WIDE * np.median(np.abs(true[usable])):
        return None
    return (
        f"{name}: its error is {size(error) / size(true):.2%} of its size, {size(error) / usual:.0f} times that of the "
        "reference in its own dtypes, yet inside intervals that are too wide to tell. Use inputs that cancel less, "
        "such as positive ones"
    )
