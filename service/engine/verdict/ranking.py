"""Finds the strictest interval that holds each element of a batch, and computes no more intervals than that needs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ..floats.formats import Array
from ..intervals.formula import Bounds, Formula
from ..intervals.precision import IDEAL, Precision
from ..intervals.probable_sums import SHORTEST
from .policy import GRADES, Grade, Policy
from .worst import Ends

EXACT, SINGLE, STAGED, LOOSE, WRONG = map(GRADES.index, ("exact", "single", "staged", "loose", "wrong"))
"""A rank is an index into GRADES."""


class Ranking:
    def __init__(
        self,
        formula: Formula,
        policy: Policy,
        precision_of: Callable[[Grade], Precision],
        index: Array,
        got: Array,
        may_be_exact: bool,
    ) -> None:
        """Takes the output at the ascending flat `index`, in float64. `may_be_exact` speaks of all the output."""
        self._formula, self._index = formula.around(index)
        self._policy, self._got = policy, got
        self._required = GRADES.index(policy.require)
        self._precisions = [precision_of(grade) for grade in GRADES[:WRONG]]
        self._last: tuple[Formula, Precision, Array, Bounds] | None = None
        self.ranks = np.full(index.size, WRONG)
        self.low, self.high = np.empty(index.size), np.empty(index.size)
        self.is_improbable = np.zeros(index.size, bool)
        """It needs a sum in an order that is far worse than any plausible one."""
        self.is_lossy = np.zeros(index.size, bool)
        """It needs a form that loses accuracy."""
        self.is_flushed = np.zeros(index.size, bool)
        """It reaches the required grade only with subnormals flushed. The policy says whether that counts."""

        last_needed = max(self._required, SINGLE)
        self._try_float32_sums(range(SINGLE, min(last_needed, STAGED) + 1))
        self._try_unranked(range(STAGED + 1, last_needed + 1))
        self._try_exact(may_be_exact)
        self.shown_ranks = np.minimum(self.ranks, self._required)
        """Whose ends `low` and `high` are."""
        self._try_flushing()
        self._try_lossy_forms()
        self._try_unranked(range(last_needed + 1, WRONG))
        self.is_outside: Array = self.ranks > self._required

    @property
    def ends(self) -> Ends:
        return Ends(self.low, self.high, self.shown_ranks)

    def _unranked(self) -> Array:
        return np.flatnonzero(self.ranks == WRONG)

    def _try_float32_sums(self, ranks: range) -> None:
        """Ranks the elements that the intervals of these ranks hold, and marks those that need an improbable sum.

        The probable intervals come first: they lie within the others, and hold nearly all that is correct.
        """
        for rank in ranks:
            self._try(rank, self._unranked(), replace(self._precisions[rank], probable_errors=1))
        if not self._precisions[SINGLE].probable_errors and self._formula.grid.most_terms >= SHORTEST:
            was_unranked = self.ranks == WRONG
            self._try_unranked(ranks)
            self.is_improbable = was_unranked & (self.ranks != WRONG)

    def _try_unranked(self, ranks: range) -> None:
        for rank in ranks:
            self._try(rank, self._unranked(), self._precisions[rank])

    def _try_exact(self, may_be_exact: bool) -> None:
        precision = self._precisions[EXACT]
        if self._required == EXACT:
            self._try(EXACT, np.arange(self.ranks.size), precision)
        elif may_be_exact and self.ranks.max() == SINGLE:
            # Only a tie can still make this output exact, and one element mostly rules that out.
            first = np.array([0])
            if self._computed_once(self._formula, first, precision).accepts(self._got[first]):
                self._try(EXACT, first, precision)
            if self.ranks[0] == EXACT:
                self._try(EXACT, np.arange(1, self.ranks.size), precision)

    def _try(self, rank: int, chosen: Array, precision: Precision) -> None:
        if not chosen.size:
            return
        bounds = self._bounds(self._formula, rank, chosen, precision)
        inside = self._accepts(bounds, self._got[chosen])
        self.ranks[chosen[inside]] = rank
        if rank <= self._required:
            shown = inside | (rank == self._required)
            self.low[chosen[shown]], self.high[chosen[shown]] = bounds.low[shown], bounds.high[shown]

    def _bounds(self, formula: Formula, rank: int, chosen: Array, precision: Precision) -> Bounds:
        bounds = self._computed_once(formula, chosen, precision)
        if rank != EXACT or formula.output_format is None:
            return bounds
        # `exact` takes the true values, and two neighbours where float64 cannot tell which of them is nearer.
        true = formula.bounds(replace(IDEAL, truncates=precision.truncates), self._index[chosen])
        step = formula.output_format.spacing(np.fmin(np.abs(bounds.low), np.abs(bounds.high)))
        is_near_tie = bounds.high - bounds.low <= step
        low, high = np.where(is_near_tie, bounds.low, true.low), np.where(is_near_tie, bounds.high, true.high)
        return replace(true, low=low, high=high)

    def _computed_once(self, formula: Formula, chosen: Array, precision: Precision) -> Bounds:
        """Gives the bounds of the chosen elements. In a float32 case, several grades have the same."""
        if self._last:
            last_formula, last_precision, last_chosen, bounds = self._last
            if last_formula is formula and last_precision == precision and np.isin(chosen, last_chosen).all():
                return bounds.at(np.searchsorted(last_chosen, chosen))
        self._last = formula, precision, chosen, formula.bounds(precision, self._index[chosen])
        return self._last[-1]

    def _try_flushing(self) -> None:
        unexplained = np.flatnonzero(self.ranks > self._required)
        for formula in self._flushed_formulas() if unexplained.size else ():
            for rank in range(min(self._required, SINGLE), self._required + 1):
                inside = self._accepts_flushed(formula, rank, unexplained)
                self.is_flushed[unexplained[inside]] = True
                if self._policy.subnormals == "either":
                    self.ranks[unexplained[inside]] = rank
                unexplained = unexplained[~inside]
                if not unexplained.size:
                    return

    def _flushed_formulas(self) -> Iterator[Formula]:
        """Yields the formula, and then the same on flushed inputs: hardware may flush results alone, or inputs too."""
        yield self._formula
        if flushed := self._formula.with_flushed_inputs():
            yield flushed

    def _accepts_flushed(self, formula: Formula, rank: int, chosen: Array) -> Array:
        bounds = self._bounds(formula, rank, chosen, replace(self._precisions[rank], flushes=True))
        got = self._got[chosen]
        is_flushed = bounds.may_flush & (got == 0) & ((bounds.low != 0) | (bounds.high != 0))
        # A flushed divisor leaves nothing known, and gives infinity or NaN.
        return np.asarray((self._accepts(bounds, got) | is_flushed) & ~bounds.is_finite_at_pole(got))

    def _try_lossy_forms(self) -> None:
        """Ranks and marks the elements that only a lossy form explains. Such a form excuses no NaN or infinity.

        These forms come last, so that the intervals of all other kernels stay tight.
        """
        is_open = (self.ranks > self._required) & np.isfinite(self._got)
        for rank in range(SINGLE, self._required + 1) if self._formula.lossy_form else ():
            chosen = np.flatnonzero(is_open & ~self.is_lossy & ~self.is_flushed)
            if not chosen.size:
                return
            bounds = self._bounds(self._formula, rank, chosen, replace(self._precisions[rank], lossy_forms="unstaged"))
            is_inside = bounds.accepts(self._got[chosen])
            inside = chosen[is_inside]
            self.ranks[inside], self.shown_ranks[inside], self.is_lossy[inside] = rank, rank, True
            self.low[inside], self.high[inside] = bounds.low[is_inside], bounds.high[is_inside]

    def _accepts(self, bounds: Bounds, got: Array) -> Array:
        inside = bounds.accepts(got)
        if self._formula.keeps_sign_of_zero:
            inside &= (got != 0) | np.where(np.signbit(got), np.signbit(bounds.low), ~np.signbit(bounds.high))
        return inside
