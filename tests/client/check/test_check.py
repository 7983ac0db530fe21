import numpy as np
import pytest

from bf16check import CheckFailed, Client, InvalidInput

pytestmark = pytest.mark.filterwarnings("ignore::bf16check.UntestedWarning")


def softmax(x, axis=-1):
    wide = x.astype(np.float32)
    terms = np.exp(wide - wide.max(axis, keepdims=True))
    return (terms / terms.sum(axis, keepdims=True)).astype(x.dtype)


def test_a_correct_function_passes(client):
    report = client.check(lambda x: np.abs(x), "abs")
    assert (bool(report), report.skipped, report.grade) == (True, [], "exact")
    assert [result.check for result in report.results] == [
        check.name for check in client.checks("abs", suite="standard", dtype="bfloat16", direction="forward")
    ]


def test_a_failure_reads_as_the_finding_the_worst_elements_and_how_to_reproduce_it(client):
    def naive(x):
        terms = np.exp(x.astype(np.float32))
        return (terms / terms.sum(-1, keepdims=True)).astype(x.dtype)

    with pytest.raises(AssertionError) as failure:
        client.check(naive, "softmax", seed=4, select="*.basic,*.large_logits,*.axis*")
    text = str(failure.value)
    assert "overflow in Out: " in text
    assert "got nan (0x" in text
    assert "skipped: the function does not take the attribute axis" in text
    line = next(line for line in text.splitlines() if "reproduce" in line).partition(": ")[2]
    assert line == "client.check(naive, 'softmax', select='softmax.large_logits', seed=4)"
    with pytest.raises(CheckFailed, match=r"^1 failed"):
        eval(line)


def test_nothing_run_is_not_green(client):
    with pytest.raises(InvalidInput, match="No check of softmax matches"):
        client.check(softmax, "softmax", select="relu.*")
    with pytest.raises(CheckFailed, match="does not take the attribute pooling_type"):
        client.check(lambda x: x, "pool2d", suite="smoke")


def test_a_function_that_ignores_strides_is_caught(client):
    report = client.check(lambda x: softmax(x.ravel("K").reshape(x.shape)), "softmax", select="*.strided", raises=False)
    assert [finding.kind for finding in report.failures[0].findings] == ["layout"]


def test_gradients_optional_slots_and_lists():
    def fc_backward(upstream, x, w, bias=None):
        g, wide_x, wide_w = (each.astype(np.float32) for each in (upstream, x, w))
        by_bias = None if bias is None else g.sum(0).astype(bias.dtype)
        return (g @ wide_w.T).astype(x.dtype), (wide_x.T @ g).astype(w.dtype), by_bias

    client = Client()
    assert client.check(fc_backward, "fc", direction="grad", dtype="fp16", select="fc.b*,fc.short*", require="single")
    assert client.check(lambda xs, **attrs: np.concatenate(xs, **attrs), "concat").skipped == []
    report = client.check(lambda w, ids: w[ids], "lookup_table_v2")
    assert {result.reason for result in report.skipped} == {
        "the function does not take the attribute padding_idx",
        "the function does not take the input W.rows",
    }


def test_a_setting_of_the_functions_own_is_not_given_a_tensor():
    blocks = []

    def rms_norm(x, block=128, out=None):
        blocks.append((block, out))
        wide = x.astype(np.float32)
        return (wide / np.sqrt((wide * wide).mean(1, keepdims=True) + 1e-6)).astype(x.dtype)

    assert Client().check(rms_norm, "rms_norm", select="*.basic,*.no_weights")
    assert blocks == [(128, None)] * 2


def test_a_function_that_raises_or_returns_the_wrong_thing():
    def results(function):
        return [(r.status, r.reason) for r in Client().check(function, "relu", suite="smoke", raises=False).results]

    def declines(x):
        raise NotImplementedError("needs 2-d")

    assert results(lambda x: 1 / 0) == [("error", "The function raised ZeroDivisionError: division by zero")]
    assert results(declines) == [("skipped", "needs 2-d")]
    assert results(lambda x: None)[0][1].startswith("The output Out is missing")
    assert results(lambda x: x.astype(np.float32))[0][1].startswith("Out must be bfloat16")
    with pytest.raises(CheckFailed) as failure:
        Client().check(lambda x: 1 / 0, "relu", suite="smoke")
    assert isinstance(failure.value.__cause__, ZeroDivisionError)
    with pytest.raises(InvalidInput, match=r"attributes by keyword \(axis\). This function takes x, along"):
        Client().check(lambda x, along: x, "softmax")


@pytest.mark.extras
def test_pytorch_tensors(client):
    import torch

    def softmax_backward(upstream, x, axis):
        return torch.autograd.grad(x.requires_grad_().softmax(axis), x, upstream)

    assert client.check(torch.relu, "relu", tensors="torch").grade == "exact"
    assert client.check(lambda x: (-x.relu())._neg_view(), "relu", tensors="torch", suite="smoke")
    assert client.check(torch.nn.Tanh(), "tanh", tensors="torch", dtype="float16")
    assert client.check(softmax_backward, "softmax", direction="grad", tensors="torch", suite="smoke").grade == "staged"
    x = torch.randn(8, 8).bfloat16()
    assert client.verify_op("matmul", {"X": x, "Y": x.T}, {"Out": x @ x.T}).status == "passed"
    with pytest.raises(CheckFailed, match=r"Out must be bfloat16 .*, but is float8_e5m2"):
        client.check(lambda x: x.to(torch.float8_e5m2), "relu", tensors="torch", suite="smoke")
    with pytest.raises(CheckFailed, match=r"Out is torch\.bits16, which cannot be judged"):
        client.check(lambda x: x.view(torch.bits16), "relu", tensors="torch", suite="smoke")


def test_bits_that_differ_between_repeats_are_reported_and_fail_only_if_a_run_does(client):
    def report(*factors):
        turns = iter(factors)
        kernel = lambda x: softmax(x) * np.float32(next(turns))  # noqa: E731
        [result] = client.check(
            kernel, "softmax", dtype="float32", suite="smoke", repeat=len(factors), raises=False
        ).results
        return result.status, [(finding.kind, finding.fails) for finding in result.findings]

    assert report(1, 1) == ("passed", [])
    assert report(1, 1 + 2**-23, 1) == ("passed", [("nondeterministic", False)])
    assert report(1, 2, 1) == ("failed", [("scale_error", True), ("nondeterministic", False)])


def test_the_report_counts_the_elements_that_were_not_judged(client):
    report = client.check(lambda x, dtype: x.astype(dtype), "cast", select="cast.to_int32")
    [output] = report.results[0].outputs
    assert output.unjudged > 0
    assert f"Not judged: {output.unjudged} of {output.elements} elements" in repr(report)
    output.unproven = 3
    assert f"Unproven: 3 of {output.elements} elements" in repr(report)
