"""Every rule's interval holds the true value, for any operands within theirs."""

import mpmath as mp
import numpy as np
import pytest

from bf16check.engine.floats.formats import BFLOAT16, FLOAT16
from bf16check.engine.graphs.reading import Step, make_step
from bf16check.engine.graphs.rules import RULES
from bf16check.engine.graphs.rules.base import Call
from bf16check.engine.intervals import elementary
from bf16check.engine.intervals.precision import REFERENCE
from bf16check.engine.intervals.roles import FormatRoles
from bf16check.engine.verdict.policy import Policy
from tests.engine.graphs.oracles import EXAMPLES

SINGLE = Policy().precision("single", FormatRoles(BFLOAT16))
# Each with the size of the values, and the width of their intervals.
TRIALS = [
    (REFERENCE, 1, 0),
    (SINGLE, 1, 0),
    (SINGLE, 3, 2.0),
    (Policy().precision("staged", FormatRoles(BFLOAT16)), 6, 0.02),
    (Policy().precision("loose", FormatRoles(FLOAT16)), 0.01, 0.01),
]


@pytest.fixture(autouse=True)
def _exact_and_silent():
    with np.errstate(all="ignore"), mp.workprec(300):
        yield


def test_every_rule_has_an_oracle():
    assert EXAMPLES.keys() == RULES.keys()


@pytest.mark.parametrize("op", EXAMPLES)
def test_a_rules_interval_holds_the_true_value(op):
    example, random = EXAMPLES[op], np.random.default_rng(list(op.encode()))
    args = [
        Step("x", "float32", each) if isinstance(each, tuple) else Step("index", each.dtype.name, each.shape)
        for each in example.operands
    ]
    step = make_step("node", op, args, example.attrs, example.dtype or "float32")
    for precision, size, width in TRIALS:
        call, values, intervals = Call(step.attrs, step.shape, step.dtype, precision), [], []
        for operand in example.operands:
            if isinstance(operand, tuple):
                value = (size * random.normal(size=operand)).astype(np.float32).astype(np.float64)
                below, above = width * random.random((2, *operand))
                values.append(np.frompyfunc(mp.mpf, 1, 1)(value))
                intervals.append(call.exactly(value - below, value + above))
            else:
                values.append(operand)
                intervals.append(call.exactly(operand))
        result, true = step.rule.evaluate(call, *intervals).rounded, example.oracle(*values).astype(np.float64)
        assert result.shape == true.shape == step.shape
        if precision is REFERENCE:
            np.testing.assert_allclose(result.low, true, rtol=1e-11, atol=1e-15)
        else:
            slack = 2.0**-90  # The error of the oracle's own derivatives.
            is_inside = (result.low - slack <= true) & (true <= result.high + slack)
            assert np.where(np.isnan(true), result.allows_nan, is_inside).all()
        if precision is SINGLE and not width and op not in ("either", "scatter"):  # These leave a choice.
            assert not (result.high - result.low > 1e-4 * (1 + np.abs(true))).any()


SPECIAL = np.float32([0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e-30, 89, -89, 1e30, np.inf, -np.inf, np.nan])


def assert_holds_numpys(result, values):
    result = result.rounded
    is_inside = (result.low.astype(np.float32) <= values) & (values <= result.high.astype(np.float32))
    assert np.where(np.isnan(values), result.allows_nan, is_inside).all()


@pytest.mark.parametrize("name", sorted(set(elementary.OF_ONE_ARGUMENT) - {"rsqrt"}))
def test_numpys_float32_functions_lie_within_the_accuracy_table(name):
    x = np.concatenate([SPECIAL, np.arange(0, 2**32, 400_009).astype(np.uint32).view(np.float32)])
    assert_holds_numpys(getattr(elementary, name)(Call(None, (), "", SINGLE).exactly(x)), getattr(np, name)(x))


def test_a_power_of_special_values_is_what_c_defines():
    x, y = np.meshgrid(SPECIAL, SPECIAL)
    call = Call(None, (), "", SINGLE)
    assert_holds_numpys(elementary.power(call.exactly(x), call.exactly(y)), np.power(x, y))
