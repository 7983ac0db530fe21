"""Activations. A curve takes the arithmetic, x and its parameter, and gives the value and the slope."""

import math

import numpy as np
from scipy.special import erf, erfc

ROOT_HALF, ROOT_2_OVER_PI, CUBIC = math.sqrt(0.5), math.sqrt(2 / math.pi), 0.044715


def sigmoid(m, x, _=None):
    r = m.stage
    y = 1 / r(1 + r(m.exp(-x)))
    return y, m.saved(y) * r(1 - m.saved(y))


def sigmoid_by_sign(m, x, _=None):
    small = m.exp(-np.abs(x))
    return m.divide(np.where(x >= 0, 1, small), 1 + small), small / (1 + small) ** 2


def sigmoid_by_tanh(m, x, _=None):
    y = 0.5 * np.tanh(0.5 * x) + 0.5
    return y, y * (1 - y)


def tanh_by_sigmoid(m, x, _=None):
    y = 2 * sigmoid(m, 2 * x)[0] - 1
    return y, 1 - y * y


def tanh(m, x, _=None):
    y = np.tanh(x)
    return y, 1 - m.stage(m.saved(y) ** 2)


def tanh_by_expm1(m, x, _=None):
    less_one, small = np.expm1(-2 * np.abs(x)), np.exp(-2 * np.abs(x))
    return np.copysign(less_one / (2 + less_one), x), 4 * small / (1 + small) ** 2


def _gated(m, x, gate, gate_slope):
    """x * gate. A flat gate adds nothing to the slope, even where its inner derivative has overflowed."""
    return x * gate, gate + m.stage(x * np.nan_to_num(gate_slope))


def _density(m, x):
    r = m.stage
    return r(r(m.exp(-0.5 * r(x * x))) * r(1 / math.sqrt(2 * math.pi)))


def gelu_by_erf(m, x, _=None, erf=erf):
    r = m.stage
    return _gated(m, x, 0.5 * r(1 + r(erf(r(x * r(ROOT_HALF))))), _density(m, x))


def gelu_by_erfc(m, x, _=None):
    return _gated(m, x, 0.5 * erfc(x * -ROOT_HALF), _density(m, x))


def gelu_by_tanh(m, x, _=None, tanh=np.tanh, cubic=CUBIC):
    r = m.stage
    square = r(x * x)
    t = r(tanh(r(r(ROOT_2_OVER_PI) * r(x + r(r(cubic) * r(square * x))))))
    inner_slope = r(r(ROOT_2_OVER_PI) * r(1 + r(r(3 * cubic) * square)))
    return _gated(m, x, 0.5 * r(1 + t), r(0.5 * r(1 - r(t * t)) * inner_slope))


def gelu_tanh_by_sigmoid(m, x, _=None):
    gate, slope = sigmoid_by_sign(m, 2 * ROOT_2_OVER_PI * x * (1 + CUBIC * x * x))
    return _gated(m, x, gate, slope * 2 * ROOT_2_OVER_PI * (1 + 3 * CUBIC * x * x))


def swish(m, x, beta, sigmoid=sigmoid):
    r = m.stage
    gate, slope = map(r, sigmoid(m, r(r(beta) * x)))
    return _gated(m, x, gate, r(r(beta) * slope))


def swish_by_division(m, x, beta):
    gate = sigmoid(m, beta * x)[0]
    return x / (1 + m.exp(-beta * x)), gate * (1 + beta * x * (1 - gate))


def mish(m, x, _=None):
    r = m.stage
    gate = r(np.tanh(r(np.where(x > 20, x, np.log1p(r(m.exp(x)))))))
    return _gated(m, x, gate, r(r(sigmoid(m, x)[0]) * r(1 - r(gate * gate))))


def mish_by_one_exp(m, x, _=None, limit=20):
    e = m.exp(np.minimum(x, limit))
    n = e * (e + 2)
    return _gated(m, x, n / (n + 2), np.where(x > limit, 0, 4 * e * (e + 1) / (n + 2) / (n + 2)))


def _hard_swish_slope(x, between):
    return np.where(x >= 3, 1, np.where(x <= -3, 0, between))


def hard_swish(m, x, _=None):
    r = m.stage
    return x * r(m.divide(np.clip(r(x + 3), 0, 6), np.float32(6))), _hard_swish_slope(x, r(x / 3) + 0.5)


def hard_swish_by_ramp(m, x, _=None):
    return x * np.clip(x * (1 / 6) + 0.5, 0, 1), _hard_swish_slope(x, (2 * x + 3) * (1 / 6))


def elu(m, x, alpha):
    r = m.stage
    y = np.where(x > 0, x, r(alpha) * r(np.expm1(x)))
    return y, np.where(x > 0, 1, m.saved(y) + r(alpha) if m.saves_output else r(alpha) * r(m.exp(x)))


def clip(m, x, low, high):
    return np.minimum(m.maximum(x, low), high), (x > low) & (x < high)


CURVES = {
    "relu": lambda m, x, _: (m.maximum(x, 0), x > 0),
    "relu6": lambda m, x, _: clip(m, x, 0, 6),
    "sigmoid": sigmoid,
    "tanh": tanh,
    "exp": lambda m, x, _: (m.exp(x), m.saved(m.exp(x))),
    "sqrt": lambda m, x, _: (np.sqrt(x), 0.5 / m.saved(np.sqrt(x))),
    "abs": lambda m, x, _: (np.abs(x), np.sign(x)),
    "mish": mish,
    "hard_swish": hard_swish,
    "gelu": gelu_by_erf,
    "gelu_tanh": gelu_by_tanh,
    "leaky_relu": lambda m, x, alpha: (np.where(x > 0, x, m.stage(alpha) * x), np.where(x > 0, 1, m.stage(alpha))),
    "elu": elu,
    "swish": swish,
}


def fuse(m, x, name, alpha=0, beta=0):
    """The epilogue of a product or a convolution."""
    if not name:
        return x, np.float32(1)
    return clip(m, m.stage(x), alpha, beta) if name == "clip" else CURVES[name](m, m.stage(x), alpha)


def activation(curve, when_approximate=gelu_by_tanh):
    def form(m, t, attrs, g):
        chosen = when_approximate if getattr(attrs, "approximate", False) else curve
        value, slope = chosen(m, t["X"], getattr(attrs, "alpha", getattr(attrs, "beta", None)))
        return {"Out": value} if g is None else {"X": g * m.stage(slope)}

    return form


FORMS = {op: activation(curve) for op, curve in CURVES.items() if op != "gelu_tanh"}
