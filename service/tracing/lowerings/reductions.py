"""Sums, maxima and orders along axes, and softmax."""

from collections.abc import Sequence
from typing import Any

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
}
