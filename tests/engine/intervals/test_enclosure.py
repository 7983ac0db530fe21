"""Every interval holds the true value, which mpmath computes, and what real arithmetic of its grade gives."""

import operator

import mpmath as mp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bf16check.engine.floats.formats import BFLOAT16, FLOAT16, FLOAT32
from bf16check.engine.intervals import functions
from bf16check.engine.intervals.interval import Interval
from bf16check.engine.intervals.roles import FormatRoles
from bf16check.engine.intervals.sums import dot, mean, total
from bf16check.engine.ops.curves import curve
from bf16check.engine.verdict.policy import Policy

mp.mp.prec = 400

PRECISIONS = [
    Policy().precision("exact", FormatRoles(BFLOAT16)),
    Policy().precision("single", FormatRoles(FLOAT32)),
] + [
    Policy(rounding="toward_zero" if truncates else "nearest_even").precision(grade, FormatRoles(case_format))
    for grade in ("staged", "loose")
    for case_format in (BFLOAT16, FLOAT16)
    for truncates in (False, True)
]
precisions = st.sampled_from(PRECISIONS)
float32s = st.floats(width=32, allow_nan=False, allow_infinity=False)
moderate = st.floats(-25, 25, width=32)
fractions = st.floats(0, 1)


@pytest.fixture(autouse=True, scope="module")
def _silence():
    with np.errstate(all="ignore"):
        yield


def point(values, precision):
    values = np.array(values, np.float64)
    return Interval(values, values, precision)


def between(a, b, fraction, precision):
    """An interval, and a value in it."""
    low, high = sorted((a, b))
    inside = mp.mpf(low) + (mp.mpf(high) - mp.mpf(low)) * fraction
    return Interval(np.array(low), np.array(high), precision), inside


def assert_holds(interval, value):
    interval = interval.rounded
    # The ends are float64, and tanh(20) is 1 there. So the true value is rounded as they are.
    assert interval.low.item() <= float(value) <= interval.high.item()


@pytest.mark.parametrize("step", [operator.add, operator.sub, operator.mul, operator.truediv])
@given(st.tuples(float32s, float32s, fractions), st.tuples(float32s, float32s, fractions), precisions)
def test_arithmetic(step, first, second, precision):
    (x, a), (y, b) = between(*first, precision), between(*second, precision)
    if b != 0:
        assert_holds(step(x, y), step(a, b))


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "sqrt", "tanh", "erf", "erfc"])
@given(moderate, moderate, fractions, precisions)
@example(20.0, 20.0, 0, PRECISIONS[0])
def test_library_functions(name, a, b, fraction, precision):
    x, value = between(a, b, fraction, precision)
    if value > {"log": 0, "log1p": -1, "sqrt": 0}.get(name, -np.inf):
        assert_holds(getattr(functions, name)(x), getattr(mp, name)(value))


@given(float32s, float32s, fractions, precisions)
def test_a_square_is_never_negative(a, b, fraction, precision):
    x, value = between(a, b, fraction, precision)
    assert x.square().rounded.low >= 0
    assert_holds(x.square(), value**2)


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


CURVES = {
    "sigmoid": sigmoid,
    "tanh": mp.tanh,
    "gelu": lambda x: x * mp.ncdf(x),
    "gelu_tanh": lambda x: x * sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3)),
    "mish": lambda x: x * mp.tanh(mp.log1p(mp.exp(x))),
    "swish": lambda x: x * sigmoid(x / 4),
    "elu": lambda x: x if x > 0 else mp.expm1(x) / 4,
    "hard_swish": lambda x: x * min(max(x + 3, 0), 6) / 6,
}


@pytest.mark.parametrize("name", CURVES)
@settings(max_examples=40)
@given(st.floats(-12, 12, width=32), precisions)
def test_activations_and_their_slopes(name, x, precision):
    activation = curve(name, alpha=0.25)
    assert_holds(activation.value(point(x, precision)), CURVES[name](mp.mpf(x)))
    assert_holds(activation.slope(point(x, precision)), mp.diff(CURVES[name], x))


@given(st.lists(st.tuples(float32s, float32s), min_size=1, max_size=30), precisions)
def test_sums_means_and_dot_products(pairs, precision):
    xs, ys = zip(*pairs, strict=True)
    x, y = point(xs, precision), point(ys, precision)
    assert_holds(total(x, (0,)), mp.fsum(xs))
    assert_holds(mean(x, (0,)), mp.fsum(xs) / len(xs))
    assert_holds(dot(x, y, lambda a, b: np.asarray(a @ b), len(xs)), mp.fdot(xs, ys))


@given(st.lists(float32s | moderate | st.integers(-9, 9), min_size=1, max_size=40), st.randoms(use_true_random=False))
def test_a_float32_sum_in_any_order_lies_in_the_single_interval(terms, random):
    partials = list(np.array(terms, np.float32))
    while len(partials) > 1:
        random.shuffle(partials)
        partials.append(partials.pop() + partials.pop())
    interval = total(point(terms, PRECISIONS[1]), (0,)).rounded
    assert interval.maybe_nan.item() if np.isnan(partials[0]) else interval.low <= partials[0] <= interval.high


def test_small_integers_sum_with_no_radius_but_their_mean_keeps_one():
    x = point(np.arange(-2000, 2096) % 9, PRECISIONS[1])
    assert total(x, (0,)).is_point
    assert mean(x, (0,)).low < mean(x, (0,)).high


def test_a_sum_past_float32s_integers_has_a_radius():
    interval = total(point([2**24, 1, 1], PRECISIONS[1]), (0,))
    assert interval.low <= 2**24 + 1 < 2**24 + 2 < interval.high
