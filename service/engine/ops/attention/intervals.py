"""The interval of each output of attention, for the named op and for graphs."""

from dataclasses import replace
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from ...floats.formats import Array
from ...intervals.interval import Interval
from ...intervals.precision import Precision
from .heads import Heads
from .non_finite import may_reach, reached_by
from .prescaling import prescaled
from .radii import Radii
from .sums import Sums, sums_of

KEPT_BYTES = 2**27
"""One pass serves every output and every grade, which the judge asks for one after the other."""


@cached(LRUCache(KEPT_BYTES, getsizeof=lambda sums: sums.nbytes), key=lambda heads: heads.identity, lock=Lock())
def exact_sums(heads: Heads) -> Sums:
    return sums_of(heads)


def attention_interval(heads: Heads, output: str, precision: Precision) -> Interval:
    """Gives Out or LSE, or for Q, K or V that input's gradient. The axes of the heads are grouped."""
    sums = exact_sums(heads)
    value = value_of(sums, output)
    if precision.is_reference or precision.is_ideal:
        result = Interval(value, value, precision, unrounded=True)
    else:
        radii = Radii(heads, sums, precision)
        low, high = _ends(value, radii, output)
        if precision.stage and precision.lossy_forms != "none":
            for other in (sums_of(heads, *factors) for factors in prescaled(heads)):
                other_low, other_high = _ends(value_of(other, output), Radii(heads, other, precision), output)
                low, high = np.fmin(low, other_low), np.fmax(high, other_high)
        result = Interval(low, high, precision, unrounded=True).or_nan(_spread(radii.may_overflow(), output))
    if not precision.is_reference and output != "LSE":
        # A row that sees no key may be NaN, and then spoils the gradients of its whole head.
        result = result.or_nan(_spread(sums.rows.keys == 0, output))
    return result if sums.has_finite_inputs else _with_non_finite(result, heads, output)


def value_of(sums: Sums, output: str) -> Array:
    return {"Out": sums.rows.out, "LSE": sums.rows.lse}[output] if output not in "QKV" else sums.gradients[output].value


def _ends(value: Array, radii: Radii, output: str) -> tuple[Array, Array]:
    radius = radii.out() if output == "Out" else radii.lse() if output == "LSE" else radii.gradient(output)
    radius = np.where(np.isnan(radius), np.inf, radius)
    return value - radius, value + radius


def _spread(rows: Array, output: str) -> Array:
    """Takes a mask of queries, and gives one of the rows of an output that they take part in."""
    return np.asarray(rows.any((1, 2)))[:, None] if output in ("K", "V") else rows


def _with_non_finite(result: Interval, heads: Heads, output: str) -> Interval:
    """A NaN must arrive. An infinity gives one of either sign, or NaN."""
    floats = {slot: array for slot, array in heads.tensors.items() if slot != "Mask"}
    mask = heads.tensors.get("Mask", np.zeros(0))
    is_open = {slot: ~np.isfinite(array) | ~np.isfinite(heads.radii.get(slot, 0)) for slot, array in floats.items()}
    may_be_nan = may_reach(heads, is_open, output) | (not (mask < np.inf).all())
    is_nan = reached_by(heads, {slot: np.isnan(array) for slot, array in floats.items()}, np.isnan)[output]
    is_unknown = reached_by(heads, is_open, np.isposinf)[output] & ~is_nan
    if result.precision.is_reference or result.precision.is_ideal:
        value = np.where(is_nan | is_unknown, np.nan, result.low)
        result = replace(result, low=value, high=value)
        return result if result.precision.is_reference else result.or_nan(may_be_nan)
    low = np.select([is_nan, is_unknown], [np.nan, -np.inf], result.low)
    high = np.select([is_nan, is_unknown], [np.nan, np.inf], result.high)
    return replace(result, low=low, high=high).or_nan(may_be_nan)
