"""Infinities, NaNs, zeros and subnormals in the wrong places. Each cause must account for nearly all failures."""

import numpy as np

from ...floats.formats import FLOAT16, Array, format_of
from .evidence import NEARLY_ALL, Cause, Evidence, share

# The earliest that an unshifted exp overflows: in float16, or in the tanh form of gelu, which cubes its input.
_EXP_OVERFLOWS_FROM = 10


def sign_of_zero(e: Evidence) -> Cause | None:
    if not e.has_failed or not e.covers((e.got == 0) & (e.due == 0)):
        return None
    return Cause("sign_of_zero", f"A zero lost its sign ({e.example(e.is_outside)}). Move the bits, and add nothing.")


def saturation(e: Evidence) -> Cause | None:
    if not e.has_failed or e.format is None:
        return None
    if not e.covers(
        ~np.isfinite(e.due) & ~np.isnan(e.reference) & (e.got == np.copysign(e.format.largest, e.reference))
    ):
        return None
    due = "infinity" if e.format.has_infinity else "NaN"
    return Cause("saturation", f"The largest finite value stands where {due} is due ({e.example(e.is_outside)}).")


def nan_lost(e: Evidence) -> Cause | None:
    if not e.has_failed or not e.covers(np.isnan(e.reference)):
        return None
    return Cause(
        "nan_lost",
        f"NaN is due, and the kernel gave a number or infinity ({e.example(e.is_outside)}). "
        "fmaxf, a comparison and a plain 16-bit shift all drop it.",
    )


def _without_subnormals(array: Array) -> Array:
    return np.where(np.abs(array) < FLOAT16.smallest_normal, array * 0, array) if array.dtype == np.float16 else array


def flushed_float16(e: Evidence) -> Cause | None:
    """Gives a cause if float16 subnormals became zero.

    The grading itself accounts for flushed bfloat16 and float32, which may be allowed.
    """
    if not e.has_failed or e.formula.case_format is not FLOAT16:
        return None
    for bounds in (e.allowed_bounds, e.formula.with_floats(_without_subnormals).bounds(e.allowed)):
        is_tiny = (bounds.low < FLOAT16.smallest_normal) & (bounds.high > -FLOAT16.smallest_normal)
        fits = bounds.accepts(e.got) | (is_tiny & (e.got == 0) & (e.format is FLOAT16))
        if e.is_explained_by(fits):
            message = f"Float16 subnormals became zero ({e.example(e.is_outside)}), which is never allowed."
            return Cause("flush_to_zero", message)
    return None


def overflow(e: Evidence) -> Cause | None:
    formula = e.formula
    if not e.has_failed or not formula.exponentiates or np.isfinite(e.got[e.is_outside]).all():
        return None
    x = next(array for array in formula.inputs.values() if format_of(array)).astype(np.float64)
    reach = np.where(np.isfinite(x), x if formula.shares_sums else np.abs(x), 0).reshape(formula.rows, -1).max(1)
    is_far = np.repeat(reach > _EXP_OVERFLOWS_FROM, formula.row_length)
    is_spoilt = ~np.isfinite(e.got) | (e.got == 0)
    if share(is_far, e.is_outside) < NEARLY_ALL or share(is_spoilt, e.is_outside) < 0.5:
        return None
    return Cause(
        "overflow",
        f"Infinity or NaN stands where the inputs are large and the result is finite "
        f"({e.example(e.is_outside & ~np.isfinite(e.got))}). Subtract the maximum before exp, or take exp(-|x|).",
    )


def zero_times_infinity(e: Evidence) -> Cause | None:
    """Gives a cause for NaN in a loss whose logits of -inf have no weight."""
    if not e.has_failed or e.case.op != "cross_entropy" or not e.covers(np.isnan(e.got) & np.isfinite(e.due)):
        return None
    if not np.isneginf(e.formula.inputs["X"].astype(np.float32)).any():
        return None
    message = (
        f"NaN stands where logits of -inf should count for nothing ({e.example(e.is_outside)}). "
        "Leave them out: 0 * inf is NaN, and so is the -inf - -inf of a block that holds nothing else."
    )
    return Cause("overflow", message, "zero_times_infinity")
