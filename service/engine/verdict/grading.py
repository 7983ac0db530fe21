"""Gives each element of an output the strictest grade whose interval holds it.

A correctly rounded element lies in every interval, so most elements need the reference alone. Intervals are computed
for the rows that hold the others, a block at a time and the strictest grade first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..floats import distances
from ..floats.formats import Array
from ..intervals.formula import Formula
from ..intervals.precision import Precision
from .policy import GRADES, Grade, Policy
from .ranking import EXACT, Ranking
from .report import Element

_WORST_KEPT = 5


class _Suspects(NamedTuple):
    """Elements that are not correctly rounded, in order."""

    places: Array
    """In the flat output."""
    reference: Array
    distance: Array
    is_due_nonzero: Array


@dataclass(frozen=True)
class _Kept:
    """One of the worst elements so far."""

    element: Element
    is_outside: bool
    distance: float


class Grading:
    def __init__(self, formula: Formula, output: Array, policy: Policy) -> None:
        self.formula, self.policy = formula, policy
        self.got = np.ravel(output)
        self.is_outside = np.zeros(self.got.size, bool)
        self.is_inexact = np.zeros(self.got.size, bool)
        self.unjudged = 0
        self.due_nonzero = 0
        """Elements whose rounded reference is not zero."""
        self.unproven = 0
        """Those among them that only an interval which also accepts zero holds."""
        self._unproven_size = 0.0
        self.flushed = 0
        """Elements outside the required interval that flushed subnormals explain."""
        self.max_ulp = 0.0
        self.histogram = np.zeros(len(distances.HISTOGRAM_BINS), np.int64)
        self._worst: list[_Kept] = []
        self._rank = EXACT
        with np.errstate(all="ignore"):
            for suspects in self._batches():
                self._grade(suspects)
        self.outside = int(np.count_nonzero(self.is_outside))

    @property
    def grade(self) -> Grade:
        return GRADES[self._rank]

    @property
    def worst(self) -> list[Element]:
        return [kept.element for kept in self._worst]

    @property
    def is_inconclusive(self) -> bool:
        """Zero would have passed for most of the output, both by count and by size.

        By count alone, the flat ends of a curve would outvote the part that carries its values.
        """
        if 2 * self.unproven <= self.due_nonzero:
            return False
        size = sum(_size(self.formula.restricted(block).reference()) for block in self.formula.blocks())
        return 2 * self._unproven_size >= size

    def precision(self, grade: Grade) -> Precision:
        return self.policy.precision(grade, self.formula.case_format)

    def _batches(self) -> Iterator[_Suspects]:
        """The suspects of as many blocks together as make half a block of rows."""
        waiting: list[_Suspects] = []
        rows = 0
        for block in self.formula.blocks() if self.got.size else ():
            suspects = self._compare(block)
            if suspects.places.size:
                waiting.append(suspects)
                rows += 1 + int(np.count_nonzero(np.diff(suspects.places // self.formula.row_length)))
            if waiting and (2 * rows > self.formula.rows_per_block or block.stop == self.formula.rows):
                yield _Suspects(*map(np.concatenate, zip(*waiting, strict=True)))
                waiting, rows = [], 0

    def _compare(self, block: slice) -> _Suspects:
        formula, target = self.formula, self.formula.output_format
        start = block.start * formula.row_length
        reference = formula.restricted(block).reference()
        got = self.got[start : start + reference.size]
        if target:
            due = self.precision("exact").round(reference, target)
            index = np.flatnonzero(due.view(target.bits_dtype) != got.view(target.bits_dtype))
            is_nonzero = due.view(target.bits_dtype) << 1 != 0
        else:
            due, is_nonzero = reference, reference != 0
            index = np.flatnonzero(distances.widen(got) != reference)
        if not formula.judges_nan:
            is_unjudged = np.isnan(reference)
            self.unjudged += int(np.count_nonzero(is_unjudged))
            index, is_nonzero = index[~is_unjudged[index]], is_nonzero & ~is_unjudged
        self.due_nonzero += int(np.count_nonzero(is_nonzero))

        # Other bits may still be the same value: NaN is compared by class, and the sign of zero seldom counts.
        value, due = distances.widen(got[index]), due[index].astype(np.float64)
        differs = ~(np.isnan(value) & np.isnan(due)) & ((value != due) | formula.keeps_sign_of_zero)
        index, value, due = index[differs], value[differs], due[differs]
        distance = distances.ulps(value, reference[index], target)
        self.is_inexact[start + index] = True
        self.histogram += distances.histogram(distances.ulps(value, due, target))
        self.max_ulp = max(self.max_ulp, distance.max(initial=0))
        if self.max_ulp < (1 if self.policy.rounding == "toward_zero" else 0.5):
            everywhere = distances.ulps(distances.widen(got), reference, target)
            self.max_ulp = max(self.max_ulp, everywhere.max(initial=0, where=everywhere <= 1))
        return _Suspects(start + index, reference[index], distance, is_nonzero[index])

    def _grade(self, suspects: _Suspects) -> None:
        got = distances.widen(self.got[suspects.places])
        ranking = Ranking(self.formula, self.policy, suspects.places, got, may_be_exact=self._rank == EXACT)
        self._rank = max(self._rank, int(ranking.ranks.max()))
        self.is_outside[suspects.places] = ranking.is_outside
        self.flushed += ranking.flushed
        unproven = suspects.reference[ranking.is_unproven & suspects.is_due_nonzero]
        self.unproven += unproven.size
        self._unproven_size += _size(unproven)
        self._keep_worst(suspects, ranking)

    def _keep_worst(self, suspects: _Suspects, ranking: Ranking) -> None:
        """Those outside first, then by distance. Both sorts are stable, so the earlier of two equals stays ahead."""
        is_outside, distance = ranking.is_outside, suspects.distance
        least = self._worst[-1].distance if len(self._worst) == _WORST_KEPT else 0.0
        candidates = np.flatnonzero(is_outside | (distance >= least))
        for at in candidates[np.lexsort((-distance[candidates], ~is_outside[candidates]))[:_WORST_KEPT]]:
            self._worst.append(_Kept(self._element(suspects, ranking, at), is_outside[at], distance[at]))
        self._worst = sorted(self._worst, key=lambda kept: (not kept.is_outside, -kept.distance))[:_WORST_KEPT]

    def _element(self, suspects: _Suspects, ranking: Ranking, at: int) -> Element:
        flat, target = int(suspects.places[at]), self.formula.output_format
        got = self.got[flat : flat + 1]
        return Element(
            index=[int(each) for each in np.unravel_index(flat, self.formula.shape)],
            got=float(got.astype(np.float64)[0]),
            got_hex=target.hex(int(got.view(target.bits_dtype)[0])) if target else None,
            expected=suspects.reference[at],
            low=ranking.low[at],
            high=ranking.high[at],
            interval=GRADES[ranking.shown_ranks[at]],
        )


def _size(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).sum())
