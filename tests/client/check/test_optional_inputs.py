"""A check is run without the optional inputs that the function lacks."""

import numpy as np
import pytest

from bf16check import CheckFailed, Client, TooLarge
from bf16check.engine.custom import uploads
from bf16check.engine.ops import OPS
from tests.checks import written_checks

pytestmark = pytest.mark.filterwarnings("ignore::bf16check.UntestedWarning")


def rms_norm(x):
    wide = x.astype(np.float32)
    return (wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + np.float32(1e-6))).astype(x.dtype)


def rms_norm_backward(upstream, x):
    g, wide = upstream.astype(np.float32), x.astype(np.float32)
    inverse = 1 / np.sqrt((wide * wide).mean(-1, keepdims=True) + np.float32(1e-6))
    y = wide * inverse
    return (inverse * (g - y * (g * y).mean(-1, keepdims=True))).astype(x.dtype)


def test_a_norm_without_weights_that_sums_in_bfloat16_fails_with_its_cause(client):
    def stalling(x):
        total = np.add.accumulate(x * x, axis=-1)[..., -1:].astype(np.float32)
        return (x.astype(np.float32) / np.sqrt(total / x.shape[-1] + 1e-6)).astype(x.dtype)

    with pytest.raises(CheckFailed, match="low_precision_accumulation in Y") as failure:
        client.check(stalling, "rms_norm", seed=3, select="*.basic,*.hidden_4096")
    [result] = [each for each in failure.value.report.failures if each.check == "rms_norm.hidden_4096"]
    assert (result.seed, result.warnings) == (3, ["It ran without Scale: the function does not take the input Scale."])
    assert result.reproduce == "client.check(stalling, 'rms_norm', select='rms_norm.hidden_4096', seed=3)"
    with pytest.raises(CheckFailed, match=r"^1 failed") as again:
        eval(result.reproduce)
    assert again.value.report.results == [result]


@pytest.mark.parametrize(("function", "direction"), [(rms_norm, "forward"), (rms_norm_backward, "grad")])
def test_a_correct_norm_without_weights_passes_and_only_attributes_skip_checks(client, function, direction):
    report = client.check(function, "rms_norm", direction=direction, select="*.basic*,*.options_*,*_swapped*")
    assert {(gap.name, gap.skips) for gap in report.gaps} == {
        ("Scale", False),
        ("epsilon", True),
        ("begin_norm_axis", True),
    }
    assert "ran without Scale: the function does not take the input Scale. To test it, add the parameter " in repr(
        report
    )


def test_optional_weights_are_left_out_and_ids_masks_and_tables_never(client):
    left_out, skipped = set(), set()
    for op in OPS.values():
        required = sum(not slot.optional for slot in op.inputs)
        functions = [lambda a, **_: a, lambda a, b, **_: a, lambda a, b, c, **_: a, lambda a, b, c, d, **_: a]
        function = functions[min(required, 4) - 1]
        for slot in (slot for slot in op.inputs if slot.optional):
            check = next(each for each in written_checks(op.name, dtype="bfloat16") if slot.name in each.recipe.inputs)
            report = client.check(function, op.name, select=check.name, raises=False)
            assert not report.passed
            (skipped if report.skipped else left_out).add(slot.name)
    assert left_out >= {"Scale", "Bias", "ResidualData", "ScaleTensor"}
    assert skipped >= {"W.rows", "Param.rows", "Grad.rows", "Mask", "Cos", "Positions", "RunningMean"}
    assert skipped.isdisjoint({"Scale", "Bias", "ResidualData", "ScaleTensor"})


def test_gradients_without_a_bias(client):
    def backward(upstream, x, w):
        g, wide_x, wide_w = (each.astype(np.float32) for each in (upstream, x, w))
        return (g @ wide_w.T).astype(x.dtype), (wide_x.T @ g).astype(w.dtype)

    def results(function):
        select = "fc.bias.grad,fc.bias_many_rows.grad"
        return client.check(function, "fc", direction="grad", select=select, raises=False).results

    of_both, of_bias_alone = results(backward)
    assert (of_both.status, [output.name for output in of_both.outputs]) == ("passed", ["Input@GRAD", "W@GRAD"])
    assert (of_bias_alone.status, of_bias_alone.reason) == ("skipped", "the function does not take the input Bias")
    # An upload may hold any of the outputs, but a check needs them all.
    forgetful, _ = results(lambda upstream, x, w: backward(upstream, x, w)[0])
    assert (forgetful.status, forgetful.reason.startswith("The output W@GRAD is missing")) == ("failed", True)


def test_a_function_cannot_replace_the_inputs_that_it_is_judged_on(client):
    def zeroing(x):
        x[...] = 0
        return {"Y": x}

    for function in (zeroing, lambda x: {"X": np.zeros_like(x), "Y": np.zeros_like(x)}):
        assert client.check(function, "rms_norm", suite="smoke", raises=False).results[0].status == "failed"


def test_an_optional_input_finds_the_parameter_that_is_named_after_it():
    inputs, given = Client().inputs("layer_norm.basic"), {}

    def after_a_setting(x, eps=1e-5, *, weight=None, bias=None):
        given.update(Scale=weight, Bias=bias)

    def bias_alone(x, bias=None):
        given.update(Bias=bias)

    for function, slots in ((after_a_setting, ["Scale", "Bias"]), (bias_alone, ["Bias"])):
        given.clear()
        Client().check(function, "layer_norm", suite="smoke", raises=False)
        np.testing.assert_equal(given, {slot: inputs[slot] for slot in slots})


def test_a_reduced_case_that_is_too_large_to_upload_is_skipped(monkeypatch):
    def refusing(*_, **__):
        raise TooLarge("The body is too large.")

    monkeypatch.setattr(uploads, "judge", refusing)
    [result] = Client().check(rms_norm, "rms_norm", suite="smoke", raises=False).skipped
    assert result.reason.endswith("Scale, without which the case is refused: The body is too large.")


@pytest.mark.parametrize(("unproven", "status"), [(0, "skipped"), (5, "inconclusive")])
def test_a_case_that_proves_nothing_without_its_input_is_skipped_unless_the_output_is_in_doubt(
    monkeypatch, unproven, status
):
    judge = uploads.judge

    def doubting(*args, **labels):
        result = judge(*args, **labels)
        result.status, result.outputs[0].unproven = "inconclusive", unproven
        return result

    monkeypatch.setattr(uploads, "judge", doubting)
    assert Client().check(rms_norm, "rms_norm", suite="smoke", raises=False).results[0].status == status
