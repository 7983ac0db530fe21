"""Layer, group and batch norms."""

import math
from collections.abc import Sequence
from typing import Any

from ...engine.tensors.specs import Shape
from ..values import Unknown, Value
from .base import Call, Lowering


class _Norm:
    """A layer, group or batch norm: statistics over some axes of x, and weights that are laid along others."""

    def __init__(self, x: Value, axes: Sequence[int], weight_shape: Shape, epsilon: float = 0) -> None:
        self.x, self.weight_shape = x, weight_shape
        self.attrs: dict[str, Any] = {"axes": tuple(axes), "epsilon": epsilon}

    def forward(self, weight: Value | None, bias: Value | None) -> list[Value]:
        """Gives the output, the mean and the inverse deviation."""
        x, axes = self.x, self.attrs["axes"]
        weights = [each.reshape(self.weight_shape) if each else x.lift(1) for each in (weight, bias)]
        y = x.apply("layer_norm", *weights[: 2 if bias else 1 if weight else 0], **self.attrs)
        inverse = (x.apply("variance", axes=axes) + self.attrs["epsilon"]).apply("rsqrt")
        return [y, x.apply("mean", axes=axes), inverse]

    def backward(
        self, upstream: Value, weight: Value | None, mean: Value, inverse: Value, wanted: Sequence[bool]
    ) -> list[Value]:
        x, upstream = self.x, upstream.reshape(self.x.shape)
        weighted = upstream * weight.reshape(self.weight_shape) if weight else upstream
        epsilon = _epsilon_of(inverse)
        if epsilon is None:
            of_x, normalised = self._from_saved(weighted, mean, inverse)
        else:
            attrs: dict[str, Any] = self.attrs | {"epsilon": epsilon}
            of_x, normalised = x.apply("layer_norm_gradient", weighted, **attrs), x.apply("layer_norm", **attrs)
        return _wanted([of_x, *self.of_weights(upstream, normalised)], wanted)

    def _from_saved(self, weighted: Value, mean: Value, inverse: Value) -> tuple[Value, Value]:
        """Gives x's gradient and the normalised x, where the statistics are given and not computed here."""
        x, axes = self.x, self.attrs["axes"]
        kept = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
        mean, inverse = mean.reshape(kept), inverse.reshape(kept)

        def average(value: Value) -> Value:
            return value.apply("mean", axes=axes).reshape(kept)

        normalised = (x - mean) * inverse
        of_x = (weighted - average(weighted) - normalised * average(weighted * normalised)) * inverse
        # PyTorch's CPU kernels multiply the brackets out, in float32.
        wide, weighted, mean, inverse = (each.cast("float32") for each in (x, weighted, mean, inverse))
        slope = (average(weighted) * mean - average(weighted * wide)) * inverse * inverse * inverse
        expanded = weighted * inverse + slope * wide - (slope * mean + average(weighted) * inverse)
        return of_x.apply("either", expanded), normalised.apply("either", wide * inverse - mean * inverse)

    def of_weights(self, upstream: Value, normalised: Value) -> list[Value]:
        shared = tuple(axis for axis, length in enumerate(self.weight_shape) if length == 1)
        return [(upstream * normalised).apply("sum", axes=shared), upstream.apply("sum", axes=shared)]


def _wanted(gradients: list[Value], mask: Sequence[bool]) -> list[Value]:
    return [gradient for gradient, is_wanted in zip(gradients, mask, strict=True) if is_wanted]


def _epsilon_of(inverse_deviation: Value) -> float | None:
    """Gives the epsilon of the forward op that saved this node, or None if that op is not in the graph."""
    step = inverse_deviation.step
    while step.op in ("reshape", "cast"):
        step = step.args[0]
    if step.op != "rsqrt" or step.args[0].op != "add" or step.args[0].args[1].op != "constant":
        return None
    return float(step.args[0].args[1].attrs.value)


def _layer(x: Value, normalised_shape: Sequence[int], epsilon: float = 0) -> _Norm:
    first = x.rank - len(normalised_shape)
    return _Norm(x, range(first, x.rank), (1,) * first + x.shape[first:], epsilon)


def _layer_backward(
    _: Call,
    upstream: Value,
    x: Value,
    shape: Sequence[int],
    mean: Value,
    inverse: Value,
    weight: Value | None,
    *rest: Any,
) -> list[Value]:
    return _layer(x, shape).backward(upstream, weight, mean, inverse, rest[-1])


def _group(x: Value, batch: int, channels: int, cells: int, groups: int, epsilon: float = 0) -> _Norm:
    width = channels // groups
    return _Norm(x.reshape((batch, groups, width, cells)), (2, 3), (1, groups, width, 1), epsilon)


def _group_backward(
    _: Call, upstream: Value, x: Value, mean: Value, inverse: Value, weight: Value | None, *rest: Any
) -> list[Value]:
    batch, channels, cells, groups, wanted = rest
    return _group(x, batch, channels, cells, groups).backward(upstream, weight, mean, inverse, wanted)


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
        return norm.backward(x, weight, rest[2], rest[3], [True] * 3)  # It takes x first, and only runs in training.
    if call.given["train"]:
        return norm.backward(upstream, weight, rest[2], rest[3], rest[-1])
    upstream, (mean, inverse) = upstream.reshape(norm.x.shape), _running(norm, *rest[:2])
    of_x = upstream * inverse * weight.reshape(norm.weight_shape) if weight else upstream * inverse
    return _wanted([of_x, *norm.of_weights(upstream, (norm.x - mean) * inverse)], rest[-1])


LOWERINGS: dict[str, Lowering] = {
    "native_layer_norm": lambda _, x, shape, weight, bias, epsilon: _layer(x, shape, epsilon).forward(weight, bias),
    "native_layer_norm_backward": _layer_backward,
    "native_group_norm": lambda _, x, weight, bias, *sizes: _group(x, *sizes).forward(weight, bias),
    "native_group_norm_backward": _group_backward,
    "native_batch_norm cudnn_batch_norm _native_batch_norm_legit_no_training": _batch_norm,
    "native_batch_norm_backward cudnn_batch_norm_backward": _batch_norm_backward,
}
