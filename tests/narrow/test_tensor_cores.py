"""Bit-level models of tensor cores. `python -m benchmarks.narrow tensor_cores` runs far more checks on them."""

import pytest

from bf16check.engine.cases.catalog import find_check
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy
from tests.cases import kinds

pytestmark = pytest.mark.extras
_FP8 = ("row_normal.float32", "tensor_subnormals.float32", "tensor_positive", "block_short_sums", "row_unpromoted")


def verdict(model, name, accumulator=None):
    from benchmarks.narrow.tensor_cores import MODELS, outputs_of

    op, _, own = MODELS[model]
    case = find_check(f"{op}.{name}").case()
    return judge(case, outputs_of(model, case), Policy(accumulator=accumulator or own))


@pytest.mark.parametrize(
    ("model", "checks"),
    [
        *((f"{each} matmul", ("basic", "basic.float16")) for each in ("Ampere", "Hopper", "Blackwell")),
        *((each, _FP8) for each in ("Ada fp8", "Hopper fp8", "Hopper fp8, promoted")),
        ("Blackwell fp8, MX and NVFP4", (*_FP8, "mxfp8_normal.float32", "mxfp4_normal", "nvfp4_normal.float32")),
    ],
)
def test_a_model_passes_under_its_policy(model, checks):
    assert {name: verdict(model, name).status for name in checks} == dict.fromkeys(checks, "passed")


@pytest.mark.parametrize(
    ("model", "name", "accumulator", "remedy"),
    [
        ("Hopper fp8", "row_normal.float32", "float32", "short"),
        ("Hopper fp8", "row_unpromoted", "promoted", "short"),
        ("Hopper fp8, promoted", "row_short_sums", "float32", "promoted"),
        ("Hopper fp8", "block_positive.float16", "float32", "promoted"),
        ("Hopper fp8", "block_by_block_normal.float32", "float32", "promoted"),
        ("Hopper fp8", "block_normal.float32", "float32", "promoted"),
    ],
)
def test_hoppers_fp8_fails_a_stricter_policy_with_the_right_finding(model, name, accumulator, remedy):
    result = verdict(model, name, accumulator)
    assert (result.status, kinds(result)) == ("failed", ["short_accumulator"])
    assert f"accumulator={remedy}" in result.findings[0].message
