"""The spaces of the ops that sum along rows: reductions, softmax and the norms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...floats.formats import Array
from ...tensors.specs import Shape
from ..geometry.axes import reduced_axes, resolve_axis
from ..recipes.generators import NON_FINITE, Draw
from .lengths import HUGE_COLUMNS, HUGE_ROWS, ROWS, STRIDED, SUMMED
from .space import BOTH, UPSTREAM, Design, Make, Outline, Point, Size, Space, in_float32, without_ones
from .values import (
    bell,
    between,
    by_rows,
    exact_terms,
    negative_with_peaks,
    per_row,
    positive_terms,
    power_of_two,
    signed,
    times,
    with_peaks,
)

Shapes = Mapping[str, Shape]

_COLUMNS = Size("columns", 67, SUMMED, aligned=64, few=5, long=4104, paired=(64,))
_ROWS = Size("rows", 9, ROWS, aligned=8, few=4, long=1031, paired=(1,))
_BATCHES = Size("batches", 1, paired=(2,), most=2**17)
_LANES = Size("lanes", 1, STRIDED, paired=(3,))
_SCENES: dict[str, Point] = {
    "single_row_4096": {"rows": 1, "columns": 4096},
    "single_row_151936": {"rows": 1, "columns": 151936},
    # More rows than a card has multiprocessors, so that a persistent kernel loops, over rows of several blocks.
    "waves": {"rows": 307, "columns": 1288},
}
_STRIDED_SCENES: dict[str, Point] = {
    "strided_axis_1025": {"rows": 2, "columns": 1025, "lanes": 33},
    "strided_axis_32769": {"rows": 1, "columns": 32769, "lanes": 4},
}
_BATCHED = {"rows": 320, "columns": 4096}
_HUGE = {"rows": HUGE_ROWS, "columns": HUGE_COLUMNS}
_STACKED = ({"columns": 40}, {"batches": 2, "rows": 5, "columns": 24})
_STACKED_WITH_LANES = (_STACKED[0], _STACKED[1] | {"lanes": 8})
_UPSTREAM = signed(0.5, 1)


def _around_columns(point: Point) -> tuple[Shape, int]:
    """Gives X's shape, and the axis of its columns: -1 where that is the last."""
    before, after = (*without_ones(point["batches"]), point["rows"]), without_ones(point["lanes"])
    counts_back = point["other_sign"] if after else not point["other_sign"]
    return (*before, point["columns"], *after), -1 - len(after) if counts_back else len(before)


def _non_finite(draw: Draw) -> Array:
    """Gives rows of which every second one ends in NaN or an infinity."""
    values = draw.normal()
    values[::2, -1] = np.resize(NON_FINITE, len(values[::2]))
    return values


def _reduce_outline(point: Point) -> Outline:
    shape, axis = _around_columns(point)
    dim = {"one": [axis], "two": [0, axis], "first": [0], "all": [0]}[point["axes"]]
    return Outline({"X": shape}, {"dim": dim, "keep_dim": point["keep_dim"], "reduce_all": point["axes"] == "all"})


def _mean_terms(draw: Draw) -> Array:
    return np.asarray(positive_terms([1])(draw) * per_row(draw, signed(1, 8)))


def _overflowing_terms(draw: Draw) -> Array:
    """Gives rows whose first two terms add up to more than float16 holds, and whose third brings that back."""
    values = draw.uniform(-0.001, 0.001)
    values[:, :3] = (draw.of((len(values), 3)).uniform(1.125, 1.375) * [1, 1, -1])[:, : values.shape[1]]
    return values


def reduce_space(kind: str) -> Space:
    def design(make: Make) -> Design:
        def by_slot(shapes: Shapes, attrs: Any) -> dict[str, Make]:
            return {"X": by_rows(reduced_axes(shapes["X"], attrs.dim, attrs.reduce_all), make), UPSTREAM: _UPSTREAM}

        return by_slot

    makers = {
        "marked": {"sum": exact_terms(8, axes=[1]), "mean": _mean_terms, "max": negative_with_peaks}[kind],
        "normal": bell(),
        "positive": positive_terms([1]),
        "large": times(_overflowing_terms if kind == "sum" else between(1, 1.75), 2.0**40, 2.0**15),
        "small": times(between(1, 2), 2.0**-40, 2.0**-14),
        "non_finite": _non_finite,
    }
    scenes = {
        "whole_1048579": {"rows": 1, "columns": 2**20 + 3, "axes": "all"},
        "first_axis_65537": {"rows": 65537, "columns": 5, "axes": "first"},
    }
    return Space(
        (_COLUMNS, _ROWS, _LANES, _BATCHES),
        {"axes": ("one", "first", "two", "all"), "keep_dim": BOTH, "other_sign": BOTH},
        _reduce_outline,
        {name: design(make) for name, make in makers.items()},
        scenes=_SCENES | _STRIDED_SCENES | scenes,
        stacked=_STACKED_WITH_LANES,
        batched=_BATCHED,
        huge=_HUGE,
    )


def _heavy_last_logit(draw: Draw) -> Array:
    # The last holds about half of the probability. All are negative, so that a padding lane of zero outweighs many.
    values = draw.normal() - 10
    values[:, -1] = 0.6875 * draw.shape[1].bit_length() - 10
    return values


def _peaked_logits(draw: Draw) -> Array:
    """Gives rows whose peak overflows exp, unless the maximum has seen it."""
    return with_peaks(draw.normal(), draw, between(100, 120))


def _peaks_and_runners_up(draw: Draw) -> Array:
    """Gives every third row a second peak, since a row with one peak has no gradient to speak of."""
    values = _peaked_logits(draw)
    rows = np.flatnonzero(draw.row_numbers() % 3 == 2)
    peaks = values[rows].argmax(axis=1)
    values[rows, peaks - 1] = values[rows, peaks] - 1
    return values


def _masked_logits(draw: Draw) -> Array:
    """Gives rows of -inf but for two logits: the last ones, and in the odd rows the first ones."""
    columns = np.arange(draw.shape[1])
    is_kept = np.where(draw.row_numbers() % 2, columns, columns[::-1]) < 2
    return np.where(is_kept, draw.uniform(-1, 1), -np.inf)


def _mixed_logits(draw: Draw) -> Array:
    kinds = (_heavy_last_logit, _peaked_logits, _masked_logits, bell(2))
    values = np.empty(draw.shape)
    for first, make in enumerate(kinds):
        rows = values[first :: len(kinds)]
        rows[:] = make(draw.of(rows.shape))
    return values


def _exact_upstream(draw: Draw) -> Array:
    # The last term's gradient may cancel by chance. A large first one keeps a lone row conclusive then.
    values = exact_terms(4, axes=[1])(draw)
    if len(values) == 1:
        values[0, 0] = -values[0, -1] / 2
    return values


def softmax_space() -> Space:
    def outline(point: Point) -> Outline:
        shape, axis = _around_columns(point)
        return Outline({"X": shape}, {"axis": axis})

    def design(make: Make, upstream: Make = _UPSTREAM) -> Design:
        def by_slot(shapes: Shapes, attrs: Any) -> dict[str, Make]:
            axes = [resolve_axis(attrs.axis, shapes["X"], "axis")]
            return {"X": by_rows(axes, make), UPSTREAM: by_rows(axes, upstream)}

        return by_slot

    designs = {
        "marked": design(_mixed_logits, _exact_upstream),
        "normal": design(bell(2)),
        "peaked": design(_peaks_and_runners_up),
        "masked": design(_masked_logits),
        "large": design(bell(2, mean=200), times(_UPSTREAM, 2.0**40, 2.0**10)),
        "small": design(bell(2, mean=-200), times(_UPSTREAM, 2.0**-40, 2.0**-4)),
    }
    return Space(
        (_COLUMNS, _ROWS, _LANES, _BATCHES),
        {"other_sign": BOTH},
        outline,
        designs,
        scenes=_SCENES | _STRIDED_SCENES,
        stacked=_STACKED_WITH_LANES,
        batched=_BATCHED,
        huge=_HUGE,
    )


def _is_high_column(draw: Draw) -> Array:
    return np.asarray(np.arange(draw.shape[1]) % 3 == 0)


def _marked_activations(draw: Draw) -> Array:
    """Gives rows with a mean and a size of their own, whose last element is a good part of their variance.

    Each column keeps to one side of the mean, so that the terms of the weight's gradient do not cancel.
    """
    values = draw.uniform(-0.5, 0.5) + np.where(_is_high_column(draw), 2, -1)
    values[:, -1] = (2 + values[:, -1] / 8) * power_of_two(math.isqrt(draw.shape[1]) / 2)
    return np.asarray((values + per_row(draw, signed(0.25, 0.5))) * per_row(draw, between(0.5, 2)))


def _marked_upstream(draw: Draw) -> Array:
    """Gives a gradient that goes with the activations' columns, so that both of a row's sums matter.

    Its last column is as much larger as theirs, which makes that term a good part of the sum of their products.
    """
    values = positive_terms([0])(draw) * np.where(_is_high_column(draw), 2, -0.5)
    values[:, :-1] /= power_of_two(math.isqrt(draw.shape[1]) / 2)
    return np.asarray(values)


def norm_space(weights: Sequence[str], epsilon: float) -> Space:
    def outline(point: Point) -> Outline:
        rows = (*without_ones(point["batches"]), point["rows"])
        columns = (*without_ones(point["planes"]), point["columns"])
        # A kernel of the last axis alone takes no such attribute, and gets the cases in which it has its default of 1.
        counts_back = point["negative_axis"] or (len(rows), len(columns)) == (1, 2)
        axis = -len(columns) if counts_back else len(rows)
        given = {slot: (math.prod(columns),) for slot in weights if point[slot]}
        attrs = {"begin_norm_axis": axis, "epsilon": point["epsilon"]}
        return Outline({"X": rows + columns} | given, attrs, in_float32(point, *given))

    def design(x: Make, upstream: Make = _UPSTREAM, scale: Make = between(0.5, 1.5)) -> Design:  # noqa: B008
        def by_slot(shapes: Shapes, attrs: Any) -> dict[str, Make]:
            axes = range(resolve_axis(attrs.begin_norm_axis, shapes["X"], "begin_norm_axis"), len(shapes["X"]))
            return {"X": by_rows(axes, x), UPSTREAM: by_rows(axes, upstream), "Scale": scale, "Bias": signed(0.25, 1)}

        return by_slot

    designs = {
        "marked": design(_marked_activations, _marked_upstream),
        "normal": design(bell(), scale=signed(0.25, 2)),
        # Each square overflows float16, and so does an input times its weight.
        "large": design(times(signed(1, 2), 2.0**40, 2.0**13), times(_UPSTREAM, 2.0**8), between(4, 8)),
        "small": design(times(bell(), 2.0**-9), times(_UPSTREAM, 2.0**-40, 2.0**-8)),
        "offset": design(bell(mean=4)),
    }
    options = dict.fromkeys(weights, (True, False)) | {"float32_weights": BOTH, "negative_axis": BOTH}
    # A row of one or two has the same output whatever it holds, and no gradient that can be judged.
    columns = replace(_COLUMNS, checked=tuple(length for length in SUMMED if length > 3))
    return Space(
        (columns, _ROWS, Size("planes", 1, paired=(3,), most=2**12), _BATCHES),
        options | {"epsilon": (epsilon, 0.25)},
        outline,
        designs,
        rare=("float32_weights", "negative_axis"),
        scenes=_SCENES,
        stacked=(*_STACKED[:1], {"rows": 5, "planes": 3, "columns": 8}),
        batched=_BATCHED,
        huge=_HUGE,
    )
