"""Activations, alone or fused. Each function gives the value and the derivative."""

import math
from collections.abc import Callable

import numpy as np

from ...floats.formats import Array
from ...ops.activations import curve_arguments
from ...ops.attributes import Attributes
from .kernel import Kernel, Tensors

Both = tuple[Array, Array]


def _sigmoid(x: Array) -> Both:
    y = 1 / (1 + np.exp(-x))
    return y, y * (1 - y)


def _tanh(x: Array) -> Both:
    y = np.tanh(x)
    return y, 1 - y * y


def _gelu(x: Array) -> Both:
    from scipy.special import erfc  # The server imports this file, and never needs SciPy.

    cdf = 0.5 * erfc(x * -math.sqrt(0.5))
    return x * cdf, cdf + x * (np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi))


def _gelu_tanh(x: Array) -> Both:
    slope = math.sqrt(2 / math.pi)
    t, t_slope = _tanh(slope * (x + 0.044715 * x * x * x))
    return 0.5 * x * (1 + t), 0.5 * (1 + t) + 0.5 * x * t_slope * slope * (1 + 3 * 0.044715 * (x * x))


def _mish(x: Array) -> Both:
    t, t_slope = _tanh(np.log1p(np.exp(x)))
    return x * t, t + x * _sigmoid(x)[0] * t_slope


def _swish(x: Array, beta: float) -> Both:
    s, s_slope = _sigmoid(beta * x)
    return x * s, s + beta * x * s_slope


def _hard_swish(x: Array) -> Both:
    return x * (np.clip(x + 3, 0, 6) / 6), np.where(x >= 3, 1, np.where(x <= -3, 0, (2 * x + 3) / 6))


def _clip(x: Array, low: float, high: float) -> Both:
    return np.clip(x, low, high), (x > low) & (x < high)


_ACTIVATIONS: dict[str, Callable[[Array, float, float], Both]] = {
    "": lambda x, *_: (x, np.ones_like(x)),
    "relu": lambda x, *_: (np.maximum(x, 0), x > 0),
    "relu6": lambda x, *_: _clip(x, 0, 6),
    "clip": _clip,
    "sigmoid": lambda x, *_: _sigmoid(x),
    "tanh": lambda x, *_: _tanh(x),
    "exp": lambda x, *_: (np.exp(x),) * 2,
    "sqrt": lambda x, *_: (np.sqrt(x), 0.5 / np.sqrt(x)),
    "abs": lambda x, *_: (np.abs(x), np.sign(x)),
    "mish": lambda x, *_: _mish(x),
    "hard_swish": lambda x, *_: _hard_swish(x),
    "gelu": lambda x, *_: _gelu(x),
    "gelu_tanh": lambda x, *_: _gelu_tanh(x),
    "leaky_relu": lambda x, alpha, _: (np.where(x > 0, x, alpha * x), np.where(x > 0, 1, np.float32(alpha))),
    "elu": lambda x, alpha, _: (np.where(x > 0, x, alpha * np.expm1(x)), np.where(x > 0, 1, alpha * np.exp(x))),
    "swish": lambda x, alpha, _: _swish(x, alpha),
}


def activate(x: Array, name: str, alpha: float = 0, beta: float = 0) -> Both:
    return _ACTIVATIONS[name](x, alpha, beta)


def _kernel(op: str) -> Kernel:
    def both(t: Tensors, attrs: Attributes) -> Both:
        return activate(t["X"], *curve_arguments(op, attrs))

    return Kernel(lambda t, attrs: {"Out": both(t, attrs)[0]}, lambda t, attrs, g: {"X": g * both(t, attrs)[1]})


KERNELS = {op: _kernel(op) for op in _ACTIVATIONS if op not in ("", "clip", "gelu_tanh")}
