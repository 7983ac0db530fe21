"""The plugin with `--bf16check-url`."""

import socket
import subprocess

import numpy as np
import pytest

from bf16check.client import remote
from tests.servers import clean_environment

MIXED = """
check(relu)

@pytest.fixture
def checked():
    check(relu)

@pytest.mark.parametrize("text", [1, 2], ids=["a,b::c@d", "x" * 2000])
def test_named(checked, text):
    check(relu)

def test_caught():
    with pytest.raises(AssertionError):
        check(np.abs)

@pytest.mark.xfail
def test_marked():
    check(relu)
    check(np.abs)

@pytest.mark.xfail
def test_mended():
    check(relu)

@pytest.mark.skip
def test_skipped():
    check(relu)
"""


def assert_is_the_mixed_run(run):
    results = [(each["check"].removeprefix("test_k.py::"), each["known_failure"]) for each in run["results"]]
    *others, (long_name, _), (again, _) = results
    assert others == [
        ("outside a test / relu.basic", False),
        ("test_caught / relu.basic", True),
        ("test_marked / relu.basic", False),
        ("test_marked / relu.basic #2", True),
        ("test_mended / relu.basic", True),
        ("test_named[a,b::c@d] / relu.basic", False),
        ("test_named[a,b::c@d] / relu.basic #2", False),
    ]
    assert (long_name.startswith("test_named[xxx"), len(long_name) < 1000, again) == (True, True, f"{long_name} #2")
    assert (run["status"], run["counts"]["known_failures"], run["counts"]["unexpected_passes"]) == ("passed", 2, 1)
    assert (run["request"]["seed"], {each["seed"] for each in run["results"]}) == (9, {9})
    assert run["environment"]["hosts"][0]["libraries"]["numpy"] == np.__version__


def test_a_session_becomes_a_run(suite, server, stored, pytester):
    labels = ["--bf16check-label", "branch=a b", "--bf16check-label", "nightly"]
    session = suite(MIXED)("--bf16check-url", server.url, "--bf16check-seed=9", *labels)
    run = stored(session)
    assert_is_the_mixed_run(run)
    assert (session.ret, run["posted"]["source"], run["labels"]) == (0, "pytest", {"branch": "a b", "nightly": ""})
    session.stdout.fnmatch_lines(["Stored as a run with the status passed: *", "Warning: Skipped *::test_skipped."])
    assert list(pytester.path.glob("*.json")) == []


@pytest.mark.extras  # It starts three Python processes, and then three more.
def test_under_xdist_it_is_the_same_run_and_a_crash_is_told(suite, server, stored, pytester):
    options = ["-p", "xdist.plugin", "--bf16check-url", server.url, "--bf16check-seed=9"]
    suite(f"{MIXED}\npytestmark = pytest.mark.xdist_group('gpu')")
    session = pytester.runpytest_subprocess(*options, "-n2", "--dist=loadgroup")
    assert_is_the_mixed_run(stored(session))
    session.stdout.fnmatch_lines(["Checks: 7 passed, 2 failed as known, 1 passed unexpectedly."])

    suite("import os\ndef test_a(): check(relu)\ndef test_crash(): os._exit(1)")
    run = stored(pytester.runpytest_subprocess(*options, "-n1"))
    assert (run["status"], run["counts"]["passed"], "test_k.py::test_crash" in run["reason"]) == ("error", 1, True)


@pytest.mark.parametrize(
    ("source", "options", "status", "reason"),
    [
        ("def test_a(): check(np.abs)", [], "failed", "Failed: test_k.py::test_a / relu.basic."),
        ("def test_a(): check(np.abs, raises=False)", [], "failed", "Failed: test_k.py::test_a / relu.basic."),
        ("def test_a(): pass", [], "error", "No check executed. No result was posted."),
        ("def test_a(): check(relu); 1 / 0", [], "error", "Failed in pytest, and not by a check: test_k.py::test_a."),
        ("1 / 0", [], "error", "Failed in pytest, and not by a check: test_k.py. pytest stopped before it"),
        ("def test_a(): check(np.abs)\ndef test_b(): pass", ["-x"], "failed", "pytest stopped before it"),
        ("def test_a(): check(np.abs, raises=False); pytest.exit('', 2)", [], "failed", "pytest stopped before it"),
        ("def test_a(): check(relu); pytest.exit('', 0)", [], "error", "pytest stopped before it"),
    ],
)
def test_a_session_that_went_wrong_is_never_green(suite, server, stored, source, options, status, reason):
    run = stored(suite(source)("--bf16check-url", server.url, *options))
    assert (run["status"], reason in run["reason"]) == (status, True), run["reason"]
    assert ("not by a check" in run["reason"]) == ("not by a check" in reason)


def test_collecting_sends_nothing(suite, server):
    session = suite("def test_a(): check(relu)")("--bf16check-url", server.url, "--collect-only", "-q")
    assert (session.ret, "Stored" in session.stdout.str()) == (0, False)


def test_a_failed_upload_fails_the_session_and_leaves_a_line_that_sends_it(suite, server, pytester, monkeypatch):
    monkeypatch.setattr(remote, "_FIRST_CONTACT_SECONDS", 0)
    with socket.socket() as refusing:  # Bound, and not listening.
        refusing.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{refusing.getsockname()[1]}"
        session = suite("def test_a(): check(relu)")("--bf16check-url", f"http://me:secret@{address}", "--no-summary")
    session.assert_outcomes(passed=1)
    assert (session.ret, "secret" in session.stderr.str()) == (pytest.ExitCode.INTERNAL_ERROR, False)
    [saved] = pytester.path.glob("bf16check-run-*.json")
    session.stderr.fnmatch_lines(["bf16check: THE RESULTS WERE NOT STORED. Cannot talk to *", f"*saved in {saved}.*"])

    line = session.errlines[-1].replace(f"http://{address}", server.url)
    environment = clean_environment() | {"no_proxy": "*"}
    sent = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True, check=True).stdout
    assert ('"status":"passed"' in sent, '"counts":{"passed":1,' in sent) == (True, True)
