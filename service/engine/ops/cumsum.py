"""cumsum."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..intervals.choices import forms, lossy
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.sums import running_total, total
from .attributes import Attributes, Integer
from .base import Op, Rows, Shapes
from .geometry.axes import around_axis, resolve_axis
from .recipes.generators import EDGE_LENGTHS, NON_FINITE, cancelling, constant, integers, magnitudes, normal, uniform
from .recipes.recipe import FORWARD, WIDE_RANGE, Recipe, non_finite_upstream
from .spaces.scans import cumsum_space
from .spaces.space import Space

_ALONG = 1
"""The formulas see X as [rows, the axis, everything after it]."""


class CumsumAttributes(Attributes):
    dim: Integer = -1


def _reversed(x: Interval) -> Interval:
    return x.moved(lambda values: np.flip(values, _ALONG))


@forms
def _from_the_end(x: Interval) -> Iterator[Interval]:
    yield _reversed(running_total(_reversed(x), _ALONG))
    yield from lossy(lambda x: total(x, (_ALONG,)) - running_total(x, _ALONG) + x, x)


class Cumsum(Op[CumsumAttributes]):
    name = "cumsum"
    summary = "At each place along an axis, the sum of X up to there."
    attributes = CumsumAttributes

    def output_shapes(self, shapes: Shapes, attrs: CumsumAttributes) -> Shapes:
        resolve_axis(attrs.dim, shapes["X"], "dim")
        return {"Out": shapes["X"]}

    def rows(self, shapes: Shapes, attrs: CumsumAttributes) -> Rows[CumsumAttributes]:
        shape = around_axis(shapes["X"], resolve_axis(attrs.dim, shapes["X"], "dim"))
        return Rows({"X": shape, "Out": shape}, CumsumAttributes(dim=_ALONG))

    def forward(self, x: Operands, attrs: CumsumAttributes, slot: str) -> Interval:
        return running_total(x["X"], _ALONG)

    def backward(self, x: Operands, attrs: CumsumAttributes, slot: str) -> Interval:
        return _from_the_end(x.upstream)

    def lossy_form(self, attrs: CumsumAttributes) -> str:
        return "a sum from the end that is had as the total less a sum from the start, which cancels"

    def variants(self, shapes: Shapes, attrs: CumsumAttributes) -> Iterable[Mapping[str, Any]]:
        rank = len(shapes["X"])
        return [{"dim": axis} for axis in range(rank) if axis != attrs.dim % rank]

    def space(self) -> Space:
        return cumsum_space()

    def recipes(self) -> Iterator[Recipe]:
        yield Recipe("basic", "Ten rows of ten.", {"X": uniform((10, 10), 0.1, 1)}, suite="smoke")
        for axis in range(3):
            yield Recipe(f"dim_{axis}", f"Axis {axis} of a 3-d tensor.", {"X": uniform((5, 5, 5))}, {"dim": axis})
        for name, description, x in [
            ("ones", "512 ones: a 16-bit sum stalls at 256.", constant((1, 512), 1)),
            ("rounding", "Exact sums, in enough rows to show a biased rounding.", integers((32, 67), 0, 120)),
            ("long_row", "50,000 ones and zeros: no carry between blocks may be rounded.", integers((2, 50000), 0, 1)),
            ("cancelling", "A second half that takes the first back, but for a small rest.", cancelling((4, 1000))),
            ("probabilities", "A vocabulary's probabilities, as top-p sums them.", uniform((2, 32003), 0, 2.0**-14)),
            ("strided", "A transposed input.", normal((19, 19)).strided()),
            *((f"length_{n}", "Terms past the last whole vector.", integers((3, n), 1, 8)) for n in EDGE_LENGTHS),
        ]:
            yield Recipe(name, description, {"X": x}, upstream=x)
        description = "Small terms, and a huge last one that no earlier sum may feel."
        yield Recipe(
            "late_outlier", description, {"X": uniform((4, 67), 0, 2.0**-12).with_last(2**15)}, directions=FORWARD
        )
        spoilt = {"X": normal((24, 37)).with_values(NON_FINITE, 211)}
        yield Recipe("non_finite", "NaN and infinities spoil what follows them alone.", spoilt, directions=FORWARD)
        yield non_finite_upstream({"X": normal((24, 37))}, every=211)
        yield Recipe(
            "wide_range", "Values beyond float16's range.", {"X": magnitudes((8, 48), 17, 20)}, dtypes=WIDE_RANGE
        )
        yield Recipe("large", "A row of a million.", {"X": integers((2**20 + 3,))}, suite="full", upstream=integers(()))


OPS = [Cumsum()]
