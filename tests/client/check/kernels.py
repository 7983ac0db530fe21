"""NumPy kernels, and ways in which a kernel gets its addresses wrong."""

import numpy as np
from numpy.lib.stride_tricks import as_strided


def wide(array):
    return array.astype(np.float32)


def dense(view):
    """What a kernel reads that takes the pointer, and no strides."""
    return as_strided(view, strides=np.empty(view.shape, view.dtype).strides)


def moved(view, elements):
    """The same strides, from another first element."""
    start = view.ctypes.data - view.base.ctypes.data + elements * view.itemsize
    return np.ndarray(view.shape, view.dtype, view.base, start, view.strides)


def relu(x):
    return np.maximum(wide(x), 0).astype(x.dtype)


def relu_backward(upstream, x):
    return (wide(upstream) * (wide(x) > 0)).astype(x.dtype)


def softmax(x):
    terms = np.exp(wide(x) - wide(x).max(-1, keepdims=True))
    return (terms / terms.sum(-1, keepdims=True)).astype(x.dtype)


def row_sums(terms):
    return terms.sum(-1, keepdims=True)


def rms_norm(x, weight=None, *, eps=1e-6, add_up=row_sums):
    y = wide(x) / np.sqrt(add_up(np.square(wide(x))) / x.shape[-1] + eps)
    return (y if weight is None else y * wide(weight)).astype(x.dtype)


def rms_norm_backward(upstream, x):
    inverse = 1 / np.sqrt(np.square(wide(x)).mean(-1, keepdims=True) + 1e-6)
    y, g = wide(x) * inverse, wide(upstream)
    return (inverse * (g - y * (g * y).mean(-1, keepdims=True))).astype(x.dtype)


def causes(result):
    return [finding.cause for finding in result.findings]
