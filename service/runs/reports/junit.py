"""A run as JUnit XML: one suite for each backend and device, and one for the run itself."""

import re
from io import BytesIO

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from ...engine.verdict.description import describe
from ...engine.verdict.notes import notes_on
from ..models import Run, RunResult
from .words import asked, versions, where

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit(run: Run) -> bytes:
    with_host = len(run.environment.hosts) > 1
    cases: dict[str, list[TestCase]] = {}
    for result in run.results:
        cases.setdefault(where(result, with_host), []).append(_case(result, with_host))
    report = JUnitXml("bf16check")
    report.add_testsuite(_run_suite(run))
    for name, of_suite in cases.items():
        report.add_testsuite(_suite(run, name, of_suite))
    report.update_statistics()  # type: ignore[no-untyped-call]
    report.write(file := BytesIO())
    # XML has no way to write a control character, which a label or a library's message may hold.
    return _NOT_XML.sub("\ufffd", file.getvalue().decode()).encode()


def _suite(run: Run, name: str, cases: list[TestCase]) -> TestSuite:
    suite = TestSuite(name)
    suite.timestamp = f"{run.started_at or run.created_at:%Y-%m-%dT%H:%M:%S}"
    suite.add_testcases(cases)
    return suite


def _run_suite(run: Run) -> TestSuite:
    """Gives the suite of the run itself, with its labels and machines as properties.

    Its one case keeps the report from being green when a host was lost, nothing ran, or the run is unfinished.
    """
    case = TestCase("run", "bf16check", 0)
    if run.status != "passed":
        outcome = Failure if run.status == "failed" else Error
        case.result = [outcome(run.reason or f"The run is still {run.status}.", run.status)]
    if notes := [*run.warnings, *notes_on(run.results)]:
        case.system_out = "\n".join(notes)
    suite = _suite(run, "bf16check", [])
    properties = {"run": run.id, "request": asked(run), "results": run.extent}
    properties |= {f"label.{name}": value for name, value in run.labels.items()}
    for host in run.environment.hosts:
        properties |= {f"{host.name}.{name}": version for name, version in versions(host).items()}
        properties |= {f"{host.name}.{device.id}": device.name for device in host.devices}
    for name, value in properties.items():
        suite.add_property(name, value)
    suite.add_testcase(case)
    return suite


def _case(result: RunResult, with_host: bool) -> TestCase:
    # CI servers tell cases apart by class and name, and read a dot as a package's end.
    place = [result.host.replace(".", "_") if with_host else None, result.backend, result.device, result.op]
    case = TestCase(result.check, ".".join(filter(None, place)), round(result.seconds, 4))
    notes = notes_on([result])
    if result.status == "skipped":
        case.result = [Skipped(result.reason)]
    elif result.status == "failed" and result.known_failure:
        case.result = [Skipped(f"Known failure: {result.reason}")]
    elif result.status != "passed":
        cause = next((finding.cause for finding in result.findings if finding.fails), result.status)
        problem = (Failure if result.status == "failed" else Error)(result.reason, cause)
        problem.text = describe(result)
        case.result = [problem]
    elif result.known_failure:
        notes.append("It is listed as a known failure, but passed.")
    if notes:
        case.system_out = "\n".join(notes)
    return case
