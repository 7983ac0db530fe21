"""Mistakes in rope."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ....floats.formats import Array, FloatFormat
from ....intervals.formula import Operands
from ....intervals.interval import Interval
from ....ops.rope import Rope, RopeAttributes
from ..evidence import Evidence
from .mistake import HALVES, Mistake, rounded_to

_PARTS = ("positions", "frequencies", "angles")


@dataclass(frozen=True)
class _Rounding(Rope):
    parts: tuple[str, ...]
    target: FloatFormat

    def _narrowed(self, value: Interval, part: str) -> Interval:
        return value.rounded.moved_in_order(lambda ends: rounded_to(ends, self.target)) if part in self.parts else value

    def angles(self, x: Operands, attrs: RopeAttributes) -> Interval:
        positions = rounded_to(self.positions(x), self.target) if "positions" in self.parts else self.positions(x)
        return self._narrowed(
            self._narrowed(self.frequencies(x, attrs), "frequencies") * positions[..., None], "angles"
        )


class _TurningBack(Rope):
    def turns(self, x: Operands, attrs: RopeAttributes) -> tuple[Interval, Interval]:
        cosine, sine = super().turns(x, attrs)
        return cosine, -sine


class _OfTheWholeWidth(Rope):
    def frequencies(self, x: Operands, attrs: RopeAttributes) -> Interval:
        whole = super().frequencies(x, attrs.model_copy(update={"rotary_embedding_dim": 0}))
        return whole.moved(lambda values: values[: attrs.rotary_embedding_dim // 2])


def mistakes(e: Evidence) -> Iterator[Mistake]:
    tensors, attrs = e.case.tensors, e.case.attrs
    yield Mistake("a rotation the other way round, which is that of the other direction", op=_TurningBack())
    for target in HALVES if "Cos" not in tensors else ():
        for parts in (parts for count in (1, 2, 3) for parts in combinations(_PARTS, count)):
            phrase = f"{' and '.join(parts)} that are rounded to {target.name}. Keep them in float32"
            yield Mistake(phrase, "float16_intermediate", "rounded_positions", op=_Rounding(parts, target))
    if attrs.rotary_embedding_dim and tensors.keys().isdisjoint(("Cos", "Frequencies")):
        yield Mistake("frequencies that follow from the whole width, and not the rotated one", op=_OfTheWholeWidth())
    if "Positions" in tensors:
        yield from _of_positions(tensors["Positions"])
    if "Cos" in tensors and (shape := tensors["Cos"].shape)[-1] < (pitch := tensors["X"].shape[3] // 2):
        misread = {slot: np.resize(tensors[slot], (*shape[:-1], pitch))[..., : shape[-1]] for slot in ("Cos", "Sin")}
        phrase = f"tables whose rows are taken to lie {pitch} apart, half of X's width"
        yield Mistake(phrase, "layout", "strides_ignored", tensors=misread)
    if "Cos" in tensors and tensors["Cos"].ndim == 3:
        first = {slot: np.broadcast_to(tensors[slot][0], tensors[slot].shape) for slot in ("Cos", "Sin")}
        yield Mistake("the first batch's tables for all batches", "layout", "wrong_head", tensors=first)


def _of_positions(positions: Array) -> Iterator[Mistake]:
    counted = np.broadcast_to(np.arange(positions.shape[-1]), positions.shape)
    yield Mistake("positions that count from 0, in place of the given ones", tensors={"Positions": counted})
    first = np.broadcast_to(np.atleast_2d(positions)[0], positions.shape)
    yield Mistake("the first batch's positions for all batches", "layout", "wrong_head", tensors={"Positions": first})
    yield Mistake("positions that go on from the first one", tensors={"Positions": positions[..., :1] + counted})
    for target in HALVES:
        phrase = f"positions that are rounded to {target.name}. Keep them integers"
        narrowed = np.nan_to_num(rounded_to(positions, target), posinf=0).astype(np.int64)
        yield Mistake(phrase, "float16_intermediate", "rounded_positions", tensors={"Positions": narrowed})
