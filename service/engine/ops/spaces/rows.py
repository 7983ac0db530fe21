"""The spaces of reductions and softmax, and the sizes that all ops share which work along rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...floats.formats import Array
from ...tensors.specs import Shape
from ..geometry.axes import reduced_axes, resolve_axis
from ..recipes.generators import NON_FINITE, Draw
from .lengths import HUGE_COLUMNS, HUGE_ROWS, ROWS, STRIDED, SUMMED
from .space import BOTH, UPSTREAM, Design, Make, Outline, Point, Size, Space, without_ones
from .values import (
    bell,
    between,
    by_rows,
    exact_terms,
    negative_with_peaks,
    per_row,
    positive_terms,
    signed,
    times,
    with_peaks,
)

Shapes = Mapping[str, Shape]

COLUMNS = Size("columns", 67, SUMMED, aligned=64, few=5, long=4104, paired=(64,))
ROW_COUNT = Size("rows", 9, ROWS, aligned=8, few=4, long=1031, paired=(1,))
BATCH_COUNT = Size("batches", 1, paired=(2,), most=2**17)
LANES = Size("lanes", 1, STRIDED, paired=(3,))
SCENES: dict[str, Point] = {
    "single_row_4096": {"rows": 1, "columns": 4096},
    "single_row_151936": {"rows": 1, "columns": 151936},
    # More rows than a card has multiprocessors, so that a persistent kernel loops, over rows of several blocks.
    "waves": {"rows": 307, "columns": 1288},
}
STRIDED_SCENES: dict[str, Point] = {
    "strided_axis_1025": {"rows": 2, "columns": 1025, "lanes": 33},
    "strided_axis_32769": {"rows": 1, "columns": 32769, "lanes": 4},
}
BATCHED = {"rows": 320, "columns": 4096}
HUGE = {"rows": HUGE_ROWS, "columns": HUGE_COLUMNS}
STACKED = ({"columns": 40}, {"batches": 2, "rows": 5, "columns": 24})
STACKED_WITH_LANES = (STACKED[0], STACKED[1] | {"lanes": 8})
SIGNED_UPSTREAM = signed(0.5, 1)


def around_columns(point: Point) -> tuple[Shape, int]:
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
    shape, axis = around_columns(point)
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
            return {
                "X": by_rows(reduced_axes(shapes["X"], attrs.dim, attrs.reduce_all), make),
                UPSTREAM: SIGNED_UPSTREAM,
            }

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
        (COLUMNS, ROW_COUNT, LANES, BATCH_COUNT),
        {"axes": ("one", "first", "two", "all"), "keep_dim": BOTH, "other_sign": BOTH},
        _reduce_outline,
        {name: design(make) for name, make in makers.items()},
        scenes=SCENES | STRIDED_SCENES | scenes,
        stacked=STACKED_WITH_LANES,
        batched=BATCHED,
        huge=HUGE,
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


def masked_logits(draw: Draw) -> Array:
    """Gives rows of -inf but for two logits: the last ones, and in the odd rows the first ones."""
    columns = np.arange(draw.shape[1])
    is_kept = np.where(draw.row_numbers() % 2, columns, columns[::-1]) < 2
    return np.where(is_kept, draw.uniform(-1, 1), -np.inf)


def _mixed_logits(draw: Draw) -> Array:
    kinds = (_heavy_last_logit, _peaked_logits, masked_logits, bell(2))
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
        shape, axis = around_columns(point)
        return Outline({"X": shape}, {"axis": axis})

    def design(make: Make, upstream: Make = SIGNED_UPSTREAM) -> Design:
        def by_slot(shapes: Shapes, attrs: Any) -> dict[str, Make]:
            axes = [resolve_axis(attrs.axis, shapes["X"], "axis")]
            return {"X": by_rows(axes, make), UPSTREAM: by_rows(axes, upstream)}

        return by_slot

    designs = {
        "marked": design(_mixed_logits, _exact_upstream),
        "normal": design(bell(2)),
        "peaked": design(_peaks_and_runners_up),
        "masked": design(masked_logits),
        "large": design(bell(2, mean=200), times(SIGNED_UPSTREAM, 2.0**40, 2.0**10)),
        "small": design(bell(2, mean=-200), times(SIGNED_UPSTREAM, 2.0**-40, 2.0**-4)),
    }
    return Space(
        (COLUMNS, ROW_COUNT, LANES, BATCH_COUNT),
        {"other_sign": BOTH},
        outline,
        designs,
        scenes=SCENES | STRIDED_SCENES,
        stacked=STACKED_WITH_LANES,
        batched=BATCHED,
        huge=HUGE,
    )
