from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F

from bf16check import CheckFailed, InvalidInput
from bf16check.client.interface import connect
from bf16check.client.recording import recording
from bf16check.engine.verdict.policy import Policy
from bf16check.testing import assert_correct
from tests.testing.forms import gradient_of, tensors
from tests.testing.references import rms_norm, swiglu

pytestmark = pytest.mark.extras

X, Y, WEIGHT = tensors([(32, 300), (32, 300), (300,)], torch.bfloat16)


def narrow_sum(terms):
    total = torch.zeros(len(terms), 1, dtype=torch.bfloat16)
    for column in terms.bfloat16().split(1, 1):
        total += column
    return total.float()


def test_a_failure_names_the_cause_at_the_references_line_and_can_be_reproduced(tmp_path):
    wide = X.float()
    out = WEIGHT * (wide * torch.rsqrt(narrow_sum(wide * wide) / 300 + 1e-6)).bfloat16()
    with pytest.raises(CheckFailed) as caught:
        assert_correct(out, rms_norm, (X, WEIGHT), save=tmp_path / "case.safetensors")
    text, line = str(caught.value), rms_norm.__code__.co_firstlineno + 2
    assert f"the mean at references.py:{line} kept in bfloat16" in text
    assert "staged interval [" in text
    assert f"reproduce: bf16check verify graph {tmp_path}/case.safetensors" in text
    assert "own result" not in text
    again = connect(None).verify_graph_file(tmp_path / "case.safetensors", Policy())
    assert again.outputs == caught.value.report.results[0].outputs


def test_a_gradients_finding_points_at_the_forward_line():
    def forward(x):
        return F.gelu(x)

    out = gradient_of(lambda x: F.gelu(x, approximate="tanh"))(X.float())
    [finding] = assert_correct(out, gradient_of(forward), (X.float(),), raises=False).findings
    assert f"gelu_gradient at test_assert_correct.py:{forward.__code__.co_firstlineno + 1}" in finding.message


def test_code_that_is_less_careful_than_its_reference_fails():
    def careful(gate, up):
        return swiglu(gate.float(), up.float()).bfloat16()

    assert assert_correct(careful(X, Y), swiglu, (X, Y)).grade in ("exact", "single")
    [finding] = assert_correct(swiglu(X, Y), careful, (X, Y), raises=False).findings
    assert (finding.cause, "silu at references.py" in finding.message) == ("narrow_intermediate", True)


def test_a_fault_of_pytorchs_own_is_told_apart():
    def reference(x):
        return x.new_zeros(1, 1).index_put_((torch.zeros(len(x), dtype=torch.long),), x, accumulate=True)

    ones = torch.ones(1000, 1, dtype=torch.bfloat16)
    result = assert_correct(reference(ones), reference, ones, raises=False)
    assert (result.status, "own result for the reference fails too" in result.warnings[0]) == ("failed", True)


@dataclass
class Pair:
    first: torch.Tensor
    second: torch.Tensor | None


def test_nested_outputs_are_judged_by_path():
    def reference(pair, *, scale):
        return {"both": [pair[0] * scale, Pair(pair[1] + 1, None)], "count": 2}

    actual = reference((X, Y), scale=0.1)
    result = assert_correct(actual, reference, [(X, Y)], {"scale": 0.1})
    assert list(result.shapes) == ["pair.0", "pair.1", "out.both.0", "out.both.1.first"]
    actual["both"][1].first[3, 4] += 1
    with pytest.raises(CheckFailed, match=r"out.both.1.first\[3, 4\]: got"):
        assert_correct(actual, reference, [(X, Y)], {"scale": 0.1})


@pytest.mark.parametrize(
    ("actual", "reason"),
    [
        (X.T, r"out is bfloat16 \[300, 32\], and in the reference bfloat16 \[32, 300\]"),
        (X.float(), r"out is float32, and in the reference bfloat16"),
        ((X, X), "The kernel gave out.0, out.1, and the reference out"),
        (None, "out is None"),
    ],
)
def test_another_shape_dtype_or_structure_fails(actual, reason):
    with pytest.raises(CheckFailed, match=reason):
        assert_correct(actual, torch.clone, (X,))


def test_a_reference_in_float64_asks_for_float32_arithmetic():
    assert_correct((X.float() / 3).exp(), lambda x: (x.double() / 3).exp(), (X,))
    assert assert_correct((X / 3).exp(), lambda x: (x.double() / 3).exp(), (X,), raises=False).status == "failed"


def test_a_reference_that_works_in_place_leaves_arguments_and_buffers_as_they_were():
    x, module = X.clone(), torch.nn.BatchNorm1d(300).bfloat16()
    assert_correct(X * 2 + Y, lambda x, y: x.mul_(2).add_(y), (x, Y))
    result = assert_correct(F.batch_norm(X, None, None, training=True), module, (x,))
    assert (torch.equal(x, X), module.running_mean.any(), module.num_batches_tracked) == (True, False, 0)
    assert {"input", "weight", "bias"} <= result.shapes.keys()


def test_an_autograd_function_and_inference_mode_are_traced():
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return F.linear(x * 2, Y)

    with torch.inference_mode():
        assert_correct(F.linear(X * 2, Y), Doubled, (X,))


def test_python_may_branch_on_a_tensor():
    def reference(x):
        return x / x.abs().max().item() if x.sum() > 0 else -x

    assert_correct(reference(X.abs()), reference, (X.abs(),))
    assert_correct(X.abs(), reference, (-X.abs(),))


def written_unseen(x):
    out = torch.empty_like(x)
    out.untyped_storage().copy_(x.untyped_storage())
    return out


@pytest.mark.parametrize(
    ("reference", "complaint"),
    [
        (lambda x: x.lgamma(), r"aten.lgamma.default, which has no rule.*test_assert_correct.py:\d+"),
        (lambda x: F.dropout(x, 0.5), "draws random numbers"),
        (lambda x: x * (torch.randint(2, x.shape) > 0), "draws random numbers"),
        (lambda x: x / x.sum().item(), "into a Python float"),
        (lambda x: torch.from_numpy((x.float() * 3).numpy()).bfloat16(), "out of PyTorch"),
        (lambda x: x[x > 0], "Use torch.where"),
        (lambda x: (x.view(torch.int16) & -2).view(x.dtype), "bits of a float"),
        (lambda x: x.to(torch.complex64).abs().to(x.dtype), "complex64 tensor"),
        (written_unseen, "The reference|No PyTorch op"),
        (3, "must be a function or a module"),
    ],
)
def test_what_has_no_bound_is_refused_by_name(reference, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        assert_correct(X, reference, (X,))


def test_the_result_reaches_the_pytest_plugin():
    seen = []
    with recording(lambda result, raises: seen.append((result.check, result.status, raises)), seed=0):
        assert_correct(swiglu(X, Y), swiglu, (X, Y))
    assert seen == [("swiglu", "passed", True)]
