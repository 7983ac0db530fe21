import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_case, run_check
from bf16check.engine.verdict.policy import Policy
from tests.engine.ops.random_cases import random_cases

pytestmark = pytest.mark.extras
TORCH = BACKENDS["torch"]


def run(name):
    return run_check(find_check(name), TORCH)


def switches():
    from torch import _C, backends

    cublas = backends.cuda.matmul
    return {
        "oneDNN": backends.mkldnn.enabled,
        "cuDNN": backends.cudnn.enabled,
        "NNPACK": _C._get_nnpack_enabled(),
        "TF32": cublas.fp32_precision == "tf32",
        "bfloat16 split-K": cublas.allow_bf16_reduced_precision_reduction,
        "float16 split-K": cublas.allow_fp16_reduced_precision_reduction,
        "float16 accumulation": cublas.allow_fp16_accumulation,
    }


@pytest.fixture
def every_shortcut_allowed():
    from torch.backends.cuda import matmul

    before = matmul.fp32_precision, matmul.allow_fp16_accumulation
    matmul.fp32_precision, matmul.allow_fp16_accumulation = "tf32", True
    yield
    matmul.fp32_precision, matmul.allow_fp16_accumulation = before


def test_inexact_algorithms_are_off_in_the_backward_pass_and_come_back(every_shortcut_allowed, monkeypatch):
    import torch

    seen, relu = [], torch.nn.functional.relu

    def watched_relu(x):
        x.register_hook(lambda _: seen.append(switches()))
        return relu(x)

    monkeypatch.setattr(torch.nn.functional, "relu", watched_relu)
    assert run("relu.basic.grad").status == "passed"
    assert seen == [dict.fromkeys(switches(), False)]
    assert all(switches().values())


def test_the_callers_modes_do_not_reach_a_check():
    import torch

    with torch.inference_mode(), torch.autocast("cpu"):
        assert run("matmul.short_products.float32.grad").status == "passed"


@pytest.mark.parametrize(
    "name", ["cast.from_float64", "lookup_table_v2.repeated_id.grad", "conv2d_transpose.overlap", "sgd.basic"]
)
def test_the_reported_faults_that_are_live_are_found(name):
    assert run(name).status == "failed"


def test_the_kernel_gets_the_cases_dtype_and_strides():
    import torch

    tensor = TORCH.to_tensor(find_check("softmax.strided").case().tensors["X"], "cpu", needs_gradient=False)
    assert (tensor.dtype, tensor.stride()) == (torch.bfloat16, (1, 19))


@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("sgd.basic.float32", "fused, sgd"),
        ("sgd.strided", "sgd"),
        ("sgd.sparse_grad", "sparse_coo_tensor, sgd"),
        ("conv2d.fused_relu", "conv2d, add, relu"),
        ("fc.basic", "to, linear"),
        ("matmul.small_alpha.float16", "baddbmm"),
        ("softmax.basic.grad", "softmax, differentiated"),
    ],
)
def test_the_result_says_what_ran(name, calls):
    result = run(name)
    assert (result.status, result.implementation) == ("passed", f"PyTorch {TORCH.probe().version}: {calls}")


@pytest.mark.parametrize(
    ("name", "reason"),
    [("conv2d.fp32_output", "no float32 output"), ("lookup_table.sparse", "sparse rows"), ("pool2d.avg_same", "even")],
)
def test_what_pytorch_lacks_is_a_skip(name, reason):
    result = run(name)
    assert result.status == "skipped"
    assert reason in result.reason


@pytest.mark.parametrize("op", ["layer_norm", "rms_norm", "scale", "fc", "matmul", "conv2d"])
def test_any_mix_of_float32_weights_runs_and_is_no_worse_than_loose(op):
    results = [run_case(case, TORCH, None, Policy(require="loose"))[0] for case in random_cases(op, "bfloat16")]
    assert [result.reason for result in results if result.status == "failed"] == []
    assert sum(result.status == "passed" for result in results) > len(results) / 3


def test_a_kernel_that_lacks_a_dtype_is_a_skip(monkeypatch):
    import torch

    monkeypatch.setattr(torch.nn.functional, "relu", torch.special.bessel_j0)
    result = run("relu.basic")
    assert result.status == "skipped"
    assert "not implemented for 'BFloat16'" in result.reason
