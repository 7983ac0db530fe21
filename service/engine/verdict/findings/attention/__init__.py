"""The causes of a wrong attention."""

import numpy as np

from ....floats.formats import FLOAT16
from ..evidence import BEYOND_CHANCE, NEARLY_ALL, Cause, Evidence
from .bias import bias as bias
from .keys import wrong_keys
from .mistakes import KINDS, TILES, mistakes, predictions
from .sample import Sample

_EXP_OVERFLOWS_FROM = 88


def known_mistake(e: Evidence) -> Cause | None:
    """Gives the first mistake that explains the whole sample, or else one that explains what is wrong in it."""
    if not e.has_failed or not (s := Sample(e)).is_affordable or _is_out_of_range(s):
        return None
    if e.output == "Out" and not s.got[s.is_outside].any():
        return None  # Too many mistakes give zeros.
    in_part = None
    for mistake in mistakes(s):
        for predicted in filter(s.is_explained_by, predictions(s, mistake)):
            found = f"matches {mistake.phrase} ({e.example(e.is_outside)})."
            if s.fits(predicted).mean() >= NEARLY_ALL:
                return Cause(KINDS[mistake.cause], f"The output {found}", mistake.cause)
            if not in_part and np.unique(s.got[s.is_outside]).size >= BEYOND_CHANCE / 3:
                in_part = Cause(KINDS[mistake.cause], f"Where it is wrong, the output {found}", mistake.cause)
    return in_part or wrong_keys(s)


def unseen_keys(e: Evidence) -> Cause | None:
    if not e.has_failed or not (s := Sample(e)).is_by_key or not s.is_affordable:
        return None
    if s.model.is_seen[:, s.is_outside.any(1)].any():
        return None
    message = f"Only keys that no query sees have a wrong gradient ({e.example(e.is_outside)}). Write zeros for them."
    return Cause("unwritten", message)


def permuted_lse(e: Evidence) -> Cause | None:
    if e.output != "LSE" or e.distinct(e.is_outside) < BEYOND_CHANCE / 3:
        return None
    formula = e.grading.formula
    bounds, got = formula.bounds(e.allowed), np.sort(e.grading.got)
    if not ((np.sort(bounds.low) <= got) & (got <= np.sort(bounds.high))).all():
        return None
    return Cause("layout", f"The values are right, but in another order ({e.example(e.is_outside)}).")


def _is_out_of_range(s: Sample) -> bool:
    """Says whether the wrong elements are not finite, or zero in rows whose exp underflows unless it is shifted."""
    is_low = s.model.lse < -_EXP_OVERFLOWS_FROM
    is_lost = (s.got == 0) & (is_low.any() if s.is_by_key else is_low)
    return bool((~np.isfinite(s.got) | is_lost)[s.is_outside].mean() > 0.5)


def spoilt(e: Evidence) -> Cause | None:
    """Gives a cause for infinities, NaNs and underflows from finite inputs."""
    if not e.has_failed or not (s := Sample(e)).is_affordable or not _is_out_of_range(s):
        return None
    model, example = s.model, e.example(e.is_outside)
    rows = slice(None) if s.is_by_key else s.is_outside.any(1)
    products, is_seen = np.abs(model.q[rows] @ model.k.T), model.is_seen[rows]
    sums = np.exp(model.scores - model.scores.max(1, keepdims=True))[rows] @ np.abs(model.v)
    for values, words in ((products, "Products of Q and K"), (sums, "Sums of V, before they are divided,")):
        if values.max() > FLOAT16.largest and s.heads.stage is FLOAT16:
            message = f"{words} pass float16's range here, and the output is not finite ({example}). Stay in float32."
            return Cause("float16_intermediate", message)
    if products.max() * abs(model.scale) > _EXP_OVERFLOWS_FROM:
        advice = "Before any exp, subtract a maximum that starts at -inf and takes only the keys that are seen."
        return Cause(
            "overflow", f"The scores are far from zero, and the output has left the range ({example}). {advice}"
        )
    is_blind = ~is_seen[:, : TILES[0]].any(1) | ~is_seen[:, (s.sizes.keys - 1) // TILES[0] * TILES[0] :].any(1)
    if is_blind.all() or (s.is_by_key and is_blind.any()):
        message = f"Rows that see no key in their first or last tile are not finite ({example})."
        return Cause("overflow", f"{message} Guard exp(-inf - -inf) while the maximum is still -inf.")
    return None
