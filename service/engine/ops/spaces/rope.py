"""The space of rope."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...floats.formats import Array
from ...tensors.specs import Shape
from ..recipes.generators import Draw
from .space import BOTH, UPSTREAM, Design, Make, Outline, Point, Size, Space, in_float32
from .values import bell, signed, times

_LENGTHS = (1, 2, 16, 17, 33, 129, 257, 1025, 2049, 4097, 8193, 65537)
_PAIRS = (1, 4, 8, 16, 20, 40, 48, 64, 96, 128, 256, 513)
_SPARE_ROWS = 300


def _outline(point: Point) -> Outline:
    batches, length, pairs = point["batches"], point["tokens"], point["pairs"]
    rotated = {"all": pairs, "half": max(pairs // 2, 1), "quarter": max(pairs // 4, 1)}[point["rotated"]]
    shapes: dict[str, Shape] = {"X": (batches, point["heads"], length, 2 * pairs)}
    of_positions = {"": None, "shared": (length,), "own": (batches, length)}[point["positions"]]
    positions: dict[str, Shape] = {"Positions": of_positions} if of_positions else {}
    table: Shape = (length + _SPARE_ROWS if positions else length, rotated)
    by_angles: dict[str, dict[str, Shape]] = {
        "tables": dict.fromkeys(("Cos", "Sin"), table) | positions,
        "by_token": dict.fromkeys(("Cos", "Sin"), (batches, length, rotated)),
        "frequencies": {"Frequencies": (rotated,)} | positions,
        "base": positions,
    }
    shapes |= by_angles[point["angles"]]
    attrs = {"interleaved": point["interleaved"], "rotary_embedding_dim": 0 if rotated == pairs else 2 * rotated}
    dtypes = in_float32(point, *sorted(shapes.keys() & {"Cos", "Sin"}))
    dtypes |= {"Positions": "int32"} if point["int32_ids"] and "Positions" in shapes else {}
    return Outline(shapes, attrs | ({"base": point["base"]} if point["angles"] == "base" else {}), dtypes)


def _frequencies(draw: Draw) -> Array:
    """Gives 1 and then ever smaller ones, down to about 2^-13."""
    pairs = draw.shape[0]
    steps = np.arange(pairs)
    return np.where(steps, np.ldexp(draw.uniform(0.5, 1), -(13 * steps // pairs).astype(np.int32)), 1)


def positions_below(end: int) -> Make:
    """Gives positions in no order, as packed sequences have them. The last is the highest."""

    def make(draw: Draw) -> Array:
        values = draw.integers(0, end - 1)
        values.flat[-1:] = end - 1
        return values

    return make


def design(values: Make, end: int = 8191) -> Design:
    """Gives a design whose positions stay below `end`, or within the tables."""

    def by_slot(shapes: Mapping[str, Shape], _: Any) -> dict[str, Make]:
        # The tables hold no true rotations: any mix-up of their rows or columns shows.
        tables = dict.fromkeys(("Cos", "Sin"), signed(0.25, 1))
        positions = positions_below(shapes["Cos"][0] if "Cos" in shapes else end)
        return {"X": values, UPSTREAM: values, "Positions": positions, "Frequencies": _frequencies, **tables}

    return by_slot


DESIGNS = {
    "marked": design(signed(0.5, 2)),
    "normal": design(bell(), 100),
    "far": design(signed(0.5, 2), 2**17 - 1),
    "large": design(times(signed(0.5, 1), 2.0**40, 2.0**14)),
    "small": design(times(signed(0.5, 2), 2.0**-40, 2.0**-8)),
}


def rope_space() -> Space:
    sizes = (
        Size("tokens", 19, _LENGTHS, aligned=16, few=3, long=521, paired=(1,), most=2**17),
        Size("pairs", 32, _PAIRS, few=4, paired=(20,), most=2**14),
        Size("heads", 3, (1, 8, 17, 32, 33, 65, 129), aligned=4, few=1),
        Size("batches", 1, (17, 65537), paired=(2,)),
    )
    options = {
        "angles": ("tables", "by_token", "frequencies", "base"),
        "positions": ("", "shared", "own"),
        "interleaved": BOTH,
        "rotated": ("all", "half", "quarter"),
        "base": (10000, 500000),
        "float32_weights": BOTH,
        "int32_ids": BOTH,
    }
    return Space(
        sizes,
        options,
        _outline,
        DESIGNS,
        rare=("float32_weights", "int32_ids"),
        scenes={
            f"{angles}_{length}": {"angles": angles, "tokens": length, "heads": 1, "pairs": 4}
            for angles in ("frequencies", "base")
            for length in (259, 2051, 65539)
        },
        stacked=({"batches": 2, "tokens": 5, "pairs": 8}, {"batches": 2, "tokens": 5, "pairs": 8, "positions": "own"}),
        huge={"batches": 2**22 + 4099, "heads": 2, "tokens": 4},
    )
