"""The kernel's algebra subtracts nearly equal numbers, where another form would not."""

from dataclasses import replace

import numpy as np

from ...floats.formats import Array
from ...intervals.formula import Operands
from ...intervals.precision import REFERENCE
from ...ops import OPS
from ...ops.channel_norms import ChannelNorm
from ...ops.norms import Moments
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


def _norm_of(e: Evidence) -> tuple[Moments, Array, Array] | None:
    """Gives a centred norm's statistics, and its scale and bias in the shape of their x."""
    op, x = OPS.get(e.case.op), Operands(e.formula.inputs, REFERENCE)
    if (e.case.op, e.output) == ("layer_norm", "Y"):
        moments, vectors = Moments(x["X"], e.case.attrs.epsilon, centres=True), (x.get("Scale"), x.get("Bias"))
    elif isinstance(op, ChannelNorm) and e.output == "Out" and getattr(e.case.attrs, "training", True):
        moments = op.moments(x, e.case.attrs)
        vectors = op.vector(x, e.case.attrs, "Weight"), op.vector(x, e.case.attrs, "Bias")
    else:
        return None
    return moments, vectors[0].low if vectors[0] else np.ones(1), vectors[1].low if vectors[1] else np.zeros(1)


def cancelled_variance(e: Evidence) -> Cause | None:
    """Gives a cause if a norm's output fits a variance computed as E[x²] - E[x]².

    The mean is right then, so each row is the true one times a factor of its own.
    """
    is_wrong = e.is_outside | e.is_unproven
    if not is_wrong.any() or not (parts := _norm_of(e)):
        return None
    assert e.format is not None
    (moments, scale, bias), x = parts, parts[0].x.low

    def row_mean(values: Array) -> Array:
        return np.asarray(values.mean(moments.axes, keepdims=True))

    got, true = e.got.reshape(x.shape) - bias, e.reference.reshape(x.shape) - bias
    factor, variance = row_mean(got * true) / row_mean(true * true), moments.variance.low + moments.epsilon
    # This leaves room for a mean that is rounded twice to float32, and none for one that is rounded to 16 bits.
    of_mean = 2 * e.single.roundoff(None) * np.abs(moments.mean.low * factor * scale) / np.sqrt(variance)
    slack = FAR * np.abs(factor * true) + e.format.spacing(e.got).reshape(x.shape) + of_mean
    is_scaled = row_mean(np.abs(got - factor * true) <= slack) >= NEARLY_ALL
    reach = _ROUNDINGS_OF_THE_VARIANCE * e.allowed.roundoff(e.allowed.stage) * row_mean(np.square(x))
    is_within_reach = np.abs(variance / factor**2 - variance) <= reach
    # A variance that came out negative makes its whole row NaN. So does a lost epsilon, where the row is constant.
    is_negative = (row_mean(np.isnan(got)) == 1) & (moments.variance.low > 0)
    is_explained = (reach > variance) & ((is_scaled & is_within_reach & (factor > 0)) | is_negative)
    if is_explained[row_mean(is_wrong.reshape(x.shape)) > 0].mean() < NEARLY_ALL:
        return None
    message = (
        f"Rows that lie far from zero have the right mean and the wrong variance ({e.example(is_wrong)}), as "
        "E[x^2] - E[x]^2 gives. Subtract the mean before squaring, or use Welford's update."
    )
    return Cause("wrong_variant", message, name="cancellation")
