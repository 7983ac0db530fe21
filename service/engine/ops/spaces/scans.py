"""The spaces of cumsum and topk."""

from typing import Any

import numpy as np

from ...floats.formats import Array
from ..geometry.axes import resolve_axis
from ..recipes.generators import Draw
from .rows import (
    BATCH_COUNT,
    BATCHED,
    COLUMNS,
    HUGE,
    LANES,
    ROW_COUNT,
    SCENES,
    STACKED_WITH_LANES,
    STRIDED_SCENES,
    Shapes,
    around_columns,
    masked_logits,
)
from .space import BOTH, UPSTREAM, Design, Make, Outline, Point, Size, Space
from .values import (
    bell,
    between,
    by_rows,
    exact_terms,
    positive_terms,
    signed,
    times,
)


def _scan_outline(point: Point) -> Outline:
    shape, axis = around_columns(point)
    return Outline({"X": shape}, {"dim": axis})


def cumsum_space() -> Space:
    def design(make: Make) -> Design:
        return lambda shapes, attrs: dict.fromkeys(
            ("X", UPSTREAM), by_rows([resolve_axis(attrs.dim, shapes["X"], "dim")], make)
        )

    makers = {
        "marked": exact_terms(8, axes=[1]),
        "normal": bell(),
        "positive": positive_terms([1]),
        "large": times(bell(), 2.0**40, 2.0**4),
        "small": times(between(1, 2), 2.0**-40, 2.0**-14),
    }
    return Space(
        (COLUMNS, ROW_COUNT, LANES, BATCH_COUNT),
        {"other_sign": BOTH},
        _scan_outline,
        {name: design(make) for name, make in makers.items()},
        scenes=SCENES | STRIDED_SCENES,
        stacked=STACKED_WITH_LANES,
        batched=BATCHED,
        huge=HUGE,
    )


def _ranked(draw: Draw) -> Array:
    """Gives negative rows whose two ends are their largest and their smallest value, so that a stray zero wins."""
    values = -draw.magnitudes(-4, 3)
    values[::2, 0], values[::2, -1] = -32, -(2.0**-5)
    values[1::2, 0], values[1::2, -1] = -(2.0**-5), -32
    return values


def topk_space() -> Space:
    def outline(point: Point) -> Outline:
        shape, axis = around_columns({**point, "columns": max(point["columns"], point["choices"])})
        attrs = {"k": point["choices"], "dim": axis, "largest": point["largest"], "sorted": point["sorted"]}
        return Outline({"X": shape}, attrs)

    def design(make: Make) -> Design:
        def by_slot(shapes: Shapes, attrs: Any) -> dict[str, Make]:
            ordered = make if attrs.largest else times(make, -1)
            return {"X": by_rows([resolve_axis(attrs.dim, shapes["X"], "dim")], ordered), UPSTREAM: between(0.5, 4)}

        return by_slot

    makers = {
        "marked": _ranked,
        "normal": bell(),
        "ties": lambda draw: draw.integers(-2, 2),
        "ascending": lambda draw: np.sort(draw.normal()),
        "large": times(signed(1, 2), 2.0**40, 2.0**14),
        "small": times(bell(), 2.0**-40, 2.0**-12),
        "masked": masked_logits,
    }
    choices = Size(
        "choices", 4, (1, 2, 8, 17, 32, 33, 64, 65, 129, 257, 1025, 2049), paired=(1, 40), needs={"columns": 4099}
    )
    return Space(
        (COLUMNS, ROW_COUNT, choices, LANES, BATCH_COUNT),
        {"largest": (True, False), "sorted": (True, False), "other_sign": BOTH},
        outline,
        {name: design(make) for name, make in makers.items()},
        scenes=SCENES | STRIDED_SCENES,
        stacked=STACKED_WITH_LANES,
        huge=HUGE,
    )
