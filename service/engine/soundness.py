"""The tests that every op must pass, for a plugin's own test suite."""

import numpy as np

from .cases.case import Case
from .cases.catalog import Check, select_checks
from .cases.reference import formula_of
from .custom.numeric_gradient import central_differences
from .floats.formats import Array, numpy_dtype
from .ops import find_op
from .tensors.specs import GRAD
from .verdict.judge import judge
from .verdict.policy import Policy

_STEP = 1e-8
"""Far finer than the grid of float32 inputs, so that only a tie puts a kink between the two sides."""


def assert_op_is_sound(name: str) -> None:
    """Takes the name of an installed op, and raises AssertionError unless its formulas and recipes fit together.

    On each `standard` check the rounded reference must pass, and an output of zeros must fail. On the float32 `smoke`
    checks the gradient must agree with central differences of the forward formula. Raises NotFound, with the cause,
    if the op's plugin failed to load.
    """
    smoke = select_checks(name, "smoke", "float32", "grad" if find_op(name).has_gradient else "forward")
    if not smoke:
        raise AssertionError(f"{name} needs a small recipe with suite='smoke', in float32 and in each direction.")
    for check in smoke:
        if check.direction == "grad":
            _assert_gradient_is_derivative(check)
    for check in select_checks(name, "standard"):
        _assert_tells_right_from_wrong(check)


def _reference(case: Case, output: str) -> Array:
    return formula_of(case, output).reference().reshape(case.outputs[output].shape)


def _assert_gradient_is_derivative(check: Check) -> None:
    case = check.case()
    for output in case.outputs:
        analytic = _reference(case, output)
        with np.errstate(all="ignore"):
            numeric = central_differences(case, output.removesuffix(GRAD), _STEP)
        scale = np.abs(analytic[np.isfinite(analytic)]).max(initial=1)
        complaint = f"{check.name}: `backward` for {output} is not the derivative of `forward`."
        np.testing.assert_allclose(analytic, numeric, atol=1e-3 * scale, err_msg=complaint)


def _assert_tells_right_from_wrong(check: Check) -> None:
    case = check.case()
    with np.errstate(all="ignore"):
        right = {slot: _reference(case, slot).astype(numpy_dtype(spec.dtype)) for slot, spec in case.outputs.items()}
    result = judge(case, right, Policy(require="single", subnormals="preserve"))
    if result.status != "passed":
        raise AssertionError(f"{check.name}: the rounded reference does not pass. {result.reason}")
    zeros = {slot: np.zeros_like(array) for slot, array in right.items()}
    if any(map(np.count_nonzero, right.values())):
        status = judge(case, zeros, Policy(subnormals="preserve")).status
        if status != "failed":
            raise AssertionError(f"{check.name}: an output of zeros does not fail. Its status is {status}.")
