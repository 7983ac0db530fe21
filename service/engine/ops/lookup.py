"""lookup_table and lookup_table_v2: rows of a table, by id."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...errors import InvalidInput
from ..floats.formats import Array
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.sums import scattered
from ..intervals.tiles import Cuts
from ..tensors.specs import GRAD, Shape
from .attributes import Attributes, Integer
from .base import IDS, Op, Rows, Shapes, Slot, Tiles, require_shape
from .geometry.sparse_rows import among, locate
from .recipes.generators import Data, constant, every_pattern, given, integers, normal, uniform
from .recipes.recipe import FORWARD, Recipe
from .spaces.space import Space
from .spaces.tables import lookup_space


class LookupAttributes(Attributes):
    padding_idx: Annotated[Integer, Field(ge=-1, description="The id that gives zeros; -1 is none")] = -1


def _is_real(ids: Array, attrs: LookupAttributes) -> Array:
    return np.asarray(ids != attrs.padding_idx) if attrs.padding_idx >= 0 else np.ones(ids.size, bool)


def find_rows(tensors: Mapping[str, Array], attrs: LookupAttributes) -> tuple[Array, Array]:
    """Gives which of the flattened ids are no padding, and the rows of W that those name."""
    ids = tensors["Ids"].ravel()
    is_real = _is_real(ids, attrs)
    return is_real, locate(ids[is_real], "Ids", len(tensors["W"]), tensors.get("W.rows"), "W")


def _rows_in_use(tensors: Mapping[str, Array], attrs: LookupAttributes) -> dict[str, Array]:
    """Gives W as a sparse table that holds only the rows that Ids name."""
    used = np.unique(find_rows(tensors, attrs)[1])
    return {"W": tensors["W"][used], "W.rows": tensors["W.rows"][used] if "W.rows" in tensors else used}


@dataclass(frozen=True)
class Lookup(Op[LookupAttributes]):
    name: str
    summary: str
    ids_end: Shape
    """What the shape of Ids must end in. It is dropped."""

    attributes = LookupAttributes
    inputs = (Slot("W"), Slot("W.rows", optional=True, dtypes=IDS), Slot("Ids", dtypes=IDS))
    only_moves_data = True

    def output_shapes(self, shapes: Shapes, attrs: LookupAttributes) -> Shapes:
        table, ids = shapes["W"], shapes["Ids"]
        if len(table) != 2:
            raise InvalidInput(f"W must be a matrix, but has the shape {list(table)}.")
        require_shape(shapes, "W.rows", [table[:1]], "to name each row of W")
        if "W.rows" not in shapes and attrs.padding_idx >= table[0]:
            raise InvalidInput(f"Attribute 'padding_idx' is {attrs.padding_idx}, but W {list(table)} has no such row.")
        kept = len(ids) - len(self.ids_end)
        if ids[kept:] != self.ids_end:
            raise InvalidInput(f"Ids {list(ids)} must end in a dimension of 1. lookup_table_v2 takes any shape.")
        return {"Out": (*ids[:kept], table[1])}

    def rows(self, shapes: Shapes, attrs: LookupAttributes) -> Rows[LookupAttributes]:
        count = math.prod(shapes["Ids"])
        return Rows({"Ids": (count,), "Out": (count, shapes["W"][1])}, attrs)

    def tiles(self, shapes: Shapes, attrs: LookupAttributes, slot: str) -> Tiles[LookupAttributes]:
        if slot.endswith(GRAD):
            return Tiles({}, attrs, Cuts({"W": 0, "W.rows": 0}), row_ids="W.rows")
        cuts = Cuts({"Ids": 0}, tables=frozenset({"W", "W.rows"}), gather=partial(_rows_in_use, attrs=attrs))
        return Tiles({"Ids": (math.prod(shapes["Ids"]),)}, attrs, cuts)

    def check_values(self, tensors: Mapping[str, Array], attrs: LookupAttributes) -> None:
        find_rows(tensors, attrs)

    def forward(self, x: Operands, attrs: LookupAttributes, slot: str) -> Interval:
        is_real, rows = find_rows(x.arrays, attrs)
        value = np.zeros((is_real.size, x.arrays["W"].shape[1]))
        value[is_real] = x.arrays["W"][rows]
        if x.precision.is_reference or is_real.all():
            return Interval(value, value, x.precision)
        # A padding row may be zero of either sign.
        return Interval(np.where(is_real[:, None], value, -0.0), value, x.precision)

    def backward(self, x: Operands, attrs: LookupAttributes, slot: str) -> Interval:
        ids, (height, width) = x.arrays["Ids"].ravel(), x.arrays["W"].shape
        real = np.flatnonzero(_is_real(ids, attrs))
        is_held, rows = among(ids[real], x.arrays.get("W.rows"))
        terms = x.upstream.reshape((ids.size, width)).moved(lambda values: values[real[is_held]])
        return scattered(terms, rows, height)

    def variants(self, shapes: Shapes, attrs: LookupAttributes) -> Iterable[Mapping[str, Any]]:
        return [{"padding_idx": -1}] if attrs.padding_idx >= 0 else []

    def space(self) -> Space:
        return lookup_space(self.ids_end)

    def recipes(self) -> Iterator[Recipe]:
        def lookup(table: Data, ids: Data) -> dict[str, Data]:
            return {"W": table, "Ids": replace(ids, shape=ids.shape + self.ids_end)}

        table, some = uniform((17, 31)), given([3, 7, 0, 7, 16, 3, 1, 7])
        yield Recipe("basic", "Four ids into a small table.", lookup(table, integers((4,), 0, 16)), suite="smoke")
        yield Recipe("ids_3d", "Ids of three dimensions, many repeated.", lookup(table, integers((2, 4, 5), 0, 16)))
        yield Recipe("int32_ids", "32-bit ids.", lookup(table, some.stored_as("int32")))
        yield Recipe("padding", "The padding id gives zeros and no gradient.", lookup(table, some), {"padding_idx": 7})
        yield Recipe("padding_zero", "A padding id of 0 is not none.", lookup(table, some), {"padding_idx": 0})
        rows = {"W.rows": given([40, 3, 7, 0, 16, 1, 99, 5, 12, 8, 21, 2, 30, 9, 4])}
        yield Recipe("sparse", "W holds some rows, out of order.", lookup(uniform((15, 32)), some) | rows)
        yield Recipe("strided", "A table transposed in memory.", lookup(normal((17, 17)).strided(), some))
        description = "One id 4,099 times: a 16-bit scatter stalls, and a racing one loses updates."
        yield Recipe(
            "repeated_id", description, lookup(normal((3, 9)), constant((4099,), 1)), upstream=integers((), 1, 3)
        )
        inputs = lookup(every_pattern((512, 128)), given(np.arange(511, -1, -1)))
        yield Recipe("every_pattern", "Every value arrives unchanged, -0 too.", inputs, directions=FORWARD)
        far = lookup(normal((70001, 3)), given([70000, 65536, 32768, 257, 2049, 65535]))
        yield Recipe("large_ids", "Ids that no 16-bit integer or float holds.", far)
        words = lookup(normal((32003, 64)), integers((4, 512), 0, 32002))
        yield Recipe("vocabulary", "2,048 tokens from 32,003 words.", words, suite="full")


OPS = [
    Lookup("lookup_table", "The rows of W that Ids name. Ids end in a dimension of 1.", ids_end=(1,)),
    Lookup("lookup_table_v2", "The rows of W that Ids name.", ids_end=()),
]
