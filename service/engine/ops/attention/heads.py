"""The inputs of attention, and the tiles of scores in which they are gone through with memory linear in the lengths."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...floats.formats import Array, FloatFormat
from ...tensors.digests import digest_all
from ..geometry.attention import Band, Sizes, scale_of, sizes_of

UPSTREAM = "Out@GRAD"
TILE_SCORES = 2**17
"""So many scores, and their few temporaries, stay in the cache."""
FEWEST_ROWS = 64
"""Of a tile. With fewer, adding to the gradients of K and V would cost more than computing them."""


class Tile(NamedTuple):
    """Some queries of all the query heads of some heads of K, with the keys that any of them sees."""

    heads: slice
    queries: slice
    keys: slice
    is_seen: Array | None
    """It broadcasts to the scores, which are [heads, queries of all query heads, keys]. None where all are seen."""
    bias: Array | None

    def rows_of(self, array: Array) -> Array:
        """Takes [heads, group, queries, width], and gives this tile's rows as [heads, rows, width]."""
        part = array[self.heads, :, self.queries]
        return part.reshape(len(part), -1, part.shape[-1])

    def keys_of(self, array: Array) -> Array:
        return array[self.heads, self.keys]

    def put_rows(self, array: Array, rows: Array) -> None:
        part = array[self.heads, :, self.queries]
        part[...] = rows.reshape(*part.shape[:-1], -1)


@dataclass(frozen=True, eq=False)
class Heads:
    tensors: Mapping[str, Array]
    """Q, K and V, and perhaps Mask and the upstream gradient."""
    scale: float
    softcap: float
    band: Band
    stage: FloatFormat
    """What a kernel may round P and dS to."""
    radii: Mapping[str, Array] = field(default_factory=dict)
    """By slot, how far a kernel's own input may be from the one here, where earlier steps have computed it."""

    @classmethod
    def of(cls, tensors: Mapping[str, Array], attrs: Any, stage: FloatFormat, **fields: Any) -> "Heads":
        (*_, queries, width), keys = tensors["Q"].shape, tensors["K"].shape[2]
        used = {slot: tensors[slot] for slot in ("Q", "K", "V", "Mask", UPSTREAM) if slot in tensors}
        return cls(used, scale_of(attrs, width), attrs.softcap, Band.of(attrs, queries, keys), stage, **fields)

    @cached_property
    def sizes(self) -> Sizes:
        return sizes_of({slot: array.shape for slot, array in self.tensors.items()})

    @cached_property
    def identity(self) -> tuple[object, ...]:
        """Gives a key that is equal for equal inputs."""
        return digest_all(self.tensors), digest_all(self.radii), self.scale, self.softcap, self.band, self.stage.name

    @property
    def has_finite_inputs(self) -> bool:
        """Says so whatever -inf a mask holds."""
        floats = [array for slot, array in (*self.tensors.items(), *self.radii.items()) if slot != "Mask"]
        is_open = ~(self.tensors.get("Mask", np.zeros(0)) < np.inf)
        return not is_open.any() and all(np.isfinite(array).all() for array in floats)

    @property
    def count(self) -> int:
        """Gives the number of heads of K in all batches."""
        return self.sizes.batches * self.sizes.kv_heads

    def grouped(self, slot: str, array: Array) -> Array:
        """Takes a tensor that is shaped as this slot is, and gives it in float64, with a first axis of `count`.

        Those with a row for each query then have an axis for the query heads of each group.
        """
        group = () if slot in ("K", "V") else (self.sizes.group,)
        return array.astype(np.float64, order="C").reshape(self.count, *group, *array.shape[2:])

    def values(self, slot: str) -> Array:
        """Gives an input grouped, with zeros for what is not finite. non_finite.py says where those reach."""
        values = self.grouped(slot, self.tensors[slot])
        return values if np.isfinite(values).all() else np.nan_to_num(values, posinf=0, neginf=0)

    def tiles(self) -> Iterator[Tile]:
        """Yields all tiles in which any key is seen."""
        sizes = self.sizes
        height = max(max(TILE_SCORES // sizes.keys, FEWEST_ROWS) // sizes.group, 1)
        depth = max(TILE_SCORES // max(sizes.group * sizes.queries * max(sizes.keys, sizes.width), 1), 1)
        for head, top in product(range(0, self.count, depth), range(0, sizes.queries, height)):
            heads, queries = (
                slice(head, min(head + depth, self.count)),
                np.arange(top, min(top + height, sizes.queries)),
            )
            first, end = self.band.ends(queries)
            if first[0] < end[-1]:
                yield self._tile(heads, queries, slice(int(first[0]), int(end[-1])))

    def _tile(self, heads: slice, queries: Array, keys: slice) -> Tile:
        rows, (first, end) = slice(int(queries[0]), int(queries[-1]) + 1), self.band.ends(queries)
        is_seen = bias = None
        if first[-1] > keys.start or end[0] < keys.stop:
            is_seen = np.tile(self.band.sees(queries, np.arange(keys.start, keys.stop)), (self.sizes.group, 1))
        if "Mask" in self.tensors:
            mask = self._part_of_mask(heads, rows, keys)
            if mask.dtype != bool:
                bias = mask.astype(np.float64)
                mask = bias != -np.inf
            is_seen = mask if is_seen is None else mask & is_seen
        return Tile(heads, rows, keys, is_seen, bias)

    def _part_of_mask(self, heads: slice, queries: slice, keys: slice) -> Array:
        sizes = self.sizes
        batch, kv_head = np.divmod(np.arange(heads.start, heads.stop)[:, None], sizes.kv_heads)
        whole = np.broadcast_to(self.tensors["Mask"], sizes.scores)
        part = whole[batch, kv_head * sizes.group + np.arange(sizes.group), queries, keys]
        return np.asarray(part.reshape(len(part), -1, part.shape[-1]))
