"""Mistakes in cumsum."""

from collections.abc import Iterator
from dataclasses import dataclass

from ....floats.formats import FloatFormat
from ....intervals.formula import Operands
from ....intervals.interval import Interval
from ....intervals.sums import running_total
from ....ops.cumsum import Cumsum, CumsumAttributes
from ..evidence import Evidence
from .mistake import Mistake, rounded_to


class _Exclusive(Cumsum):
    def forward(self, x: Operands, attrs: CumsumAttributes, slot: str) -> Interval:
        return super().forward(x, attrs, slot) - x["X"]


class _NotReversed(Cumsum):
    def backward(self, x: Operands, attrs: CumsumAttributes, slot: str) -> Interval:
        return running_total(x.upstream, 1)


@dataclass(frozen=True)
class _FromStoredSums(Cumsum):
    target: FloatFormat

    def backward(self, x: Operands, attrs: CumsumAttributes, slot: str) -> Interval:
        sums = rounded_to(x.upstream.low.cumsum(1), self.target)
        return x.upstream + (sums[:, -1:] - sums)


def mistakes(e: Evidence) -> Iterator[Mistake]:
    if e.case.direction == "forward":
        yield Mistake("sums that each leave out their own last term", op=_Exclusive())
        return
    yield Mistake("sums from the start, where a gradient sums from the end", op=_NotReversed())
    phrase = f"the total less sums from the start that are stored in {e.case.dtype}, which cancels. Sum from the end"
    yield Mistake(phrase, cause="cancellation", op=_FromStoredSums(e.formula.case_format))
