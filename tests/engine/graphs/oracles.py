"""Every op of a graph in mpmath, on arrays of objects. Nothing here shares code with the rules."""

import operator
from functools import partial
from itertools import product
from typing import NamedTuple

import mpmath as mp
import numpy as np

ROWS, IMAGE = (3, 5), (1, 2, 5)


class Example(NamedTuple):
    oracle: object
    operands: list
    """Shapes of floats, or the arrays of conditions and indices."""
    attrs: dict = {}  # noqa: RUF012
    dtype: str | None = None


def each(function, count=1, **fields):
    def real(*numbers):
        try:
            value = function(*numbers)
        except ZeroDivisionError:
            return None  # A pole, where nothing is asked.
        return mp.nan if isinstance(value, mp.mpc) else value

    return Example(np.frompyfunc(real, count, 1), [ROWS] * count, **fields)


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


CURVES = {
    "gelu": lambda x: x * mp.ncdf(x),
    "gelu_tanh": lambda x: x * sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3)),
    "mish": lambda x: x * mp.tanh(mp.log1p(mp.exp(x))),
    "silu": lambda x: x * sigmoid(x),
    "hard_swish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "elu": lambda x: x if x > 0 else mp.expm1(x) / 4,
    "leaky_relu": lambda x: x if x > 0 else x / 4,
}
_exp, _log, _sqrt = (np.frompyfunc(function, 1, 1) for function in (mp.exp, mp.log, mp.sqrt))


def _mean(x):
    return x.sum(1, keepdims=True) / x.shape[1]


def _softmax(x):
    return _exp(x) / _exp(x).sum(1, keepdims=True)


def _normalised(x):
    return (x - _mean(x)) / _sqrt(_mean((x - _mean(x)) ** 2) + 0.25)


def gradient(function, x, upstream):
    """By a central difference, whose step is far below float64's."""
    result, step = np.empty(x.shape, object), mp.mpf(2) ** -100
    for place in np.ndindex(x.shape):
        nudge = np.zeros(x.shape, object)
        nudge[place] = step
        result[place] = ((function(x + nudge) - function(x - nudge)) * upstream).sum() / (2 * step)
    return result


def _conv(x, weights):
    """With stride 2 and padding 1."""
    padded, result = np.pad(x, [(0, 0), (0, 0), (1, 1)]), np.empty((1, len(weights), 3), object)
    for channel, place in product(range(len(weights)), range(3)):
        result[0, channel, place] = (padded[0, :, 2 * place : 2 * place + 3] * weights[channel]).sum()
    return result


def _pool(combine, x):
    """Windows of three, with stride 2 and padding 1."""
    return np.stack([combine(x[..., max(start, 0) : start + 3]) for start in (-1, 1, 3)], -1)


def _scatter(combine, x, index, values):
    result = x.copy()
    for row, column in np.ndindex(index.shape):
        result[row, index[row, column]] = combine(result[row, index[row, column]], values[row, column])
    return result


def _attention(q, k, v, mask):
    """Two query heads share one of K, and the diagonal ends at the bottom right."""
    weights = _exp(q[0] @ k[0, 0].T / 2 + mask[0]) * np.tri(2, 3, 1)
    return (weights / weights.sum(-1, keepdims=True) @ v[0, 0])[None]


def _losses(x, index, weight):
    """With label smoothing of a quarter. The index 1 is ignored."""
    losses = -_log(_softmax(x)) * weight
    return (np.take_along_axis(losses, index, 1) * 3 / 4 + _mean(losses) / 4) * (index != 1)


_HEADS = [(1, 2, 2, 2), (1, 1, 3, 2), (1, 1, 3, 2), (1, 1, 2, 3)]
_ATTENTION = {"scale": 0.5, "causal": "bottom_right"}
_LOSS_ARGS, _LOSS = (
    [(3, 4, 1), np.array([3, 1, 0]).reshape(3, 1, 1), (1, 4, 1)],
    {"ignore_index": 1, "label_smoothing": 0.25},
)
_max_pool = partial(_pool, lambda cells: cells.max(-1))
_avg_pool = partial(_pool, lambda cells: cells.sum(-1) / 3)
_INDEX = np.array([[4, 0, 4], [1, 2, 3], [0, 0, 0]])
_AXIS, _AXES, _NORM = {"axis": 1}, {"axes": [1]}, {"axes": [1], "epsilon": 0.25}
_CONV = {"stride": [2], "padding": [1], "dilation": [1]}
_POOL = {"size": [3], "kernel": [3], **_CONV}
_SORT = {"axis": 1, "count": 3, "descending": True}
_OF_MPMATH = "exp expm1 log log1p log10 sqrt erf erfc sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"


def _slope_of(name):
    return lambda x, upstream: mp.diff(CURVES[name], x) * upstream


def _alpha(name):
    return {"alpha": 0.25} if name in ("elu", "leaky_relu") else {}


EXAMPLES = {
    **{name: each(getattr(mp, name)) for name in (*_OF_MPMATH.split(), "sign", "floor", "ceil")},
    **{name: each(CURVES[name], attrs=_alpha(name)) for name in CURVES},
    **{f"{name}_gradient": each(_slope_of(name), 2, attrs=_alpha(name)) for name in CURVES},
    **{name: each(getattr(operator, name), 2) for name in ("add", "sub", "mul", "pow")},
    "constant": Example(lambda: np.array(mp.mpf(0.1)), [], {"value": 0.1}),
    "cast": each(lambda x: x),
    "either": each(lambda x, y: x, 2),
    "div": each(operator.truediv, 2),
    "neg": each(operator.neg),
    "abs": each(abs),
    "maximum": each(max, 2),
    "minimum": each(min, 2),
    "reciprocal": each(lambda x: 1 / x),
    "rsqrt": each(lambda x: 1 / mp.sqrt(x)),
    "exp2": each(lambda x: 2**x),
    "log2": each(lambda x: mp.log(x, 2)),
    "softplus": each(lambda x: mp.log1p(mp.exp(x))),
    "relu": each(lambda x: max(x, 0)),
    "sigmoid": each(sigmoid),
    "trunc": each(int),
    "round": each(mp.nint),
    "less": each(operator.lt, 2, dtype="bool"),
    "less_equal": each(operator.le, 2, dtype="bool"),
    "equal": each(operator.eq, 2, dtype="bool"),
    "not_equal": each(operator.ne, 2, dtype="bool"),
    "where": Example(np.where, [np.array([True, False, True, True, False]), ROWS, ROWS]),
    "reshape": Example(lambda x: x.reshape(5, 3), [ROWS], {"shape": [5, 3]}),
    "expand": Example(lambda x: np.stack([x, x]), [ROWS], {"shape": [2, 3, 5]}),
    "permute": Example(np.transpose, [ROWS], {"axes": [1, 0]}),
    "slice": Example(lambda x: x[:, 4:0:-2], [ROWS], {"axis": 1, "start": 4, "count": 2, "step": -2}),
    "concat": Example(lambda *parts: np.hstack(parts), [ROWS, (3, 2)], _AXIS),
    "gather": Example(lambda x, index: np.take_along_axis(x, index, 1), [ROWS, _INDEX], _AXIS),
    "scatter": Example(partial(_scatter, lambda _, new: new), [ROWS, _INDEX, (3, 3)], _AXIS),
    "scatter_add": Example(partial(_scatter, operator.add), [ROWS, _INDEX, (3, 3)], _AXIS),
    "sort": Example(lambda x: -np.sort(-x)[:, :3], [ROWS], _SORT),
    "argsort": Example(lambda x: np.argsort(-x)[:, :3], [ROWS], _SORT, "int64"),
    "sum": Example(lambda x: x.sum(1, keepdims=True), [ROWS], _AXES),
    "mean": Example(_mean, [ROWS], _AXES),
    "max": Example(lambda x: x.max(1, keepdims=True), [ROWS], _AXES),
    "min": Example(lambda x: x.min(1, keepdims=True), [ROWS], _AXES),
    "variance": Example(lambda x: _mean((x - _mean(x)) ** 2) * 5 / 4, [ROWS], _AXES | {"correction": 1}),
    "cumsum": Example(lambda x: x.cumsum(1), [ROWS], _AXIS),
    "cumprod": Example(lambda x: x.cumprod(1), [ROWS], _AXIS),
    "softmax": Example(_softmax, [ROWS], _AXIS),
    "log_softmax": Example(lambda x: _log(_softmax(x)), [ROWS], _AXIS),
    "layer_norm": Example(lambda x, scale, bias: _normalised(x) * scale + bias, [ROWS, (5,), (5,)], _NORM),
    "layer_norm_gradient": Example(partial(gradient, _normalised), [(1, 5), (1, 5)], _NORM),
    "matmul": Example(lambda x, y, bias: x @ y + bias, [ROWS, (5, 2), (2,)]),
    "scaled_matmul": Example(
        lambda x, y, x_scale, y_scale, bias: (x * x_scale) @ (y * y_scale).T + bias,
        [ROWS, (2, 5), (3, 1), (1, 1), (2,)],
        {"formats": ["float8_e4m3fn", "float8_e5m2"]},
    ),
    "conv": Example(lambda x, weights, bias: _conv(x, weights) + bias[:, None], [IMAGE, (3, 2, 3), (3,)], _CONV),
    "conv_transpose": Example(
        lambda y, weights: gradient(partial(_conv, weights=weights), np.zeros(IMAGE, object), y),
        [(1, 3, 3), (3, 2, 3)],
        _CONV | {"size": [5]},
    ),
    "conv_filter_gradient": Example(
        lambda x, y: gradient(partial(_conv, x), np.zeros((3, 2, 3), object), y),
        [IMAGE, (1, 3, 3)],
        _CONV | {"size": [3]},
    ),
    "attention": Example(_attention, _HEADS, _ATTENTION),
    "attention_gradient": Example(
        lambda upstream, q, k, *rest: gradient(lambda k: _attention(q, k, *rest), k, upstream),
        [_HEADS[0], *_HEADS],
        _ATTENTION | {"of": "K"},
    ),
    "cross_entropy": Example(_losses, _LOSS_ARGS, _LOSS),
    "cross_entropy_gradient": Example(
        lambda upstream, x, *rest: gradient(lambda x: _losses(x, *rest), x, upstream), [(3, 1, 1), *_LOSS_ARGS], _LOSS
    ),
    "max_pool": Example(_max_pool, [IMAGE], _POOL),
    "avg_pool": Example(_avg_pool, [IMAGE], _POOL),
    "max_pool_gradient": Example(partial(gradient, _max_pool), [IMAGE, (1, 2, 3)], _POOL),
    "avg_pool_gradient": Example(partial(gradient, _avg_pool), [IMAGE, (1, 2, 3)], _POOL),
}
