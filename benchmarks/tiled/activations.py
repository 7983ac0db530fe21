"""Activations and their derivatives in float32. Each takes the input, and then `fuse_alpha` and `fuse_beta`."""

import numpy as np
from scipy.special import expit, ndtr

from .arrays import Array

_CUBIC = 0.044715
_TWICE_ROOT = 1.5957691216057308  # 2 * sqrt(2 / pi)
_NORMAL_PEAK = 0.3989422804014327  # 1 / sqrt(2 * pi)


def _tanh_gate(x: Array) -> Array:
    return expit(_TWICE_ROOT * (x + _CUBIC * x * x * x))


def _gelu_tanh_slope(x: Array) -> Array:
    x = np.clip(x, -30, 30)  # the slope is flat from here on, and the cube stays finite
    return _tanh_gate(x) * (1 + x * _tanh_gate(-x) * _TWICE_ROOT * (1 + 3 * _CUBIC * x * x))


def _mish_slope(x: Array) -> Array:
    softplus = np.logaddexp(0, x)
    return np.tanh(softplus) + x * expit(x) / np.cosh(softplus) ** 2


VALUES = {
    "": lambda x, *_: x,
    "relu": lambda x, *_: np.maximum(x, 0),
    "relu6": lambda x, *_: np.clip(x, 0, 6),
    "sigmoid": lambda x, *_: expit(x),
    "tanh": lambda x, *_: np.tanh(x),
    "exp": lambda x, *_: np.exp(x),
    "sqrt": lambda x, *_: np.sqrt(x),
    "abs": lambda x, *_: np.abs(x),
    "mish": lambda x, *_: x * np.tanh(np.logaddexp(0, x)),
    "hard_swish": lambda x, *_: x * (np.clip(x + 3, 0, 6) / 6),
    "gelu": lambda x, *_: x * ndtr(x),
    "gelu_tanh": lambda x, *_: x * _tanh_gate(x),
    "leaky_relu": lambda x, alpha, _: np.where(x > 0, x, alpha * x),
    "elu": lambda x, alpha, _: np.where(x > 0, x, alpha * np.expm1(x)),
    "swish": lambda x, alpha, _: x * expit(alpha * x),
    "clip": np.clip,
}

SLOPES = {
    "": lambda x, *_: 1,
    "relu": lambda x, *_: x > 0,
    "relu6": lambda x, *_: (x > 0) & (x < 6),
    "sigmoid": lambda x, *_: expit(x) * expit(-x),
    "tanh": lambda x, *_: 1 / np.cosh(x) ** 2,
    "exp": lambda x, *_: np.exp(x),
    "sqrt": lambda x, *_: 0.5 / np.sqrt(x),
    "abs": lambda x, *_: np.sign(x),
    "mish": lambda x, *_: _mish_slope(x),
    "hard_swish": lambda x, *_: np.where(x <= -3, 0, np.where(x >= 3, 1, x / 3 + 0.5)),
    "gelu": lambda x, *_: ndtr(x) + x * _NORMAL_PEAK * np.exp(-x * x / 2),
    "gelu_tanh": lambda x, *_: _gelu_tanh_slope(x),
    "leaky_relu": lambda x, alpha, _: np.where(x > 0, 1, np.float32(alpha)),
    "elu": lambda x, alpha, _: np.where(x > 0, 1, alpha * np.exp(x)),
    "swish": lambda x, alpha, _: expit(alpha * x) * (1 + alpha * x * expit(-alpha * x)),
    "clip": lambda x, low, high: (x > low) & (x < high),
}
