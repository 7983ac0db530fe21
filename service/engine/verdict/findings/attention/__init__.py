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
    if not e.has_failed or not (s := Sample(e)).is_affordable or not np.isfinite(s.got[s.is_outside]).any():
        return None
    in_part = None
    for mistake in mistakes(s):
        for predicted in filter(s.is_explained_by, predictions(s, mistake)):
            found = f"matches {mistake.phrase} ({e.example(e.is_outside)})."
            if s.fits(predicted).mean() >= NEARLY_ALL:
                return Cause(KINDS[mistake.cause], f"The output {found}", mistake.cause)
            if not in_part and np.unique(s.got[s.is_outside]).size >= BEYOND_CHANCE / 3:
                in_part = Cause(KINDS[mistake.cause], f"Where it is wrong, the output {found}", mistake.cause)
    return in_part or wrong_keys(s)


def spoilt(e: Evidence) -> Cause | None:
    """Gives a cause for infinities and NaNs from finite inputs."""
    if not e.has_failed or not (s := Sample(e)).is_affordable or np.isfinite(s.got[s.is_outside]).mean() > 0.5:
        return None
    model, example = s.model, e.example(e.is_outside & ~np.isfinite(e.got))
    rows = slice(None) if s.is_by_key else s.is_outside.any(1)
    products, is_seen = np.abs(model.q[rows] @ model.k.T), model.is_seen[rows]
    sums = np.exp(model.scores - model.scores.max(1, keepdims=True))[rows] @ np.abs(model.v)
    for values, words in ((products, "Products of Q and K"), (sums, "Sums of V, before they are divided,")):
        if values.max() > FLOAT16.largest:
            message = f"{words} pass float16's range here, and the output is not finite ({example}). Stay in float32."
            return Cause("float16_intermediate", message)
    if products.max() * abs(model.scale) > _EXP_OVERFLOWS_FROM:
        advice = "Subtract the maximum of the keys that are seen before exp, and start it at -inf."
        return Cause("overflow", f"The scores are large, and the output is not finite ({example}). {advice}")
    is_blind = ~is_seen[:, : TILES[0]].any(1) | ~is_seen[:, (s.sizes.keys - 1) // TILES[0] * TILES[0] :].any(1)
    if is_blind.all() or (s.is_by_key and is_blind.any()):
        message = f"Rows that see no key in their first or last tile are not finite ({example})."
        return Cause("overflow", f"{message} Guard exp(-inf - -inf) while the maximum is still -inf.")
    return None
