"""An intermediate is held in float16, and leaves its range though the inputs and the result lie well inside."""

import numpy as np

from ...floats.formats import BFLOAT16, FLOAT16, Array
from .evidence import NEARLY_ALL, Cause, Evidence, share


def float16_out_of_range(e: Evidence) -> Cause | None:
    """Gives a cause if float16 steps ruin the same elements in the same way, and bfloat16 steps ruin none of them.

    bfloat16 has fewer bits and a wider range, so that contrast tells even where all elements have one value.
    """
    if not e.has_failed or e.formula.case_format is not FLOAT16 or e.format is None:
        return None
    predicted = e.rounded(e.simulate(stage=FLOAT16))
    is_ruined = _is_ruined(e, predicted)
    fits = np.where(np.isfinite(predicted), e.is_far_nearer(predicted), ~np.isfinite(e.got))
    if not e.covers(fits) or share(is_ruined, e.is_outside) < 0.5 or share(fits, is_ruined) < NEARLY_ALL:
        return None
    if share(_is_ruined(e, e.rounded(e.simulate(stage=BFLOAT16))), is_ruined) > 1 - NEARLY_ALL:
        return None
    message = (
        "The output matches intermediates in float16, one of which overflows or underflows there, as the square of "
        f"256 or of 0.0001 does ({e.example(e.is_outside & is_ruined)}). Stay in float32."
    )
    return Cause("float16_intermediate", message)


def _is_ruined(e: Evidence, values: Array) -> Array:
    return np.asarray(np.isfinite(e.due) & ~(np.abs(values - e.due) <= np.abs(e.due) / 4))
