"""Reductions, and the ops built on them: softmax and the norms."""

import math
from collections.abc import Callable

import numpy as np

from ...floats.formats import Array
from ...ops.cumsum import CumsumAttributes
from ...ops.geometry.axes import as_matrix, kept_shape, reduced_axes
from ...ops.norms import LayerNormAttributes
from ...ops.reduce import ReduceAttributes
from ...ops.softmax import SoftmaxAttributes
from ...ops.topk import TopkAttributes
from .kernel import Kernel, Tensors

Axes = tuple[int, ...]


def _reduction(reduce: Callable[[Array, Axes], Array], slope: Callable[[Array, Axes], Array]) -> Kernel:
    def axes_of(t: Tensors, attrs: ReduceAttributes) -> Axes:
        return reduced_axes(t["X"].shape, attrs.dim, attrs.reduce_all)

    def backward(t: Tensors, attrs: ReduceAttributes, upstream: Array) -> Tensors:
        x, axes = t["X"], axes_of(t, attrs)
        return {"X": upstream.reshape(kept_shape(x.shape, axes)) * slope(x, axes)}

    return Kernel(lambda t, attrs: {"Out": reduce(t["X"], axes_of(t, attrs))}, backward)


def _count(x: Array, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _maximum_slope(x: Array, axes: Axes) -> Array:
    is_largest = (x == x.max(axes, keepdims=True)).astype(np.float32)
    return np.asarray(is_largest / is_largest.sum(axes, keepdims=True))


def _shifted(t: Tensors, attrs: SoftmaxAttributes) -> Array:
    return np.asarray(t["X"] - t["X"].max(attrs.axis, keepdims=True, initial=-np.inf))


def _softmax(t: Tensors, attrs: SoftmaxAttributes) -> Tensors:
    terms = np.exp(_shifted(t, attrs))
    return {"Out": terms / terms.sum(attrs.axis, keepdims=True)}


def _softmax_backward(t: Tensors, attrs: SoftmaxAttributes, upstream: Array) -> Tensors:
    y = _softmax(t, attrs)["Out"]
    return {"X": y * (upstream - (upstream * y).sum(attrs.axis, keepdims=True))}


def _log_softmax(t: Tensors, attrs: SoftmaxAttributes) -> Tensors:
    shifted = _shifted(t, attrs)
    return {"Out": shifted - np.log(np.exp(shifted).sum(attrs.axis, keepdims=True))}


def _log_softmax_backward(t: Tensors, attrs: SoftmaxAttributes, upstream: Array) -> Tensors:
    return {"X": upstream - _softmax(t, attrs)["Out"] * upstream.sum(attrs.axis, keepdims=True)}


def _row_mean(x: Array) -> Array:
    return np.asarray(x.sum(1, keepdims=True) / x.shape[1])


def _norm(centres: bool) -> Kernel:
    def statistics(t: Tensors, attrs: LayerNormAttributes) -> tuple[Array, Array, Array, Array]:
        x = t["X"].reshape(as_matrix(t["X"].shape, attrs.begin_norm_axis))
        mean = _row_mean(x)
        centred = x - mean if centres else x
        variance = _row_mean(centred * centred)
        inverse_deviation = 1 / np.sqrt(variance + attrs.epsilon)
        return centred * inverse_deviation, inverse_deviation, mean, variance

    def forward(t: Tensors, attrs: LayerNormAttributes) -> Tensors:
        normalised, _, mean, variance = statistics(t, attrs)
        return {"Y": normalised * t.get("Scale", 1) + t.get("Bias", 0), "Mean": mean, "Variance": variance}

    def backward(t: Tensors, attrs: LayerNormAttributes, upstream: Array) -> Tensors:
        normalised, inverse_deviation, _, _ = statistics(t, attrs)
        upstream = upstream.reshape(normalised.shape)
        weighted = upstream * t.get("Scale", 1)
        rest = weighted - _row_mean(weighted) if centres else weighted
        return {
            "X": inverse_deviation * (rest - normalised * _row_mean(weighted * normalised)),
            "Scale": (upstream * normalised).sum(0),
            "Bias": upstream.sum(0),
        }

    return Kernel(forward, backward)


def _cumsum_backward(_: Tensors, attrs: CumsumAttributes, upstream: Array) -> Tensors:
    return {"X": np.flip(np.flip(upstream, attrs.dim).cumsum(attrs.dim), attrs.dim)}


def _topk(t: Tensors, attrs: TopkAttributes) -> Tensors:
    order = np.argsort(t["X"], attrs.dim)  # NaN comes last.
    indices = (np.flip(order, attrs.dim) if attrs.largest else order).take(np.arange(attrs.k), attrs.dim)
    return {"Out": np.take_along_axis(t["X"], indices, attrs.dim), "Indices": indices}


def _topk_backward(t: Tensors, attrs: TopkAttributes, upstream: Array) -> Tensors:
    gradient = np.zeros_like(t["X"])
    np.put_along_axis(gradient, _topk(t, attrs)["Indices"], upstream, attrs.dim)
    return {"X": gradient}


KERNELS = {
    "cumsum": Kernel(lambda t, attrs: {"Out": t["X"].cumsum(attrs.dim)}, _cumsum_backward),
    "topk": Kernel(_topk, _topk_backward),
    "reduce_sum": _reduction(np.sum, lambda x, axes: np.ones_like(x)),
    "reduce_mean": _reduction(
        lambda x, axes: x.sum(axes) / _count(x, axes), lambda x, axes: np.ones_like(x) / _count(x, axes)
    ),
    "reduce_max": _reduction(np.max, _maximum_slope),
    "softmax": Kernel(_softmax, _softmax_backward),
    "log_softmax": Kernel(_log_softmax, _log_softmax_backward),
    "layer_norm": _norm(centres=True),
    "rms_norm": _norm(centres=False),
}
