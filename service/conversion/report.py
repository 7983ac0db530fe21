"""What a conversion did to the values."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field, with_config

from ..engine.floats.encoding import exact_magnitude
from ..engine.floats.formats import Array, FloatFormat
from ..engine.floats.rounding import CACHED_ELEMENTS

_FEW = 16
"""Up to here, a Python loop is done before NumPy has started."""
_SAFE_SQUARES = 1e-250
"""A larger sum of squares has lost nothing to underflow."""


@with_config(ConfigDict(json_schema_serialization_defaults_required=True))
@dataclass
class LossReport:
    """What rounding did. NaNs and infinities of the input that stay what they are count as exact."""

    elements: int = 0
    inexact: Annotated[int, Field(description="Values that changed, by overflow and underflow too.")] = 0
    overflowed: Annotated[int, Field(description="Values that became infinite or NaN, or hit the ceiling.")] = 0
    underflowed: Annotated[int, Field(description="Values that were not zero and became zero.")] = 0
    nan: Annotated[int, Field(description="NaNs in the input.")] = 0
    max_abs_error: Annotated[float, Field(description="Over the values that did not overflow.")] = 0.0
    max_rel_error: Annotated[float, Field(description="Over the same values. An underflow makes it 1.")] = 0.0

    def add(self, values: Array, rounded: Array, target: FloatFormat, norms: "Norms | None" = None) -> None:
        """Takes a flat block of values and what they were rounded to, and adds their loss, to `norms` too."""
        self.elements += values.size
        # Truncation hides an overflow behind the largest value. In every mode, it errs by the last step or more.
        overflow_error = math.ldexp(target.unit_roundoff, target.max_exponent + 1)
        if values.size <= _FEW and values.dtype.kind not in "iu" and not norms:
            for value, result in zip(values.tolist(), rounded.tolist(), strict=True):
                self._add_value(value, result, overflow_error)
        else:
            for start in range(0, values.size, CACHED_ELEMENTS):
                piece = slice(start, start + CACHED_ELEMENTS)
                self._add_piece(values[piece], rounded[piece], overflow_error, norms)

    def _add_value(self, value: float, result: float, overflow_error: float) -> None:
        if math.isnan(value):
            self.nan += 1
        elif result != value:
            self.inexact += 1
            if result == 0:
                self.underflowed += 1
            error = abs(result - value)
            if not error < overflow_error:
                self.overflowed += 1
            else:
                self._add_errors(error, error / abs(value))

    @np.errstate(all="ignore")
    def _add_piece(self, values: Array, rounded: Array, overflow_error: float, norms: "Norms | None") -> None:
        high, low = exact_magnitude(values)
        result = np.abs(rounded.astype(np.float64))
        error, magnitude = np.abs(result - high - low), high + low
        self.inexact += _count(error > 0)
        if not error.max() < overflow_error:  # Also with a NaN or an infinity in the input.
            became_nan = _count(np.isnan(result) & ~np.isnan(magnitude))
            self.inexact += became_nan
            self.overflowed += _count(error >= overflow_error) + became_nan
            self.nan += _count(np.isnan(magnitude))
            error[~(error < overflow_error)] = 0
        relative = float(np.fmax.reduce(error / magnitude, initial=0))  # fmax passes over the NaN of 0 / 0.
        self._add_errors(float(error.max()), relative)
        if norms:
            norms.add(error, magnitude)
        if relative >= 1:
            self.underflowed += _count((result == 0) & (magnitude > 0))

    def _add_errors(self, absolute: float, relative: float) -> None:
        self.max_abs_error = max(self.max_abs_error, absolute)
        self.max_rel_error = max(self.max_rel_error, relative)


@dataclass
class Norms:
    """The 2-norms of a tensor's finite values, and of the errors of those that did not overflow."""

    error: float = 0
    values: float = 0

    def add(self, errors: Array, magnitudes: Array) -> None:
        self.error, self.values = math.hypot(self.error, _norm(errors)), math.hypot(self.values, _norm(magnitudes))

    @property
    def relative_error(self) -> float:
        return self.error / self.values if self.values else 0


def _norm(sizes: Array) -> float:
    squares = float(np.einsum("i,i", sizes, sizes))
    if _SAFE_SQUARES < squares < math.inf:
        return math.sqrt(squares)
    finite = sizes[np.isfinite(sizes)]
    largest = float(finite.max(initial=0))
    return largest and largest * math.sqrt(np.square(finite / largest).sum())


@dataclass
class Loss:
    """All that is measured of one tensor."""

    report: LossReport = field(default_factory=LossReport)
    norms: Norms = field(default_factory=Norms)

    def add(self, values: Array, rounded: Array, target: FloatFormat) -> None:
        self.report.add(values, rounded, target, self.norms)


def _count(mask: Array) -> int:
    return int(np.count_nonzero(mask))


def total_of(reports: Collection[LossReport]) -> LossReport:
    """Gives the report of several tensors together."""
    return LossReport(
        elements=sum(each.elements for each in reports),
        inexact=sum(each.inexact for each in reports),
        overflowed=sum(each.overflowed for each in reports),
        underflowed=sum(each.underflowed for each in reports),
        nan=sum(each.nan for each in reports),
        max_abs_error=max((each.max_abs_error for each in reports), default=0.0),
        max_rel_error=max((each.max_rel_error for each in reports), default=0.0),
    )
