"""Reductions, softmax and the norms."""

import math
from functools import partial

import numpy as np

from bf16check.engine.ops.geometry.axes import as_matrix, reduced_axes


def reduction(value, slope=None):
    """`value` and `slope` see the reduced axes as the columns of a matrix."""

    def form(m, t, attrs, g):
        axes = reduced_axes(t["X"].shape, attrs.dim, attrs.reduce_all)
        last = range(-len(axes), 0)
        moved = np.moveaxis(t["X"], axes, last)
        x = moved.reshape(as_matrix(moved.shape, moved.ndim - len(axes)))
        if g is None:
            return {"Out": value(m, x)}
        return {"X": np.moveaxis((g.reshape(-1, 1) * m.stage(slope(m, x))).reshape(moved.shape), last, axes)}

    return form


def mean_slope(m, x):
    return np.ones_like(x) / x.shape[1]


def row_maximum(m, x):
    return m.maximum.reduce(x, -1, keepdims=True, initial=-np.inf)


def shared_among_ties(m, x):
    is_largest = x == row_maximum(m, x)
    return is_largest / is_largest.sum(1, keepdims=True)


def first_of_ties(m, x):
    return np.arange(x.shape[1]) == x.argmax(1, keepdims=True)


def two_pass(m, x, peak=row_maximum):
    """A softmax's shifted logits and its denominator."""
    shifted = m.stage(x - peak(m, x))
    return shifted, m.stage(m.total(m.stage(m.exp(shifted)), -1))


def scaled_first(m, x):
    """Attention kernels fold log2(e) into the scores, and call exp2."""
    scaled = x * np.float32(math.log2(math.e))
    shifted = scaled - row_maximum(m, scaled)
    return shifted * np.float32(math.log(2)), m.total(np.exp2(shifted), -1)


def online(m, x, width=32, rescales=True, guards_masked=True):
    peak, total = np.float32(-np.inf), np.float32(0)
    width = max(width, x.shape[-1] // 128)
    for start in range(0, x.shape[-1], width):
        block = x[..., start : start + width]
        previous, peak = peak, np.maximum(peak, row_maximum(m, block))
        shift = np.where(np.isneginf(peak), 0, peak) if guards_masked else peak
        total = total * (m.exp(previous - shift) if rescales else 1) + m.total(m.exp(block - shift), -1)
    return x - peak, total


def softmax_gradient(m, y, g):
    r = m.stage
    return y * r(g - r(m.total(r(g * y), -1)))


def softmax_gradient_expanded(m, y, g):
    weighted = m.stage(g * y)
    return weighted - m.stage(y * m.stage(m.total(weighted, -1)))


def log_softmax_gradient(m, y, g):
    r = m.stage
    return g - r(r(m.exp(y)) * r(m.total(g, -1)))


def along_axis(value, gradient):
    def form(m, t, attrs, g):
        y = value(m, np.moveaxis(t["X"], attrs.axis, -1))
        if g is None:
            return {"Out": np.moveaxis(y, -1, attrs.axis)}
        return {"X": np.moveaxis(gradient(m, m.saved(y), np.moveaxis(g, attrs.axis, -1)), -1, attrs.axis)}

    return form


def softmax(statistics=two_pass, gradient=softmax_gradient, by_logarithm=False):
    def value(m, x):
        shifted, total = statistics(m, x)
        return m.exp(shifted - np.log(total)) if by_logarithm else m.divide(m.stage(m.exp(shifted)), total)

    return along_axis(value, gradient)


def log_softmax(statistics=two_pass, gradient=log_softmax_gradient):
    def value(m, x):
        shifted, total = statistics(m, x)
        return shifted - m.stage(np.log(total))

    return along_axis(value, gradient)


def centred_moments(m, x):
    mean = m.stage(m.mean(x, 1))
    return mean, m.stage(m.mean(m.stage(m.stage(x - mean) ** 2), 1))


def raw_moments(m, x):
    return np.float32(0), m.stage(m.mean(m.stage(x * x), 1))


def welford(m, x):
    """One pass. A long row is merged a block at a time, by Chan's rule."""
    mean = squares = np.zeros((len(x), 1), np.float32)
    width = math.ceil(x.shape[1] / 128)
    for seen in range(0, x.shape[1], width):
        block = x[:, seen : seen + width]
        block_mean, block_variance = centred_moments(m, block)
        step, share = block_mean - mean, block.shape[1] / (seen + block.shape[1])
        mean = mean + step * share
        squares = squares + block_variance * block.shape[1] + step * (step * (seen * share))
    return mean, squares / x.shape[1]


def inverse_root(m, variance, epsilon):
    r = m.stage
    return r(1 / r(np.sqrt(r(variance + r(epsilon)))))


def norm_gradient(m, weighted, normalised, centres):
    """X's gradient, but for the factor 1 / deviation."""
    r = m.stage
    rest = r(weighted - r(m.mean(weighted, 1))) if centres else weighted
    return r(rest - r(normalised * r(m.mean(r(weighted * normalised), 1))))


def _norm(moments, centres, inverse=inverse_root, gradient=norm_gradient, normalise=None):
    def form(m, t, attrs, g):
        r, x = m.stage, t["X"].reshape(as_matrix(t["X"].shape, attrs.begin_norm_axis))
        mean, variance = moments(m, x)
        rstd, weight = inverse(m, variance, attrs.epsilon), r(t.get("Scale", 1))
        normalised = normalise(x, mean, rstd) if normalise else r(r(x - mean) * rstd)
        if g is None:
            return {"Y": r(normalised * weight) + r(t.get("Bias", 0)), "Mean": mean, "Variance": variance}
        g = g.reshape(x.shape)
        by_x = rstd * gradient(m, r(g * weight), normalised, centres)
        return {"X": by_x, "Scale": m.total(r(g * normalised), 0), "Bias": m.total(g, 0)}

    return form


layer_norm = partial(_norm, moments=centred_moments, centres=True)
rms_norm = partial(_norm, moments=raw_moments, centres=False)

FORMS = {
    "reduce_sum": reduction(lambda m, x: m.total(x, 1), lambda m, x: np.ones_like(x)),
    "reduce_mean": reduction(lambda m, x: m.mean(x, 1), mean_slope),
    "reduce_max": reduction(row_maximum, shared_among_ties),
    "softmax": softmax(),
    "log_softmax": log_softmax(),
    "layer_norm": layer_norm(),
    "rms_norm": rms_norm(),
}
