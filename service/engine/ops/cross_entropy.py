"""cross_entropy of logits and class indices."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ...errors import InvalidInput
from ..floats.formats import Array
from ..intervals.choices import forms, hull, where
from ..intervals.formula import Operands
from ..intervals.functions import exp
from ..intervals.interval import Interval, joined
from ..intervals.staging import in_float32, maybe_stored, restaged
from ..intervals.sums import total
from ..intervals.tiles import REFERENCE_BLOCK, Cuts
from ..tensors.specs import GRAD, Shape
from .attributes import Attributes, Integer, Real
from .base import IDS, WEIGHT, Op, Rows, Shapes, Slot, Tiles, require_shape
from .recipes.losses import loss_recipes
from .recipes.recipe import Recipe
from .softmax import LOSSY_FORM, log_softmax, softmax
from .spaces.losses import loss_space
from .spaces.space import Space

CLASSES, TOKENS = (1,), (0, 1, 2)
"""The formulas see X as [rows, classes, everything after them]."""
_ROW_IDS = "X.rows"


class CrossEntropyAttributes(Attributes):
    ignore_index: Integer = -100
    label_smoothing: Annotated[Real, Field(ge=0, le=1)] = 0
    reduction: Literal["mean", "sum", "none"] = "mean"
    force_fp32_output: bool = False


def around_classes(shape: Shape) -> tuple[int, int, int]:
    return (1, shape[0], 1) if len(shape) == 1 else (shape[0], shape[1], math.prod(shape[2:]))


@dataclass(frozen=True)
class Tokens:
    """Some rows of logits, with their targets as [rows, 1, everything after the classes]."""

    logits: Interval
    targets: Array
    weights: Interval | None
    attrs: Any

    @cached_property
    def is_kept(self) -> Array:
        return np.asarray(self.targets != self.attrs.ignore_index)

    @cached_property
    def _classes(self) -> Array:
        return np.where(self.is_kept, self.targets, 0)

    @cached_property
    def target_weights(self) -> Interval:
        """Gives the weight of each token's class, or zero for a token that is ignored."""
        if self.weights is None:
            ones = self.is_kept.astype(np.float64)
            return Interval(ones, ones, self.logits.precision)
        return self.weights.moved(lambda weights: np.where(self.is_kept, weights[self._classes], 0))

    @cached_property
    def _class_weights(self) -> Interval:
        ones = np.ones(1)
        return (self.weights or Interval(ones, ones, self.logits.precision)).reshape((1, -1, 1))

    @cached_property
    def _smoothing(self) -> Interval:
        """Gives the share of each class. Kernels compute it in float32, where float16 would make it subnormal."""
        return in_float32(self._class_weights).lift(self.attrs.label_smoothing) / self.logits.shape[1]

    @cached_property
    def _log_probabilities(self) -> Interval:
        """The logits less their maximum stay in float32, and so does an LSE. Eager code stores the result."""
        stage = self.logits.precision.stage
        return maybe_stored(log_softmax(in_float32(self.logits), stage), stage)

    def _kept(self, value: Interval) -> Interval:
        """Gives zero at the ignored tokens. A kernel that multiplies by zero keeps their NaNs."""
        is_spoilt = ~np.isfinite(self.logits.high).all(CLASSES, keepdims=True) & ~self.is_kept
        may_be_nan = value.allows_nan | np.isinf(value.low) | np.isinf(value.high)
        return where(self.is_kept, value, 0).or_nan(is_spoilt & may_be_nan)

    @property
    def smoothed(self) -> Interval:
        """Gives the part of each loss that all classes share."""
        spread = -total(self._log_probabilities * in_float32(self._class_weights), CLASSES)
        return restaged(spread * self._smoothing, self.logits.precision).blurred().blurred()

    def losses(self) -> Interval:
        precision, smoothing = self.logits.precision, self.attrs.label_smoothing
        at_target = self._log_probabilities.moved(lambda values: np.take_along_axis(values, self._classes, 1))
        loss = -restaged(at_target, precision) * self.target_weights
        return self._kept(loss * (1 - smoothing) + self.smoothed if smoothing else loss)

    def gradient(self, factor: Interval) -> Interval:
        """Takes the upstream gradient of each token's loss, and gives that of the logits."""
        precision, smoothing = self.logits.precision, self.attrs.label_smoothing
        is_target = np.arange(self.logits.shape[1])[:, None] == self._classes
        on_target = self.target_weights * (1 - smoothing) if smoothing else self.target_weights
        # Eager code multiplies by the upstream gradient first, and rounds each term after that.
        mass = on_target.blurred()
        wanted = where(is_target, mass, 0)
        if smoothing:
            wanted = wanted + restaged(self._smoothing * in_float32(self._class_weights), precision).blurred()
            mass = total(wanted.broadcast(self.logits.shape), CLASSES)
        # A fused kernel stores the difference over the logits, and scales it when the upstream gradient arrives.
        gradient = ((self._probabilities * mass - wanted).blurred() * factor).with_underflows(2 + abs(factor).high)
        return self._kept(gradient).or_nan(~np.isfinite(factor.high))

    @property
    def _probabilities(self) -> Interval:
        return restaged(_probabilities(in_float32(self.logits), self._log_probabilities), self.logits.precision)


@forms
def _probabilities(logits: Interval, log_probabilities: Interval) -> Iterator[Interval]:
    yield softmax(logits)
    yield exp(log_probabilities)


def divisor(targets: Array, weights: Interval | None, like: Interval, attrs: Any) -> Interval:
    """Gives what a mean divides by: the weights of all tokens that are not ignored."""
    return total(Tokens(like, targets.reshape(-1, 1, 1), weights, attrs).target_weights, TOKENS)


def reduced(losses: Interval, targets: Array, weights: Interval | None, attrs: Any) -> Interval:
    if attrs.reduction == "none":
        return losses
    if attrs.reduction == "sum":
        return total(losses, TOKENS)
    weight = divisor(targets, weights, losses, attrs)
    # With no token left PyTorch gives 0 / 0, and fused kernels zero.
    return _or_zero(_mean(losses, weight), np.asarray(weight.high == 0))


@forms
def _mean(losses: Interval, weight: Interval) -> Iterator[Interval]:
    yield total(losses, TOKENS) / weight
    yield total(losses / weight, TOKENS)


def _or_zero(value: Interval, is_empty: Array) -> Interval:
    if value.precision.is_reference or not is_empty.any():
        return value
    return hull([(value.lift(np.zeros(value.shape)), np.True_)]).or_nan(is_empty)


def upstream_of_tokens(upstream: Interval, targets: Array, weights: Interval | None, attrs: Any) -> Interval:
    """Takes the gradient of the result and all targets, and gives the gradient of each token's loss."""
    if attrs.reduction != "mean":
        return upstream
    return upstream / divisor(targets, weights, upstream, attrs)


class CrossEntropy(Op[CrossEntropyAttributes]):
    name = "cross_entropy"
    summary = "The negative log of softmax(X) at each Target, along axis 1, weighted and reduced."
    attributes = CrossEntropyAttributes
    inputs = (Slot("X"), Slot("Target", dtypes=IDS), Slot("Weight", optional=True, dtypes=WEIGHT, has_gradient=False))
    normalises = exponentiates = True

    def output_shapes(self, shapes: Shapes, attrs: CrossEntropyAttributes) -> Shapes:
        shape = shapes["X"]
        if not shape or not around_classes(shape)[1]:
            raise InvalidInput(f"X must be [tokens, classes, ...] or [classes], and is {list(shape)}.")
        tokens = shape[:1] + shape[2:] if len(shape) > 1 else ()
        require_shape(shapes, "Target", [tokens], f"for X {list(shape)}, whose classes lie along axis 1")
        require_shape(shapes, "Weight", [around_classes(shape)[1:2]], "to weigh each class")
        return {"Out": tokens if attrs.reduction == "none" else ()}

    def rows(self, shapes: Shapes, attrs: CrossEntropyAttributes) -> Rows[CrossEntropyAttributes] | None:
        if attrs.reduction != "none" or len(shapes["X"]) == 1:
            return None
        return Rows({"X": shapes["X"], "Target": shapes["Target"], "Out": shapes["Target"]}, attrs)

    def tiles(self, shapes: Shapes, attrs: CrossEntropyAttributes, slot: str) -> Tiles[CrossEntropyAttributes] | None:
        if attrs.reduction == "none" or len(shapes["X"]) == 1 or not slot.endswith(GRAD):
            return None
        return Tiles({}, attrs, Cuts({"X": 0, _ROW_IDS: 0}), row_ids=_ROW_IDS)

    def block(self, shapes: Shapes, attrs: CrossEntropyAttributes) -> int:
        rows, classes, lanes = around_classes(shapes["X"])
        return max(2 * classes * lanes, REFERENCE_BLOCK) + rows * lanes

    def check_values(self, tensors: Mapping[str, Array], attrs: CrossEntropyAttributes) -> None:
        require_classes(tensors["Target"], around_classes(tensors["X"].shape)[1], attrs.ignore_index)

    def tokens(self, x: Operands, attrs: CrossEntropyAttributes, rows: slice = slice(None)) -> Tokens:
        shape = around_classes(x.arrays["X"].shape)
        logits = Operands({"X": x.arrays["X"].reshape(shape)[rows]}, x.precision)["X"]
        targets = x.arrays["Target"][x.arrays[_ROW_IDS]] if _ROW_IDS in x else x.arrays["Target"]
        return Tokens(logits, targets.reshape(shape[0], 1, shape[2])[rows], x.get("Weight"), attrs)

    def losses(self, tokens: Tokens) -> Interval:
        return tokens.losses()

    def counted_targets(self, x: Operands) -> Array:
        """Gives the targets whose weights a mean divides by."""
        return x.arrays["Target"]

    def forward(self, x: Operands, attrs: CrossEntropyAttributes, slot: str) -> Interval:
        rows, classes, lanes = around_classes(x.arrays["X"].shape)
        height = max(REFERENCE_BLOCK // max(classes * lanes, 1), 1)
        parts = [self.losses(self.tokens(x, attrs, slice(top, top + height))) for top in range(0, max(rows, 1), height)]
        losses = parts[0] if len(parts) == 1 else replace(joined(parts, np.concatenate), unrounded=False)
        loss = reduced(losses, self.counted_targets(x), x.get("Weight"), attrs)
        # A float32 result may have passed through the case's dtype.
        return loss.rounded if attrs.force_fp32_output and x.precision.stage else loss

    def backward(self, x: Operands, attrs: CrossEntropyAttributes, slot: str) -> Interval:
        tokens = self.tokens(x, attrs)
        upstream = x.upstream.reshape(tokens.targets.shape if attrs.reduction == "none" else (1, 1, 1))
        return tokens.gradient(upstream_of_tokens(upstream, self.counted_targets(x), x.get("Weight"), attrs))

    def natural_size(self, x: Operands, attrs: CrossEntropyAttributes, slot: str) -> Array | float:
        return math.inf if slot.endswith(GRAD) else 1

    def lossy_form(self, attrs: CrossEntropyAttributes) -> str:
        return LOSSY_FORM

    def variants(self, shapes: Shapes, attrs: CrossEntropyAttributes) -> Iterable[Mapping[str, Any]]:
        return [{"reduction": "mean"}, {"reduction": "sum"}, {"label_smoothing": 0}, {"ignore_index": -100}]

    def space(self) -> Space:
        return loss_space()

    def recipes(self) -> Iterator[Recipe]:
        return loss_recipes(CrossEntropyAttributes)


def require_classes(targets: Array, classes: int, ignore_index: int) -> None:
    if (is_strange := ((targets < 0) | (targets >= classes)) & (targets != ignore_index)).any():
        raise InvalidInput(
            f"Target holds {targets[is_strange].flat[0]}, which is neither one of the {classes} classes nor "
            f"ignore_index ({ignore_index})."
        )


OPS = [CrossEntropy()]
