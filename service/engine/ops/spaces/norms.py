"""The spaces of the norms along rows, and the values that all norms share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...floats.formats import Array
from ..geometry.axes import resolve_axis
from ..recipes.generators import Draw
from .lengths import SUMMED
from .rows import (
    BATCH_COUNT,
    BATCHED,
    COLUMNS,
    HUGE,
    ROW_COUNT,
    SCENES,
    SIGNED_UPSTREAM,
    STACKED,
    Shapes,
)
from .space import BOTH, UPSTREAM, Design, Make, Outline, Point, Size, Space, in_float32, without_ones
from .values import (
    bell,
    between,
    by_rows,
    per_row,
    positive_terms,
    power_of_two,
    signed,
    times,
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


class NormValues(NamedTuple):
    """A design for any norm. `x` and `upstream` fill a matrix whose rows each share their statistics."""

    x: Make
    upstream: Make = SIGNED_UPSTREAM
    scale: Make = between(0.5, 1.5)


NORM_VALUES = {
    "marked": NormValues(_marked_activations, _marked_upstream),
    "normal": NormValues(bell(), scale=signed(0.25, 2)),
    # Each square overflows float16, and so does an input times its weight.
    "large": NormValues(times(signed(1, 2), 2.0**40, 2.0**13), times(SIGNED_UPSTREAM, 2.0**8), between(4, 8)),
    "small": NormValues(times(bell(), 2.0**-9), times(SIGNED_UPSTREAM, 2.0**-40, 2.0**-8)),
    "offset": NormValues(bell(mean=4)),
}
# A row of one or two has the same output whatever it holds, and no gradient that can be judged.
_NORMALISED = replace(COLUMNS, checked=tuple(length for length in SUMMED if length > 3))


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

    def design(x: Make, upstream: Make, scale: Make) -> Design:
        def by_slot(shapes: Shapes, attrs: Any) -> dict[str, Make]:
            axes = range(resolve_axis(attrs.begin_norm_axis, shapes["X"], "begin_norm_axis"), len(shapes["X"]))
            return {"X": by_rows(axes, x), UPSTREAM: by_rows(axes, upstream), "Scale": scale, "Bias": signed(0.25, 1)}

        return by_slot

    options = dict.fromkeys(weights, (True, False)) | {"float32_weights": BOTH, "negative_axis": BOTH}
    return Space(
        (_NORMALISED, ROW_COUNT, Size("planes", 1, paired=(3,), most=2**12), BATCH_COUNT),
        options | {"epsilon": (epsilon, 0.25)},
        outline,
        {name: design(*values) for name, values in NORM_VALUES.items()},
        rare=("float32_weights", "negative_axis"),
        scenes=SCENES,
        stacked=(*STACKED[:1], {"rows": 5, "planes": 3, "columns": 8}),
        batched=BATCHED,
        huge=HUGE,
    )


def add_rms_norm_space() -> Space:
    def outline(point: Point) -> Outline:
        shape = (*without_ones(point["batches"]), point["rows"], point["columns"])
        shapes = {"X": shape, "Residual": shape} | ({"Weight": shape[-1:]} if point["Weight"] else {})
        dtypes = in_float32(point, *shapes.keys() & {"Weight"}) | (
            {"Residual": "float32"} if point["wide_residual"] else {}
        )
        return Outline(shapes, {name: point[name] for name in ("eps", "offset", "casting_mode")}, dtypes)

    def design(x: Make, upstream: Make, scale: Make) -> Design:
        def by_slot(shapes: Shapes, _: Any) -> dict[str, Make]:
            last = [len(shapes["X"]) - 1]
            half = by_rows(last, times(x, 0.5))
            return {"X": half, "Residual": half, "Weight": scale, UPSTREAM: by_rows(last, upstream)}

        return by_slot

    options = {"Weight": (True, False), "casting_mode": ("llama", "gemma"), "offset": (0, 1), "eps": (1e-6, 0.25)}
    return Space(
        (_NORMALISED, ROW_COUNT, BATCH_COUNT),
        options | {"float32_weights": BOTH, "wide_residual": BOTH},
        outline,
        {name: design(*values) for name, values in NORM_VALUES.items()},
        rare=("float32_weights", "wide_residual"),
        scenes=SCENES,
        stacked=STACKED,
        batched=BATCHED,
        huge=HUGE,
    )
