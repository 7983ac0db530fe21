"""Attention and losses in PyTorch code: as traced references, and through `Client.check`."""

import subprocess
import sys

import pytest
import torch
from torch.nn import functional

from bf16check import CheckFailed, Client
from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_check
from bf16check.testing import assert_correct, check_kernel
from bf16check.tracing.trace import trace
from tests.docs.pages import ROOT

pytestmark = pytest.mark.extras
sdpa = functional.scaled_dot_product_attention


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).bfloat16()


def in_float32(function):
    return lambda *args: function(*(each.float() if each.is_floating_point() else each for each in args)).bfloat16()


def ops_of(function, *args):
    return {step.op for step in trace(function, args, {}).steps}


def under_autocast(q):
    with torch.autocast("cpu"):
        return sdpa(q, q, q)


def test_attention_and_cross_entropy_are_single_nodes_wherever_they_are_called():
    layer, x = torch.nn.MultiheadAttention(16, 2).bfloat16(), randn(5, 2, 16)
    assert ops_of(lambda x: sdpa(x, x, x), x) == {"input", "reshape", "attention"}
    assert "attention" in ops_of(lambda x: layer(x, x, x, need_weights=False)[0], x)
    assert "attention" in ops_of(under_autocast, x.float())
    assert "cross_entropy" in ops_of(torch.nn.CrossEntropyLoss(), x[0], torch.tensor([1, 2]))


def test_a_mask_that_has_a_gradient_is_traced_through_the_parts():
    x, bias = randn(1, 2, 5, 8), randn(5, 5).requires_grad_()
    assert "softmax" in ops_of(lambda x, bias: sdpa(x, x, x, bias), x, bias)


def test_a_key_that_is_dropped_among_1024_is_caught_and_named_through_a_transposition():
    def reference(q, k, v):
        return sdpa(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)).transpose(1, 2)

    q, k, v = randn(1, 64, 2, 64), randn(1, 1024, 2, 64), torch.eye(64).repeat(16, 1)[None, :, None].repeat(1, 1, 2, 1)
    args = (q, k, v.bfloat16())
    assert_correct(reference(*args), reference, args)
    with pytest.raises(CheckFailed, match="key_dropped in out"):
        assert_correct(in_float32(reference)(q, k[:, :-1], v[:, :-1]), reference, args)


def test_an_error_of_a_twentieth_on_random_values_fails():
    args = (randn(1, 1, 256, 64), randn(1, 1, 1024, 64), randn(1, 1, 1024, 64).flip(2))
    with pytest.raises(CheckFailed, match="scale_error"):
        assert_correct(in_float32(lambda *each: sdpa(*each) * 1.05)(*args), sdpa, args)


@pytest.mark.parametrize(
    "reference",
    [
        lambda q, k, v, mask: sdpa(q, k, v, mask, enable_gqa=True),
        lambda q, k, v, mask: sdpa(q * 1.3, k + 0.1, v.relu(), is_causal=True, scale=0.2, enable_gqa=True),
        lambda q, k, v, mask: sdpa(q[0, 0], k[0, 0], v[0, 0], mask.bfloat16() * 0.3),
    ],
    ids=["masked", "computed operands", "matrices"],
)
def test_pytorchs_attention_passes_with_its_gradients(reference):
    args = (randn(2, 4, 13, 16), randn(2, 2, 21, 16), randn(2, 2, 21, 16).flip(2), randn(13, 21) > -1)
    assert check_kernel(reference, reference, args, backward=True, sizes="fixed", effort=0.1).passed


@pytest.mark.parametrize("options", [{}, {"reduction": "none", "label_smoothing": 0.1}, {"ignore_index": 3}])
def test_a_loss_passes_in_float32_and_not_with_a_rounded_lse(options):
    x, targets = randn(32, 37) + 20, torch.arange(32) % 5
    x[torch.arange(32), targets] += 5

    def reference(x, targets):
        return functional.cross_entropy(x, targets, **options)

    assert check_kernel(in_float32(reference), reference, (x, targets), backward=True, sizes="fixed", effort=0.1).passed
    if options.get("reduction") == "none":
        log_p = x.float() - x.logsumexp(1, keepdim=True).float()
        losses = 0.9 * functional.nll_loss(log_p, targets, reduction="none") - 0.1 * log_p.mean(1)
        with pytest.raises(CheckFailed):
            assert_correct(losses.bfloat16(), reference, (x, targets))


@pytest.mark.parametrize(
    ("function", "op", "select", "direction"),
    [
        (sdpa, "scaled_dot_product_attention", "attention.[cm]*_marked", "forward"),
        (sdpa, "attention", "attention.causal_gradient*", "grad"),
        (functional.cross_entropy, "cross_entropy", "*.weighted_smoothed*", "grad"),
        (functional.batch_norm, "batch_norm", "*.running,*.running_float32", "forward"),
        (functional.group_norm, "group_norm", "*.basic", "forward"),
        (torch.topk, "topk", "*.ties*", "grad"),
    ],
)
def test_pytorchs_functions_need_no_glue(function, op, select, direction):
    report = Client().check(function, op, select=select, direction=direction)
    assert {result.status for result in report.results} == {"passed"}
    if op == "batch_norm":  # It updates them in place.
        assert [output.name for output in report.results[0].outputs] == ["Out", "RunningMeanOut", "RunningVarOut"]


def test_autograd_gets_both_upstream_gradients_of_a_residual_norm():
    def kernel(x, residual, weight, detaches=False):
        added = x + residual
        return functional.rms_norm(added, added.shape[-1:], weight, 1e-6), added.detach() + 0 * x if detaches else added

    options = {"suite": "smoke", "direction": "grad", "tensors": "torch", "raises": False}
    assert Client().check(lambda x, r, w: kernel(x, r, w), "add_rms_norm", **options).passed
    [result] = Client().check(lambda x, r, w: kernel(x, r, w, detaches=True), "add_rms_norm", **options).results
    assert "without ResidualOut@GRAD" in result.findings[0].message


def test_each_sdpa_kernel_is_judged_and_named_and_the_worst_counts():
    result = run_check(find_check("attention.one_key.grad"), BACKENDS["torch"])
    assert result.implementation.endswith("; math passed (exact), flash_attention failed (loose)")
    assert (result.reason.partition(":")[0], result.findings[0].cause) == (
        "flash_attention",
        "low_precision_accumulation",
    )
    assert (result.outputs[0].worst[0].got, result.outputs[0].worst[0].expected) == (65536, 131072)


def test_a_triton_flash_kernel_passes_in_the_interpreter():
    code = """
from benchmarks.transformer.libraries import STYLES
from benchmarks.transformer.trials import outputs_of
from bf16check.engine.cases.catalog import select_checks
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy
for check in select_checks("attention", dtype="float16", globs=["attention.window_[mg]*", "attention.causal_r*"]):
    case, kernel = check.case(), STYLES[1].backward if check.direction == "grad" else STYLES[1].forward
    print(judge(case, outputs_of(kernel, case), Policy()).status)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == ["passed"] * 8, done.stderr[-2000:]
