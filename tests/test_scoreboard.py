"""The judge against the zoo of `benchmarks/scoreboard`, and the scoring itself."""

from functools import cache
from typing import get_args

import numpy as np
import pytest
from ml_dtypes import bfloat16

from benchmarks import transformer
from benchmarks.narrow import kernels as narrow
from benchmarks.scoreboard.__main__ import main
from benchmarks.scoreboard.correct import CORRECT
from benchmarks.scoreboard.faulty import FAULTY
from benchmarks.scoreboard.kernels import execute
from benchmarks.scoreboard.scores import has_right_cause, kinds_named, score
from benchmarks.scoreboard.tolerances import exceeded
from benchmarks.scoreboard.trials import ZOO, Trial, run_trials
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.ops import OPS
from bf16check.engine.tensors.digests import digest_all
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.report import FindingKind
from tests.checks import written_checks
from tests.released_ops import RELEASED_OPS

ONE_OF_EACH_KIND = {
    "truncation": "elementwise_mul.truncates",
    "ties_away": "elementwise_add.ties_away",
    "double_rounding": "cast.float64_through_float32",
    "float16_intermediate": "elementwise_mul.through_float16",
    "reduced_precision_inputs": "conv2d_transpose.tf32.float32",
    "low_precision_accumulation": "reduce_sum.narrow_accumulator",
    "flush_to_zero": "elementwise_sub.flushes.float16",
    "overflow": "softmax.unshifted",
    "saturation": "elementwise_add.saturates.float16",
    "nan_lost": "relu.drops_nan",
    "tail": "sgd.vector_body_skipped",
    "unwritten": "exp.every_other_element",
    "scale_error": "sqrt.no_half.grad",
    "wrong_variant": "scale.bias_always_after",
    "layout": "pool2d.channels_last_output",
    "sign_of_zero": "concat.loses_negative_zero",
    "cancellation": "layer_norm.one_pass_variance",
    "tie_shares": "reduce_max.nothing_for_ties.grad",
    "padding_lanes": "softmax.padding_in_denominator",
    "out_of_bounds_write": "elementwise_mul.stores_past_end",
}


def each_of(kernels):
    return pytest.mark.parametrize("kernel", kernels, ids=lambda kernel: kernel.name)


@cache
def checks_of(op, suite):
    """Small ones first: most faults show on one."""
    return sorted(written_checks(op, suite), key=lambda check: sum(x.size for x in check.signature.inputs.values()))


@cache
def case_named(name):
    return find_check(name).case()


_JUDGED = {}
"""Kernels agree to the bit wherever their faults do not show, and then one verdict serves them all."""


def verdicts(kernel, suite):
    for check in checks_of(kernel.op, suite):
        if check.dtype in kernel.dtypes and check.direction in kernel.directions:
            case = case_named(check.name)
            outputs, overrun = execute(kernel.run, case), kernel.overrun(case)
            key = check.name, repr(kernel.policy), overrun, digest_all(outputs)
            if key not in _JUDGED:
                _JUDGED[key] = judge(case, outputs, kernel.policy, overrun, check=check.name)
            yield _JUDGED[key]


def trial(*kinds, status="failed"):
    return Trial("some.check", False, status, "a reason", tuple((kind, "evidence") for kind in kinds), frozenset())


@pytest.mark.parametrize(
    ("kernels", "least", "fused"),
    [(FAULTY, 170, (*transformer.FAULTS, *narrow.FAULTS)), (CORRECT, 80, (*transformer.STYLES, *narrow.STYLES))],
    ids=["faulty", "correct"],
)
def test_the_zoo_is_large_distinct_and_covers_every_released_op(kernels, least, fused):
    assert len({each.name for each in kernels}) == len(kernels) >= least
    assert len({(each.op, each.dtypes, each.directions, each.run, each.store_width) for each in kernels}) == len(
        kernels
    )
    assert RELEASED_OPS <= {each.op for each in (*kernels, *fused)} <= set(OPS)


def test_every_kind_that_shows_in_one_run_has_a_fault():
    kinds = set(get_args(FindingKind)) - {"nondeterministic"} | {"cancellation", "tie_shares", "padding_lanes"}
    assert {cause for each in FAULTY for cause in each.causes} == kinds == set(ONE_OF_EACH_KIND)


@each_of(list(FAULTY)[::4])
def test_a_faulty_kernel_is_caught(kernel):
    """A sample. The whole scoreboard is below, among the slow tests."""
    assert any(result.status == "failed" for result in verdicts(kernel, "standard")), kernel.description


@pytest.mark.parametrize(("kind", "name"), ONE_OF_EACH_KIND.items())
def test_the_cause_is_named(kind, name):
    assert ZOO["faulty"][name].causes == (kind,)
    trials = run_trials("faulty", [ZOO["faulty"][name]])[name]
    assert has_right_cause([kind], trials), kinds_named(trials)


@each_of(CORRECT)
def test_a_correct_kernel_passes_its_smoke_checks(kernel):
    results = list(verdicts(kernel, "smoke"))
    assert results
    assert [(result.check, result.reason) for result in results if result.status != "passed"] == []


def test_a_cause_is_right_only_when_it_leads_alone():
    assert has_right_cause(["tail"], [trial("tail"), trial("tail", "layout")])
    assert not has_right_cause(["tail"], [trial("tail"), trial("layout")])
    assert not has_right_cause(["tail"], [trial()])


def test_one_stray_finding_is_a_wrong_cause():
    found = score("faulty", {"relu.drops_nan": [trial("nan_lost"), trial("nan_lost"), trial("tail")]})
    assert [(row.by_judge, row.is_met) for row in found.rows[2:]] == [(1, True), (1, False), (0, True)]
    assert "tail on some.check" in found.remarks[0]


def test_an_inconclusive_check_counts_against_a_correct_kernel():
    found = score("correct", {"relu.plain": [trial(status="passed"), trial(status="inconclusive")]})
    assert not found.rows[0].is_met


@pytest.mark.parametrize(
    ("got", "due", "failed"),
    [
        (np.nan, np.nan, set()),
        (1, 1 + 2**-7, set()),
        (0, 1 / 128, {"assert_close"}),
        (130, 128, {"atol=rtol=0.01"}),
        (np.inf, 1, {"atol=rtol=0.01", "assert_close"}),
    ],
)
def test_the_tolerances(got, due, failed):
    assert exceeded({"Out": np.array([got], bfloat16)}, {"Out": np.array([due], bfloat16)}) == failed


def test_a_selection_of_nothing_is_an_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--select", "no_such_op.*"])
    assert "no kernel matches" in capsys.readouterr().err


@pytest.mark.extras
@pytest.mark.parametrize(
    "arguments",
    [
        "--only faulty",
        "--only correct --seeds 1 --quick",
        "--only uploads",
        "--only faulty_uploads --select matmul.narrow* --select matmul.drops*",
    ],
)
def test_the_scoreboard_meets_its_targets(arguments):
    assert main(arguments.split()) == 0
