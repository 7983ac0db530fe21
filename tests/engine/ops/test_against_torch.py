"""Every reference and gradient against PyTorch in float64, on random cases."""

from dataclasses import replace

import numpy as np
import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases.reference import formula_of
from bf16check.engine.cases.signatures import input_slot
from bf16check.engine.check import run_case
from bf16check.engine.floats.formats import FORMATS
from bf16check.engine.ops import OPS
from bf16check.engine.tensors.specs import GRAD
from bf16check.engine.verdict.policy import Policy
from tests.checks import NARROW_OPS
from tests.engine.ops.random_cases import assert_is_reference, describe, in_float64, random_cases


def run_torch(case, **changed):
    return dict(BACKENDS["torch"].run(replace(case, tensors={**case.tensors, **changed}), "cpu").outputs)


def run_dense(case, table, output):
    """PyTorch has no table of sparse rows, so they are put into a dense one and taken out again."""
    rows, tensors = case.tensors[f"{table}.rows"], dict(case.tensors)
    del tensors[f"{table}.rows"]
    tensors[table] = np.zeros((rows.max() + 1, *case.tensors[table].shape[1:]))
    tensors[table][rows] = case.tensors[table]
    return {
        slot: got[rows] if slot == output else got for slot, got in run_torch(replace(case, tensors=tensors)).items()
    }


def run_exclusive_average(case):
    """PyTorch cannot leave uneven padding out. The inclusive average of ones is the share of real cells."""
    inclusive, ones = (
        replace(case, attrs=case.attrs.model_copy(update={"exclusive": False})),
        {"X": case.tensors["X"] ** 0},
    )
    out = case.outputs.get("Out") or case.inputs["Out" + GRAD]
    real_share = run_torch(replace(inclusive, inputs={}, outputs={"Out": out}, tensors=ones))["Out"]
    if case.direction == "forward":
        return {"Out": run_torch(inclusive)["Out"] / real_share}
    return run_torch(inclusive, **{"Out" + GRAD: case.tensors["Out" + GRAD] / real_share})


def run_eager_attention(case):
    """PyTorch's own kernel has no softcap and gives no LSE. The masks here share nothing with the product's."""
    import torch

    t, attrs = {slot: torch.tensor(array) for slot, array in case.tensors.items()}, case.attrs
    q, k, v = (t[slot].requires_grad_() for slot in "QKV")
    keys, values = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = q @ keys.mT * (attrs.scale or q.shape[3] ** -0.5)
    scores = (scores / attrs.softcap).tanh() * attrs.softcap if attrs.softcap else scores
    mask = t.get("Mask", torch.tensor(True))
    scores = scores + (mask if mask.is_floating_point() else torch.where(mask, 0, -torch.inf))
    if attrs.causal != "none":
        diagonal = k.shape[2] - q.shape[2] if attrs.causal == "bottom_right" else 0
        is_seen = torch.ones(scores.shape, dtype=bool).tril(diagonal).triu(diagonal - (attrs.window or 99) + 1)
        scores = scores.masked_fill(~is_seen, -torch.inf)
    out = scores.softmax(-1) @ values
    if case.direction == "forward":
        return {"Out": out.detach().numpy(), "LSE": scores.logsumexp(-1).detach().numpy()}
    gradients = torch.autograd.grad(out, (q, k, v), t["Out" + GRAD])
    return {slot: each.numpy() for slot, each in zip(case.outputs, gradients, strict=True)}


def run_group_norm(case):
    """PyTorch raises in the gradient of a bias without a weight."""
    import torch

    x = torch.tensor(case.tensors["X"])
    x = x if case.attrs.data_format == "NCHW" else x.movedim(-1, 1)
    variance, mean = torch.var_mean(x.reshape(len(x), case.attrs.num_groups, -1), -1, correction=0)
    statistics = {"Mean": mean.numpy(), "Rstd": (variance + case.attrs.eps).rsqrt().numpy()}
    return run_torch(case, Weight=case.tensors.get("Weight", np.ones(x.shape[1]))) | statistics


def torch_outputs(case):
    import torch

    if case.op == "attention":
        return run_eager_attention(case) | ({} if case.attrs.softcap else run_torch(case))
    if case.op == "group_norm":
        return run_group_norm(case)
    if case.op == "topk":  # The reference sorts, where the order is free.
        return run_torch(replace(case, attrs=case.attrs.model_copy(update={"sorted": True})))
    if "W.rows" in case.tensors:
        return run_dense(case, "W", "W" + GRAD)
    if "Param.rows" in case.tensors:
        return run_dense(case, "Param", "ParamOut")
    if case.op == "pool2d" and case.attrs.pooling_type == "avg" and case.attrs.exclusive:
        return run_exclusive_average(case)
    outputs = run_torch(case)
    if "Variance" in case.outputs:
        rows = torch.tensor(case.tensors["X"]).flatten(case.attrs.begin_norm_axis)
        outputs["Variance"] = rows.var(-1, correction=0).numpy()
    return outputs


@pytest.mark.extras
@pytest.mark.parametrize("op", [op for op in BACKENDS["torch"].ops if op not in ("cast", *NARROW_OPS)])
def test_references_agree_with_pytorch(op):
    for case in random_cases(op):
        outputs = torch_outputs(in_float64(case))
        for slot in case.outputs:
            assert_is_reference(case, slot, outputs[slot])


@pytest.mark.extras
def test_the_reference_of_cast_agrees_with_pytorch():
    for case in random_cases("cast"):
        # The reference is the value before it is rounded to a float format.
        unrounded = {"out_dtype": "float64"} if case.attrs.out_dtype in FORMATS else {}
        got = run_torch(replace(case, attrs=case.attrs.model_copy(update=unrounded)))["Out"]
        assert got.ravel().tolist() == formula_of(case, "Out").reference().tolist(), describe(case)


@pytest.mark.parametrize("op", OPS)
def test_random_cases_vary_every_attribute_and_optional_slot(op):
    cases = random_cases(op)
    for name in OPS[op].attributes.model_fields:
        assert len({str(getattr(case.attrs, name)) for case in cases}) > 1, name
    for slot in OPS[op].inputs:
        is_filled = {any(input_slot(OPS[op], name) == slot for name in case.inputs) for case in cases}
        assert is_filled == {True, not slot.optional}, slot


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize(
    "dtype", ["bfloat16", *(pytest.param(each, marks=pytest.mark.extras) for each in ("float16", "float32"))]
)
def test_numpy_kernels_are_single_on_random_cases(op, dtype):
    cases = random_cases(op, dtype)
    results = [run_case(case, BACKENDS["numpy"], None, Policy(require="single"))[0] for case in cases]
    for case, result in zip(cases, results, strict=True):
        # An output of one element may well be one that cancels, and that is inconclusive by definition.
        is_tiny = min(spec.size for spec in case.outputs.values()) == 1
        assert result.status in ("passed", "inconclusive")[: 1 + is_tiny], f"{describe(case)}: {result}"
