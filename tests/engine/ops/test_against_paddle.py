"""References against Paddle in float64, where the meaning is Paddle's own. It gets the attributes as they are."""

import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.backends.base import Unsupported
from bf16check.engine.ops.geometry.pooling import plan_pooling
from tests.engine.ops.random_cases import assert_is_reference, in_float64, random_cases

pytestmark = pytest.mark.extras

# Even in float64, Paddle keeps constants such as a window's 1 / size in float32.
FLOAT32_CONSTANTS = 2.0**-20


def is_same(case):
    return case.attrs.padding_algorithm == "SAME"


def is_average(case):
    return case.attrs.pooling_type == "avg" and not (case.attrs.adaptive or case.attrs.global_pooling)


def meets_paddles_padding_fault(case):
    """docs/libraries.md shows it. PyTorch holds the reference of these cases."""
    if case.op != "pool2d" or not is_average(case) or case.attrs.exclusive:
        return False
    plan = plan_pooling(case.inputs["X"].shape, case.attrs)
    return any(windows.before != windows.after for windows in (plan.height, plan.width))


MEANINGS = {
    **{
        f"elementwise_{name}": [lambda case: case.attrs.axis > 0 and all(spec.shape for spec in case.inputs.values())]
        for name in ("add", "sub", "mul", "div", "max", "min")
    },
    "scale": [lambda case: not case.attrs.bias_after_scale, lambda case: "ScaleTensor" in case.inputs],
    "reduce_sum": [lambda case: not case.attrs.dim],
    "mul": [lambda case: case.attrs.x_num_col_dims > 1 and case.attrs.y_num_col_dims > 1],
    "fc": [lambda case: case.attrs.in_num_col_dims > 1],
    "conv2d": [lambda case: is_same(case) and case.attrs.dilations != [1, 1]],
    "conv2d_transpose": [is_same, lambda case: case.attrs.output_size, lambda case: case.attrs.output_padding],
    "pool2d": [
        lambda case: is_average(case) and is_same(case),
        lambda case: is_average(case) and case.attrs.exclusive and case.attrs.ceil_mode,
        lambda case: is_average(case) and not case.attrs.exclusive and case.attrs.ceil_mode,
        lambda case: case.attrs.adaptive and case.attrs.pooling_type == "avg",
        lambda case: case.attrs.adaptive and case.attrs.pooling_type == "max",
    ],
    "lookup_table": [lambda case: case.attrs.padding_idx >= 0, lambda case: "W.rows" in case.inputs],
    "lookup_table_v2": [lambda case: case.attrs.padding_idx >= 0 and case.direction == "grad"],
    "sgd": [lambda case: "Param.rows" in case.inputs, lambda case: "Grad.rows" in case.inputs],
}
"""For each op, kinds of case that must be among those that Paddle has run."""


@pytest.mark.parametrize("op", MEANINGS)
def test_references_agree_with_paddle(op):
    compared = []
    for case in random_cases(op):
        if meets_paddles_padding_fault(case):
            continue
        try:
            outputs = BACKENDS["paddle"].run(in_float64(case), "cpu").outputs
        except Unsupported:
            continue
        for slot in case.outputs:
            assert_is_reference(case, slot, outputs[slot], FLOAT32_CONSTANTS)
        compared.append(case)
    assert [any(map(is_of_kind, compared)) for is_of_kind in MEANINGS[op]] == [True] * len(MEANINGS[op])
