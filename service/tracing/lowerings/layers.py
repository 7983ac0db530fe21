"""Matrix products, convolutions and pooling."""

from collections.abc import Sequence
from typing import Any

from ..values import Unknown, Value
from .base import Call, Lowering


def _product(call: Call, x: Value, y: Value, *bias: Value) -> Value:
    """A vector on either side is a matrix of one row or one column."""
    if not x.shape[-1]:
        return call.full(bias[0] if bias else 0)
    if y.rank == 1:
        y, bias = y.reshape((*y.shape, 1)), tuple(each.reshape((*each.shape, 1)) for each in bias)
    return x.reshape((1, *x.shape) if x.rank == 1 else x.shape).apply("matmul", y, *bias, dtype=call.dtype)


def _affine(call: Call, bias: Value, x: Value, y: Value) -> Value:
    alpha: float = call.given["alpha"]
    beta: float = call.given["beta"]
    if not beta:
        return _product(call, x, y) * alpha
    if alpha == 1:
        return _product(call, x, y, bias * beta)
    scaled_after = _product(call, x, y) * alpha
    return (scaled_after.reshape(call.shape) + bias * beta).apply(
        "either", _product(call, x * alpha, y, bias * beta).reshape(call.shape)
    )


def _each(values: Sequence[int], rank: int) -> tuple[int, ...]:
    """One number stands for all axes."""
    return tuple(values) * rank if len(values) == 1 else tuple(values)


def _geometry(call: Call, x: Value) -> dict[str, Any]:
    per_axis = {name: _each(call.given[name], x.rank - 2) for name in ("stride", "padding", "dilation")}
    return {**per_axis, "groups": call.given["groups"]}


def _convolution(call: Call, x: Value, weights: Value, bias: Value | None, *_: Any) -> Value:
    operands = [weights, bias] if bias else [weights]
    if call.given["transposed"]:
        return x.apply("conv_transpose", *operands, size=call.shape[2:], **_geometry(call, x))
    return x.apply("conv", *operands, **_geometry(call, x))


def _convolution_backward(call: Call, upstream: Value, x: Value, weights: Value, *_: Any) -> list[Any]:
    attrs = _geometry(call, x)
    if call.given["transposed"]:
        of_x = upstream.apply("conv", weights, **attrs)
        for axis in range(2, x.rank):
            of_x = of_x.slice(axis, 0, x.shape[axis])
        image, feature_map = upstream, x
    else:
        of_x = upstream.apply("conv_transpose", weights, size=x.shape[2:], **attrs)
        image, feature_map = x, upstream
    of_weights = image.apply("conv_filter_gradient", feature_map, size=weights.shape[2:], **attrs)
    gradients = [of_x, of_weights, upstream.apply("sum", axes=(0, *range(2, x.rank)))]
    # Some backends give a gradient that was not asked for.
    return [gradient for gradient, real in zip(gradients, call.result, strict=True) if real is not None]


def _pool(op: str, rank: int, is_backward: bool) -> Lowering:
    def pool(call: Call, first: Value, *rest: Any) -> list[Any]:
        given = call.given
        attrs: dict[str, Any] = {"size": (first.shape if is_backward else call.shape)[-rank:]}
        if "kernel_size" in given:
            kernel = _each(given["kernel_size"], rank)
            attrs |= {"kernel": kernel, "stride": _each(given["stride"], rank) or kernel}
            attrs |= {"padding": _each(given["padding"], rank), "dilation": _each(given.get("dilation", [1]), rank)}
        if "count_include_pad" in given:
            attrs |= {"counts_padding": given["count_include_pad"], "divisor": given["divisor_override"]}
        if is_backward:
            return [rest[0].apply(f"{op}_gradient", first, **attrs)]
        indices = Unknown("The reference reads the indices of a max pooling, which are not judged.")
        return [first.apply(op, **attrs), indices][: len(call.made)]

    return pool


LOWERINGS: dict[str, Lowering] = {
    "mm bmm mv dot": lambda call, x, y, *_: _product(call, x, y),
    "addmm baddbmm addmv": _affine,
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    **{
        " ".join(name.format(rank) + ending for name in names): _pool(op, rank, is_backward=bool(ending))
        for op, names in {
            "max_pool": ("max_pool{}d_with_indices", "adaptive_max_pool{}d"),
            "avg_pool": ("avg_pool{}d", "_adaptive_avg_pool{}d"),
        }.items()
        for rank in (2, 3)
        for ending in ("", "_backward")
    },
}
