"""The references of attention and rope against ONNX's own, in float64."""

import numpy as np
import pytest

from tests.engine.ops.random_cases import assert_is_reference, in_float64, random_cases

pytestmark = pytest.mark.extras


def run_onnx(op, inputs, **attributes):
    from onnx.helper import make_node
    from onnx.reference import ReferenceEvaluator

    node = make_node(op, list(inputs), ["Y"], **attributes)
    return ReferenceEvaluator(node, opsets={"": 23}).run(None, inputs)[0]


def forward_cases(op):
    return [in_float64(case) for case in random_cases(op) if case.direction == "forward"]


def test_attention_agrees():
    """ONNX's own causal rule is top_left. The other bands go into the mask."""
    for case in forward_cases("attention"):
        inputs, attrs = {slot: case.tensors[slot] for slot in "QKV"}, case.attrs
        scores = (*inputs["Q"].shape[:3], inputs["K"].shape[2])
        mask = np.broadcast_to(case.tensors.get("Mask", True), scores)
        is_own_rule = attrs.causal == "top_left" and not attrs.window
        if attrs.causal != "none" and not is_own_rule:
            diagonal = scores[3] - scores[2] if attrs.causal == "bottom_right" else 0
            is_seen = np.tri(*scores[2:], diagonal) > np.tri(*scores[2:], diagonal - (attrs.window or 99))
            mask = np.where(is_seen, mask, False if mask.dtype == bool else -np.inf)
        options = {"is_causal": int(is_own_rule), "softcap": float(attrs.softcap)}
        options |= {"scale": attrs.scale} if attrs.scale else {}
        out = run_onnx("Attention", inputs | {"attn_mask": mask.copy()}, **options)
        assert_is_reference(case, "Out", out, tolerance=1e-6)  # It takes the root of its scale in float32.


def test_rope_agrees():
    cases = [case for case in forward_cases("rope") if "Cos" in case.tensors]
    for case in cases:
        inputs, (batch, _, length, _) = (
            {slot: case.tensors[slot] for slot in ("X", "Cos", "Sin")},
            case.inputs["X"].shape,
        )
        if inputs["Cos"].ndim == 2:
            inputs["position_ids"] = np.broadcast_to(case.tensors.get("Positions", np.arange(length)), (batch, length))
        options = {"interleaved": int(case.attrs.interleaved), "rotary_embedding_dim": case.attrs.rotary_embedding_dim}
        assert_is_reference(case, "Out", run_onnx("RotaryEmbedding", inputs, **options))
    assert len(cases) > 10
