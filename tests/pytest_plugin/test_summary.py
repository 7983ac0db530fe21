"""The plugin without a server: what it prints, its seed, and what it costs when unused."""

import json
import os
import sys
import tomllib

import pytest

from bf16check.client.recording import default_seed
from bf16check.pytest_plugin.summary import summary
from tests.installs import ROOT


def section(session):
    lines = session.outlines
    [start] = [number for number, line in enumerate(lines) if line.strip("= ") == "bf16check"]
    return lines[start + 1 : next(n for n in range(start + 1, len(lines)) if lines[n].startswith("="))]


def test_it_shows_grades_and_all_that_did_not_pass(suite):
    session = suite("""
def test_right():
    check(relu)
    check(relu, seed=3)

def test_wrong():
    check(np.abs, seed=5)

def test_skips():
    check(unsupported, raises=False)

def test_crash():
    check(lambda x: 1 / 0)

def test_unproven():
    from bf16check.client.recording import record
    record([Client().verify_op("relu", {"X": np.float32([])}, {"Out": np.float32([])})])
""")()
    session.assert_outcomes(passed=3, failed=2)
    pytest.LineMatcher(section(session)).fnmatch_lines(
        [
            "Checks: 2 passed, 1 failed, 1 inconclusive, 1 in error, 1 skipped.",
            "Grades: 3 exact, 1 wrong.",
            "failed: test_k.py::test_wrong / relu.basic (grade wrong, seed 5*). Out: * elements lie outside *",
            "error: test_k.py::test_crash / relu.basic. The function raised ZeroDivisionError: division by zero",
            "inconclusive: test_k.py::test_unproven / relu (grade exact). The output is empty, so nothing was judged",
            "1 skipped: test_k.py::test_skips / relu.basic: no such kernel",
        ],
        consecutive=True,
    )


def test_a_long_list_is_cut_unless_pytest_is_verbose():
    usual = {"op": "graph", "dtype": None, "backend": "a", "seed": 0, "require": "staged", "known_failure": False}
    results = [usual | {"check": f"t{n}", "status": "inconclusive", "warnings": ["No Scale."]} for n in range(12)]
    assert summary(results, in_full=False)[-3:] == [
        "inconclusive: t9.",
        "... and 2 more, which -v lists",
        "12 with a warning, such as t0: No Scale.",
    ]
    assert summary(results, in_full=True)[-2] == "inconclusive: t11."


def test_the_seed_holds_for_calls_that_state_none(suite):
    run = suite("""
def test_seed():
    [usual], [stated] = check(relu).results, check(relu, seed=0).results
    assert (usual.seed, stated.seed, usual.inputs_sha256 != stated.inputs_sha256) == (7, 0, True)
    assert "seed=7" in usual.reproduce
""")
    run("--bf16check-seed=7").assert_outcomes(passed=1)
    assert default_seed() == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--bf16check-seed=-1"], "*--bf16check-seed: *greater than or equal to 0*"),
        (["--bf16check-url="], "*--bf16check-url: It is empty*"),
        (["--bf16check-label=a=1", "--bf16check-label=a=2"], "*--bf16check-label: *a name is given twice*"),
    ],
)
def test_a_wrong_option_is_refused_before_any_test(suite, options, words):
    session = suite("def test_a(): pass")(*options)
    assert session.ret == pytest.ExitCode.USAGE_ERROR
    session.stderr.fnmatch_lines([words])


def test_installed_and_unused_it_prints_nothing_and_loads_no_library(pytester, monkeypatch):
    """By the entry point of pyproject.toml, in a program that has imported the package before pytest starts."""
    entries = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"]
    metadata = pytester.mkdir("bf16check-0.dist-info")
    (metadata / "METADATA").write_text("Name: bf16check\nVersion: 0\n")
    (metadata / "RECORD").write_text("bf16check/__init__.py,,\n")
    (metadata / "entry_points.txt").write_text(f"[pytest11]\nbf16check = {entries['bf16check']}\n")
    monkeypatch.setenv("PYTHONPATH", f"{pytester.path}{os.pathsep}{os.environ['PYTHONPATH']}")
    pytester.makepyfile("def test_other(pytestconfig): assert pytestconfig.option.bf16check_seed == 0")
    program = """
import json, sys
from importlib.metadata import entry_points
import bf16check, pytest
others = [f"-pno:{each.name}" for each in entry_points(group="pytest11") if each.name != "bf16check"]
status = pytest.main(["-q", "-Werror", *others])
print(json.dumps([status, sorted(sys.modules)]))
"""
    session = pytester.run(sys.executable, "-c", program)
    *printed, last = session.outlines
    status, modules = json.loads(last)
    assert (status, [line for line in printed + session.errlines if "bf16check" in line]) == (0, [])
    assert "bf16check.pytest_plugin" in modules
    assert {"numpy", "ml_dtypes", "pydantic", "httpx", "bf16check.engine", "bf16check.runs"}.isdisjoint(modules)


def test_the_projects_own_tests_run_without_it(pytestconfig):
    assert pytestconfig.pluginmanager.is_blocked("bf16check")
