"""The recipes of narrow_cast."""

import math
from collections.abc import Iterator

import numpy as np

from ...floats.formats import E8M0, FORMATS, NARROW_FORMATS, Array, FloatFormat
from ...floats.rounding import round_nearest_even
from ..spaces.narrow_values import around_ties
from .generators import Data, given, normal
from .recipe import EVERY_DTYPE, Recipe


def every_narrow_pattern(narrow: FloatFormat, repeats: int = 1) -> Data:
    return given(np.tile(np.arange(2**narrow.bits, dtype=np.uint8), repeats).view(narrow.dtype)).stored_as(narrow.name)


def _probes(narrow: FloatFormat, wide: FloatFormat, within: bool) -> Data:
    """Gives values on and beside every tie: those up to the largest value, or else those from it on, and NaN."""
    values: Array = around_ties(narrow, wide)
    if within:
        values = values[(values <= narrow.largest) & (values >= wide.smallest_normal)]
        values = values if narrow is E8M0 else np.append(values, [0, wide.smallest_subnormal, wide.smallest_normal])
    else:
        beyond = [narrow.largest * 1.25, narrow.largest * 4, wide.largest, math.inf]
        values = np.append(values[-4:], beyond + [math.nan] * 2 * (narrow.nans != "none"))
    values = values[~(values > wide.largest) | np.isinf(values)]
    return given(round_nearest_even(np.concatenate([values, -values]) if narrow.is_signed else values, wide))


def narrow_cast_recipes() -> Iterator[Recipe]:
    yield Recipe("basic", "Ordinary values into e4m3.", {"X": normal((33, 32), 16)}, {"saturate": True}, "smoke")
    for narrow in NARROW_FORMATS.values():
        for dtype in EVERY_DTYPE:
            yield from _recipes_between(narrow, FORMATS[dtype])


def _recipes_between(narrow: FloatFormat, wide: FloatFormat) -> Iterator[Recipe]:
    name = narrow.name.partition("_")[2]

    def cast(ending: str, description: str, x: Data, to: FloatFormat, saturate: bool = False) -> Recipe:
        attrs = {"out_dtype": to.name, "saturate": saturate}
        return Recipe(f"{name}_{ending}", description, {"X": x}, attrs, dtypes=(wide.name,))

    yield cast("widen", "Every pattern of the narrow format.", every_narrow_pattern(narrow), wide)
    inside, outside = _probes(narrow, wide, within=True), _probes(narrow, wide, within=False)
    yield cast("ties", "Values on and beside every tie, the subnormal ones too.", inside, narrow)
    if narrow is not E8M0:
        yield cast("saturating_ties", "The same values, for a kernel that saturates.", inside, narrow, saturate=True)
        yield cast("saturates", "What is too large, and infinity, gives the largest value.", outside, narrow, True)
    if narrow.nans != "none" and narrow is not E8M0:
        yield cast("overflows", "What is too large gives infinity, or NaN if the format has none.", outside, narrow)
