"""Storage, stage and accumulator are separate, for each operand."""

import numpy as np
import pytest

from bf16check import Client, InvalidInput
from bf16check.engine.floats.formats import BFLOAT16, FLOAT16, FLOAT32
from bf16check.engine.intervals.roles import FormatRoles
from bf16check.engine.ops import OPS
from tests.cases import NUMPY, case_of, stored, verdict

X, Y = stored(np.random.default_rng(0).uniform(1, 2, (2, 8, 8)), "float32")


def through(values, dtype):
    return stored(values, dtype).astype(np.float32)


KERNELS = {
    "plain": X @ Y,
    "narrow X": through(X, "bfloat16") @ Y,
    "narrow Y": X @ through(Y, "float16"),
    "narrow sums": np.add.accumulate(stored(X.T[:, :, None] * Y[:, None], "float16"))[-1],
}


@pytest.mark.parametrize(
    ("roles", "grades"),
    [
        (FormatRoles(FLOAT32), ["single", "wrong", "wrong", "wrong"]),
        (FormatRoles(FLOAT32, {"Y": FLOAT16}), ["single", "wrong", "staged", "wrong"]),
        (FormatRoles(FLOAT32, {"X": BFLOAT16, "Y": FLOAT16}), ["single", "staged", "staged", "wrong"]),
        (FormatRoles(FLOAT32, loose_accumulator=FLOAT16), ["single", "loose", "loose", "loose"]),
        (FormatRoles(FLOAT32, accumulator=FLOAT16), ["single", "single", "single", "single"]),
    ],
)
def test_each_role_allows_its_own_rounding(roles, grades, monkeypatch):
    monkeypatch.setattr(type(OPS["matmul"]), "format_roles", lambda *_: roles)
    case = case_of("matmul", {"X": X, "Y": Y})
    assert [verdict(case, output).grade for output in KERNELS.values()] == grades


@pytest.mark.parametrize("op", [name for name in OPS if name.startswith("elementwise")])
@pytest.mark.parametrize("dtypes", [("bfloat16", "float32"), ("float32", "float16"), ("float16", "bfloat16")])
def test_elementwise_ops_take_mixed_dtypes_and_give_float32(op, dtypes):
    inputs = {"X": stored(X, dtypes[0]), "Y": stored(Y[0], dtypes[1])}
    forward, backward = case_of(op, inputs), case_of(op, inputs | {"Out@GRAD": Y})
    assert [spec.dtype for case in (forward, backward) for spec in case.outputs.values()] == ["float32", *dtypes]
    assert [verdict(case, {}, require="single").status for case in (forward, backward)] == ["passed"] * 2
    assert verdict(forward, through(NUMPY.run(forward, "cpu").outputs["Out"] * 1.001, "bfloat16")).status == "failed"


def test_a_mixed_upload_may_give_its_result_in_any_dtype(server):
    inputs = {"X": stored(X), "Y": Y}
    for client in (Client(), Client(server.url)):
        with client:
            for dtype in ("bfloat16", "float32"):
                result = client.verify_op("elementwise_add", inputs, {"Out": stored(through(X, "bfloat16") + Y, dtype)})
                assert (result.status, result.dtype) == ("passed", dtype)
            with pytest.raises(InvalidInput, match="Out must be bfloat16"):
                client.verify_op("elementwise_add", {"X": stored(X), "Y": stored(Y)}, {"Out": X + Y})


def test_a_result_states_its_direction_attributes_and_shapes(server):
    with Client(server.url) as client:
        results = [client.run("softmax.axis_1.grad", backend) for backend in ("numpy", "cudnn")]
    for result in results:
        assert (result.direction, result.attrs) == ("grad", {"axis": 1})
        assert result.shapes == dict.fromkeys(("X", "Out@GRAD", "X@GRAD"), (2, 3, 4, 5))
