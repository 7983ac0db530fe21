"""Gives each element of an output the strictest grade whose interval holds it.

A correctly rounded element lies in every interval, so most elements need the reference alone. Intervals are computed
for the rows, and in a large product the columns, that hold the others: a block at a time, and the strictest
grade first. Once an output has plainly failed, its other elements are only counted.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..floats import distances
from ..floats.formats import BFLOAT16, Array
from ..intervals.formula import Formula
from ..intervals.precision import Precision
from ..intervals.tiles import BLOCK_ELEMENTS
from .counting import PLAIN_FAILURE, count
from .policy import GRADES, Grade, Policy
from .ranking import EXACT, LOOSE, STAGED, Ranking
from .report import Element
from .worst import Ends, Suspects, WorstElements

FAR = BFLOAT16.unit_roundoff**0.5
"""A relative error that leaves less than half of the bits that even bfloat16 has."""
_NEAR_A_TIE = 2.0**-16
"""In steps of the output: several thousand of float64's own."""
_SELDOM_RIGHT = 2.0**-6
"""A relative error that few elements of a correct output have."""


class Grading:
    def __init__(self, formula: Formula, output: Array, policy: Policy, allows_worst_sums: bool = True) -> None:
        """Grades `output`. Without `allows_worst_sums`, a float32 sum may err only by its probable error."""
        self.formula, self.policy, self.allows_worst_sums = formula, policy, allows_worst_sums
        self._precisions = {grade: policy.precision(grade, formula.roles) for grade in GRADES[: LOOSE + 1]}
        for grade in () if allows_worst_sums else GRADES[EXACT + 1 : LOOSE + 1]:
            self._precisions[grade] = replace(self._precisions[grade], probable_errors=1)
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
        self.outside = 0
        self._worst = WorstElements(formula, self.got)
        self._farthest_counted: list[Suspects] = []
        self._may_be_plain = True
        self._rank = EXACT
        with np.errstate(all="ignore"):
            for suspects in map(self._unwitnessed, self._batches()):
                self._grade(self._count(suspects) if self._is_worth_counting(suspects) else suspects)
            self._show_counted()

    @property
    def grade(self) -> Grade:
        return GRADES[self._rank]

    @property
    def worst(self) -> list[Element]:
        return self._worst.listed()

    @property
    def has_plainly_failed(self) -> bool:
        """Says whether so many elements are outside that nothing about the others can change the verdict."""
        return self._can_count and self.outside >= PLAIN_FAILURE

    @property
    def _can_count(self) -> bool:
        """Says whether one interval holds all that passes."""
        policy = self.policy
        return policy.require != "exact" and policy.subnormals == "either" and self.formula.output_format is not None

    def far(self, places: Array, true: Array) -> Array:
        """Takes ascending flat indices and the true values there, and gives the errors from which on they are far."""
        surroundings = np.fmin(self.largest, self.formula.natural_sizes(places))
        return np.asarray(FAR * np.fmax(np.abs(true), surroundings))

    def precision(self, grade: Grade) -> Precision:
        """Gives the roundings that this grading allows at a grade."""
        return self._precisions[grade]

    @property
    def careful_precision(self) -> Precision:
        """Gives the required arithmetic, but with float32 sums: under `loose` nothing can be told apart."""
        return self.precision("single" if self.policy.require in ("exact", "single") else "staged")

    @np.errstate(all="ignore")
    def elements(self, places: Array) -> list[Element]:
        """Describes the elements at a few ascending flat indices, as `worst` does its own."""
        formula, within = self.formula.around(places)
        got, reference = distances.widen(self.got[places]), formula.reference()[within]
        suspects = Suspects(places, reference, distances.ulps(got, reference, formula.output_format))
        ranking = Ranking(self.formula, self.policy, self.precision, places, got, may_be_exact=False)
        return [self._worst.describe(suspects, ranking.ends, at) for at in range(places.size)]

    def _batches(self) -> Iterator[Suspects]:
        """Gives the suspects in groups that are ranked together. Where they are few, those of many tiles join."""
        waiting: list[Suspects] = []
        total = 0
        for rows, columns, reference in self.formula.references() if self.got.size else ():
            if suspects := self._compare(rows, columns, reference):
                waiting.append(suspects)
                total += suspects.places.size
            if 2 * total > BLOCK_ELEMENTS:
                yield from self._regrouped(waiting)
                waiting, total = [], 0
        yield from self._regrouped(waiting) if waiting else ()

    def _regrouped(self, of_tiles: list[Suspects]) -> Iterator[Suspects]:
        suspects = Suspects.joined(of_tiles)
        return map(suspects.at, self.formula.grid.batches(suspects.places))

    def _compare(self, rows: slice, columns: slice, reference: Array) -> Suspects | None:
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
            suspects = Suspects(places, true, distances.ulps(value, true, target))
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
            self.max_ulp = max(self.max_ulp, distances.largest_rounding(got, reference, target))

    def _unwitnessed(self, suspects: Suspects) -> Suspects:
        """Gives the suspects that still need an interval.

        Once the output is no better than `staged`, one that equals the witness needs one only to be shown.
        """
        is_allowed = self.policy.require in ("staged", "loose") and self.policy.rounding == "nearest_even"
        if not self.formula.witness or not is_allowed or self._rank < STAGED or self.has_plainly_failed:
            return suspects
        formula, within = self.formula.around(suspects.places)
        got = distances.widen(self.got[suspects.places])
        is_witnessed = (formula.witnessed()[within] == got) & np.isfinite(got)
        is_witnessed[self._worst.contenders(suspects)] = False
        return suspects.at(np.flatnonzero(~is_witnessed))

    def _is_worth_counting(self, suspects: Suspects) -> bool:
        """Says whether the output has plainly failed, or looks as if this batch will show that."""
        if self.has_plainly_failed:
            return True
        if not self._can_count or not self._may_be_plain or suspects.places.size < PLAIN_FAILURE:
            return False
        error = np.abs(distances.widen(self.got[suspects.places]) - suspects.reference)
        far_off = np.count_nonzero(~(error <= _SELDOM_RIGHT * np.abs(suspects.reference)))
        return bool(far_off >= max(PLAIN_FAILURE, error.size // 4))

    def _count(self, suspects: Suspects) -> Suspects:
        """Marks the elements that plainly fail or pass, if the output has then plainly failed, and gives the others."""
        places, got = suspects.places, distances.widen(self.got[suspects.places])
        is_outside, is_inside = count(self.formula, self.precision(self.policy.require), places, got)
        outside = np.flatnonzero(is_outside)
        if self.outside + outside.size < PLAIN_FAILURE:
            self._may_be_plain = False
            return suspects
        if outside.size:
            self.is_outside[places[outside]] = True
            self.outside += outside.size
            self._farthest_counted.append(suspects.at(outside).farthest())
            self._lower_the_grade(places[outside], got[outside])
        self._note_far(places, got, suspects.reference, has_passed=is_inside)
        return suspects.at(np.flatnonzero(~is_outside & ~is_inside))

    def _lower_the_grade(self, places: Array, got: Array) -> None:
        """Takes elements that are outside, and lowers the grade until its interval holds them."""
        required = self.precision(self.policy.require)
        self._rank = max(self._rank, GRADES.index(self.policy.require) + 1)
        while self._rank <= LOOSE:
            precision = self.precision(GRADES[self._rank])
            if precision != required and self.formula.bounds(precision, places).accepts(got).all():
                return
            self._rank += 1

    def _show_counted(self) -> None:
        """Gives the worst of the counted elements their required interval, which counting did not compute."""
        if not self._farthest_counted:
            return
        for suspects in self._regrouped([Suspects.joined(self._farthest_counted).farthest()]):
            bounds, size = (
                self.formula.bounds(self.precision(self.policy.require), suspects.places),
                suspects.places.size,
            )
            ends = Ends(bounds.low, bounds.high, np.full(size, GRADES.index(self.policy.require)))
            self._worst.add(suspects, np.ones(size, bool), ends)

    def _grade(self, suspects: Suspects) -> None:
        if not suspects.places.size:
            return
        places, got = suspects.places, distances.widen(self.got[suspects.places])
        may_be_exact = self._rank == EXACT and not self._has_plain_miss(suspects)
        ranking = Ranking(self.formula, self.policy, self.precision, places, got, may_be_exact)
        self._rank = max(self._rank, int(ranking.ranks.max()))
        self.is_outside[places] = ranking.is_outside
        self.outside += int(np.count_nonzero(ranking.is_outside))
        self.is_improbable[places] = ranking.is_improbable
        self.flushed += int(np.count_nonzero(ranking.is_flushed))
        self.lossy += int(np.count_nonzero(ranking.is_lossy))
        # A zero, or what dividing by it gives, is flushing's own result and owes nothing to an interval's width.
        is_lost = ranking.is_flushed & ((got == 0) | ~np.isfinite(got))
        self._note_far(places, got, suspects.reference, has_passed=~(ranking.is_outside | is_lost))
        self._worst.add(suspects, ranking.is_outside, ranking.ends)

    def _has_plain_miss(self, suspects: Suspects) -> bool:
        """Says whether an element is a step or so off, and nowhere near a tie. That rules `exact` out at no cost."""
        boundary = 1 if self.policy.rounding == "toward_zero" else 0.5
        return bool(((suspects.distance > boundary + _NEAR_A_TIE) & (suspects.distance < 2)).any())

    def _note_far(self, places: Array, got: Array, reference: Array, has_passed: Array) -> None:
        error = np.abs(got - reference)
        # Most elements are near their own value, which costs nothing to see.
        chosen = np.flatnonzero(has_passed & ~(error < FAR * np.abs(reference)))
        if chosen.size:
            self.may_be_far[places[chosen]] = ~(error[chosen] < self.far(places[chosen], reference[chosen]))
