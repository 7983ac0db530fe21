"""How far a correct kernel's outputs may be from the sums of one pass. docs/attention.md has the derivation."""

from functools import cached_property

import numpy as np

from ...floats.formats import FLOAT32, Array
from ...intervals.precision import Precision
from .heads import UPSTREAM, Heads
from .sums import Sums

_CUBIC_EXP = 2.0**-12
"""The relative error of the polynomials with which FlashAttention-4, and PyTorch on the CPU, compute exp2."""
_FAST_TANH = 2.0**-10.9
"""That of CUDA's `tanh.approx`."""
_UNDERFLOWS_AT = 104
"""A score that is further below the largest has no weight in float32."""
_NOTHING_KNOWN, _MAY_OVERFLOW = 1, 32
"""Errors of a score from which on its weight may be anything, and from which on its exp may be infinite."""
_HEADROOM = 2.0**8
"""A kernel that rescales lazily lets its terms grow so large."""
_LOST_IN_FLOAT32 = 2.0**-120
"""A few times what flushing takes from one term."""


def _compounded(*errors: Array | float) -> Array:
    """Gives the relative error of a product whose factors have these."""
    return np.asarray(np.expm1(sum(np.log1p(each) for each in errors)))


class Radii:
    """Takes the sums of a pass and the roundings that a kernel may make. All arrays are grouped as the sums are."""

    def __init__(self, heads: Heads, sums: Sums, precision: Precision) -> None:
        self._heads, self._sums, self._rows = heads, sums, sums.rows
        self._work = precision.roundoff(None)
        self._stage = precision.roundoff(precision.stage) if precision.stage else self._work
        self._addition = precision.roundoff(precision.accumulator) + self._work
        """Twice float32's roundoff, since tensor cores truncate."""
        self._rounds_scores = self._stage if precision.accumulator else 0
        self._approximates = precision.stage is not None
        self._underflow = max(precision.underflow(precision.stage), FLOAT32.smallest_normal)
        self._ceiling = precision.ceiling
        self._inherited = {slot: operand.error for slot, operand in sums.operands.items()}

    @cached_property
    def _lse_size(self) -> Array:
        return np.where(self._rows.keys > 0, np.abs(self._rows.lse), 0)

    @cached_property
    def _product_error(self) -> Array:
        """Gives how far each row's scaled products may be off. Eager code rounds Q, K and the product twice."""
        own = self._work * (2 * self._rows.terms + 8) + 4 * self._rounds_scores
        return np.asarray(self._rows.reach * (own + self._inherited["Q"] + self._inherited["K"]))

    @cached_property
    def _bent(self) -> Array:
        """Gives a bound on the softcap's tanh."""
        return np.minimum(self._rows.reach / self._heads.softcap, 1)

    @cached_property
    def _tanh_error(self) -> Array:
        relative = 12 * self._work + (_FAST_TANH if self._approximates else 0) + 3 * self._rounds_scores
        # A tanh that is made of exp errs by some roundoffs of 1.
        return np.asarray(self._product_error / self._heads.softcap + relative * self._bent + 8 * self._work)

    @cached_property
    def score_error(self) -> Array:
        """Gives for each row how far the logarithm of any of its weights may be off."""
        heads, rows = self._heads, self._rows
        error = heads.softcap * self._tanh_error if heads.softcap else self._product_error
        below_peak = np.minimum(rows.depth, _UNDERFLOWS_AT)
        # The steps up to exp, and a rescaling after each 16 keys.
        error = error + self._work * (8 * (self._lse_size + below_peak) + rows.keys / 2 + 16)
        error = error + 2 * self._rounds_scores * (self._lse_size + np.log(np.maximum(rows.keys, 1)) + 1)
        if "Mask" in heads.radii:
            error = error + np.nan_to_num(heads.radii["Mask"]).max(initial=0)
        return np.asarray(error + (_CUBIC_EXP if self._approximates else 0))

    @cached_property
    def _error(self) -> Array:
        return np.minimum(self.score_error, _NOTHING_KNOWN)

    def _summing(self, terms: Array | int) -> Array:
        return np.asarray(np.expm1(np.minimum(self._addition * (terms + 8), 64)))

    @cached_property
    def _denominator_error(self) -> Array:
        underflows = np.minimum(self._underflow * self._rows.keys, 1)
        return _compounded(self._summing(self._rows.keys * (1 + 1 / 16)), underflows)

    def _largest(self, slot: str) -> Array:
        """Gives the largest size in each head of an input."""
        size = self._sums.operands[slot].size
        return np.asarray(size.reshape(len(size), -1).max(1, initial=0))

    def out(self) -> Array:
        rows, stage, values = self._rows, self._stage, self._sums.operands["V"].size
        growth = np.exp(2 * self._error)
        mass = growth * rows.mass
        # An error of a score reaches numerator and denominator alike, so it moves Out only as far as V spreads.
        moved = np.expm1(self._error) * np.exp(self._error) * rows.spread
        # P is rounded in the numerator alone or in both, and then the Out of a split of the keys.
        rounded = stage / (1 - stage) * np.maximum(mass, growth * rows.spread + moved)
        summed = _compounded(stage, self._summing(rows.keys), self._denominator_error, self._inherited["V"]) * mass
        underflows = np.minimum(self._underflow * (values.sum(1)[:, None, None] + 1), 2 * mass)
        radius = np.where(self.score_error > _NOTHING_KNOWN, np.inf, moved + rounded + summed + underflows)
        # Whatever its weights, Out is a mean of V.
        largest = values.max(1)[:, None, None] * (1 + _compounded(stage, stage, 3 * self._denominator_error))
        return np.where(rows.keys > 0, np.minimum(radius, largest + np.abs(rows.out)), 0)

    def lse(self) -> Array:
        """A denominator may be the sum of the rounded P."""
        rounding = self._stage / (1 - self._stage) + self._denominator_error
        return np.where(self._rows.keys > 0, self.score_error + rounding, 0)

    def may_overflow(self) -> Array:
        """Gives the rows in which a kernel's float32 steps may give infinity or NaN."""
        unnormalised = _HEADROOM * self._rows.keys * self._largest("V")[:, None, None, None]
        return np.asarray((self.score_error > _MAY_OVERFLOW) | (unnormalised > self._ceiling))

    def gradient(self, slot: str) -> Array:
        gradient, sizes, stage = self._sums.gradients[slot], self._heads.sizes, self._stage
        upstream = self._sums.operands[UPSTREAM]
        has_gradient = upstream.size.any(-1, keepdims=True)

        def each(by_row: Array) -> Array:
            """The gradients of K and V take from all rows of their head, and so get the worst of their errors."""
            worst = np.where(has_gradient, by_row, 0)
            return worst if slot == "Q" else worst.max((1, 2), initial=0)[:, None]

        # The backward pass has P from a score of its own and the forward pass's LSE, and may round it.
        of_p = _compounded(np.expm1(each(self._error) + each(np.minimum(self.lse(), 64))), stage)
        terms = sizes.keys if slot == "Q" else sizes.queries * sizes.group
        per_head = stage if slot != "Q" and sizes.group > 1 else 0
        after = _compounded(self._summing(terms), per_head)
        if slot == "V":
            radius = _compounded(of_p, after, upstream.error) * gradient.mass
        else:
            slope = (
                each(np.minimum(2 * self._bent * self._tanh_error + self._tanh_error**2, 1))
                if self._heads.softcap
                else 0
            )
            # dS is rounded, and then either its other factor, which is scaled first, or the sum, which is scaled last.
            own = _compounded(of_p, slope, stage, stage, after, self._inherited["K" if slot == "Q" else "Q"])
            of_dp = self._summing(sizes.value_width) + self._rounds_scores + upstream.error + self._inherited["V"]
            of_d = (
                3 * _compounded(stage, np.expm1(3 * each(self._error)), 3 * each(self._denominator_error)) + 3 * of_dp
            )
            radius = own * gradient.mass + of_d * (gradient.through_d + own * gradient.beside_d)
            radius = radius + of_dp * (1 + own) * gradient.through_dp
        radius = radius + self._underflows(slot, terms, radius + gradient.mass)
        return np.where(each(self.score_error) > _NOTHING_KNOWN, np.inf, radius)

    def _underflows(self, slot: str, terms: int, mass: Array) -> Array:
        """Gives what the terms of a gradient lose where P or dS is subnormal."""
        by_head = (slice(None), *(None,) * (mass.ndim - 1))
        upstream, other = self._largest(UPSTREAM)[by_head], self._largest("K" if slot == "Q" else "Q")[by_head]
        of_p = _LOST_IN_FLOAT32 * terms * (1 + upstream)
        if slot == "V":
            return np.asarray(np.minimum(of_p + self._underflow * self._heads.sizes.group, 2 * mass))
        of_p = of_p * (1 + self._heads.sizes.value_width * self._largest("V")[by_head])
        factors = self._sums.operands["K" if slot == "Q" else "Q"].size
        column_sums = factors.sum(1)[:, None, None] if slot == "Q" else factors.sum((1, 2))[:, None]
        of_ds = self._underflow * (column_sums + self._heads.sizes.group)
        return np.asarray(np.minimum((of_p * (1 + other) + of_ds) * max(abs(self._heads.scale), 1), 2 * mass))
