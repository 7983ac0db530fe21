"""The kernel's algebra subtracts nearly equal numbers, where another form would not."""

from dataclasses import replace

import numpy as np

from ...floats.formats import Array
from ..grading import FAR
from .evidence import BEYOND_CHANCE, NEARLY_ALL, Cause, Evidence

# The squares, their mean, the mean, and its square, which doubles the mean's.
_ROUNDINGS_OF_THE_VARIANCE = 5


def staged_lossy_form(e: Evidence) -> Cause | None:
    """Tests for a lossy form with 16-bit intermediates. Its tanh or sigmoid keeps the grid of the numbers near 1."""
    formula = e.formula
    if e.case.op not in ("tanh", "sigmoid", "swish") or e.output != "Out" or e.distinct(e.is_outside) < BEYOND_CHANCE:
        return None
    roundoff = formula.case_format.unit_roundoff
    gate = e.got / formula.inputs["X"].astype(np.float64) if e.case.op == "swish" else e.got
    steps = gate[np.isfinite(gate) & (np.abs(e.got) >= formula.case_format.smallest_normal)] / (roundoff / 2)
    is_on_grid = np.abs(steps - np.rint(steps)) <= 2 * roundoff * np.abs(steps)
    precision = replace(e.grading.precision("staged"), lossy_forms="staged")
    if not is_on_grid.all() or not e.is_explained_by(e.fits(formula.bounds(precision))):
        return None
    message = (
        f"The output fits {formula.lossy_form}, with intermediates in {formula.case_format.name} "
        f"({e.example(e.is_outside)}). Keep them in float32, or call the function itself."
    )
    return Cause("wrong_variant", message, name="cancellation")


def cancelled_variance(e: Evidence) -> Cause | None:
    """Gives a cause if a layer_norm's output fits a variance computed as E[x²] - E[x]².

    The mean is right then, so each row is the true one times a factor of its own.
    """
    is_wrong = e.is_outside | e.is_unproven
    if (e.case.op, e.output) != ("layer_norm", "Y") or not is_wrong.any():
        return None
    assert e.format is not None
    x = e.formula.inputs["X"].astype(np.float64)
    bias = e.formula.inputs.get("Bias", np.zeros(1)).astype(np.float64)
    got, true = e.got.reshape(x.shape) - bias, e.reference.reshape(x.shape) - bias
    factor = _row_sum(got * true) / _row_sum(true * true)

    # This leaves room for a mean that is rounded to float32, and none for one that is rounded to 16 bits.
    slack = FAR * np.abs(factor * true) + e.format.spacing(e.got).reshape(x.shape) + _mean_error(x, factor, e)
    is_scaled = (np.abs(got - factor * true) <= slack).mean(1, keepdims=True) >= NEARLY_ALL
    variance = x.var(1, keepdims=True) + e.case.attrs.epsilon
    reach = _ROUNDINGS_OF_THE_VARIANCE * e.allowed.roundoff(e.allowed.stage) * np.square(x).mean(1, keepdims=True)
    is_within_reach = np.abs(variance / factor**2 - variance) <= reach
    # A variance that came out negative makes its whole row NaN. So does a lost epsilon, where the row is constant.
    is_negative = np.isnan(got).all(1, keepdims=True) & (x.var(1, keepdims=True) > 0)
    is_explained = (reach > variance) & ((is_scaled & is_within_reach & (factor > 0)) | is_negative)
    wrong_rows = is_wrong.reshape(x.shape).any(1, keepdims=True)
    if is_explained[wrong_rows].mean() < NEARLY_ALL:
        return None
    message = (
        f"Rows that lie far from zero have the right mean and the wrong variance ({e.example(is_wrong)}), as "
        "E[x^2] - E[x]^2 gives. Subtract the mean before squaring, or use Welford's update."
    )
    return Cause("wrong_variant", message, name="cancellation")


def _row_sum(values: Array) -> Array:
    return np.asarray(values.sum(1, keepdims=True))


def _mean_error(x: Array, factor: Array, e: Evidence) -> Array:
    """Gives what two float32 roundings of the mean do to the output."""
    scale = np.abs(e.formula.inputs.get("Scale", np.ones(1)).astype(np.float64))
    deviation = np.sqrt(x.var(1, keepdims=True) + e.case.attrs.epsilon)
    return np.asarray(2 * e.single.roundoff(None) * np.abs(x.mean(1, keepdims=True) * factor) / deviation * scale)
