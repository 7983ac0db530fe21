"""attention and cross_entropy as single nodes, with the intervals of the named ops."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ...floats.formats import FORMATS, Array
from ...intervals.interval import Interval
from ...ops.attention import Attention
from ...ops.attention.attributes import AttentionAttributes
from ...ops.attention.heads import UPSTREAM, Heads
from ...ops.attention.intervals import attention_interval
from ...ops.attention.prescaling import LOSSY_FORM
from ...ops.attributes import Attributes, Integer, Real
from ...ops.cross_entropy import Tokens, require_classes
from ...ops.softmax import LOSSY_FORM as OF_SOFTMAX
from ...tensors.specs import Shape
from .base import Call, Layout, Rule, Shapes, Split, require, split_broadcast

SLOTS = ("Q", "K", "V", "Mask")
"""The named op's slot for each arg of `attention`. Its gradient takes the upstream gradient first."""


class AttentionNode(AttentionAttributes):
    mask_is_boolean: bool = False


class AttentionGradientNode(AttentionNode):
    of: Literal["Q", "K", "V"]


class LossNode(Attributes):
    ignore_index: Integer = -100
    label_smoothing: Annotated[Real, Field(ge=0, le=1)] = 0


def slots_of(attrs: AttentionNode) -> tuple[str, ...]:
    return (UPSTREAM, *SLOTS) if isinstance(attrs, AttentionGradientNode) else SLOTS


def _by_slot(shapes: Shapes, attrs: AttentionNode) -> dict[str, Shape]:
    return dict(zip(slots_of(attrs), shapes, strict=False))


def _attention_shape(shapes: Shapes, attrs: AttentionNode) -> Shape:
    named = _by_slot(shapes, attrs)
    require(len(named.get("Mask", (1,) * 4)) == 4, "Its mask must have four axes.")
    out = Attention().output_shapes(named, attrs)["Out"]
    require(named.get(UPSTREAM, out) == out, f"Its upstream gradient must have the shape {list(out)}.")
    return named[attrs.of] if isinstance(attrs, AttentionGradientNode) else out


def _split_heads(node: Layout, depth: int) -> Split:
    """Only the mask may be shared: the gradient of a shared K would sum over all rows."""
    split = split_broadcast(node, depth) if depth <= 2 else None
    slots = slots_of(node.attrs)
    return split if split and all(each or slot == "Mask" for slot, each in zip(slots, split, strict=False)) else None


def _middle_and_radius(operand: Interval, slot: str, attrs: AttentionNode) -> tuple[Array, Array | None]:
    """The radius is None for an exact operand, and infinite where nothing is known."""
    operand = operand.rounded
    is_exact = (operand.low == operand.high) | np.isnan(operand.low)
    if slot == "Mask" and attrs.mask_is_boolean:
        return operand.high != 0, None if is_exact.all() else np.where(is_exact, 0, np.inf)
    if is_exact.all() and operand.maybe_nan is None:
        return operand.low, None
    radius = np.where(is_exact, 0, (operand.high - operand.low) / 2)
    middle = np.where(is_exact, operand.low, np.where(np.isfinite(radius), operand.low + radius, 0))
    return middle, radius if operand.maybe_nan is None else np.where(operand.maybe_nan, np.inf, radius)


def _attention(call: Call, *operands: Interval) -> Interval:
    attrs = call.attrs
    parts: Mapping[str, tuple[Array, Array | None]] = {
        slot: _middle_and_radius(each, slot, attrs) for slot, each in zip(slots_of(attrs), operands, strict=False)
    }
    radii = {slot: radius for slot, (_, radius) in parts.items() if radius is not None}
    heads = Heads.of({slot: middle for slot, (middle, _) in parts.items()}, attrs, FORMATS[call.dtype], radii=radii)
    return attention_interval(heads, getattr(attrs, "of", "Out"), call.precision).reshape(call.shape)


def _of_attention(name: str, operands: str, attributes: type[AttentionNode]) -> Rule:
    return Rule(
        name,
        operands,
        _attention,
        attributes,
        _attention_shape,
        _split_heads,
        sums=True,
        multiplies=True,
        lossy_form=LOSSY_FORM,
        steps=lambda node: Attention().steps(_by_slot(node.operands, node.attrs), node.attrs),
        scratch=lambda node: Attention().scratch(_by_slot(node.operands, node.attrs), node.attrs),
    )


def _losses_shape(shapes: Shapes, _: LossNode) -> Shape:
    x, targets, *weights = shapes
    require(len(x) == 3 and targets == (x[0], 1, x[2]), f"x {list(x)} and its index {list(targets)} do not fit.")
    require(all(each == (1, x[1], 1) for each in weights), f"Its weight must have the shape [1, {x[1]}, 1].")
    return targets


def _loss_gradient_shape(shapes: Shapes, attrs: LossNode) -> Shape:
    upstream, *rest = shapes
    require(upstream == _losses_shape(rest, attrs), "Its upstream gradient must have the shape of its index.")
    return rest[0]


def _tokens(call: Call, x: Interval, index: Interval, *weights: Interval) -> Tokens:
    require(index.is_point, "Its targets depend on a rounding.")
    targets = index.low.astype(np.int64)
    require_classes(targets, x.shape[1], call.attrs.ignore_index)
    return Tokens(
        x.rounded, targets, weights[0].reshape((math.prod(weights[0].shape),)) if weights else None, call.attrs
    )


def _split_tokens(node: Layout, depth: int) -> Split:
    return split_broadcast(node, depth) if depth == 1 else None


_OF_A_LOSS: dict[str, Any] = {
    "attributes": LossNode,
    "split": _split_tokens,
    "sums": True,
    "exponentiates": True,
    "lossy_form": OF_SOFTMAX,
}

RULES = [
    _of_attention("attention", "q k v mask?", AttentionNode),
    _of_attention("attention_gradient", "upstream q k v mask?", AttentionGradientNode),
    Rule(
        "cross_entropy",
        "x index weight?",
        lambda call, *operands: _tokens(call, *operands).losses(),
        shape=_losses_shape,
        **_OF_A_LOSS,
    ),
    Rule(
        "cross_entropy_gradient",
        "upstream x index weight?",
        lambda call, upstream, *operands: _tokens(call, *operands).gradient(upstream),
        shape=_loss_gradient_shape,
        **_OF_A_LOSS,
    ),
]
