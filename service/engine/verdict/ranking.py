"""Finds the strictest interval that holds each element of a batch, and computes no more intervals than that needs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..floats.formats import Array
from ..intervals.formula import Bounds, Formula, flush_subnormals
from .policy import GRADES, Policy

EXACT, SINGLE, WRONG = map(GRADES.index, ("exact", "single", "wrong"))
"""A rank is an index into GRADES."""


class Ranking:
    def __init__(self, formula: Formula, policy: Policy, index: Array, got: Array, may_be_exact: bool) -> None:
        """`got` holds the output at the ascending flat `index`, in float64. `may_be_exact` speaks of all the output."""
        self._formula, self._policy, self._index, self._got = formula, policy, index, got
        self._required = GRADES.index(policy.require)
        self.ranks = np.full(index.size, WRONG)
        self.is_unproven = np.zeros(index.size, bool)
        """The interval that holds the element would have held zero too."""
        self.low, self.high = np.empty(index.size), np.empty(index.size)

        last_needed = max(self._required, SINGLE)
        self._try_unranked(range(SINGLE, last_needed + 1))
        self._try_exact(may_be_exact)
        self.shown_ranks = np.minimum(self.ranks, self._required)
        """Whose ends `low` and `high` are."""
        self.flushed = self._try_flushing()
        self._try_unranked(range(last_needed + 1, WRONG))
        self.is_outside: Array = self.ranks > self._required

    def _try_unranked(self, ranks: range) -> None:
        for rank in ranks:
            self._try(rank, np.flatnonzero(self.ranks == WRONG))

    def _try_exact(self, may_be_exact: bool) -> None:
        if self._required == EXACT:
            self._try(EXACT, np.arange(self.ranks.size))
        elif may_be_exact and self.ranks.max() == SINGLE:
            # Only the reference's own error can still make this output exact, and one element mostly rules that out.
            self._try(EXACT, np.array([0]))
            if self.ranks[0] == EXACT:
                self._try(EXACT, np.arange(1, self.ranks.size))

    def _try(self, rank: int, chosen: Array) -> None:
        if not chosen.size:
            return
        precision = self._policy.precision(GRADES[rank], self._formula.case_format)
        bounds = self._formula.bounds(precision, self._index[chosen])
        inside = self._accepts(bounds, self._got[chosen])
        self.ranks[chosen[inside]] = rank
        self.is_unproven[chosen[inside]] = bounds.accepts_zero[inside] & (rank != EXACT)
        if rank <= self._required:
            shown = inside | (rank == self._required)
            self.low[chosen[shown]], self.high[chosen[shown]] = bounds.low[shown], bounds.high[shown]

    def _try_flushing(self) -> int:
        """How many elements reach the required grade only with subnormals flushed. The policy says if that counts."""
        unexplained = np.flatnonzero(self.ranks > self._required)
        outside = unexplained.size
        for formula in self._flushed_formulas() if outside else ():
            for rank in range(min(self._required, SINGLE), self._required + 1):
                inside = self._accepts_flushed(formula, rank, unexplained)
                if self._policy.subnormals == "either":
                    self.ranks[unexplained[inside]] = rank
                self.is_unproven[unexplained[inside]] = False
                unexplained = unexplained[~inside]
                if not unexplained.size:
                    return outside
        return outside - unexplained.size

    def _flushed_formulas(self) -> Iterator[Formula]:
        """Hardware may flush results alone, or its inputs too."""
        yield self._formula
        flushed = self._formula.with_floats(flush_subnormals)
        if any(flushed.inputs[slot] is not array for slot, array in self._formula.inputs.items()):
            yield flushed

    def _accepts_flushed(self, formula: Formula, rank: int, chosen: Array) -> Array:
        precision = replace(self._policy.precision(GRADES[rank], formula.case_format), flushes=True)
        bounds, got = formula.bounds(precision, self._index[chosen]), self._got[chosen]
        is_flushed = bounds.may_flush & (got == 0) & ((bounds.low != 0) | (bounds.high != 0))
        return np.asarray(self._accepts(bounds, got) | is_flushed)

    def _accepts(self, bounds: Bounds, got: Array) -> Array:
        inside = bounds.accepts(got)
        if self._formula.keeps_sign_of_zero:
            inside &= (got != 0) | np.where(np.signbit(got), np.signbit(bounds.low), ~np.signbit(bounds.high))
        return inside
