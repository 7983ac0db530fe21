"""Generators that work at any shape, and under which one lost element among a million still shows.

Like all generators, they use exactly rounded arithmetic alone.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from ...floats.formats import FLOAT16, Array
from ...tensors.specs import Shape
from ..recipes.generators import Draw
from .space import UPSTREAM, Make

_SHORT = 16
"""In a sum of up to so many terms, each shows without help."""


def signed(low: float, high: float) -> Make:
    """Gives values of both signs, whose sizes lie between `low` and `high`."""

    def make(draw: Draw) -> Array:
        values = draw.uniform(low - high, high - low)
        return np.asarray(values + np.copysign(low, values))

    return make


def between(low: float, high: float) -> Make:
    return lambda draw: draw.uniform(low, high)


def bell(deviation: float = 1, mean: float = 0) -> Make:
    return lambda draw: draw.normal(deviation) + mean


def times(make: Make, factor: float, in_float16: float | None = None) -> Make:
    """Gives the values times a factor, which may be another in a float16 case."""
    return lambda draw: make(draw) * (in_float16 if in_float16 and draw.format is FLOAT16 else factor)


def exponents(usual: tuple[int, int], in_float16: tuple[int, int]) -> Make:
    """Gives values of both signs, whose binary exponents are spread over a range."""
    return lambda draw: draw.magnitudes(*(in_float16 if draw.format is FLOAT16 else usual)) * draw.signs()


def everywhere(shapes: Mapping[str, Shape], make: Make, upstream: Make | None = None) -> dict[str, Make]:
    return dict.fromkeys(shapes, make) | {UPSTREAM: upstream or signed(0.5, 1)}


def power_of_two(at_most: float) -> float:
    return 2.0 ** (math.frexp(max(at_most, 1))[1] - 1)


def _with_heavy_ends(values: Array, axes: Iterable[int], weight: Callable[[int], float]) -> Array:
    """Multiplies the last entry of each long axis by a power of two near `weight(length)`."""
    for axis in axes:
        if values.shape[axis] > _SHORT:
            np.moveaxis(values, axis, 0)[-1] *= power_of_two(weight(values.shape[axis]))
    return values


def exact_terms(largest: int, axes: Sequence[int] | None = None, factors: int = 1) -> Make:
    """Gives integers of both signs and never zero, whose float32 sums are exact.

    n of them add up to about √n, so the last along each of the `axes` is that much larger: shared among the `factors`
    of a product.
    """

    def weight(length: int) -> float:
        return math.isqrt(length) if factors == 1 else math.isqrt(math.isqrt(length))

    def make(draw: Draw) -> Array:
        values = draw.integers(-largest, largest - 1)
        values += values >= 0
        return _with_heavy_ends(values, range(values.ndim) if axes is None else axes, weight)

    return make


def positive_terms(axes: Sequence[int]) -> Make:
    """Gives terms of one sign for sums that are not exact, and whose intervals would hide a term that cancels.

    The last along each of the `axes` is a sixteenth of the sum or more. The sums stay below 1,000, for float16.
    """

    def make(draw: Draw) -> Array:
        terms = math.prod(draw.shape[axis] for axis in axes)
        values = np.asarray(draw.uniform(0.5, 1) / power_of_two(terms / 256))
        return _with_heavy_ends(values, axes, lambda length: length / 8)

    return make


def by_rows(axes: Sequence[int], make: Make) -> Make:
    """Takes a generator of matrices, and gives one of tensors whose `axes` are those matrices' columns."""

    def make_tensor(draw: Draw) -> Array:
        order = [axis for axis in range(len(draw.shape)) if axis not in axes] + list(axes)
        lengths = [draw.shape[axis] for axis in order]
        kept = len(order) - len(axes)
        matrix = make(draw.of((math.prod(lengths[:kept]), math.prod(lengths[kept:]))))
        return matrix.reshape(lengths).transpose(np.argsort(order))

    return make_tensor


def per_row(draw: Draw, make: Make) -> Array:
    """Gives one value for each row of a matrix, as a column."""
    return make(draw.of((draw.shape[0], 1)))


def with_peaks(values: Array, draw: Draw, peak: Make) -> Array:
    """Gives the matrix with one peak in each row: last in the even rows, and by turns first and anywhere in the odd."""
    last = draw.shape[1] - 1
    turn, anywhere = draw.row_numbers() % 4, per_row(draw, lambda rows: rows.integers(0, last))
    places = np.select([turn == 1, turn == 3], [0, anywhere], last)
    np.put_along_axis(values, places.astype(np.int64), per_row(draw, peak), axis=1)
    return values


def negative_with_peaks(draw: Draw) -> Array:
    """Gives rows with one maximum each. All is negative, so that a stray zero wins."""
    return with_peaks(draw.uniform(-16, -9), draw, between(-8, -1))


def ids_below(height: int, holding: int = -1) -> Make:
    """Gives ids of which the last is the highest, and every fifth is `holding` unless that is negative."""

    def make(draw: Draw) -> Array:
        ids = np.array(draw.integers(0, height - 1))
        if holding >= 0:
            ids.flat[1::5] = holding
        ids.flat[-1:] = height - 1
        return ids

    return make


def reversed_ids(draw: Draw) -> Array:
    return np.arange(draw.shape[0])[::-1]
