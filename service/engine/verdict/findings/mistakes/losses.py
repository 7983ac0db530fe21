"""Mistakes in cross_entropy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ....floats.formats import Array, FloatFormat
from ....intervals.choices import where
from ....intervals.formula import Operands
from ....intervals.interval import Interval
from ....intervals.narrow_sums import NarrowSum
from ....intervals.precision import REFERENCE
from ....ops.cross_entropy import CrossEntropy, CrossEntropyAttributes, Tokens, around_classes, reduced
from ....tensors.specs import GRAD
from ..evidence import Evidence
from .mistake import Mistake, padded_lengths

_BLOCKS = (1, 8, 32, 128, 256, 1024)


class _CountingAllTokens(CrossEntropy):
    def counted_targets(self, x: Operands) -> Array:
        return np.maximum(x.arrays["Target"], 0)


class _SmoothingIgnoredTokens(CrossEntropy):
    def losses(self, tokens: Tokens) -> Interval:
        return where(tokens.is_kept, tokens.losses(), tokens.smoothed)


@dataclass(frozen=True)
class _Padded(CrossEntropy):
    """It has no smoothing and no weights, so logits of zero change nothing but the softmax."""

    lanes: int

    def tokens(self, x: Operands, attrs: CrossEntropyAttributes, rows: slice = slice(None)) -> Tokens:
        tokens = super().tokens(x, attrs, rows)
        widths = ((0, 0), (0, self.lanes - tokens.logits.shape[1]), (0, 0))
        return replace(tokens, logits=tokens.logits.moved(lambda values: np.pad(values, widths)))

    def backward(self, x: Operands, attrs: CrossEntropyAttributes, slot: str) -> Interval:
        classes = around_classes(x.arrays["X"].shape)[1]
        return super().backward(x, attrs, slot).moved(lambda values: values[:, :classes])


@dataclass(frozen=True)
class _SummingNarrowly(CrossEntropy):
    target: FloatFormat
    block_length: int

    def forward(self, x: Operands, attrs: CrossEntropyAttributes, slot: str) -> Interval:
        losses = super().forward(Operands(x.arrays, REFERENCE), attrs.model_copy(update={"reduction": "none"}), slot)
        blocks = np.add.reduceat(losses.low.ravel(), np.arange(0, losses.low.size, self.block_length))
        total = NarrowSum((0,), self.target, 1)(blocks).reshape(1, 1, 1)
        return reduced(Interval(total, total, x.precision), x.arrays["Target"], x.get("Weight"), attrs)


def mistakes(e: Evidence) -> Iterator[Mistake]:
    tensors, attrs = e.case.tensors, e.case.attrs
    targets, classes = tensors["Target"], around_classes(tensors["X"].shape)[1]
    if "Weight" in tensors:
        yield Mistake("a loss that ignores Weight", tensors={"Weight": np.ones_like(tensors["Weight"])})
    if attrs.label_smoothing and classes > 1:
        smoothing = {"label_smoothing": attrs.label_smoothing * classes / (classes - 1)}
        yield Mistake("smoothing that is spread over the other classes alone, and not over all", attrs=smoothing)
    if (targets == attrs.ignore_index).any():
        counted = {"Target": np.where(targets == attrs.ignore_index, max(attrs.ignore_index, 0), targets)}
        yield Mistake("ignored tokens that count like others", attrs={"ignore_index": -1}, tensors=counted)
        yield Mistake("a mean that divides by the ignored tokens too", op=_CountingAllTokens())
        yield Mistake("smoothing at the ignored tokens too", op=_SmoothingIgnoredTokens())
    for lanes in padded_lengths(classes) if "Weight" not in tensors and not attrs.label_smoothing else ():
        phrase = f"rows of {classes} padded to {lanes} lanes with logits of zero. Mask them with -inf"
        yield Mistake(phrase, "tail", "padding_lanes", op=_Padded(lanes))
    is_loose_sum = e.grading.grade == "loose" and e.output == "Out" and attrs.reduction != "none"
    for length in _BLOCKS if is_loose_sum else ():
        phrase = f"losses that are added up in {e.case.dtype}. Accumulate in float32"
        yield Mistake(phrase, "low_precision_accumulation", op=_SummingNarrowly(e.formula.case_format, length))
    if (upstream := tensors.get("Out" + GRAD)) is not None:
        yield Mistake("an upstream gradient that is taken for 1", tensors={"Out" + GRAD: np.ones_like(upstream)})
        first = {"Out" + GRAD: np.full_like(upstream, upstream.flat[0])}
        yield Mistake("the first token's upstream gradient for all tokens", tensors=first)
