"""A whole output that is a little too small or too large, though each element lies inside its interval.

Roundings to nearest cancel over many rows. Truncating P, dS or the result takes 0.72 roundoffs off on average.
"""

import math
from collections.abc import Iterator

import numpy as np

from ....floats.formats import FLOAT32, Array
from ....floats.rounding import round_toward_zero
from ....ops.attention.heads import UPSTREAM, Heads
from ....ops.attention.intervals import value_of
from ....ops.attention.prescaling import prescaled
from ....ops.attention.sums import sums_of
from ....tensors.specs import GRAD
from ..evidence import Cause, Evidence

_TRUNCATED = -0.45
"""In roundoffs. A cubic exp2 in float16's backward pass has up to a quarter of one."""
_SCALED = 2.5
"""In roundoffs: more than a rounded scale and two truncations make."""
_DEVIATIONS = 6
_FEWEST_ROWS = 48
_FEWEST_VALUES = 100
"""In Q and in K. With few, a scaled one rounds the same way in many places."""
_LEAST_SPREAD = 0.25
"""Of a row's scores. With less, its P are nearly the same, and all round the same way."""


def bias(e: Evidence) -> Cause | None:
    stage = e.formula.case_format
    if e.has_failed or e.output == "LSE" or stage is FLOAT32 or e.single.truncates:
        return None
    heads = Heads.of(e.formula.inputs, e.case.attrs, stage)
    got = e.got.reshape(-1, e.grading.formula.shape[-1])
    biases = []
    for reference in _references(e, heads):
        slope, deviation = _slope(got, reference.reshape(got.shape), stage.smallest_normal)
        roundoffs, doubt = (slope - 1) / stage.unit_roundoff, _DEVIATIONS * deviation / stage.unit_roundoff
        is_truncated = roundoffs < min(_TRUNCATED, -doubt) and _has_exact_constants(heads, e.output)
        if not (is_truncated or abs(roundoffs) - doubt > _SCALED) or not _is_varied(heads):
            return None
        biases.append(roundoffs)
    factor = 1 + biases[0] * stage.unit_roundoff
    if min(map(abs, biases)) > _SCALED:
        return Cause("scale_error", f"The output is the reference times {factor:.5g}, over all. Check its constants.")
    facts = f"Over {len(got)} rows the output is {1 - factor:.2%} too small"
    truncated, shrunk = round_toward_zero(e.reference, stage).astype(np.float64), e.rounded(e.reference * factor)
    if np.count_nonzero(e.equals(truncated)) > np.count_nonzero(e.equals(shrunk)):
        return Cause("truncation", f"{facts}, as if it were truncated to {stage.name}. Round it to nearest.")
    what = "P" if e.output in ("Out", "V" + GRAD) else "P or dS"
    message = f"{facts}, as if {what} were truncated to {stage.name} before its product. Round it to nearest."
    return Cause("truncation", message, "truncated_probabilities")


def _references(e: Evidence, heads: Heads) -> Iterator[Array]:
    """Yields the reference, and then those of kernels that round a scaled Q or K, which has a bias of its own."""
    yield e.reference
    for factors in prescaled(heads):
        yield value_of(sums_of(heads, *factors), e.output.removesuffix(GRAD))


def _slope(got: Array, reference: Array, least: float) -> tuple[float, float]:
    """Gives the mean factor between the rows of two matrices, and its standard error. Equal rows count once."""
    usable = np.isfinite(got + reference) & (np.abs(reference) >= least)
    got, reference = np.where(usable, got, 0), np.where(usable, reference, 0)
    squares = np.square(reference).sum(1)
    # A row that cancels holds nothing but the errors of its terms.
    is_telling = squares > np.median(squares) / 16
    factors = np.unique((got * reference).sum(1)[is_telling] / squares[is_telling])
    if factors.size < _FEWEST_ROWS:
        return 1, math.inf
    return float(factors.mean()), float(factors.std() / math.sqrt(factors.size))


def _is_varied(heads: Heads) -> bool:
    """Says whether the roundings of a correct kernel are many and unrelated, so that they cancel."""
    if any(np.unique(heads.tensors[slot].flat[: 2**14]).size < _FEWEST_VALUES for slot in "QK"):
        return False
    q, k = heads.values("Q")[0, 0], heads.values("K")[0]
    scores = heads.scale * q[:: max(len(q) // _FEWEST_ROWS, 1)] @ k.T
    if np.median(np.abs(scores - np.median(scores, 1, keepdims=True))) < _LEAST_SPREAD:
        return False
    # One query's rounded Out reaches the gradients of all keys.
    weights = np.square(heads.values(UPSTREAM)).sum(-1) if UPSTREAM in heads.tensors else np.ones(_FEWEST_ROWS)
    return bool(weights.sum() ** 2 >= _FEWEST_ROWS * np.square(weights).sum())


def _has_exact_constants(heads: Heads, output: str) -> bool:
    """A scale that is rounded to 16 bits, or a fast tanh, takes as much off dQ and dK as truncating does."""
    is_scaled = output in ("Q" + GRAD, "K" + GRAD)
    return not heads.softcap and (not is_scaled or math.frexp(heads.scale)[0] == 0.5)
