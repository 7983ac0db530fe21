"""The verdict on posted results, and what is refused."""

import json
import re

import pytest

from bf16check import InvalidInput
from bf16check.client.runs import compare_results
from bf16check.runs.posting import read_posted_run
from bf16check.runs.reports.text import run_text
from tests.runs.posted import result

OUTPUT = {"name": "Out", "grade": "single", "elements": 2, "outside": 0, "unjudged": 0, "correctly_rounded": 1}
OUTPUT |= {"max_ulp": 0.5, "sha256": "0", "ulp_histogram": {}, "worst": []}
FINDING = {"kind": "tail", "output": "Out", "message": "The last block."}


@pytest.fixture
def read(tmp_path):
    def read(*results, **fields):
        (body := tmp_path / "body").write_text(json.dumps({"results": results, **fields}))
        run, records = read_posted_run(body, most_results=200)
        return run.with_results(record.json for record in records)

    return read


@pytest.mark.parametrize(
    ("statuses", "problems", "verdict"),
    [
        (["passed", "skipped"], [], "PASSED: 1 passed, 1 skipped."),
        ([], [], "ERROR: no results. No check executed. No result was posted."),
        (["skipped"], [], "ERROR: 1 skipped. No check executed. Each posted result is a skip."),
        (["passed", "inconclusive"], [], "ERROR: 1 passed, 1 inconclusive. Ended in an error or inconclusive: 1."),
        (["error"], [], "ERROR: 1 in error. Ended in an error or inconclusive: 0."),
        (["passed"], ["It crashed."], "ERROR: 1 passed. It crashed."),
        (["passed", "failed"], ["It crashed."], "FAILED: 1 passed, 1 failed. Failed: 1. It crashed."),
    ],
)
def test_the_verdict(read, statuses, problems, verdict):
    run = read(*(result(str(index), status) for index, status in enumerate(statuses)), problems=problems)
    assert (run_text(run).splitlines()[-1], run.is_finished) == (verdict, True)


def test_known_failures_are_named_by_a_flag_or_a_glob(read):
    run = read(
        result("a.py::one / graph", "failed"),
        result("b.py::two", "failed", backend="triton"),
        result("b.py::two", backend="cuda"),
        result("flagged", "failed", known_failure=True),
        result("mended"),
        known_failures=["a.py::*", "triton:b.py*", "mend*", "cud*"],
    )
    assert [each.known_failure for each in run.results] == [True, True, False, True, True]
    assert (run.status, run.counts.known_failures, run.counts.unexpected_passes) == ("passed", 3, 1)
    assert run.warnings == [
        "'cud*' in `known_failures` matches no check.",
        "Listed in `known_failures`, but passed: mended.",
    ]


def test_an_old_failure_does_not_hide_a_problem_from_a_comparison(read):
    baseline = read(result("a", "failed"))
    comparison = compare_results(read(result("a", "failed"), problems=["A new test crashed."]), baseline)
    assert (comparison.status, comparison.reason) == ("error", "The run lacks some of its results.")
    assert compare_results(baseline, baseline).status == "passed"


def test_the_request_selects_nothing_and_tensors_are_not_kept(read):
    run = read(result("a", require="single", tensors={"Out": {}}), result("b", require="loose", backend="mine"))
    request = run.request
    assert (request.suite, request.select, request.require) == (None, [], "loose")
    assert (request.backends, run.results[0].tensors) == (["external", "mine"], None)


def nested(depth):
    return [nested(depth - 1)] if depth else 0


REFUSED = {
    "Field 'results.0.status': Input should be 'passed'": [result("a", "ok")],
    "Field 'results.0': Input should be a valid dictionary": ["passed"],
    "2 results on one backend and device are named 'graph'": [result(None), result("graph")],
    "worse than the required `staged`": [result("a", grade="loose")],
    "worse than the required `single`": [result("a", require="single", outputs=[OUTPUT | {"grade": "staged"}])],
    "has elements `outside`": [result("a", outputs=[OUTPUT | {"outside": 1}])],
    "a finding that `fails`": [result("a", findings=[FINDING])],
    "`cause` is empty": [result("a", "failed", findings=[FINDING | {"cause": ""}])],
    "a negative count": [result("a", outputs=[OUTPUT | {"unjudged": -1}])],
    "not from 0 to 1": [result("a", outputs=[OUTPUT | {"correctly_rounded": "NaN"}])],
    "cannot be printed": [result("\x1b[2J")],
    "at most 1000 characters": [result("a" * 1001)],
    "'results.0.backend'": [result("a", backend="a:b")],
    "no device id": [result("a", device="the big one")],
    "'results.0.seconds'": [result("a", seconds="NaN")],
    "not valid Unicode": [result("a", attrs={"name": "\ud800"})],
    "nested too deeply": [result("a", attrs={"name": nested(198)})],
    "more than 1048576 bytes": [result("a", reason="é" * 2**19)],
    "101 backends": [result("a", backend=f"b{number}") for number in range(101)],
    "201 results, more than BF16CHECK_MAX_RUN_RESULTS (200)": [{}] * 201,
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_results_are_refused(read, words):
    with pytest.raises(InvalidInput, match=re.escape(words)):
        read(*REFUSED[words])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"problem": ["It crashed."]}, "Did you mean 'problems'?"),
        ({"problems": [""]}, "'problems.0'"),
        ({"warnings": ["a"] * 21}, "at most 20"),
        ({"host": {"nmae": "a"}}, "Unknown field 'host.nmae'"),
        ({"host": {"cuda": {"reason": "\ud800"}}}, "nicode"),
        ({"source": "\ud800"}, "nicode"),
    ],
)
def test_bad_fields_are_refused(read, fields, words):
    with pytest.raises(InvalidInput, match=re.escape(words)):
        read(**fields)


def test_the_run_states_the_most_lenient_accumulator_of_its_results(read):
    assert read(result("a")).request.accumulator == "float32"
    assert read(result("a", accumulator="short"), result("b", accumulator="promoted")).request.accumulator == "short"
