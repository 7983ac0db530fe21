"""The real cuDNN plans the named checks for a description of an H100. Nothing runs, so no output is judged."""

import re

import pytest

from bf16check.engine.backends.base import Unsupported
from bf16check.engine.backends.cuda.program import Program
from bf16check.engine.backends.cudnn.refusals import CudnnFailed
from bf16check.engine.cases.catalog import find_check
from tests.checks import written_checks
from tests.engine.backends.cuda.planning import PlanningBackend, PlanningCard, planned
from tests.engine.backends.cuda.shapes import layout_checks

pytestmark = pytest.mark.extras


@pytest.mark.slow_cuda
@pytest.mark.parametrize(("op", "forward"), [("conv2d", "fprop"), ("conv2d_transpose", "dgrad")])
def test_every_convolution_gets_an_engine(op, forward):
    for check in written_checks(op=op):
        operations = set(re.findall(r"cuDNN conv_(\w+) in \w+ \(eng\d+", planned(check)))
        backward = "dgrad" if forward == "fprop" else "fprop"
        due = {"Output": forward, "Input@GRAD": backward, "Filter@GRAD": "wgrad"}
        assert operations >= {due[slot] for slot in check.signature.outputs if slot in due}, check.name


@pytest.mark.parametrize(("op", "algorithm"), [("softmax", "ACCURATE"), ("log_softmax", "LOG")])
def test_every_softmax_has_descriptors(op, algorithm):
    for check in written_checks(op=op, suite="standard"):
        calls = ["Forward", "Backward"][: 1 + (check.direction == "grad")]
        assert planned(check) == ", ".join(f"cudnnSoftmax{call} (CUDNN_SOFTMAX_{algorithm})" for call in calls)


def test_pooling_has_descriptors_unless_its_windows_are_uneven():
    refused = set()
    for check in written_checks(op="pool2d", suite="standard"):
        try:
            assert planned(check).startswith("cudnnPoolingForward (CUDNN_POOLING_")
        except Unsupported as reason:
            attrs = check.signature.attrs
            assert attrs.ceil_mode or attrs.adaptive or attrs.padding_algorithm == "SAME" or len(attrs.paddings) == 4
            refused.add(" ".join(str(reason).split()[:3]))
    assert refused == {"cuDNN pads both", "cuDNN's windows are", "cuDNN would count"}


def test_an_unusual_case_is_planned_or_skipped_but_no_error():
    reasons = set()
    for check in layout_checks():
        if check.op.name in ("conv2d", "conv2d_transpose", "softmax"):
            try:
                assert "cudnn" in planned(check).lower()
            except Unsupported as reason:
                reasons.add(str(reason).partition(",")[0])
    assert reasons == {
        "cuDNN takes an output_padding below the stride only.",
        "cuDNN takes tensors of 1 to 2^31 - 1 elements",
    }


@pytest.mark.parametrize(
    ("check", "capability", "reason"),
    [
        ("conv2d.basic", "7.5", "bfloat16 needs compute capability 8.0, and cuda:0 (Some card) has 7.5."),
        ("softmax.basic", "7.5", "bfloat16 needs compute capability 8.0, and cuda:0 (Some card) has 7.5."),
    ],
)
def test_an_old_card_is_a_skip(check, capability, reason):
    with pytest.raises(Unsupported, match=re.escape(reason)):
        planned(find_check(check), capability)


def test_the_c_api_is_really_called():
    with Program(PlanningCard(None), find_check("pool2d.max_basic.grad").case()) as program:
        PlanningBackend().build(program)
        assert len(program.steps) == 2
        for step, call in zip(program.steps, ("Forward", "Backward"), strict=True):
            with pytest.raises(CudnnFailed, match=f"cudnnPooling{call} gave CUDNN_STATUS_BAD_PARAM"):
                step()  # with no handle
