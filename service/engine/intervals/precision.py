"""Which roundings a formula is run with."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..floats.formats import FLOAT32, FLOAT64, Array, FloatFormat
from ..floats.rounding import round_nearest_even, round_toward_zero


@dataclass
class Branches:
    """Which sides of each comparison one run of a formula found possible, so that a second run can take the same."""

    replays: bool = False
    _taken: deque[tuple[Array, Array]] = field(default_factory=deque)

    def take(self, below: Array, above: Array) -> tuple[Array, Array]:
        """Takes the masks that this run found, and gives those that it is to use."""
        if self.replays:
            return self._taken.popleft()
        self._taken.append((below, above))
        return below, above


@dataclass(frozen=True)
class Precision:
    """The roundings that a kernel may make. One formula, run at each precision, gives the intervals of all grades."""

    work: FloatFormat = FLOAT32
    """The format of every step."""
    stage: FloatFormat | None = None
    """A format that any intermediate may also be rounded to."""
    operand_stages: Mapping[str, FloatFormat] = field(default_factory=dict)
    """By slot, a format that an input may be rounded to."""
    accumulator: FloatFormat | None = None
    """A format that partial sums may also be rounded to."""
    short_terms: int = 0
    """So many products of narrow floats may be added up with 13 fraction bits, before the sum moves on to `work`."""
    truncates: bool = False
    """Whether results go to the stage and to the output by truncation."""
    flushes: bool = False
    """Whether subnormal intermediates may become zero."""
    errors_cancel: bool = False
    """Whether the terms of a sum, and its errors, add up like a random walk. No grade assumes it; a finding does."""
    probable_errors: float = 0
    """Unless it is 0, a long float32 sum errs by so many times its probable error, if that is below the worst case."""
    measures_partial_sums: bool = False
    """Whether the probable error heeds the real partial sums, which takes some thirty more evaluations of each sum."""
    lossy_forms: Literal["none", "unstaged", "staged"] = "none"
    """Whether forms that lose accuracy count too, and whether the stage may round inside them."""
    stages_every_step: bool = False
    """Even the steps that a formula keeps in float32 may be rounded to the stage. No grade allows it."""
    has_unlimited_range: bool = False
    """No step overflows or underflows."""
    is_ideal: bool = False
    """No step errs. An interval then holds only true values: one, or at a tie or a kink several."""
    branches: Branches | None = None
    is_reference: bool = False
    """Plain float64: no radius, and of several forms the first.

    With a stage or an accumulator it is a simulation, in which those roundings really happen. Findings use that.
    """
    lanes: int = 1
    """How many accumulators take turns in a simulated sum."""

    @property
    def _half_steps(self) -> int:
        """Gives how many half steps a rounding to a narrow format may err by."""
        return 2 if self.truncates else 1

    def roundoff(self, narrow: FloatFormat | None) -> float:
        """Gives the relative error of rounding to the working format, and then to `narrow` if there is one."""
        if self.is_ideal:
            return 0
        # In float64 the ends of an interval are themselves rounded, by as much as the step that they bound.
        work = self.work.unit_roundoff * (4 if self.work is FLOAT64 else 1)
        return work + (1 + work) * narrow.unit_roundoff * self._half_steps if narrow else work

    def underflow(self, narrow: FloatFormat | None) -> float:
        """Gives the absolute error, among the subnormals, of the roundings that `roundoff` counts."""
        if self.has_unlimited_range:
            return 0
        narrow_error = narrow.smallest_subnormal * self._half_steps if narrow else 0
        return (self.work.smallest_subnormal + narrow_error) / 2

    @property
    def ceiling(self) -> float:
        """Gives the size beyond which an intermediate may be infinite. No grade excuses an overflow of float16."""
        if self.has_unlimited_range:
            return FLOAT64.largest
        if self.stage and self.stage.max_exponent == self.work.max_exponent:
            return self.stage.largest
        return self.work.largest

    def round(self, values: Array, target: FloatFormat) -> Array:
        if target.nans == "none":  # No case owes a NaN in such a format, but a cause that is tried out may give one.
            values = np.where(np.isnan(values), 0, values)
        return (round_toward_zero if self.truncates else round_nearest_even)(values, target)


REFERENCE = Precision(work=FLOAT64, is_reference=True)
IDEAL = Precision(work=FLOAT64, is_ideal=True)
