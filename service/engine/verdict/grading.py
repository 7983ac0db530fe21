"""Gives each element of an output the strictest grade whose interval holds it.

A correctly rounded element lies in every interval, so most elements need the reference alone. Intervals are computed
for the rows, and in a large product the columns, that hold the others: a block at a time, and the strictest
grade first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..floats import distances
from ..floats.formats import BFLOAT16, Array
from ..intervals.formula import Formula
from ..intervals.precision import Precision
from ..intervals.tiles import BLOCK_ELEMENTS, Part
from .policy import GRADES, Grade, Policy
from .ranking import EXACT, Ranking
from .report import Element

FAR = BFLOAT16.unit_roundoff**0.5
"""A relative error that leaves less than half of the bits that even bfloat16 has."""
_NEAR_A_TIE = 2.0**-16
"""In steps of the output: several thousand of float64's own."""
_WORST_KEPT = 5


class _Suspects(NamedTuple):
    """Elements that are not correctly rounded, in order."""

    places: Array
    """In the flat output."""
    reference: Array
    distance: Array

    def at(self, chosen: Part) -> "_Suspects":
        return _Suspects(*(each[chosen] for each in self))


@dataclass(frozen=True)
class _Kept:
    """One of the worst elements so far."""

    element: Element
    order: tuple[bool, float, int]
    """The worst is the least."""


class Grading:
    def __init__(self, formula: Formula, output: Array, policy: Policy, allows_worst_sums: bool = True) -> None:
        """Grades `output`. Without `allows_worst_sums`, a float32 sum may err only by its probable error."""
        self.formula, self.policy, self.allows_worst_sums = formula, policy, allows_worst_sums
        self.got = np.ravel(output)
        self.is_outside = np.zeros(self.got.size, bool)
        self.is_inexact = np.zeros(self.got.size, bool)
        self.is_improbable = np.zeros(self.got.size, bool)
        """Only sums in a far worse order than any plausible one explain it."""
        self.may_be_far = np.zeros(self.got.size, bool)
        """It passed, and was `far` from the reference by the measure of the blocks up to its own."""
        self.largest = 0.0
        """The size of the largest reference value that the output's dtype holds."""
        self.unjudged = 0
        self.flushed = 0
        """Elements outside the required interval that flushed subnormals explain."""
        self.lossy = 0
        """Those that a form which loses accuracy explains."""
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

    def far(self, places: Array, true: Array) -> Array:
        """Takes ascending flat indices and the true values there, and gives the errors from which on they are far."""
        surroundings = np.fmin(self.largest, self.formula.natural_sizes(places))
        return np.asarray(FAR * np.fmax(np.abs(true), surroundings))

    def precision(self, grade: Grade) -> Precision:
        """Gives the roundings that this grading allows at a grade."""
        return self.policy.precision(grade, self.formula.roles, self.allows_worst_sums)

    @property
    def careful_precision(self) -> Precision:
        """Gives the required arithmetic, but with float32 sums: under `loose` nothing can be told apart."""
        return self.precision("single" if self.policy.require in ("exact", "single") else "staged")

    @np.errstate(all="ignore")
    def elements(self, places: Array) -> list[Element]:
        """Describes the first few of these ascending flat indices, as `worst` does its own."""
        places = places[:_WORST_KEPT]
        formula, within = self.formula.around(places)
        got, reference = distances.widen(self.got[places]), formula.reference()[within]
        suspects = _Suspects(places, reference, distances.ulps(got, reference, formula.output_format))
        ranking = Ranking(self.formula, self.policy, places, got, False, self.allows_worst_sums)
        return [self._element(suspects, ranking, at) for at in range(places.size)]

    def _batches(self) -> Iterator[_Suspects]:
        """Gives the suspects in groups that are ranked together. Where they are few, those of many tiles join."""
        waiting: list[_Suspects] = []
        count = 0
        for rows, columns, reference in self.formula.references() if self.got.size else ():
            if suspects := self._compare(rows, columns, reference):
                waiting.append(suspects)
                count += suspects.places.size
            if 2 * count > BLOCK_ELEMENTS:
                yield from self._regrouped(waiting)
                waiting, count = [], 0
        yield from self._regrouped(waiting) if waiting else ()

    def _regrouped(self, of_tiles: list[_Suspects]) -> Iterator[_Suspects]:
        suspects = _Suspects(*map(np.concatenate, zip(*of_tiles, strict=True)))
        if self.formula.grid.cuts.column_axes and len(of_tiles) > 1:
            suspects = suspects.at(np.argsort(suspects.places, kind="stable"))
        return map(suspects.at, self.formula.grid.batches(suspects.places))

    def _compare(self, rows: slice, columns: slice, reference: Array) -> _Suspects | None:
        """Holds a tile against its rounded reference, and gives the elements that differ, if any do."""
        length, width = self.formula.row_length, columns.stop - columns.start
        got = self.got.reshape(-1, length)[rows, columns].ravel()
        index, due = self._differences(got, reference)
        self._note_largest(reference)
        suspects = None
        if index.size:
            places = rows.start * length + columns.start + index + index // width * (length - width)
            self.is_inexact[places] = True
            value, true, target = distances.widen(got[index]), reference[index], self.formula.output_format
            suspects = _Suspects(places, true, distances.ulps(value, true, target))
            self.histogram += distances.histogram(distances.ulps(value, due, target))
            self.max_ulp = max(self.max_ulp, suspects.distance.max())
        self._note_roundings(got, reference)
        return suspects

    def _differences(self, got: Array, reference: Array) -> tuple[Array, Array]:
        """Gives the places at which the output is not the rounded reference, and that value at each."""
        target = self.formula.output_format
        if target is None:
            is_unjudged = np.isnan(reference)
            self.unjudged += int(np.count_nonzero(is_unjudged))
            index = np.flatnonzero((distances.widen(got) != reference) & ~is_unjudged)
            return index, reference[index]
        rounded = self.precision("exact").round(reference, target)
        index = np.flatnonzero(rounded.view(target.bits_dtype) != got.view(target.bits_dtype))
        if not index.size:
            return index, reference[:0]
        # Other bits may still be the same value: NaN is compared by class, and the sign of zero seldom counts.
        value, due = distances.widen(got[index]), rounded[index].astype(np.float64)
        differs = ~(np.isnan(value) & np.isnan(due)) & ((value != due) | self.formula.keeps_sign_of_zero)
        return index[differs], due[differs]

    def _note_largest(self, reference: Array) -> None:
        target = self.formula.output_format
        largest = max(reference.max(), -reference.min())
        if target and not largest <= target.largest:
            sizes = np.abs(reference)
            largest = sizes[sizes <= target.largest].max(initial=0)
        self.largest = max(self.largest, largest)

    def _note_roundings(self, got: Array, reference: Array) -> None:
        """Counts the correctly rounded elements towards `max_ulp`, until it is more than any of them can be off."""
        target = self.formula.output_format
        if target and self.max_ulp < (1 if self.policy.rounding == "toward_zero" else 0.5):
            farther = distances.ulps_beyond(self.max_ulp, got, reference, target)
            self.max_ulp = farther.max(initial=self.max_ulp, where=farther <= 1)

    def _grade(self, suspects: _Suspects) -> None:
        places, got = suspects.places, distances.widen(self.got[suspects.places])
        may_be_exact = self._rank == EXACT and not self._has_plain_miss(suspects)
        ranking = Ranking(self.formula, self.policy, places, got, may_be_exact, self.allows_worst_sums)
        self._rank = max(self._rank, int(ranking.ranks.max()))
        self.is_outside[places] = ranking.is_outside
        self.is_improbable[places] = ranking.is_improbable
        self.flushed += int(np.count_nonzero(ranking.is_flushed))
        self.lossy += int(np.count_nonzero(ranking.is_lossy))
        # A zero, or what dividing by it gives, is flushing's own result and owes nothing to an interval's width.
        is_lost = ranking.is_flushed & ((got == 0) | ~np.isfinite(got))
        self._note_far(places, got, suspects.reference, has_passed=~(ranking.is_outside | is_lost))
        self._keep_worst(suspects, ranking)

    def _has_plain_miss(self, suspects: _Suspects) -> bool:
        """Says whether an element is a step or so off, and nowhere near a tie. That rules `exact` out at no cost."""
        boundary = 1 if self.policy.rounding == "toward_zero" else 0.5
        return bool(((suspects.distance > boundary + _NEAR_A_TIE) & (suspects.distance < 2)).any())

    def _note_far(self, places: Array, got: Array, reference: Array, has_passed: Array) -> None:
        error = np.abs(got - reference)
        # Most elements are near their own value, which costs nothing to see.
        chosen = np.flatnonzero(has_passed & ~(error < FAR * np.abs(reference)))
        if chosen.size:
            self.may_be_far[places[chosen]] = ~(error[chosen] < self.far(places[chosen], reference[chosen]))

    def _keep_worst(self, suspects: _Suspects, ranking: Ranking) -> None:
        """Merges a batch into the worst elements so far: those outside first, then by distance, then by place."""
        for is_outside in (True, False):
            last = self._worst[-1].order if len(self._worst) == _WORST_KEPT else (True, 0.0, 0)
            if last[0] < (not is_outside):
                return
            least = -last[1] if last[0] != is_outside else 0
            among = np.flatnonzero((ranking.is_outside == is_outside) & (suspects.distance >= least))
            for at in among[_farthest(suspects.distance[among])]:
                order = (not is_outside, -suspects.distance[at], suspects.places[at])
                if len(self._worst) < _WORST_KEPT or order < self._worst[-1].order:
                    kept = _Kept(self._element(suspects, ranking, at), order)
                    self._worst = sorted([*self._worst, kept], key=lambda each: each.order)[:_WORST_KEPT]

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


def _farthest(distance: Array) -> Array:
    """Gives the indices of the few largest distances. Among equal ones they are the first."""
    if distance.size <= _WORST_KEPT:
        return np.arange(distance.size)
    least = np.partition(distance, -_WORST_KEPT)[-_WORST_KEPT]
    return np.append(np.flatnonzero(distance > least), np.flatnonzero(distance == least)[:_WORST_KEPT])
