"""Sums, maxima and orders along axes, softmax, and the norms."""

import math
from collections.abc import Sequence
from typing import Any

from ...engine.tensors.specs import Shape
from ...errors import InvalidInput
from ..values import Unknown, Value
from .base import Call, Lowering


def _axes(x: Value, dims: Sequence[int] | int | None) -> tuple[int, ...]:
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return tuple(sorted(map(x.axis, listed))) if x.rank else ()


def _over(op: str) -> Lowering:
    return lambda call, x, dims=None, *_: call.lift(x).apply(op, axes=_axes(x, dims))


def _along(x: Value, dim: int | None) -> tuple[Value, int]:
    """Gives x with at least one axis, and the axis that is meant. With none named, that is all of x."""
    return (x.reshape([x.step.size]), 0) if dim is None or not x.rank else (x, x.axis(dim))


def _scan(op: str) -> Lowering:
    def scan(call: Call, x: Value, dim: int, *_: Any) -> Value:
        x, axis = _along(call.lift(x), dim)
        return x.apply(op, axis=axis)

    return scan


def _prod(call: Call, x: Value, dim: int | None = None, *_: Any) -> Value:
    x, axis = _along(call.lift(x), dim)
    return x.apply("cumprod", axis=axis).slice(axis, x.shape[axis] - 1, 1)


def _order(x: Value, dim: int | None, count: int | None, descending: bool) -> list[Value]:
    x, axis = _along(x, dim)
    attrs: dict[str, Any] = {"axis": axis, "count": x.shape[axis] if count is None else count, "descending": descending}
    return [x.apply("sort", **attrs), x.apply("argsort", dtype="int64", **attrs)]


def _extreme(op: str) -> Lowering:
    def extreme(call: Call, x: Value, dim: int | None = None, *_: Any) -> list[Value]:
        return [x.apply(op, axes=_axes(x, dim)), _order(x, dim, 1, op == "max")[1]][: len(call.made)]

    return extreme


def _topk(_: Call, x: Value, count: int, dim: int, largest: bool, is_sorted: bool) -> list[Any]:
    if not is_sorted and count > 1:
        return [Unknown("The reference calls topk with sorted=False, whose order is open. Have it sorted.")] * 2
    return _order(x, dim, count, largest)


def _variance(call: Call, x: Value, dims: Sequence[int] | None) -> Value:
    correction = call.given["correction"]
    return x.apply("variance", axes=_axes(x, dims), correction=1 if correction is None else correction)


def _softmax_backward(_: Call, upstream: Value, y: Value, dim: int, __: Any) -> Value:
    weighted = (upstream * y).apply("sum", axes=_axes(y, dim))
    return (y * (upstream - weighted)).apply("either", upstream * y - y * weighted)


def _log_softmax_backward(_: Call, upstream: Value, y: Value, dim: int, __: Any) -> Value:
    return upstream - y.apply("exp") * upstream.apply("sum", axes=_axes(y, dim))


class _Norm:
    """A layer, group or batch norm: statistics over some axes of x, and weights that are laid along others."""

    def __init__(self, x: Value, axes: Sequence[int], weight_shape: Shape, epsilon: float) -> None:
        self.x, self.weight_shape = x, weight_shape
        self.attrs: dict[str, Any] = {"axes": tuple(axes), "epsilon": epsilon}

    def forward(self, weight: Value | None, bias: Value | None) -> list[Value]:
        """Gives the output, the mean and the inverse deviation."""
        x, axes = self.x, self.attrs["axes"]
        weights = [each.reshape(self.weight_shape) if each else x.lift(1) for each in (weight, bias)]
        y = x.apply("layer_norm", *weights[: 2 if bias else 1 if weight else 0], **self.attrs)
        inverse = (x.apply("variance", axes=axes) + self.attrs["epsilon"]).apply("rsqrt")
        return [y, x.apply("mean", axes=axes), inverse]

    def backward(self, upstream: Value, weight: Value | None, wanted: Sequence[bool]) -> list[Value]:
        x, upstream = self.x, upstream.reshape(self.x.shape)
        weighted = upstream * weight.reshape(self.weight_shape) if weight else upstream
        of_x = x.apply("layer_norm_gradient", weighted, **self.attrs)
        return _wanted([of_x, *self.of_weights(upstream, x.apply("layer_norm", **self.attrs))], wanted)

    def of_weights(self, upstream: Value, normalised: Value) -> list[Value]:
        shared = tuple(axis for axis, length in enumerate(self.weight_shape) if length == 1)
        return [(upstream * normalised).apply("sum", axes=shared), upstream.apply("sum", axes=shared)]


def _wanted(gradients: list[Value], mask: Sequence[bool]) -> list[Value]:
    return [gradient for gradient, is_wanted in zip(gradients, mask, strict=True) if is_wanted]


def _epsilon_of(inverse_deviation: Value) -> float:
    """A norm's backward op is not told the epsilon, so it is read from the node that the forward op saved."""
    step = inverse_deviation.step
    while step.op in ("reshape", "cast"):
        step = step.args[0]
    if step.op != "rsqrt" or step.args[0].op != "add" or step.args[0].args[1].op != "constant":
        raise InvalidInput("Its statistics do not come from the forward op. Run that inside the reference too.")
    return float(step.args[0].args[1].attrs.value)


def _layer(x: Value, normalised_shape: Sequence[int], epsilon: float) -> _Norm:
    first = x.rank - len(normalised_shape)
    return _Norm(x, range(first, x.rank), (1,) * first + x.shape[first:], epsilon)


def _layer_backward(
    _: Call,
    upstream: Value,
    x: Value,
    shape: Sequence[int],
    __: Value,
    inverse: Value,
    weight: Value | None,
    *rest: Any,
) -> list[Value]:
    return _layer(x, shape, _epsilon_of(inverse)).backward(upstream, weight, rest[-1])


def _group(x: Value, batch: int, channels: int, cells: int, groups: int, epsilon: float) -> _Norm:
    width = channels // groups
    return _Norm(x.reshape((batch, groups, width, cells)), (2, 3), (1, groups, width, 1), epsilon)


def _group_backward(
    _: Call, upstream: Value, x: Value, __: Value, inverse: Value, weight: Value | None, *rest: Any
) -> list[Value]:
    batch, channels, cells, groups, wanted = rest
    return _group(x, batch, channels, cells, groups, _epsilon_of(inverse)).backward(upstream, weight, wanted)


def _batch(x: Value, epsilon: float) -> _Norm:
    channels = x.shape[1]
    return _Norm(x.reshape((x.shape[0], channels, math.prod(x.shape[2:]))), (0, 2), (1, channels, 1), epsilon)


def _running(norm: _Norm, mean: Value, variance: Value) -> tuple[Value, Value]:
    """Gives the mean and the inverse deviation of a batch norm in evaluation."""
    mean, variance = (each.reshape(norm.weight_shape).cast(norm.x.dtype) for each in (mean, variance))
    return mean, (variance + norm.attrs["epsilon"]).apply("rsqrt")


def _batch_norm(call: Call, x: Value, weight: Value | None, bias: Value | None, *rest: Any) -> list[Any]:
    norm, saved = _batch(x, rest[-1]), Unknown("The reference reads what a batch norm has saved.")
    if call.given.get("training"):
        return [*norm.forward(weight, bias), saved][: len(call.made)]
    mean, factor = _running(norm, *rest[:2])
    factor = factor * weight.reshape(norm.weight_shape) if weight else factor
    shift = bias.reshape(norm.weight_shape).cast(x.dtype) if bias else x.lift(0)
    # Kernels fold the mean into the bias.
    y = ((norm.x - mean) * factor + shift).apply("either", norm.x * factor + (shift - mean * factor))
    return [y, *[saved] * (len(call.made) - 1)]


def _batch_norm_backward(call: Call, upstream: Value, x: Value, weight: Value | None, *rest: Any) -> list[Value]:
    is_cudnn = "epsilon" in call.given
    norm = _batch(upstream if is_cudnn else x, call.given["epsilon" if is_cudnn else "eps"])
    if is_cudnn:
        return norm.backward(x, weight, [True] * 3)  # It takes x first, and only runs in training.
    if call.given["train"]:
        return norm.backward(upstream, weight, rest[-1])
    upstream, (mean, inverse) = upstream.reshape(norm.x.shape), _running(norm, *rest[:2])
    of_x = upstream * inverse * weight.reshape(norm.weight_shape) if weight else upstream * inverse
    return _wanted([of_x, *norm.of_weights(upstream, (norm.x - mean) * inverse)], rest[-1])


LOWERINGS: dict[str, Lowering] = {
    "sum": _over("sum"),
    "mean": _over("mean"),
    "amax any": _over("max"),
    "amin all": _over("min"),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "argmax": lambda _, x, dim, __: _order(x, dim, 1, descending=True)[1],
    "argmin": lambda _, x, dim, __: _order(x, dim, 1, descending=False)[1],
    "sort": lambda call, x, *_: _order(x, call.given["dim"], None, call.given["descending"]),
    "topk": _topk,
    "var": _variance,
    "std": lambda call, x, dims: _variance(call, x, dims).apply("sqrt"),
    "var_mean": lambda call, x, dims: [_variance(call, x, dims), x.apply("mean", axes=_axes(x, dims))],
    "cumsum": _scan("cumsum"),
    "cumprod": _scan("cumprod"),
    "prod": _prod,
    "_softmax": _scan("softmax"),
    "_log_softmax": _scan("log_softmax"),
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _log_softmax_backward,
    "native_layer_norm": lambda _, x, shape, weight, bias, epsilon: _layer(x, shape, epsilon).forward(weight, bias),
    "native_layer_norm_backward": _layer_backward,
    "native_group_norm": lambda _, x, weight, bias, *sizes: _group(x, *sizes).forward(weight, bias),
    "native_group_norm_backward": _group_backward,
    "native_batch_norm cudnn_batch_norm _native_batch_norm_legit_no_training": _batch_norm,
    "native_batch_norm_backward cudnn_batch_norm_backward": _batch_norm_backward,
}
