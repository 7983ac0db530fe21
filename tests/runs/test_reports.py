"""A run as text, Markdown and JUnit XML."""

import html
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from bf16check.engine.verdict.report import Finding, OutputReport
from bf16check.runs.models import Counts, Progress, RunResult
from bf16check.runs.reports.junit import junit
from bf16check.runs.reports.markdown import run_markdown
from bf16check.runs.reports.text import run_text
from bf16check.runs.request import AcceptedRequest
from tests.runs.samples import a_run, gpu_host

MARKUP = st.lists(st.sampled_from([*"<>&|\\`*_[]()!#~-+.:@=\"' \n1a", "www.", "http://", "&amp;", "]]>"])).map("".join)
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def result(status, reason=None, **fields):
    usual = {"check": "relu.basic", "op": "relu", "dtype": "bfloat16", "backend": "cupy", "device": "cuda:0", "seed": 0}
    usual |= {"require": "staged", "index": 0, "host": "a", "known_failure": False, "seconds": 0.5}
    return RunResult(status=status, reason=reason, **usual | fields)


def run_holding(text):
    fields = {"labels": {"name": text}, "reason": text, "warnings": [text], "results": [result("failed", text)]}
    return a_run(gpu_host("a"), status="failed", **fields)


@given(MARKUP)
@example("<script>alert(1)</script>")
@example("]]>|")
@example("a\\|b")
def test_markdown_keeps_text_as_text(text):
    def tags(page):
        return re.findall(r"<(/?\w+)", page)

    page, plain = (MARKDOWN.render(run_markdown(run_holding(each))) for each in (text, "plain"))
    assert tags(page) == tags(plain)
    shown = html.unescape(re.findall(r"<td>(.*)</td>", page)[-1])
    assert shown.replace("\u2060", "") == " ".join(text.split())


@given(MARKUP | st.text())
@example("<script>]]>|\x00\x1b[31m\ufffe")
def test_xml_keeps_text_as_text(text):
    own, checks = JUnitXml.fromstring(junit(run_holding(text)))
    writable = re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "\ufffd", text)
    assert {each.name: each.value for each in own.properties()}["label.name"] == writable
    assert [(each.message or "") for case in checks for each in case.result] == [writable]


def test_junit_tells_each_status():
    statuses = ("passed", "failed", "error", "inconclusive", "skipped")
    results = [*(result(status, "why") for status in statuses), result("failed", "why", known_failure=True)]
    report = JUnitXml.fromstring(junit(a_run(gpu_host("a"), status="failed", results=results)))
    kinds = [[type(each).__name__ for each in case.result] for case in list(report)[1]]
    assert kinds == [[], ["Failure"], ["Error"], ["Error"], ["Skipped"], ["Skipped"]]
    assert (report.tests, report.failures, report.errors, report.skipped) == (7, 2, 2, 2)


@pytest.mark.parametrize("status", ["queued", "running", "error", "cancelled"])
def test_junit_is_not_green_unless_the_run_is(status):
    assert JUnitXml.fromstring(junit(a_run(status=status, results=[result("passed")]))).errors == 1


def test_every_report_of_a_cancelled_run_says_how_far_it_got():
    run = a_run(status="cancelled", counts=Counts(passed=170), progress=Progress(done=170, total=4257))
    run.request = AcceptedRequest(suite="standard", backends=["torch"], dtype="float16", require="single", seed=3)
    asked = "standard on torch, float16, grade single, seed 3"
    assert run_text(run) == "CANCELLED: 170 passed (170 of 4,257 results)."
    assert f"170 passed (170 of 4,257 results).\n\nRequest: {asked}." in run_markdown(run)
    [own] = JUnitXml.fromstring(junit(run))
    assert {asked, "170 of 4,257 results"} <= {each.value for each in own.properties()}


def test_markdown_stays_within_a_job_summary():
    page = run_markdown(a_run(gpu_host("a"), status="failed", results=[result("failed", "why " * 100)] * 5000))
    assert "And 4950 more" in page
    assert len(page) < 2**16


def output(**counts):
    usual = {"name": "Out", "grade": "single", "elements": 100, "outside": 0, "correctly_rounded": 1, "max_ulp": 0}
    return OutputReport(sha256="", ulp_histogram={}, worst=[], **usual | counts)


def test_every_report_counts_the_elements_without_proof_in_passed_results_too():
    results = [
        result("passed", outputs=[output(unjudged=7), output(unjudged=1, unproven=3)]),
        result("passed", check="relu.whole", outputs=[output(unjudged=0)]),
    ]
    run = a_run(gpu_host("a"), results=results)
    own, checks = JUnitXml.fromstring(junit(run))
    for report in (run_text(run), run_markdown(run), next(iter(own)).system_out):
        assert "Not judged: 8 of 300 elements" in report
        assert "Unproven: 3 of 300 elements" in report
    assert "| relu.basic | cupy on cuda:0 | passed | 200 | 8 | 3 |" in run_markdown(run)
    assert "relu.whole" not in run_markdown(run)
    partly, wholly = checks
    assert (re.findall(r"\d+ of \d+", partly.system_out), wholly.system_out) == (["8 of 200", "3 of 200"], None)


@pytest.mark.parametrize(("stored", "shown"), [({"cause": "dropped_term"}, "dropped_term"), ({}, "tail")])
def test_every_report_names_the_cause_or_the_kind_of_an_old_result(stored, shown):
    finding = Finding.model_validate({"kind": "tail", "output": "Out", "message": "Evidence."} | stored)
    run = a_run(gpu_host("a"), status="failed", results=[result("failed", "why", findings=[finding])])
    [case] = list(JUnitXml.fromstring(junit(run)))[1]
    assert case.result[0].type == shown
    assert f"{shown} in Out: Evidence." in run_text(run)
    assert f"{shown}: Evidence." in run_markdown(run)
