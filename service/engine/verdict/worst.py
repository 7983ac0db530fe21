"""The few elements of an output that a report shows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..floats.formats import Array
from ..intervals.formula import Formula
from ..intervals.tiles import Part
from .policy import GRADES
from .report import Element

SHOWN = 5


class Suspects(NamedTuple):
    """Elements that are not correctly rounded, in order."""

    places: Array
    """In the flat output."""
    reference: Array
    distance: Array

    def at(self, chosen: Part) -> "Suspects":
        return Suspects(*(each[chosen] for each in self))

    def farthest(self) -> "Suspects":
        return self.at(np.sort(_farthest(self.distance)))

    @staticmethod
    def joined(parts: list["Suspects"]) -> "Suspects":
        suspects = Suspects(*map(np.concatenate, zip(*parts, strict=True)))
        # The tiles of a product lie side by side.
        is_in_order = all(left.places[-1] < right.places[0] for left, right in pairwise(parts))
        return suspects if is_in_order else suspects.at(np.argsort(suspects.places, kind="stable"))


class Ends(NamedTuple):
    """The interval that each of some suspects is shown with, and the rank whose interval that is."""

    low: Array
    high: Array
    ranks: Array


class WorstElements:
    """The worst elements so far: those outside first, then by distance, then by place."""

    def __init__(self, formula: Formula, got: Array) -> None:
        self._formula, self._got = formula, got
        self._kept: dict[tuple[bool, float, int], Element] = {}
        """By their order, in which the worst is the least."""

    def listed(self) -> list[Element]:
        return [self._kept[order] for order in sorted(self._kept)]

    def contenders(self, suspects: Suspects) -> Array:
        """Gives which of some suspects might be kept even if they are inside their interval."""
        farthest = _farthest(suspects.distance)
        if len(self._kept) < SHOWN:
            return farthest
        is_inside, negated_distance, _ = max(self._kept)
        return np.asarray(farthest[is_inside & (suspects.distance[farthest] > -negated_distance)])

    def add(self, suspects: Suspects, is_outside: Array, ends: Ends) -> None:
        for is_inside in (False, True):
            last = max(self._kept) if len(self._kept) == SHOWN else (True, 0.0, 0)
            if last[0] < is_inside:
                return
            least = -last[1] if last[0] == is_inside else 0
            among = np.flatnonzero((is_outside != is_inside) & (suspects.distance >= least))
            for at in among[_farthest(suspects.distance[among])]:
                order = (is_inside, -suspects.distance[at], suspects.places[at])
                if len(self._kept) == SHOWN and order < max(self._kept):
                    del self._kept[max(self._kept)]
                if len(self._kept) < SHOWN:
                    self._kept[order] = self.describe(suspects, ends, at)

    def describe(self, suspects: Suspects, ends: Ends, at: int) -> Element:
        flat, target = int(suspects.places[at]), self._formula.output_format
        got = self._got[flat : flat + 1]
        return Element(
            index=[int(each) for each in np.unravel_index(flat, self._formula.shape)],
            got=float(got.astype(np.float64)[0]),
            got_hex=target.hex(int(got.view(target.bits_dtype)[0])) if target else None,
            expected=suspects.reference[at],
            low=ends.low[at],
            high=ends.high[at],
            interval=GRADES[ends.ranks[at]],
        )


def _farthest(distance: Array) -> Array:
    """Gives the indices of the few largest distances. Among equal ones they are the first."""
    if distance.size <= SHOWN:
        return np.arange(distance.size)
    least = np.partition(distance, -SHOWN)[-SHOWN]
    return np.append(np.flatnonzero(distance > least), np.flatnonzero(distance == least))[:SHOWN]
