"""softmax and log_softmax."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..floats.formats import Array, FloatFormat
from ..intervals.choices import forms, hull, lossy, or_limit, where
from ..intervals.formula import Operands
from ..intervals.functions import exp, largest, log
from ..intervals.interval import Interval
from ..intervals.staging import maybe_stored
from ..intervals.sums import total
from ..tensors.specs import GRAD
from .attributes import Attributes, Integer
from .base import Op, Rows, Shapes
from .geometry.axes import around_axis, resolve_axis
from .recipes.generators import EDGE_LENGTHS, Data, Draw, constant, given, normal, uniform
from .recipes.recipe import FORWARD, GRADIENT, Recipe, non_finite_upstream
from .spaces.rows import softmax_space
from .spaces.space import Space

ROW = (1,)
"""The formulas see X as [rows, the axis, everything after it]."""
LOSSY_FORM = "logits that are scaled by log2(e) before their maximum is subtracted, which cancels when they are large"
_SCALED_FIRST_UP_TO = 2.0**19
"""Beyond this, float32's rounding of the logits changes a probability by more than 1/16, which no form excuses."""


class SoftmaxAttributes(Attributes):
    axis: Integer = -1


@forms
def _shifted(x: Interval) -> Iterator[Interval]:
    yield x - largest(x, ROW)
    yield from lossy(_scaled_first, x)


def _scaled_first(x: Interval) -> Interval:
    """Gives x less its maximum, where both were rounded as multiples of log2(e), as they are on the way to exp2."""
    peak = largest(x, ROW)
    return where(np.abs(peak.high) < _SCALED_FIRST_UP_TO, x.blurred() - peak.blurred(), x - peak)


def _exponentials(shifted: Interval) -> tuple[Interval, Interval]:
    """Gives the terms of a softmax, and their sum."""
    # An online softmax shifts by a running maximum, and rescales once it knows the true one.
    terms = exp(shifted).blurred()
    denominator = total(terms, ROW)
    # The largest term is exp(0), unless a fused multiply-add has left its logit a little beside the rounded maximum.
    return terms, denominator.at_least(1) if shifted.precision.lossy_forms == "none" else denominator


def _with_limits(result: Interval, x: Interval, winner: float, loser: float) -> Interval:
    """Gives `result`, widened to its limit in rows of -inf alone or with one +inf, which the formula makes NaN.

    The limit is `winner` at the +inf, and `loser` elsewhere.
    """
    if x.precision.is_reference or np.isfinite(x.high).all():
        return result
    is_infinite, peak = x.high == np.inf, x.high.max(ROW, keepdims=True)
    has_limit = (peak == -np.inf) | ((peak == np.inf) & (is_infinite.sum(ROW, keepdims=True) == 1))
    return or_limit(result, np.where(is_infinite, winner, loser), has_limit)


def softmax(x: Interval) -> Interval:
    terms, denominator = _exponentials(_shifted(x))
    return _with_limits(terms / denominator, x, winner=1, loser=0)


@forms
def _log_probabilities(x: Interval, stored: FloatFormat | None = None) -> Iterator[Interval]:
    peak, shifted = largest(x, ROW), _shifted(x)
    log_denominator = maybe_stored(log(maybe_stored(_exponentials(shifted)[1], stored)), stored)
    yield shifted - log_denominator
    yield x - (peak + log_denominator)


def log_softmax(x: Interval, stored: FloatFormat | None = None) -> Interval:
    """The denominator and its log may be `stored` in a format besides the stage of x, as PyTorch's are on the CPU."""
    return _with_limits(_log_probabilities(x, stored), x, winner=0, loser=-math.inf)


@forms
def _softmax_gradient(x: Interval, upstream: Interval) -> Iterator[Interval]:
    y = softmax(x)
    weighted = total(upstream * y, ROW)
    yield y * (upstream - weighted)
    yield y * upstream - y * weighted


def _log_softmax_gradient(x: Interval, upstream: Interval) -> Interval:
    return upstream - _probabilities(x) * total(upstream, ROW)


@forms
def _probabilities(x: Interval) -> Iterator[Interval]:
    yield softmax(x)
    yield exp(_log_probabilities(x))


@forms
def _through_the_maximum(x: Interval, gradient: Interval) -> Iterator[Interval]:
    yield gradient
    # Unless the maximum is detached, automatic differentiation hands it the row's sum: zero, but for rounding.
    is_peak = (x.high == x.high.max(ROW, keepdims=True)) & np.isfinite(x.high)
    is_first = is_peak & (is_peak.cumsum(ROW[0]) == 1)
    portion = np.where(is_first, 1.0, is_peak / is_peak.sum(ROW, keepdims=True))
    residue = total(gradient, ROW) * Interval(np.zeros(x.shape), portion, x.precision)
    yield hull([(gradient - residue, is_peak), (gradient, ~is_peak)])


@dataclass(frozen=True)
class Softmax(Op[SoftmaxAttributes]):
    name: str
    summary: str
    formula: Callable[[Interval], Interval]
    gradient: Callable[[Interval, Interval], Interval]

    attributes = SoftmaxAttributes
    normalises = exponentiates = True

    def output_shapes(self, shapes: Shapes, attrs: SoftmaxAttributes) -> Shapes:
        resolve_axis(attrs.axis, shapes["X"], "axis")
        return {"Out": shapes["X"]}

    def rows(self, shapes: Shapes, attrs: SoftmaxAttributes) -> Rows[SoftmaxAttributes]:
        shape = around_axis(shapes["X"], resolve_axis(attrs.axis, shapes["X"], "axis"))
        return Rows({"X": shape, "Out": shape}, SoftmaxAttributes(axis=1))

    def forward(self, x: Operands, attrs: SoftmaxAttributes, slot: str) -> Interval:
        return self.formula(x["X"])

    def backward(self, x: Operands, attrs: SoftmaxAttributes, slot: str) -> Interval:
        upstream = x.upstream
        # An infinite term reaches its whole row, where the forms differ in which infinities cancel.
        is_spoilt = np.asarray(np.isinf(upstream.high).any(ROW, keepdims=True))
        return _through_the_maximum(x["X"], self.gradient(x["X"], upstream)).or_nan(is_spoilt)

    def natural_size(self, x: Operands, attrs: SoftmaxAttributes, slot: str) -> Array | float:
        if not slot.endswith(GRAD):
            return 1
        by_row = np.abs(x.upstream.low).max(ROW, keepdims=True)
        if self.formula is softmax:
            by_row = by_row * softmax(x["X"]).low.max(ROW, keepdims=True)
        return np.broadcast_to(by_row, x.upstream.shape)

    def lossy_form(self, attrs: SoftmaxAttributes) -> str:
        return LOSSY_FORM

    def variants(self, shapes: Shapes, attrs: SoftmaxAttributes) -> Iterable[Mapping[str, Any]]:
        rank = len(shapes["X"])
        return [{"axis": axis} for axis in range(rank) if axis != attrs.axis % rank]

    def space(self) -> Space:
        return softmax_space()

    def recipes(self) -> Iterator[Recipe]:
        yield Recipe("basic", "Ten rows of ten.", {"X": uniform((10, 10), 0.1, 1)}, suite="smoke")
        for axis in range(4):
            yield Recipe(f"axis_{axis}", f"Axis {axis} of a 4-d tensor.", {"X": uniform((2, 3, 4, 5))}, {"axis": axis})
        large = normal((16, 67), 16, mean=1000)
        yield Recipe(
            "large_logits_axis_0",
            "The maximum is subtracted on the strided path too.",
            {"X": normal((67, 32), 16, 1000)},
            {"axis": 0},
        )
        for name, description, x in [
            ("rounding", "Enough rows to show a biased rounding or a scale error.", normal((64, 67), 2)),
            ("large_logits", "Logits near 1,000 overflow unless the maximum is subtracted.", large),
            (
                "negative_logits",
                "Logits near -1,000 underflow if the maximum starts at 0.",
                normal((16, 67), 16, -1000),
            ),
            ("wide_range", "Logits up to 200 apart: nothing may be clipped.", uniform((16, 67), -200, 0)),
            ("constant_rows", "4,096 equal logits: a 16-bit denominator stalls.", constant((2, 4096), 0)),
            ("last_term", "The maximum is the last of 1,027.", normal((5, 1027)).with_last(8)),
            ("ascending", "Each logit is a new maximum: an online softmax rescales.", Data((4, 515), _ascending)),
            ("strided", "A transposed input.", normal((19, 19)).strided()),
            ("vocabulary", "Rows of 32,003 words.", normal((8, 32003), 2)),
        ]:
            yield Recipe(name, description, {"X": x})
        inf, nan = math.inf, math.nan
        for name, description, x in [
            ("masked", "Entries of -inf get nothing, also when they lead a row.", normal((33, 33)).changed(_mask)),
            (
                "masked_row",
                "A row of -inf alone is NaN or empty, never uniform.",
                given([[-inf] * 2, [0, 1], [-inf, 3], [1, -2]]),
            ),
            (
                "non_finite",
                "NaN and +inf spoil their own rows alone.",
                given([[0, nan, 1], [1, 2, 3], [inf, 0, 1], [0, 5, 2]]),
            ),
        ]:
            yield Recipe(name, description, {"X": x}, directions=FORWARD)
        padded = {"X": normal((9, 33)).changed(_mask_a_row)}
        yield Recipe("padding_row", "A row of -inf alone spoils no other row's gradient.", padded, directions=GRADIENT)
        causal = {"X": normal((64, 64)).changed(_causal_mask)}
        yield Recipe("causal_mask", "Attention's mask: each row ends in -inf.", causal)
        yield non_finite_upstream({"X": normal((24, 37))}, every=211)
        for length in EDGE_LENGTHS:
            yield Recipe(f"length_{length}", "Terms past the last whole vector.", {"X": normal((9, length))})
        yield Recipe("attention", "Attention scores of eight heads.", {"X": normal((1, 8, 512, 512), 2)}, suite="full")
        yield Recipe("long_rows", "Rows of 65,536.", {"X": normal((4, 65536))}, suite="full")


def _ascending(draw: Draw) -> Array:
    return np.sort(draw.uniform(-4, 4))


def _mask(values: Array, draw: Draw) -> Array:
    return np.where(np.arange(draw.shape[-1]) < draw.row_numbers(), -np.inf, values)


def _mask_a_row(values: Array, draw: Draw) -> Array:
    return np.where(draw.row_numbers() == 4, -np.inf, values)


def _causal_mask(values: Array, draw: Draw) -> Array:
    return np.where(np.arange(draw.shape[-1]) > draw.row_numbers(), -np.inf, values)


OPS = [
    Softmax("softmax", "exp(X) over its sum along an axis.", softmax, _softmax_gradient),
    Softmax("log_softmax", "The logarithm of softmax.", log_softmax, _log_softmax_gradient),
]
