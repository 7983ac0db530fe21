import numpy as np
import pytest

from bf16check.engine.verdict.description import describe
from bf16check.engine.verdict.known_faults import entries, known_faults_in
from bf16check.engine.verdict.result import Result
from bf16check.runs.jobs.tasks import CheckTask, TaskContext
from bf16check.runs.models import RunResult
from bf16check.runs.plan import Target
from bf16check.runs.request import RunRequest
from tests.cases import case_of, verdict

NAN, INF = np.nan, np.inf


def judged(op, x, out, dtype="bfloat16"):
    return verdict(case_of(op, {"X": x}, dtype), out)


@pytest.mark.parametrize(
    ("op", "dtype", "x", "out", "is_edge_only"),
    [
        ("relu", "bfloat16", [NAN, 1], [0, 1], True),
        ("relu", "bfloat16", [NAN, 1], [0, 2], False),
        ("relu", "bfloat16", [INF, 1], [INF, 2], False),
        ("relu", "bfloat16", [2, 1], [NAN, 1], False),
        ("tanh", "bfloat16", [2.0**100, 0], [NAN, 0], True),
        ("exp", "bfloat16", [-80, 0], [0, 1], True),
        ("exp", "bfloat16", [1e-30, 0], [0, 1], False),
        ("sqrt", "float16", [2.0**-20, 1], [0, 1], True),
        ("softmax", "bfloat16", [[-INF, 0], [0, 0]], [[NAN, NAN], [0.5, 0.5]], True),
        ("softmax", "bfloat16", [[-INF, 0], [0, 0]], [[0, 1], [1, 0]], False),
        # Ordinary float16 data holds subnormals too.
        ("softmax", "float16", [[2.0**-20, 0]], [[0.25, 0.75]], False),
    ],
)
def test_a_failure_is_at_the_edges_only_if_every_wrong_element_is(op, dtype, x, out, is_edge_only):
    result = judged(op, x, out, dtype)
    assert (result.status, result.edge_only) == ("failed", is_edge_only)
    assert ("It fails only at infinity" in describe(result)) == is_edge_only


def as_onednn(result, **changes):
    return result.model_copy(update={"check": "relu.every_pattern", "backend": "onednn", "device": "cpu"} | changes)


@pytest.fixture
def lost_nan():
    return as_onednn(judged("relu", [NAN, 1], [0, 1], "float32"), check="relu.every_pattern.float32")


def test_a_match_needs_the_library_the_check_and_the_cause(lost_nan):
    assert [fault.id for fault in known_faults_in(lost_nan)] == ["onednn-1"]
    for other in ({"backend": "numpy"}, {"device": "cuda:0"}, {"check": "relu.basic.float32"}, {"dtype": "float16"}):
        assert known_faults_in(lost_nan.model_copy(update=other)) == []
    x = np.linspace(1, 9, 200, dtype=np.float32)
    scaled = as_onednn(judged("relu", x, 2 * x, "float32"), check=lost_nan.check)
    assert (scaled.findings[0].cause, known_faults_in(scaled)) == ("scale_error", [])


def raised(reason):
    labels = {"check": "group_norm.bias_only.grad", "backend": "torch", "device": "cpu"}
    return Result.of("group_norm", "bfloat16", RunRequest(), "error", reason, **labels)


def recorded(result, **request):
    target = Target.model_construct(host="here", backend=result.backend, device="cpu", repeat=1)
    task = CheckTask(TaskContext(RunRequest(**request), target, in_fleet=False), 0, result.check)
    result = RunResult.model_validate_json(task.record(result, 0).json)
    return result.status, result.known_failure


def test_a_run_allows_them_only_when_it_is_asked_to(lost_nan):
    ordinary = as_onednn(judged("relu", [2, 1], [3, 1]), backend="numpy")
    for allowance in ("allow_known_faults", "allow_edge_failures"):
        assert recorded(lost_nan, **{allowance: True}) == ("failed", True)
        assert recorded(ordinary, **{allowance: True}) == ("failed", False)
        assert recorded(raised("It crashed."), **{allowance: True}) == ("error", False)
    assert recorded(lost_nan) == ("failed", False)
    known = raised("RuntimeError: tensor does not have a device")
    assert (recorded(known), recorded(known, allow_known_faults=True)) == (("error", False), ("failed", True))


def test_each_fault_has_its_own_id_and_can_match():
    assert len({entry.id for entry in entries()}) == len(entries())
    assert all(entry.causes if entry.outcome in ("wrong", "loose") else entry.message for entry in entries())
