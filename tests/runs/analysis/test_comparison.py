import pytest

from bf16check.runs.analysis.comparison import compare
from bf16check.runs.models import Posted, Progress
from bf16check.runs.reports.markdown import comparison_markdown
from bf16check.runs.reports.text import comparison_text
from tests.runs.samples import a_run, gpu_host, outcome

LISTS = ("new_failures", "fixed", "grade_changes", "bits_changed", "lost_coverage", "new_without_verdict")


@pytest.mark.parametrize(
    ("before", "after", "listed", "status"),
    [
        ({}, {}, [], "passed"),
        ({}, {"bits": "y"}, ["bits_changed"], "passed"),
        ({}, {"is_steady": False}, ["bits_changed"], "passed"),
        ({}, {"bits": "y", "inputs": "another seed's"}, [], "passed"),
        ({"is_steady": False}, {"bits": "y"}, [], "passed"),
        ({}, {"grade": "staged", "bits": "y"}, ["grade_changes", "bits_changed"], "passed"),
        ({}, {"status": "failed"}, ["new_failures", "grade_changes"], "failed"),
        ({}, {"status": "failed", "known_failure": True}, ["new_failures", "grade_changes"], "passed"),
        (None, {"status": "failed"}, ["new_failures"], "failed"),
        ({"status": "skipped"}, {"status": "failed"}, ["new_failures"], "failed"),
        ({"status": "failed"}, {"status": "failed"}, [], "passed"),
        ({"status": "failed"}, {}, ["fixed", "grade_changes"], "passed"),
        ({"status": "error"}, {}, ["fixed"], "passed"),
        ({"status": "skipped"}, {}, [], "passed"),
        ({"status": "failed"}, {"status": "skipped"}, ["lost_coverage"], "error"),
        ({}, {"status": "error"}, ["lost_coverage"], "error"),
        ({}, None, ["lost_coverage"], "error"),
        ({"status": "skipped"}, None, [], "passed"),
        (None, {"status": "error"}, ["new_without_verdict"], "error"),
    ],
)
def test_each_kind_of_change(before, after, listed, status):
    steady = [outcome("gelu.basic")]
    then, now = (steady + ([] if each is None else [outcome("relu.basic", **each)]) for each in (before, after))
    found = compare(a_run(gpu_host("a")), now, a_run(gpu_host("a")), then)
    assert ([name for name in LISTS if getattr(found, name)], found.status) == (listed, status)


@pytest.mark.parametrize("status", ["running", "error", "cancelled"])
def test_a_run_without_a_verdict_never_passes(status):
    results = [outcome("relu.basic")]
    assert compare(a_run(status=status), results, a_run(), results).status == "error"


def test_neither_an_empty_baseline_nor_an_old_failure_hides_what_is_missing():
    old = [outcome("relu.basic", "failed")]
    assert compare(a_run(), [outcome("relu.basic")], a_run(status="error"), []).status == "error"
    runs = [a_run(status="failed", progress=Progress(done=1, total=total)) for total in (1, 900)]
    assert [compare(run, old, runs[0], old).status for run in runs] == ["passed", "error"]


@pytest.mark.parametrize(
    ("baseline", "extent"),
    [
        (a_run(status="cancelled", progress=Progress(done=25, total=4257)), "cancelled, 25 of 4,257 results"),
        (a_run(status="running", progress=Progress(done=1, total=3)), "running, 1 of 3 results"),
        (a_run(status="failed", posted=Posted(source="a", is_complete=False, sha256="")), "and others missing"),
    ],
)
@pytest.mark.parametrize("status", ["passed", "failed"])
def test_what_an_incomplete_baseline_lacks_is_neither_a_new_failure_nor_green(baseline, extent, status):
    shared = [outcome("gelu.basic")]
    found = compare(a_run(), [*shared, outcome("relu.basic", status)], baseline, shared)
    assert (found.status, found.new_failures) == ("error", [])
    assert [each.check for each in found.not_compared] == ["relu.basic"]
    for report in (*found.warnings, comparison_text(found), comparison_markdown(found)):
        assert extent in report
    assert compare(a_run(), shared, baseline, shared).status == "passed"
    assert compare(a_run(), [outcome("gelu.basic", "failed")], baseline, shared).status == "failed"


def test_the_reports_count_known_failures_apart_and_say_what_each_run_was_asked():
    now = [outcome("a", "failed", known_failure=True), outcome("b", "failed")]
    found = compare(a_run(seed=7), now, a_run(), [outcome("a")])
    assert [each.check for each in found.new_failures] == ["b", "a"]
    assert found.warnings == ["Results that are not in the baseline: 1."]
    text, markdown = comparison_text(found), comparison_markdown(found)
    assert {"New failures: 1", "New known failures: 1"} <= set(text.splitlines())
    assert {"### New failures (1)", "### New known failures (1)"} <= set(markdown.splitlines())
    assert all("on cupy, all dtypes, grade staged, seed 7" in report for report in (text, markdown))


def test_single_hosts_match_under_any_name_and_the_environment_says_what_changed():
    baseline, run = a_run(gpu_host("old")), a_run(gpu_host("new", driver="590.44.01", uuid="GPU-old-0"), seed=1)
    found = compare(run, [outcome("relu.basic", host="new")], baseline, [outcome("relu.basic", host="old")])
    assert found.status == "passed"
    assert {each.name: (each.before, each.after) for each in found.environment_changes} == {
        "request.seed": ("0", "1"),
        "cuda.driver_release": ("580.65.06", "590.44.01"),
        "host": ("old", "new"),
    }


def test_a_host_that_has_left_is_lost_coverage():
    then = [outcome("relu.basic", host=host) for host in "ab"]
    found = compare(a_run(gpu_host("b")), then[1:], a_run(gpu_host("a"), gpu_host("b")), then)
    assert [each.host for each in found.lost_coverage] == ["a"]
