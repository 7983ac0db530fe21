"""Inputs on which attention's intervals are narrow, and its faults large. docs/attention.md describes each design.

Each input has random numbers of its own. So what Q must know of K comes from `_codes`, which no seed changes.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...floats.formats import FLOAT32, Array
from ...tensors.specs import Shape
from ..geometry.attention import Band, Sizes, scale_of, sizes_of
from ..recipes.generators import Draw
from .space import UPSTREAM, Design, Make
from .values import bell, signed, times

_MOST_KEYS_IN_A_COLUMN = 16
"""One key among more would change its column of Out by less than the interval's width."""
_LAST_COLUMN_WEIGHT = 4
_LN_2 = 0.6875


@dataclass(frozen=True)
class Scene:
    """What a design knows of its case."""

    sizes: Sizes
    attrs: Any
    has_mask: bool

    @property
    def band(self) -> Band:
        return Band.of(self.attrs, self.sizes.queries, self.sizes.keys)

    @property
    def per_score(self) -> float:
        """Gives the product of Q and K that makes a score of 1, as far as float16 holds that."""
        return 1 / min(max(abs(scale_of(self.attrs, self.sizes.width)), 2.0**-8), 2.0**8)

    @property
    def turns(self) -> Array:
        """Gives a number for each query of each head, [batches, heads, queries]. The last query of all has 0."""
        batch, head, query = np.indices(self.sizes.scores[:3])[:, ::-1, ::-1, ::-1]
        return np.asarray(3 * batch + head + query)

    def within_cap(self, score: float) -> float:
        """A softcap that saturates leaves no gradient."""
        return float(min(score, self.attrs.softcap or score))


def _design(makers: Callable[[Scene], Mapping[str, Make]]) -> Design:
    def by_slot(shapes: Mapping[str, Shape], attrs: Any) -> dict[str, Make]:
        scene = Scene(sizes_of(shapes), attrs, "Mask" in shapes)
        plain = {"Q": _queries(scene), "K": bell(), "V": _readout, UPSTREAM: _one_hot, "Mask": _mask(scene)}
        return plain | dict(makers(scene))

    return by_slot


def _queries(scene: Scene, deviation: float = 1) -> Make:
    """Gives queries whose scores with bell-shaped keys have about this deviation, at any scale."""
    return bell(deviation * scene.per_score / math.isqrt(scene.sizes.width))


def _codes(shape: Shape) -> Array:
    """Gives signs that look random."""
    return Draw("codes", shape, FLOAT32).signs()


def _hot(columns: Array, width: int) -> Array:
    return np.asarray(columns[..., None] == np.arange(width), np.float64)


def _shuffled_columns(draw: Draw, width: int, rows: int) -> Array:
    """Gives a column for each row, such that each run of `width` rows has each once. The last row has the last."""
    runs = draw.of((*draw.shape[:2], -(-rows // width), width)).uniform().argsort(kind="stable")
    columns = runs.reshape(*draw.shape[:2], -1)[..., :rows]
    return np.asarray((columns - columns[..., -1:] - 1) % width)


def _one_hot(draw: Draw) -> Array:
    return _hot(_shuffled_columns(draw, draw.shape[3], draw.shape[2]), draw.shape[3])


def _readout(draw: Draw) -> Array:
    """Gives values with one 1 in each row. Among many keys only those have it that lie at the edge of a tile."""
    keys, width = draw.shape[2:]
    tile, key = 1, np.arange(keys)
    while (1 if tile == 1 else 2) * keys > tile * _MOST_KEYS_IN_A_COLUMN * width:
        tile *= 2
    read = key[(key % tile == 0) | (key % tile == tile - 1) | (key >= keys - 2)]
    values = np.zeros(draw.shape)
    values[:, :, read] = _hot(_shuffled_columns(draw, width, read.size), width)
    return values


def _mask(scene: Scene) -> Make:
    """Gives a mask that leaves each row the last key of its band. Some rows see nothing in the first tiles."""
    sizes = scene.sizes

    def make(draw: Draw) -> Array:
        shape = (1,) * (4 - len(draw.shape)) + draw.shape
        rows, key = np.arange(shape[2])[:, None], np.arange(shape[3])
        is_hidden = draw.of(shape).uniform() < 0.25
        if shape[2] > 1:
            is_hidden |= (rows % 4 == 1) & (key < 0.75 * sizes.keys)
            is_hidden &= key != scene.band.ends(rows)[1] - 1
        else:  # All queries share it, so each run of two keys keeps one.
            is_hidden &= key % 2 == 1
        if draw.dtype == "bool":
            return ~is_hidden
        return np.where(is_hidden, -np.inf, draw.of(shape).normal())

    return make


def _marked(scene: Scene) -> dict[str, Make]:
    """Each query gives about half its weight to one key: at or just past the edge of its band, or of a tile."""
    sizes = scene.sizes

    def keys(_: Draw) -> Array:
        values = _codes((sizes.batches, sizes.kv_heads, sizes.keys, sizes.width))
        values[..., -1] *= _LAST_COLUMN_WEIGHT
        return values

    def queries(draw: Draw) -> Array:
        first, end = scene.band.ends(np.arange(sizes.queries))
        anywhere = first + np.floor(draw.of(sizes.scores[:3]).uniform() * (end - first)).astype(np.int64)
        tile = 16 << scene.turns // 8 % 5
        edge = np.maximum(anywhere // tile * tile, first)
        choices = [end - 1, end, first, first - 1, anywhere, edge, edge - 1, end - 2]
        target = np.choose(scene.turns % 8, choices).clip(0, sizes.keys - 1)
        batch, head = np.arange(sizes.batches)[:, None, None], np.arange(sizes.heads)[:, None]
        codes = _codes((sizes.batches, sizes.kv_heads, sizes.keys, sizes.width))[batch, head // sizes.group, target]
        score = _LN_2 * np.frexp(np.maximum(end - first, 2))[1] * draw.of(target.shape).uniform(0.875, 1.125)
        return np.asarray(codes * (score * scene.per_score / (sizes.width + _LAST_COLUMN_WEIGHT))[..., None])

    return {"Q": queries, "K": keys, "V": lambda draw: draw.magnitudes(-3, 1), UPSTREAM: _one_hot}


def _rising(scene: Scene) -> dict[str, Make]:
    """The largest score rises from tile to tile, or falls, by up to 32 over all keys."""
    sizes, steps = scene.sizes, min(scene.sizes.keys, 128)

    def keys(draw: Draw) -> Array:
        values = draw.normal()
        values[..., 0] = (np.arange(sizes.keys) * steps // sizes.keys - steps // 2) / 32
        return values

    def queries(draw: Draw) -> Array:
        values = _queries(scene, 0.5)(draw)
        rise = np.ldexp(scene.within_cap(32), -(scene.turns // 2 % 4).astype(np.int32))
        values[..., 0] = np.where(scene.turns % 2, -rise, rise) * scene.per_score * 32 / steps
        return values

    return {"Q": queries, "K": keys}


def _far_scores(scene: Scene, score: float) -> tuple[float, float]:
    """Gives an element of Q and one of K that make about this score, and that float16 holds."""
    product = scene.within_cap(score) * scene.per_score
    of_key = max(product / 2**14, 1)
    return product / of_key, of_key


def offset(score: float) -> Design:
    """Gives a design in which the scores of a row all lie near `score`, or all near its negative."""

    def makers(scene: Scene) -> dict[str, Make]:
        of_query, of_key = _far_scores(scene, score)
        signs = np.where(scene.turns % 2, -1, 1)
        return {"Q": _with_first_column(_queries(scene), signs * of_query), "K": _with_first_column(bell(), of_key)}

    return _design(makers)


def cliff(score: float) -> Design:
    """Gives a design in which the keys that the middle query sees score `-score`, and all others `score`."""

    def makers(scene: Scene) -> dict[str, Make]:
        sizes, key = scene.sizes, np.arange(scene.sizes.keys)
        of_query, of_key = _far_scores(scene, score)
        is_unmasked = (key % 8 != 5) | (not scene.has_mask)
        is_seen = scene.band.sees(np.array([sizes.queries // 2]), key)[0] & is_unmasked

        def queries(draw: Draw) -> Array:
            values = np.zeros(draw.shape)
            values[..., -1] = draw.of(draw.shape[:3]).integers(-2, 2) * scene.per_score
            return values

        def mask(draw: Draw) -> Array:
            values = is_unmasked if draw.dtype == "bool" else np.where(is_unmasked, 0, -np.inf)
            return np.broadcast_to(values[: draw.shape[-1]], draw.shape).copy()

        keys = _with_first_column(lambda draw: draw.integers(-2, 2) / 2, np.where(is_seen, -of_key, of_key))
        return {"Q": _with_first_column(queries, of_query), "K": keys, "Mask": mask}

    return _design(makers)


def _with_first_column(make: Make, column: Array | float) -> Make:
    def changed(draw: Draw) -> Array:
        values = make(draw)
        values[..., 0] = column
        return values

    return changed


def _stalling(draw: Draw) -> Array:
    """Gives columns that start or end with 1,024. The rest is so small that a tile of it moves no 16-bit sum."""
    column = np.arange(draw.shape[3])
    exponents = 6 - min(draw.format.precision, 11) - column // 2 % 5
    values = np.ldexp(draw.uniform(0.75, 0.9), exponents.astype(np.int32))
    values[:, :, 0, 0::2] = values[:, :, -1, 1::2] = 1024
    return values


def _stall(scene: Scene) -> dict[str, Make]:
    """Every sum is one large term and many small ones. Q and K use separate halves, and meet in the last column."""
    half = scene.sizes.width // 2

    def is_peaked() -> Array:
        """In every fourth row the first key outweighs all others, which stalls the denominator."""
        return np.asarray(scene.turns % 4 == 2)

    def queries(draw: Draw) -> Array:
        values = _stalling(draw) / 64
        values[..., half:] = 0
        gap = scene.within_cap(_LN_2 * (min(draw.format.precision, 11) + 7)) * scene.per_score
        values[..., -1] = np.where(is_peaked(), gap, 0)
        return values

    def keys(draw: Draw) -> Array:
        values = _stalling(draw) / 64
        values[..., :half] = values[:, :, 1:-1:2] = values[..., -1] = 0
        values[:, :, 0, -1] = 1
        return values

    def values(draw: Draw) -> Array:
        # The first column gives dS one sign at the keys that are not zero, and the other sign at the rest.
        key = np.arange(draw.shape[2])
        return _with_first_column(_stalling, np.where((key % 2 == 0) | (key == key[-1]), 2048, 128))(draw)

    def upstream(draw: Draw) -> Array:
        # A row with one heavy key has a gradient that is all cancellation.
        return np.where(is_peaked()[..., None], 0, _with_first_column(times(_stalling, 2.0**-12), 2.0**-2)(draw))

    return {"Q": queries, "K": keys, "V": values, UPSTREAM: upstream}


def _gradient(scene: Scene) -> dict[str, Make]:
    """Q and K are one-hot in separate halves, so that dQ and dK read dS out. V and the upstream gradient follow them.

    So the terms of each sum share a sign.
    """
    sizes = scene.sizes
    half, classes = max((sizes.width - 1) // 2, 1), min(4, sizes.value_width)

    def columns(draw: Draw) -> Array:
        _, head, row = np.indices(draw.shape[:3], sparse=True)
        return np.broadcast_to((row + head + row // half) % half, draw.shape[:3])

    def one_hot(start: int, weight: float) -> Make:
        def make(draw: Draw) -> Array:
            values = _hot(start + columns(draw), sizes.width)
            values[..., -1] = draw.of(draw.shape[:3]).integers(-2, 2) * weight
            return values

        return make

    def by_class(draw: Draw) -> Array:
        return _hot(sizes.value_width - 1 - columns(draw) % classes, sizes.value_width)

    # With a softcap the scores reach as far as it does, where its derivative matters.
    reach = scene.attrs.softcap / 4 if scene.attrs.softcap else 1 / 4
    return {"Q": one_hot(0, reach * scene.per_score), "K": one_hot(half, 1), "V": by_class, UPSTREAM: by_class}


def _large(scene: Scene) -> dict[str, Make]:
    """Values beyond float16's range. In float16 they are so large that an Out which is not yet divided overflows."""
    values = times(lambda draw: draw.uniform(1, 2), 2.0**40, 2.0**14)
    return {"V": values, UPSTREAM: times(_one_hot, 2.0**20, 2.0**-10)}


def _small(scene: Scene) -> dict[str, Make]:
    return {"V": times(_readout, 2.0**-30, 2.0**-2), UPSTREAM: times(_one_hot, 2.0**-30, 1)}


DESIGNS: dict[str, Design] = {
    "marked": _design(_marked),
    "normal": _design(lambda _: {"V": bell(), UPSTREAM: signed(0.5, 1)}),
    "readout": _design(lambda _: {}),
    "uniform": _design(lambda _: {"Q": lambda draw: np.zeros(draw.shape)}),
    "rising": _design(_rising),
    "offset": offset(128),
    "cliff": cliff(128),
    "stall": _design(_stall),
    "gradient": _design(_gradient),
    "large": _design(_large),
    "small": _design(_small),
}
