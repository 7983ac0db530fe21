"""An intermediate is held in float16, and leaves its range though the inputs and the result lie well inside."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...cases.reference import formula_of
from ...floats.formats import BFLOAT16, FLOAT16, Array, FloatFormat
from ...floats.rounding import round_nearest_even
from ...ops import OPS
from .evidence import NEARLY_ALL, Cause, Evidence, share

_STEPS = 2
"""Of the output's format, by which the kernel's other roundings may move it."""
_RUINED = 1 / 64
"""A relative error that no few roundings to bfloat16 make."""


def float16_out_of_range(e: Evidence) -> Cause | None:
    """Gives a cause if float16 steps ruin the same elements in the same way, and bfloat16 steps ruin none of them.

    bfloat16 has fewer bits and a wider range, so that contrast tells even where all elements have one value.
    """
    if not e.has_failed or e.format is None:
        return None
    for number, (subject, values) in enumerate(_with_steps_in(e, FLOAT16)):
        predicted = e.rounded(values)
        is_ruined = _is_ruined(e, predicted)
        fits = np.where(
            np.isfinite(predicted),
            np.abs(e.got - predicted) <= _STEPS * e.format.spacing(predicted),
            ~np.isfinite(e.got),
        )
        if not (e.covers(fits) and (is_ruined & e.is_outside).any() and share(fits, is_ruined) >= NEARLY_ALL):
            continue
        with_range = e.rounded(list(_with_steps_in(e, BFLOAT16))[number][1])
        if share(_is_ruined(e, with_range), is_ruined) <= 1 - NEARLY_ALL:
            message = f"The output matches {subject} ({e.example(e.is_outside & is_ruined)}). Stay in float32."
            return Cause("float16_intermediate", message)
    return None


def unexplained_infinity(e: Evidence) -> Cause | None:
    """Gives a cause if a float16 op that sums gives infinities, from finite inputs and for a finite result."""
    if not e.has_failed or e.formula.case_format is not FLOAT16 or not OPS[e.case.op].normalises:
        return None
    is_finite = all(np.isfinite(array).all() for array in e.formula.inputs.values())
    if not is_finite or not e.covers(np.isinf(e.got) & np.isfinite(e.due)):
        return None
    message = (
        f"Infinity stands where the inputs and the result are finite ({e.example(e.is_outside)}), as when a sum is "
        "stored in float16 before it is divided. Stay in float32."
    )
    return Cause("float16_intermediate", message)


def _is_ruined(e: Evidence, values: Array) -> Array:
    return np.asarray(np.isfinite(e.due) & ~(np.abs(values - e.due) <= _RUINED * np.abs(e.due)))


def _with_steps_in(e: Evidence, narrow: FloatFormat) -> Iterator[tuple[str, Array]]:
    """Yields the output with some steps rounded to a format, and those steps in words, as they fare in float16."""
    if e.case.op in ("layer_norm", "rms_norm") and e.formula.shares_sums:
        yield from _of_a_norm(e, narrow)
    if e.formula.case_format is FLOAT16:
        yield "intermediates in float16, one of which overflows or underflows there", e.simulate(stage=narrow)


def _of_a_norm(e: Evidence, narrow: FloatFormat) -> Iterator[tuple[str, Array]]:
    """These steps are often the only narrow ones, since they come before the cast to float32."""

    def narrowed(values: Array) -> Array:
        return round_nearest_even(values, narrow).astype(np.float64)

    def fate(values: Array) -> str:
        return "overflow" if np.isinf(narrowed(values)).any() else "underflow"

    x = e.formula.inputs["X"].astype(np.float64)
    squares = np.square(x - x.mean(1, keepdims=True) if e.case.op == "layer_norm" else x)
    # What the squares lose or gain does the same to a row as another epsilon does.
    epsilon = e.case.attrs.epsilon + (narrowed(squares) - squares).mean(1, keepdims=True)
    other = formula_of(replace(e.case, attrs=e.case.attrs.model_copy(update={"epsilon": epsilon})), e.output)
    yield f"squares that {fate(squares)} in float16", replace(e.formula, evaluate=other.evaluate).reference()
    if (e.case.op, e.output) == ("rms_norm", "Y") and "Scale" in e.formula.inputs:
        products = x * e.formula.inputs["Scale"].astype(np.float64)
        root = np.sqrt(squares.mean(1, keepdims=True) + e.case.attrs.epsilon)
        yield f"products of X and Scale that {fate(products)} in float16", (narrowed(products) / root).ravel()
