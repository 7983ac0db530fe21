"""Gradients of losses. PyTorch's CPU kernels round the mean's factor to 16 bits, which its definitions do not show."""

from ..values import Value
from .base import Call, Lowering

_MEAN = 1
"""The value of `reduction`."""


def _factor(call: Call, reduction: int, times: float = 1) -> Value:
    return call.lift(times / call.made[0].numel() if reduction == _MEAN else times)


def _mse_backward(call: Call, upstream: Value, x: Value, target: Value, reduction: int) -> Value:
    return (call.lift(x) - target) * _factor(call, reduction, 2) * upstream


def _huber_backward(call: Call, upstream: Value, x: Value, target: Value, reduction: int, delta: float) -> Value:
    gap, factor = call.lift(x) - target, _factor(call, reduction)
    return (factor * upstream * delta * gap.apply("sign")).where(gap.apply("abs") > delta, gap * factor * upstream)


def _soft_margin_backward(call: Call, upstream: Value, x: Value, target: Value, reduction: int) -> Value:
    margin, factor = call.lift(x) * target, -_factor(call, reduction)
    odds = (-margin).apply("exp")
    by_sigmoid = (-margin).apply("sigmoid") * target * upstream * factor
    return by_sigmoid.apply("either", odds * target * factor / (odds + 1) * upstream)


LOWERINGS: dict[str, Lowering] = {
    "mse_loss_backward": _mse_backward,
    "huber_loss_backward": _huber_backward,
    "soft_margin_loss_backward": _soft_margin_backward,
}
