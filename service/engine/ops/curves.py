"""The activation functions and their derivatives, shared by the ops of their names and by fused ops."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..intervals.choices import compare, forms, gated, hull, lossy, or_limit, piecewise_slope, where
from ..intervals.functions import erf, erfc, exp, expm1, log, log1p, maximum, minimum, sqrt, tanh
from ..intervals.interval import Interval
from ..intervals.precision import REFERENCE

_PRODUCTS = 3
_SQRT_HALF = math.sqrt(0.5)
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
_GELU_SLOPE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
_AS_GOOD_AS_INFINITE = 1e50

_SIGMOID_BY_TANH = "sigmoid as (1 + tanh(x / 2)) / 2, which cancels for negative x"
_TANH_BY_SIGMOID = "tanh as 2 sigmoid(2x) - 1, which cancels near zero"


@dataclass(frozen=True)
class Curve:
    value: Callable[[Interval], Interval]
    slope: Callable[[Interval], Interval]
    is_composite: bool = False
    """Automatic differentiation multiplies the upstream gradient into each of its terms and factors in turn."""
    is_piecewise: bool = False
    """A branch may set its slope to zero."""
    lossy_form: str | None = None

    def gradient(self, x: Interval, upstream: Interval) -> Interval:
        """Gives the gradient with respect to x."""
        slope = self._slope_with_limits(x) if self.is_composite else self.slope(x)
        gradient = gated(upstream, slope) if self.is_piecewise else upstream * slope
        if not self.is_composite:
            return gradient
        # Each of those products may underflow, and then be multiplied by x. Infinite ones may cancel.
        return gradient.with_underflows(_PRODUCTS * (1 + abs(x).high)).or_nan(np.isinf(upstream.high))

    def _slope_with_limits(self, x: Interval) -> Interval:
        """Gives the slope at x. At an infinite x that is its limit, or the NaN that most formulas make of inf * 0."""
        slope, is_infinite = self.slope(x), np.isinf(x.low) & (x.low == x.high)
        if not is_infinite.any():
            return slope
        far = np.array([-_AS_GOOD_AS_INFINITE, _AS_GOOD_AS_INFINITE])
        left, right = self.slope(Interval(far, far, REFERENCE)).low
        return where(is_infinite, x.lift(np.where(x.low < 0, left, right)), slope).or_nan(is_infinite)


def _times_gate(x: Interval, gate: Interval) -> Interval:
    """Gives x * gate, which may also be zero where an infinite x meets a gate of zero."""
    return or_limit(x * gate, 0, np.isinf(x.high) & (gate.low == 0))


@forms
def _plain_sigmoid(x: Interval) -> Iterator[Interval]:
    yield 1 / (1 + exp(-x))
    small = exp(-abs(x))
    yield compare(x, 0, below=(lower := small / (1 + small)), above=1 - lower)


@forms
def _sigmoid(x: Interval) -> Iterator[Interval]:
    yield _plain_sigmoid(x)
    yield from lossy(lambda x: 0.5 * (1 + tanh(0.5 * x)), x)


@forms
def _tanh(x: Interval) -> Iterator[Interval]:
    yield tanh(x)
    yield from lossy(_tanh_by_sigmoid, x)


def _tanh_by_sigmoid(x: Interval) -> Interval:
    """Gives 2 sigmoid(2x) - 1, by either sign. Like tanh itself, it must be exactly ±1 where float64's is."""
    value = hull([(2 / (1 + exp(-2 * x)) - 1, np.True_), (1 - 2 / (1 + exp(2 * x)), np.True_)])
    return where(np.tanh(abs(x).low) == 1, tanh(x), value)


@forms
def _sigmoid_slope(x: Interval) -> Iterator[Interval]:
    y = _sigmoid(x)
    yield y * _sigmoid(-x)
    yield y * (1 - y)
    yield y - y.square()


@forms
def _tanh_slope(x: Interval) -> Iterator[Interval]:
    yield 4 * _plain_sigmoid(2 * x) * _plain_sigmoid(-2 * x)
    square = _tanh(x).square()
    # A kernel may multiply both terms by a factor first. Where tanh is exactly ±1 they still cancel exactly.
    yield 1 - where((square.low == 1) & (square.high == 1), square, square.blurred())


@forms
def _normal_cdf(x: Interval) -> Iterator[Interval]:
    scaled = x * _SQRT_HALF
    yield 0.5 * erfc(-scaled)
    yield 0.5 * (1 + erf(scaled))


@forms
def _gelu_of(x: Interval, cdf: Interval) -> Iterator[Interval]:
    yield _times_gate(x, cdf)
    yield 0.5 * _times_gate(x, 2 * cdf)


@forms
def _gaussian_exponent(x: Interval) -> Iterator[Interval]:
    yield -0.5 * x.square()
    yield -(x * _SQRT_HALF).square()


@forms
def _gelu_slope(x: Interval) -> Iterator[Interval]:
    bell = (x * (exp(_gaussian_exponent(x)) * _NORMAL_PEAK)).blurred()
    yield _normal_cdf(x).blurred() + bell
    yield 0.5 + (0.5 * erf(x * _SQRT_HALF) + bell)


def _gelu_argument(x: Interval) -> Interval:
    return _GELU_SLOPE * (x + _GELU_CUBIC * (x.square() * x))


@forms
def _tanh_cdf(x: Interval) -> Iterator[Interval]:
    argument = _gelu_argument(x)
    yield _plain_sigmoid(2 * argument)
    yield 0.5 * (1 + _tanh(argument))


@forms
def _gelu_tanh_slope(x: Interval) -> Iterator[Interval]:
    cdf, outer = _tanh_cdf(x).blurred(), _tanh_slope(_gelu_argument(x))
    inner = _GELU_SLOPE * (1 + 3 * _GELU_CUBIC * x.square())
    yield cdf + (0.5 * x * outer * inner).blurred()
    yield cdf + (0.5 * outer * (x * inner)).blurred()
    yield cdf * (1 + x * inner * (1 - _tanh(_gelu_argument(x))))


@forms
def softplus(x: Interval) -> Iterator[Interval]:
    grown = exp(x)
    yield log1p(grown)
    yield log(1 + grown).at_least(0)


@forms
def _mish_slope(x: Interval) -> Iterator[Interval]:
    inner = softplus(x)
    gate, outer = _tanh(inner).blurred(), _tanh_slope(inner)
    yield gate + (x * _sigmoid(x) * outer).blurred()
    yield gate + (x * (1 - exp(-inner)) * outer).blurred()


def _abs_slope(x: Interval) -> Interval:
    # As x / |x| it is NaN at an infinite x.
    return piecewise_slope(x, 0, below=-1, above=1).or_nan(np.isinf(x.low) & (x.low == x.high))


def _clip(x: Interval, low: float, high: float) -> Interval:
    return minimum(maximum(x, low), high)


def _clip_slope(x: Interval, low: float, high: float) -> Interval:
    return piecewise_slope(x, low, below=0, above=piecewise_slope(x, high, below=1, above=0))


@forms
def _hard_swish(x: Interval) -> Iterator[Interval]:
    yield _times_gate(x, _clip(x + 3, 0, 6)) / 6
    yield _times_gate(x, _clip(x / 6 + 0.5, 0, 1))


@forms
def _hard_swish_slope(x: Interval) -> Iterator[Interval]:
    yield piecewise_slope(x, -3, below=0, above=piecewise_slope(x, 3, below=_hard_swish_ramp(x), above=1))
    # Automatic differentiation finds the kinks on a rounded intermediate, and divides by 6 only to multiply again.
    shifted, gate = x + 3, x / 6 + 0.5
    yield _clip(shifted, 0, 6) / 6 + x / 6 * _clip_slope(shifted, 0, 6)
    yield _clip(gate, 0, 1) + x / 6 * _clip_slope(gate, 0, 1)


@forms
def _hard_swish_ramp(x: Interval) -> Iterator[Interval]:
    yield (2 * x + 3) / 6
    yield x / 3 + 0.5


@forms
def _elu_tail(x: Interval, alpha: float) -> Iterator[Interval]:
    negative = minimum(x, 0)
    yield alpha * expm1(negative)
    yield alpha * (exp(negative) - 1)
    yield alpha * exp(negative) - alpha


@forms
def _elu_tail_slope(x: Interval, alpha: float) -> Iterator[Interval]:
    yield alpha * exp(minimum(x, 0))
    yield _elu_tail(x, alpha) + alpha


def _swish_slope(x: Interval, beta: float) -> Interval:
    scaled = x * beta
    return _sigmoid(scaled).blurred() + (scaled * _sigmoid_slope(scaled)).blurred()


def clip(low: float, high: float) -> Curve:
    return Curve(partial(_clip, low=low, high=high), partial(_clip_slope, low=low, high=high), is_piecewise=True)


def curve(name: str, alpha: float = 0, beta: float = 0) -> Curve:
    """Takes an activation's name, and gives its function and derivative.

    `alpha` is the slope or multiplier of those that have one. `clip` runs from `alpha` to `beta`.
    """
    return {
        "relu": Curve(lambda x: maximum(x, 0), lambda x: piecewise_slope(x, 0, below=0, above=1), is_piecewise=True),
        "relu6": clip(0, 6),
        "clip": clip(alpha, beta),
        "sigmoid": Curve(_sigmoid, _sigmoid_slope, is_composite=True, lossy_form=_SIGMOID_BY_TANH),
        "tanh": Curve(_tanh, _tanh_slope, lossy_form=_TANH_BY_SIGMOID),
        "exp": Curve(exp, exp),
        "sqrt": Curve(sqrt, lambda x: 0.5 / sqrt(x)),
        "abs": Curve(abs, _abs_slope, is_piecewise=True),
        "mish": Curve(
            lambda x: _times_gate(x, _tanh(softplus(x))), _mish_slope, is_composite=True, lossy_form=_TANH_BY_SIGMOID
        ),
        "hard_swish": Curve(_hard_swish, _hard_swish_slope, is_composite=True, is_piecewise=True),
        "gelu": Curve(lambda x: _gelu_of(x, _normal_cdf(x)), _gelu_slope, is_composite=True),
        "gelu_tanh": Curve(
            lambda x: _gelu_of(x, _tanh_cdf(x)), _gelu_tanh_slope, is_composite=True, lossy_form=_TANH_BY_SIGMOID
        ),
        "leaky_relu": Curve(
            lambda x: compare(x, 0, below=_times_gate(x, x.lift(alpha)), above=x),
            lambda x: piecewise_slope(x, 0, below=alpha, above=1),
            is_piecewise=True,
        ),
        "elu": Curve(
            lambda x: compare(x, 0, below=_elu_tail(x, alpha), above=x),
            lambda x: piecewise_slope(x, 0, below=_elu_tail_slope(x, alpha), above=1),
        ),
        "swish": Curve(
            lambda x: _times_gate(x, _sigmoid(x * alpha)),
            partial(_swish_slope, beta=alpha),
            is_composite=True,
            lossy_form=_SIGMOID_BY_TANH,
        ),
    }[name]
