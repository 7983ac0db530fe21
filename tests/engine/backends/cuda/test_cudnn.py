"""The real cuDNN plans the named checks for a description of an H100. Nothing runs, so no output is judged."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bf16check.engine.backends.base import Unsupported
from bf16check.engine.backends.cuda.program import Program
from bf16check.engine.backends.cudnn.graph import Graph
from bf16check.engine.cases.catalog import find_check
from tests.checks import written_checks
from tests.engine.backends.cuda.planning import PlanningBackend, PlanningCard, planned
from tests.engine.backends.cuda.shapes import layout_checks

pytestmark = pytest.mark.extras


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


def test_every_layer_norm_graph_is_valid(monkeypatch):
    """Its engines need a driver to plan, so this stops where cuDNN has accepted the operation graph."""
    accepted = []

    def accept(graph, operation, dtype):
        graph.nodes.validate()
        graph.nodes.build_operation_graph()
        accepted.append(operation)

    monkeypatch.setattr(Graph, "add_to_program", accept)
    for check in written_checks(op="layer_norm", suite="standard"):
        accepted.clear()
        planned(check)
        assert accepted == ["layernorm", "layernorm_backward"][: 1 + (check.direction == "grad")]


def planned_up_to_the_driver(op, folder):
    """Gives each standard check with its calls of cuDNN, or with the reason for its skip."""
    from bf16check.engine.backends.cuda.compiler import header_directory

    source, runtime = Path(__file__).with_name("described_runtime.cpp"), folder / "libcudart.so.13"
    flags = "-shared", "-fPIC", f"-I{header_directory()}", f"-Wl,-soname,{runtime.name}"
    subprocess.run(["g++", *flags, source, "-o", runtime], check=True)
    command = [sys.executable, "-m", planned.__module__, runtime, op, folder / "cudnn.log"]
    printed = subprocess.run(command, cwd=Path(__file__).parents[4], stdout=subprocess.PIPE, check=True).stdout
    return [(find_check(name), outcome) for name, outcome in json.loads(printed).items()]


def test_attention_reaches_an_engine_unless_cudnn_lacks_an_option(tmp_path):
    accepted = set()
    for check, outcome in planned_up_to_the_driver("attention", tmp_path):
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
            assert outcome == ["sdpa", "sdpa_backward"][: 1 + (check.direction == "grad")], check.name
            accepted.add((attrs.causal, check.direction))
    assert len(accepted) == 6


def test_batch_norm_reaches_an_engine_or_has_descriptors(tmp_path):
    for check, outcome in planned_up_to_the_driver("batch_norm", tmp_path):
        if check.signature.attrs.training:
            assert outcome == ["batchnorm", "batchnorm_backward"][: 1 + (check.direction == "grad")], check.name
        elif check.direction == "grad":
            assert "needs training=true" in outcome
        else:
            assert outcome == ["cudnnBatchNormalizationForwardInference"]


def test_a_graph_with_no_exact_engine_is_a_skip(monkeypatch):
    monkeypatch.setattr("bf16check.engine.backends.cudnn.convolution.as_dtype", lambda _, tensor, dtype: tensor)
    mixed = next(check for check in written_checks(op="conv2d") if check.signature.attrs.force_fp32_output)
    with pytest.raises(Unsupported, match=r"^cuDNN has no engine for this conv_fprop in float32: \S"):
        planned(mixed)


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
        ("softmax.basic.float16", "5.2", "float16 needs compute capability 5.3, and cuda:0 (Some card) has 5.2."),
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
            with pytest.raises(RuntimeError, match=f"cudnnPooling{call} gave CUDNN_STATUS_BAD_PARAM"):
                step()  # with no handle
