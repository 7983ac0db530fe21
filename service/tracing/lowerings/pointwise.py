"""Arithmetic, comparisons, library functions and activations."""

import math
from collections.abc import Callable
from typing import Any

import torch

from ...engine.intervals.elementary import OF_ONE_ARGUMENT
from ...errors import InvalidInput
from ..values import Operand, Value
from .base import Call, Lowering


def _plain(op: str) -> Lowering:
    return lambda call, x, *others: call.lift(x).apply(op, *map(call.lift, others))


def _times_alpha(call: Call, y: Operand) -> Value:
    alpha: float = call.given["alpha"]
    return call.lift(y) * alpha


def _add(call: Call, x: Operand, y: Operand, alpha: float | None = None) -> Value:
    if call.dtype == "bool":
        return call.lift(x).apply("maximum", call.lift(y))
    return call.lift(x) + _times_alpha(call, y)


def _sub(call: Call, x: Operand, y: Operand, alpha: float | None = None) -> Value:
    return call.lift(x) - _times_alpha(call, y)


def _mul(call: Call, x: Operand, y: Operand) -> Value:
    return call.lift(x).apply("minimum" if call.dtype == "bool" else "mul", call.lift(y))


def _quotient(call: Call, x: Operand, y: Operand, rounding: str | None) -> Value:
    if rounding and not call.made[0].is_floating_point():
        # Half a unit away from a whole quotient, the division's own error decides nothing.
        top, bottom = call.lift(x, "float32"), call.lift(y, "float32")
        return ((top + (bottom if rounding == "floor" else top).apply("sign") * 0.5) / bottom).apply(rounding)
    quotient = call.lift(x) / call.lift(y)
    return quotient.apply(rounding) if rounding else quotient


def _remainder(rounding: str) -> Lowering:
    return lambda call, x, y: call.lift(x) - call.lift(_quotient(call, x, y, rounding)) * call.lift(y)


_POWERS: dict[float, Callable[[Value], Value]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: x.apply("sqrt"),
    -0.5: lambda x: x.apply("rsqrt"),
    -1: lambda x: x.apply("reciprocal"),
    -2: lambda x: (x * x).apply("reciprocal"),
}


def _pow(call: Call, x: Operand, y: Operand) -> Value:
    """PyTorch and its compiler have plain forms for the common exponents."""
    base = call.lift(x)
    if not isinstance(y, int | float) or y not in _POWERS:
        return base.apply("pow", call.lift(y))
    return _POWERS[y](base)


def _clamp(call: Call, x: Value, least: Operand | None = None, most: Operand | None = None) -> Value:
    x = call.lift(x)
    x = x if least is None else x.apply("maximum", call.lift(least))
    return x if most is None else x.apply("minimum", call.lift(most))


def _comparison(op: str, swaps: bool = False) -> Lowering:
    def compare(call: Call, x: Operand, y: Operand) -> Value:
        dtype = str(torch.result_type(*call.given.values())).removeprefix("torch.")
        first, second = (call.lift(each, dtype) for each in ((y, x) if swaps else (x, y)))
        return first.apply(op, second, dtype="bool")

    return compare


def _logic(op: str) -> Lowering:
    def combine(call: Call, x: Operand, y: Operand = 1) -> Value:
        if call.dtype != "bool":
            raise InvalidInput("The bits of integers that come from floats are not followed.")
        return call.lift(x).apply(op, call.lift(y))

    return combine


def _round(call: Call, x: Value) -> Value:
    scale = 10.0 ** (call.given.get("decimals") or 0)
    return (x * scale).apply("round") / scale if call.made[0].is_floating_point() else x


def _atan2(call: Call, y: Value, x: Value) -> Value:
    def is_negative(value: Value) -> Value:
        return (value < 0).apply("maximum", value.apply("reciprocal") < 0)

    y, x = call.lift(y), call.lift(x)
    rise, run = y.apply("abs"), x.apply("abs")
    # Only two zeros, or two infinities, have no ratio.
    angle = rise.apply("sign").where(rise.equals(run), rise / run).apply("atan")
    angle = (angle.lift(math.pi) - angle).where(is_negative(x), angle)
    return (-angle).where(is_negative(y), angle)


def _gelu(call: Call) -> str:
    return "gelu_tanh" if call.given["approximate"] == "tanh" else "gelu"


def _elu(_: Call, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if input_scale == 1:
        return x.apply("elu", alpha=alpha) * scale
    return x.where(x > 0, (x * input_scale).apply("elu", alpha=alpha)) * scale


def _elu_backward(
    _: Call, upstream: Value, alpha: float, scale: float, input_scale: float, is_result: bool, x: Value
) -> Value:
    if is_result:
        return (upstream * scale).where(x > 0, upstream * input_scale * (x + alpha * scale))
    return (x * input_scale).apply("elu_gradient", upstream * scale, alpha=alpha * input_scale)


def _softplus(_: Call, x: Value, beta: float, threshold: float) -> Value:
    return x.where(x * beta > threshold, (x * beta).apply("softplus") / beta)


def _log_sigmoid(call: Call, x: Value) -> list[Any]:
    """The second result is a buffer for the gradient, which is computed without it here."""
    return [x.apply("minimum", 0) - (-x.apply("abs")).apply("softplus"), call.full(0, call.made[1].shape)]


def _sigmoid_backward(call: Call, upstream: Value, y: Value) -> Value:
    """PyTorch's definition and its kernels multiply in different orders."""
    upstream, rest = call.lift(upstream), call.lift(1) - y
    return (upstream * (rest * y)).apply("either", upstream * rest * y)


def _gradient(op: str) -> Lowering:
    return lambda call, upstream, x: call.lift(x).apply(f"{op}_gradient", upstream)


_SAME_NAME = (
    *OF_ONE_ARGUMENT,
    *("neg", "abs", "maximum", "minimum", "reciprocal", "sqrt", "exp", "expm1", "log", "log1p", "erf", "erfc", "sign"),
    *("floor", "ceil", "trunc", "sigmoid", "tanh", "silu", "mish"),
)

LOWERINGS: dict[str, Lowering] = {
    **{name: _plain(name) for name in _SAME_NAME},
    "add": _add,
    "sub": _sub,
    "rsub": lambda call, x, y, alpha=None: _sub(call, y, x),
    "mul": _mul,
    "div": lambda call, x, y: _quotient(call, x, y, call.given.get("rounding_mode")),
    "floor_divide": lambda call, x, y: _quotient(call, x, y, "floor"),
    "remainder": _remainder("floor"),
    "fmod": _remainder("trunc"),
    "pow": _pow,
    "sgn": _plain("sign"),
    "round": _round,
    "atan2": _atan2,
    "clamp clamp_min hardtanh": _clamp,
    "clamp_max": lambda call, x, most: _clamp(call, x, None, most),
    "where": lambda call, condition, x, y: call.lift(x).where(condition.cast("bool"), call.lift(y)),
    "masked_fill": lambda call, x, mask, value: call.lift(value).where(mask, x),
    "lt": _comparison("less"),
    "le": _comparison("less_equal"),
    "gt": _comparison("less", swaps=True),
    "ge": _comparison("less_equal", swaps=True),
    "eq": _comparison("equal"),
    "ne": _comparison("not_equal"),
    "isnan": lambda _, x: x.apply("not_equal", x, dtype="bool"),
    "logical_and bitwise_and": _logic("minimum"),
    "logical_or bitwise_or": _logic("maximum"),
    "logical_xor bitwise_xor logical_not bitwise_not": _logic("not_equal"),
    "relu": lambda _, x: x.apply("maximum", 0),
    "softshrink_backward hardshrink_backward": lambda _, upstream, x, edge: upstream.where(x.apply("abs") > edge, 0),
    "gelu": lambda call, x: x.apply(_gelu(call)),
    "gelu_backward": lambda call, upstream, x: x.apply(f"{_gelu(call)}_gradient", upstream),
    "sigmoid_backward": _sigmoid_backward,
    "silu_backward": _gradient("silu"),
    "mish_backward": _gradient("mish"),
    "hardswish": _plain("hard_swish"),
    "hardswish_backward": _gradient("hard_swish"),
    "leaky_relu": lambda _, x, slope: x.apply("leaky_relu", alpha=slope),
    "leaky_relu_backward": lambda _, upstream, x, slope, __: x.apply("leaky_relu_gradient", upstream, alpha=slope),
    "elu": _elu,
    "celu": lambda call, x, alpha: _elu(call, x, alpha, 1, 1 / alpha),
    "elu_backward": _elu_backward,
    "softplus": _softplus,
    "log_sigmoid_forward": _log_sigmoid,
    "log_sigmoid_backward": lambda _, upstream, x, buffer: upstream * (-x).apply("sigmoid"),
}
