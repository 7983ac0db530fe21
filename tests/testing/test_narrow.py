"""fp8 in traced references, in an audit, and in functions that take PyTorch's tensors."""

import pytest
import torch
from torch.nn import functional

from bf16check import Client
from bf16check.testing import assert_correct, audit, check_kernel

pytestmark = pytest.mark.extras
E4M3 = torch.float8_e4m3fn


def judged(kernel, reference, *arguments, **policy):
    return assert_correct(kernel(*arguments), reference, arguments, **policy)


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def quantise(x, dtype=E4M3):
    scale = x.float().abs().amax(1, keepdim=True) / torch.finfo(dtype).max
    return (x.float() / scale).to(dtype), scale


def linear(x, weight, bias):
    (q, scale), (w, w_scale) = quantise(x), quantise(weight)
    return torch._scaled_mm(q, w.t(), scale, w_scale.t(), bias=bias, out_dtype=torch.bfloat16)


def by_reciprocal(x):
    scale = x.float().abs().amax(1, keepdim=True) * (1 / 448)
    return (x.float() * scale.reciprocal()).to(E4M3), scale


def truncating(x):
    _, scale = quantise(x)
    return ((x.float() / scale).view(torch.int32) >> 20 << 20).view(torch.float32).to(E4M3), scale


def test_a_cast_is_part_of_the_reference_and_either_side_of_a_near_tie_is_right():
    x = randn(64, 256)
    assert not torch.equal(by_reciprocal(x)[0].float(), quantise(x)[0].float())
    judged(by_reciprocal, quantise, x)

    def and_back(function):
        return lambda x: torch.mul(*(each.float() for each in function(x))).to(x.dtype)

    judged(and_back(by_reciprocal), and_back(quantise), x)
    with pytest.raises(AssertionError, match="outside"):
        judged(truncating, quantise, x)


def rounded(x):
    return x.to(E4M3).to(x.dtype)


def rounded_by_row(x):
    return torch.mul(*(each.float() for each in quantise(x))).to(x.dtype)


@pytest.mark.parametrize("reference", [rounded, rounded_by_row])
def test_a_kernel_that_skips_a_cast_is_told_which(reference):
    def cause(kernel, reference, *arguments):
        with pytest.raises(AssertionError) as failure:
            judged(kernel, reference, *arguments)
        return failure.value.report.results[0].findings[0].message

    def both(x, y):
        return reference(x) @ reference(y)

    x, y = randn(64, 16), randn(16, 32)  # Over a long sum, the near ties of `x` could hide the cast of `y`.
    assert "without the rounding to float8_e4m3fn of the cast at test_narrow.py" in cause(torch.clone, reference, x)
    assert "without the rounding to float8_e4m3fn" in cause(lambda x, y: reference(x) @ y, both, x, y)
    assert "without any rounding to a narrow format" in cause(torch.matmul, both, x, y)


@pytest.mark.parametrize("dtype", [E4M3, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz])
def test_overflow_is_what_this_pytorch_makes_of_it(dtype):
    x = torch.cat([randn(100), torch.tensor([1e6, -1e6, torch.inf, torch.nan], dtype=torch.bfloat16)])
    judged(lambda x: x.to(dtype), lambda x: x.to(dtype), x)
    with pytest.raises(AssertionError, match="outside"):
        judged(lambda x: torch.where(x.abs() > 1e5, 1, x).to(dtype), lambda x: x.to(dtype), x)


def test_a_scaled_product_is_judged_and_its_accumulator_is_a_policy():
    (q, scale), (w, w_scale) = quantise(randn(32, 512).abs()), quantise(randn(48, 512).abs())

    def reference(q, w, scale, w_scale):
        return torch._scaled_mm(q, w.t(), scale, w_scale.t(), out_dtype=torch.float32)

    def with_short_sums(q, w, scale, w_scale):
        total = torch.zeros(32, 48)
        for left, right in zip(q.float().split(32, 1), w.float().split(32, 1), strict=True):
            total = ((total + left @ right.t()).view(torch.int32) >> 10 << 10).view(torch.float32)
        return total * scale * w_scale.t()

    arguments = q, w, scale, w_scale
    judged(lambda q, w, a, b: (q.float() * a) @ (w.float() * b).t(), reference, *arguments)
    judged(with_short_sums, reference, *arguments, accumulator="short")
    with pytest.raises(AssertionError, match="outside"):
        judged(with_short_sums, reference, *arguments)


def test_other_sizes_and_values_are_tried_on_a_kernel_that_gives_or_takes_fp8():
    def guarded(x, width=None):
        scale = x[:, :width].float().abs().amax(1, keepdim=True).clamp(min=1e-12) / 448
        return (x.float() / scale).to(E4M3), scale

    [result] = check_kernel(lambda x: guarded(x, 128), guarded, (randn(8, 96),), raises=False).results
    assert (result.status, "129" in result.search.trigger.summary) == ("failed", True)

    def reference(q, scale):
        return (q.float() * scale).bfloat16()

    check_kernel(lambda q, scale: (scale * q.float()).bfloat16(), reference, quantise(randn(8, 96)))


def test_an_audit_judges_casts_and_scaled_products():
    x, weight, rows = randn(300, 256), randn(200, 256), functional.ScalingType.RowWise
    with audit() as report:
        linear(x, weight, randn(200))
        (q, scale), (w, w_scale) = quantise(x), quantise(weight, torch.float8_e5m2)
        functional.scaled_mm(q, w.t(), scale, rows, w_scale.t(), rows)
        torch._scaled_mm(q, w.t(), scale.max(), w_scale.max(), scale_result=torch.tensor(3.0), out_dtype=E4M3)
    assert {result.status for result in report.results} == {"passed"}, report
    assert sum("_scaled_mm" in result.op for result in report.results) == 3


def test_a_function_of_tensors_gets_and_gives_4_bit_elements_in_pairs():
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])

    def kernel(order):
        def dequantize(x, scale, scaling, out_dtype):
            assert (x.dtype, scale.dtype) == (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu)
            packed = x.view(torch.uint8).long()
            elements = torch.stack([values[packed & 15], values[packed >> 4]][::order], -1).flatten(1)
            return (elements * scale.float().repeat_interleave(32, 1)[:, : elements.shape[1]]).to(
                getattr(torch, out_dtype)
            )

        return dequantize

    with Client() as client:
        right, wrong = (
            client.check(kernel(order), "dequantize", select="dequantize.mxfp4_p*", tensors="torch", raises=False)
            for order in (1, -1)
        )
    assert {result.status for result in right.results} == {"passed"}
    assert {result.findings[0].cause for result in wrong.results} == {"swapped_nibbles"}


def test_a_cast_to_e8m0_follows_pytorch_at_zero_and_below():
    def cast(x):
        return x.to(torch.float8_e8m0fnu)

    assert judged(cast, cast, torch.tensor([0, 1.5, -3, 2.9, 6, 1], dtype=torch.bfloat16)).status == "passed"


def test_a_short_accumulator_does_not_excuse_a_kernel_that_never_quantises():
    x, weight, bias = randn(16, 2048), randn(32, 2048), randn(32)
    judged(linear, linear, x, weight, bias, accumulator="short")
    with pytest.raises(AssertionError, match="times that of a short accumulator"):
        judged(functional.linear, linear, x, weight, bias, accumulator="short")


@pytest.mark.filterwarnings("ignore")
def test_a_reference_may_use_torchaos_fp8_tensors():
    from torchao.float8 import convert_to_float8_training

    layer, x = convert_to_float8_training(torch.nn.Sequential(torch.nn.Linear(128, 32)).bfloat16()), randn(16, 128)
    output = layer(x).detach()
    assert assert_correct(output, layer, (x,)).status == "passed"
    with pytest.raises(AssertionError, match="outside"):
        assert_correct(output * 1.25, layer, (x,))
