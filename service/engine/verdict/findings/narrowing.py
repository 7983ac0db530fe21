"""Somewhere on the way, the values pass through a format that is too narrow."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...floats.formats import BFLOAT16, FLOAT16, FLOAT32, Array
from ...floats.rounding import round_nearest_even
from ...intervals.formula import Formula
from ..grading import FAR
from .evidence import MOST, NEARLY_ALL, Cause, Evidence, share

_FEWEST_VALUES = 3
_NOISY_ROUNDOFFS = 8
_TF32_DROPPED_BITS = 13
_BFLOAT16_DROPPED_BITS = 16


def _shortened(array: Array, dropped: int, carry: Callable[[Array, int], Array | int]) -> Array:
    if array.dtype != np.float32:
        return array
    bits = array.view(np.uint32)
    shortened = np.asarray((bits + carry(bits, dropped)) >> dropped << dropped, np.uint32).view(np.float32)
    return np.where(np.isfinite(array), shortened, array)


_CARRIES: dict[str, Callable[[Array, int], Array | int]] = {
    "rounded": lambda bits, dropped: (1 << dropped - 1) - 1 + (bits >> dropped & 1),
    "rounded, ties away,": lambda _, dropped: 1 << dropped - 1,
    "truncated": lambda *_: 0,
}


def reduced_precision_inputs(e: Evidence) -> Cause | None:
    """Gives a cause if a float32 product fits inputs that were shortened to TF32 or bfloat16.

    A long sum of one sign averages such roundings away, so they count even inside the interval.
    """
    formula = e.formula
    if formula.case_format is not FLOAT32 or not formula.multiplies or not (e.has_failed or _is_noisy(e)):
        return None
    for name, dropped in (("TF32", _TF32_DROPPED_BITS), (BFLOAT16.name, _BFLOAT16_DROPPED_BITS)):
        for verb, carry in _CARRIES.items():
            shorten = partial(_shortened, dropped=dropped, carry=carry)
            # A bias is added after the product, and keeps its bits.
            factors = {slot: shorten(array) for slot, array in formula.inputs.items() if array.ndim > 1}
            if any(_follows(e, each) for each in (formula.with_inputs(factors), formula.with_floats(shorten))):
                example = e.example(e.is_outside if e.has_failed else ~e.equals(e.due))
                message = f"The output matches inputs {verb} to {name} ({example}). Turn that mode off."
                return Cause("reduced_precision_inputs", message)
    return None


def _is_noisy(e: Evidence) -> bool:
    """Says whether the errors are large enough for a prediction to come far nearer than the reference does."""
    return bool(
        np.median(np.abs(e.got - e.reference))
        > _NOISY_ROUNDOFFS * FLOAT32.unit_roundoff * np.median(np.abs(e.reference))
    )


def _follows(e: Evidence, formula: Formula) -> bool:
    if e.has_failed:
        return e.matches(formula)
    predicted = e.rounded(formula.reference())
    is_telling = np.isfinite(e.due) & (predicted != e.due)
    return e.is_enough(is_telling) and share(e.is_far_nearer(predicted), is_telling) >= MOST


def _to_float16(values: Array) -> Array:
    return round_nearest_even(values, FLOAT16).astype(np.float64)


def _through_float16(e: Evidence) -> Iterator[tuple[str, Array]]:
    narrowed = e.formula.with_floats(_to_float16)
    yield "The result passes", _to_float16(e.reference)
    of_narrowed = narrowed.reference()
    yield "The inputs pass", of_narrowed
    yield "The inputs and the result pass", _to_float16(of_narrowed)
    yield "Intermediates pass", e.simulate(stage=FLOAT16)
    yield "The inputs and intermediates pass", e.simulate(narrowed, stage=FLOAT16)


def float16_intermediate(e: Evidence) -> Cause | None:
    if not e.has_failed or e.format is None:
        return None
    for subject, values in _through_float16(e):
        predicted = e.rounded(values)
        is_spoilt = np.isfinite(e.due) & ~np.isfinite(predicted)
        fits = e.equals(predicted) | (is_spoilt & ~np.isfinite(e.got))
        # What float16's range changes beyond recognition must be changed everywhere, and need not match exactly.
        is_lost = is_spoilt | (np.abs(predicted - e.due) > np.abs(e.due) / 4)
        fits |= is_lost & (np.abs(e.got / predicted - 1) <= 1 / 16)
        is_telling = is_spoilt.any() or e.distinct(fits & e.is_outside) >= _FEWEST_VALUES
        if is_telling and e.covers(fits) and share(~fits, is_lost) <= 1 - NEARLY_ALL:
            # An intermediate that overflows gives a zero too, once it is divided by.
            lost = "overflows or underflows" if "intermediates" in subject.lower() else "underflows"
            effect = "overflows" if is_spoilt.any() else lost if is_lost.any() else "rounds"
            message = f"{subject} through float16, which {effect} ({e.example(e.is_outside)}). Stay in float32."
            return Cause("float16_intermediate", message)
    return None


def narrow_intermediate(e: Evidence) -> Cause | None:
    """Gives a cause if the output is right but for 16-bit roundings where its op keeps float32."""
    if not e.has_failed or not e.allowed.stage or not np.isfinite(e.got[e.is_outside]).all():
        return None
    if (np.abs(e.got - e.reference) <= np.abs(e.due - e.reference))[e.is_outside].all():
        return None  # Ties that went the other way.
    stage = e.allowed.stage
    wider = {slot: stage for slot, array in e.formula.inputs.items() if array.dtype == np.float32}
    bounds = e.formula.bounds(replace(e.allowed, stages_every_step=True, operand_stages=wider))
    # A wide interval holds other faults too.
    is_near = np.abs(e.got - e.reference) <= FAR * np.fmax(np.abs(e.reference), np.median(np.abs(e.reference)))
    if not e.is_explained_by(e.fits(bounds)) or share(is_near, e.is_judged) < MOST:
        return None
    message = f"The error fits a step that is rounded to {stage.name} where this op keeps float32"
    return Cause("float16_intermediate", f"{message} ({e.example(e.is_outside)}).", "narrow_intermediate")
