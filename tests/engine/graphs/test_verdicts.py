import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16

from bf16check import InvalidInput
from bf16check.engine.floats.formats import BFLOAT16
from bf16check.engine.floats.rounding import round_toward_zero
from bf16check.engine.graphs.formulas import evaluation_of, formula_of
from bf16check.engine.graphs.reading import parse_graph, read_graph
from bf16check.engine.verdict.grading import Grading
from bf16check.engine.verdict.policy import Policy
from tests.engine.graphs.building import graph_of, node, normal, rms_norm_graph, verify

INPUTS = {"x": normal(40, 300), "weight": normal(300, seed=1)}
X, WEIGHT = (each.astype(np.float32) for each in INPUTS.values())


def narrow(values):
    return values.astype(bfloat16).astype(np.float32)


def rms_norm(x=X, mean=lambda squares: squares.mean(1, keepdims=True), epsilon=1e-6, stage=narrow):
    return stage(x / np.sqrt(mean(x * x) + np.float32(epsilon))) * WEIGHT


def judged(out, inputs=INPUTS, **policy):
    return verify(rms_norm_graph(inputs), inputs, out.astype(bfloat16), **policy)


def test_a_kernel_may_make_or_skip_a_nodes_rounding():
    eager, fused = judged(rms_norm()), judged(rms_norm(stage=lambda values: values))
    assert (eager.status, eager.grade, eager.findings) == ("passed", "staged", [])
    assert (fused.status, fused.grade in ("exact", "single")) == ("passed", True)
    assert judged(rms_norm(), require="single").status == "failed"


def sum_in_bfloat16(squares):
    return np.add.accumulate(squares.astype(bfloat16), 1)[:, -1:].astype(np.float32) / 300


def without_tail():
    out = rms_norm()
    out[:, 288:] = 0
    return out


@pytest.mark.parametrize(
    ("out", "cause", "words"),
    [
        (rms_norm(mean=sum_in_bfloat16), "low_precision_accumulation", "the mean at model.py:41 kept in bfloat16"),
        (rms_norm(mean=lambda x: x.sum(1, keepdims=True)), "wrong_variant", "sum in place of the mean at model.py:41"),
        (rms_norm() / WEIGHT, "wrong_variant", "without the mul at model.py:44"),
        (
            narrow(X * narrow(1 / np.sqrt((X * X).mean(1, keepdims=True) + 1e-6))) * WEIGHT,
            "narrow_intermediate",
            "rsqrt",
        ),
        (rms_norm(stage=lambda values: values) * 1.02, "scale_error", "times 1.0"),
        (round_toward_zero(rms_norm(stage=lambda values: values), BFLOAT16), "truncation", "truncates"),
        (without_tail(), "tail", "last 12 of 300"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_fault_fails_with_its_cause(out, cause, words):
    result = judged(out)
    assert (result.status, result.findings[0].cause) == ("failed", cause)
    assert words in result.findings[0].message


def test_a_wrong_constant_is_named():
    small = (X / 256).astype(bfloat16)
    result = judged(rms_norm(small.astype(np.float32), epsilon=1e-5), INPUTS | {"x": small})
    assert "with 1e-05 for 1e-06, the constant at model.py:42" in result.findings[0].message


def test_the_witness_changes_no_grade_and_no_worst_element():
    inputs = INPUTS | {"x": normal(500, 300)}
    out = rms_norm(inputs["x"].astype(np.float32)).astype(bfloat16)
    steps = read_graph(parse_graph(rms_norm_graph(inputs))).outputs["out"]
    for factor in (1, 1.02):
        out[-1, -1] *= bfloat16(factor)
        formula = formula_of(evaluation_of("out", steps), inputs, out)
        quick, plain = (Grading(each, out, Policy()) for each in (formula, replace(formula, witness=None)))
        assert (quick.grade, quick.outside, quick.worst) == (plain.grade, plain.outside, plain.worst)
        assert quick.outside == (factor != 1)


def test_an_error_that_only_wide_intervals_hold_is_inconclusive():
    inputs = {"x": normal(16, 256), "first": normal(256, 256, seed=1), "second": normal(256, 16, seed=2)}
    graph = graph_of(inputs, node("hidden", "matmul", "x", "first"), node("y", "matmul", "hidden", "second"))
    x, first, second = (each.astype(np.float32) for each in inputs.values())
    out = narrow(x @ first) @ second
    assert verify(graph, inputs, out.astype(bfloat16)).status == "passed"
    noise = np.random.default_rng(0).uniform(-0.015, 0.015, out.shape) * np.abs(x @ first).mean() * 32
    result = verify(graph, inputs, (out + noise * 0.9).astype(bfloat16))
    assert result.status == "inconclusive", result.reason
    assert "times that of the reference in its own dtypes" in result.reason


@pytest.mark.parametrize(
    ("answer", "status"), [(0, "failed"), (1, "passed"), (2, "failed"), (3, "passed"), (9, "failed")]
)
def test_any_index_is_right_that_a_rounding_could_make_the_largest(answer, status):
    inputs = {"x": np.float32([[1, 3.001, 2, 3]])}
    largest = node("index", "argsort", "narrow", axis=1, count=1, descending=True, dtype="int64")
    graph = graph_of(inputs, node("narrow", "cast", "x"), largest)
    assert verify(graph, inputs, np.int64([[answer]])).status == status


@pytest.mark.parametrize(
    ("out", "status"), [([2, 7], "passed"), ([3, 7], "passed"), ([4, 7], "failed"), ([2, 6], "failed")]
)
def test_a_rounding_to_integers_may_go_either_way_only_near_a_step(out, status):
    inputs = {"x": np.float32([2.999, 7.5])}
    graph = graph_of(inputs, node("narrow", "cast", "x"), node("whole", "cast", "narrow", dtype="int8"))
    assert verify(graph, inputs, np.int8(out)).status == status


def test_an_index_out_of_range_and_an_integer_overflow_are_refused():
    inputs = {"x": np.float32([1, 2]), "ids": np.int8([100])}
    with pytest.raises(InvalidInput, match=r"Node 'picked'.*outside its axis"):
        verify(graph_of(inputs, node("picked", "gather", "x", "ids", axis=0, dtype="float32")), inputs, np.float32([1]))
    with pytest.raises(InvalidInput, match=r"Node 'twice'.*overflow"):
        verify(graph_of(inputs, node("twice", "add", "ids", "ids", dtype="int8")), inputs, np.int8([-56]))


def test_memory_does_not_grow_with_the_graphs_length():
    def peak(length):
        inputs = {"n0": np.ones((1, 2**14), np.float32)}
        nodes = [node(f"n{k + 1}", "softmax", f"n{k}", axis=1, dtype="float32") for k in range(length)]
        tracemalloc.start()
        result = verify(graph_of(inputs, *nodes), inputs, np.full((1, 2**14), 2.0**-14, np.float32))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert result.status == "passed"
        return size

    assert peak(60) < 1.5 * peak(3)
