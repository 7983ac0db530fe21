import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_check

pytestmark = pytest.mark.extras
PADDLE = BACKENDS["paddle"]


def run(name):
    return run_check(find_check(name), PADDLE)


@pytest.mark.parametrize(
    "name", ["cast.from_float64", "lookup_table_v2.repeated_id.grad", "log_softmax.wide_range.float32"]
)
def test_the_reported_faults_that_are_live_are_found(name):
    assert run(name).status == "failed"


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        ("elementwise_add.basic", "bfloat16 kernel for add"),
        ("mul.basic.float16", "float16 kernel for mul"),
        ("concat.basic.grad", "bfloat16 kernel for concat_grad"),
        ("rms_norm.basic.float32", "float32 kernel for rms_norm"),
    ],
)
def test_a_missing_kernel_is_a_skip_and_is_never_widened(name, missing):
    result = run(name)
    assert (result.status, result.reason) == ("skipped", f"Paddle has no {missing} on cpu.")


@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("elementwise_mul.axis", "elementwise_mul"),
        ("fc.relu.float32", "fc"),
        ("fc.gelu.float32", "fc, gelu"),
        ("sgd.sparse_both", "sgd on SelectedRows"),
        ("lookup_table.sparse", "lookup_table on SelectedRows"),
    ],
)
def test_the_result_says_what_ran(name, calls):
    result = run(name)
    assert (result.status, result.implementation) == ("passed", f"Paddle {PADDLE.probe().version}: {calls}")


def test_the_kernel_gets_the_cases_dtype_and_strides():
    tensor = PADDLE.to_tensor(find_check("scale.strided").case().tensors["X"], "cpu", needs_gradient=False)
    assert (tensor.dtype, tensor.strides) == (PADDLE.load().bfloat16, [1, 19])


def test_fallback_and_onednn_are_off_during_a_check_and_come_back():
    paddle, flags = PADDLE.load(), ["FLAGS_enable_api_kernel_fallback", "FLAGS_use_onednn"]
    before = paddle.get_flags(flags)
    paddle.set_flags(dict.fromkeys(flags, True))
    try:
        with PADDLE.session(find_check("relu.basic").case(), "cpu"):
            assert paddle.get_flags(flags) == dict.fromkeys(flags, False)
        assert paddle.get_flags(flags) == dict.fromkeys(flags, True)
    finally:
        paddle.set_flags(before)
