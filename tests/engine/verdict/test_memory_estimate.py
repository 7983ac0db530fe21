"""Looking for the cause of a failure stays within the memory that a case was admitted with."""

import tracemalloc

import numpy as np
import pytest
from ml_dtypes import bfloat16

from bf16check.engine.cases import cost
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy
from tests.cases import NUMPY, case_of

pytestmark = pytest.mark.extras


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32).astype(bfloat16)


def outputs_of(case):
    return dict(NUMPY.run(case, "cpu").outputs)


def judged_within_the_estimate(case, outputs):
    tracemalloc.start()
    try:
        result = judge(case, outputs, Policy())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    stored = sum(array.nbytes for array in (*case.tensors.values(), *outputs.values()))
    assert stored + peak <= cost.memory(case, runs_kernel=False)
    return result


def test_the_sums_of_many_long_rows_are_sampled():
    case = case_of("reduce_sum", {"X": normal(8192, 8192)}, dim=[1])
    assert cost.memory(case, runs_kernel=False) < 2**30
    result = judged_within_the_estimate(case, {"Out": outputs_of(case)["Out"] * bfloat16(2)})
    assert [finding.cause for finding in result.findings] == ["scale_error"]


def test_truncation_shows_in_the_sample_of_very_long_rows():
    x = normal(160, 100_000)
    truncated = (x.astype(np.float32).sum(1).view(np.uint32) >> 16).astype(np.uint16).view(bfloat16)
    result = judged_within_the_estimate(case_of("reduce_sum", {"X": x}, dim=[1]), {"Out": truncated})
    assert (result.status, result.findings[0].cause) == ("failed", "truncation")


def test_a_norms_wrong_variance():
    case = case_of("layer_norm", {"X": normal(320, 4096)})
    outputs = outputs_of(case)
    outputs["Variance"] *= 1.1
    assert judged_within_the_estimate(case, outputs).status == "failed"


@pytest.mark.parametrize(
    ("op", "slots", "length", "right", "wrong"),
    [
        ("softmax", ["X"], 1024, {"axis": 1}, {"axis": 0}),
        ("softmax", ["X", "Out@GRAD"], 1024, {"axis": 1}, {"axis": 0}),
        ("reduce_sum", ["X"], 2048, {"dim": [1]}, {"dim": [0]}),
    ],
)
def test_the_wrong_axis_is_tried_on_the_whole_case(op, slots, length, right, wrong):
    tensors = dict(zip(slots, normal(len(slots), length, length), strict=True))
    result = judged_within_the_estimate(case_of(op, tensors, **right), outputs_of(case_of(op, tensors, **wrong)))
    assert result.findings[0].cause == "wrong_variant"
