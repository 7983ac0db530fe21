"""An output that has plainly failed is only counted, and gets the report that ranking each element would give."""

import numpy as np
import pytest

from bf16check.engine.cases.catalog import find_check
from bf16check.engine.cases.reference import formula_of
from bf16check.engine.verdict import grading
from bf16check.engine.verdict.policy import Policy
from tests.cases import case_of, kinds, reference_of, stored, verdict

FAULTS = {
    "scaled": lambda values: values * 1.04,
    "half unwritten": lambda values: np.where(np.arange(values.size) % 2, values, 0),
    "shifted": lambda values: np.roll(values, 1),
}
CHECKS = [
    "softmax.rounding",
    "layer_norm.no_weights.float16.grad",
    "conv2d.residual.float32",
    "elementwise_mul.subnormals",
    "matmul.non_finite",
    "sigmoid.every_pattern",
]


def figures(graded):
    worst = [element.model_dump_json() for element in graded.worst]
    return graded.grade, graded.is_outside.tolist(), graded.outside, graded.may_be_far.tolist(), worst


@pytest.mark.parametrize("require", ["single", "staged"])
@pytest.mark.parametrize("name", CHECKS)
def test_counting_finds_the_elements_and_the_grade_that_ranking_finds(name, require, monkeypatch):
    case = find_check(name).case()
    slot, spec = next(iter(case.outputs.items()))
    formula, policy, counted = formula_of(case, slot), Policy(require=require), 0
    for label, fault in FAULTS.items():
        output = stored(fault(formula.reference()), spec.dtype)
        monkeypatch.setattr(grading, "PLAIN_FAILURE", output.size + 1)
        ranked = grading.Grading(formula, output, policy)
        monkeypatch.setattr(grading, "PLAIN_FAILURE", 8)
        quick = grading.Grading(formula, output, policy)
        assert figures(quick) == figures(ranked), label
        counted += bool(quick._farthest_counted)
    assert counted


def test_many_flushed_subnormals_look_like_a_plain_failure_and_pass():
    case = case_of("scale", {"X": np.linspace(1e-39, 9e-39, 3 * grading.PLAIN_FAILURE).tolist()})
    result = verdict(case, np.zeros(case.outputs["Out"].shape))
    assert (result.status, kinds(result)) == ("passed", ["flush_to_zero"])


def test_a_plain_failure_keeps_its_finding():
    x = stored(np.random.default_rng(0).normal(size=(24, 4099)))
    without_tail = case_of("rms_norm", {"X": np.where(np.arange(4099) < 4096, x, 0 * x)})
    x[:, 4096:] = 30
    result = verdict(case_of("rms_norm", {"X": x}), reference_of(without_tail))
    assert result.outputs[0].outside > grading.PLAIN_FAILURE
    assert kinds(result) == ["tail"]
    assert "The last 3 of X's 4099 terms" in result.findings[0].message
