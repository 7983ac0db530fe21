"""The engines that cuDNN compiles at run time, as it plans them with a stand-in for the driver. None runs."""

import re

import pytest

from bf16check.engine.ops.geometry.channels import count_channels
from tests.checks import written_checks
from tests.engine.backends.cuda.planning import planned_with_stand_ins
from tests.engine.devices.stand_ins import no_driver

extras = pytest.mark.extras


@pytest.fixture(scope="module")
def offered(builds):
    """By op, each standard check with its calls of cuDNN or the reason for its skip. No engine is compiled."""
    checks = [check for op in ("layer_norm", "attention", "batch_norm") for check in written_checks(op, "standard")]
    # A refusal of batch_norm is slow, and does not depend on the dtype.
    checks = [check for check in checks if check.op.name != "batch_norm" or check.dtype == "bfloat16"]
    outcomes = planned_with_stand_ins(builds, [check.name for check in checks], compiles=False)
    by_op = {}
    for check, (status, text, _) in zip(checks, outcomes, strict=True):
        assert status != "error", (check.name, text)
        calls = [step.removeprefix("cuDNN ").split()[0] for step in text.split(", ") if ".cu:" not in step]
        by_op.setdefault(check.op.name, []).append((check, calls if status == "planned" else text))
    return by_op


def forward_and_backward(operation, check):
    return [operation, f"{operation}_backward"][: 1 + (check.direction == "grad")]


@extras
@pytest.mark.slow_cuda
def test_every_layer_norm_gets_an_engine(offered):
    for check, outcome in offered["layer_norm"]:
        assert outcome == forward_and_backward("layernorm", check), check.name


@extras
@pytest.mark.slow_cuda
def test_attention_gets_an_engine_unless_cudnn_lacks_an_option(offered):
    accepted = set()
    for check, outcome in offered["attention"]:
        attrs, (q, k, v) = check.signature.attrs, (check.signature.inputs[slot].shape for slot in "QKV")
        if check.dtype == "float32":
            assert "no float32" in outcome
        elif attrs.softcap:
            assert "no softcap" in outcome
        elif q[3] % 8 or v[3] % 8:
            assert "multiples of 8" in outcome
        elif q[2] > k[2] and (attrs.causal == "bottom_right" or attrs.window):
            assert "max_s_q" in outcome
        elif attrs.causal == "bottom_right" and "Mask" in check.signature.inputs:
            assert "is_bias=False" in outcome
        else:
            assert outcome == forward_and_backward("sdpa", check), check.name
            accepted.add((attrs.causal, check.direction))
    assert len(accepted) == 6


@extras
@pytest.mark.slow_cuda
def test_batch_norm_in_training_gets_an_engine_if_its_channels_fill_a_load(offered):
    planned_directions = set()
    for check, outcome in offered["batch_norm"]:
        attrs, x = check.signature.attrs, check.signature.inputs["X"]
        if attrs.training and count_channels(x.shape, attrs.data_format) % 8:
            assert "no engine" in outcome and "elements_per_ldg" in outcome, check.name
        elif attrs.training:
            assert outcome == forward_and_backward("batchnorm", check), check.name
            planned_directions.add(check.direction)
        elif check.direction == "grad":
            assert "needs training=true" in outcome
        else:
            assert outcome == ["cudnnBatchNormalizationForwardInference"]
    assert planned_directions == {"forward", "grad"}


@extras
def test_engines_are_compiled_once_for_each_form_and_a_lack_of_one_is_a_skip(builds):
    names = ["layer_norm.basic", "layer_norm.basic.grad", "layer_norm.basic", "layer_norm.basic.float16"]
    *norms, attention, refused = planned_with_stand_ins(builds, [*names, "attention.basic", "batch_norm.basic"])
    assert [(status, built) for status, _, built in norms] == [("planned", count) for count in (1, 1, 0, 1)]
    assert re.fullmatch(r"cuDNN layernorm in bfloat16 \(eng\w+\)", norms[0][1])
    assert attention[1].startswith("cuDNN sdpa in bfloat16 (eng")
    assert refused[0] == "skipped"
    assert refused[1].startswith("cuDNN has no engine for this batchnorm in bfloat16: ")


@pytest.mark.exhaustive
@pytest.mark.parametrize("op", ["layer_norm", "batch_norm", "attention"])
def test_every_engine_that_is_offered_compiles(builds, op):
    names = [check.name for check in written_checks(op, "standard", "bfloat16")]
    outcomes = dict(zip(names, planned_with_stand_ins(builds, names), strict=True))
    assert {name: text for name, (status, text, _) in outcomes.items() if status == "error" or "broke" in text} == {}
    assert any(built and status == "planned" for status, _, built in outcomes.values())


@extras
@no_driver
def test_engines_that_cannot_load_their_compiler_are_an_error(builds):
    """Of attention, only cuDNN's log tells that. Its error is a plain "not supported"."""
    for status, reason, _ in planned_with_stand_ins(builds, ["layer_norm.basic", "attention.basic"], has_driver=False):
        assert (status, "RUNTIME_PREREQUISITE_MISSING (this->libcuda == nullptr)" in reason) == ("error", True)


@extras
def test_plans_that_do_not_build_are_an_error(builds):
    [(status, reason, _)] = planned_with_stand_ins(builds, ["layer_norm.basic"], REFUSES_KERNELS=1)
    assert status == "error"
    assert reason.startswith("cuDNN failed to plan this layernorm in bfloat16: CUDNN_STATUS_EXECUTION_FAILED")
