"""docs/libraries.md: each snippet shows its fault, and `standard` finds those faults and no others.

The generated checks take many minutes, so only those run here that a fault needs.
"""

import json
import sys
from fnmatch import fnmatchcase

import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.backends.onednn.api import library_path
from bf16check.engine.devices.cpu import probe_cpu
from tests.docs.library_faults import (
    HAS_AVX2,
    PAGE,
    SECTIONS,
    TITLES,
    checks_to_show,
    faults_of,
    is_in_installed_release,
    python,
    snippets_of,
    with_current_tables,
)

RUN_STANDARD = """
import json, sys
from bf16check.engine.backends import BACKENDS
from bf16check.engine.check import DEFAULT_POLICY, run_check
from bf16check.engine.verdict.known_faults import known_faults_in
from bf16check.engine.verdict.result import Result
from tests.docs.library_faults import checks_to_show
def run(check):
    try:
        result = run_check(check, BACKENDS[sys.argv[1]])
    except Exception as error:
        labels = {"check": check.name, "backend": sys.argv[1], "device": "cpu"}
        result = Result.of_case(check.signature, DEFAULT_POLICY, "error", repr(error), **labels)
    causes, known = [each.cause for each in result.findings], [each.id for each in known_faults_in(result)]
    return result.model_dump(include={"check", "status", "grade", "reason"}) | {"causes": causes, "known": known}
print(json.dumps(list(map(run, checks_to_show(sys.argv[1])))))
"""


def require_installable(backend):
    if backend == "onednn" and not (sys.platform == "linux" and HAS_AVX2):
        pytest.skip("The page describes oneDNN's x86 kernels, from a wheel for Linux.")


def test_the_page_has_the_current_tables():
    assert with_current_tables(PAGE) == PAGE, "Run python -m tests.docs.library_faults"


@pytest.mark.parametrize("section", SECTIONS, ids=SECTIONS.get)
def test_each_fault_has_a_snippet_and_names_real_checks(section):
    (shared, snippets), checks = snippets_of(*section), checks_to_show(*section)
    assert list(snippets) == [fault.number for fault in faults_of(*section)]
    for fault in faults_of(*section):
        assert "assert" in snippets[fault.number]
        assert "bf16check" not in shared + snippets[fault.number]
        for glob in [*fault.checks, *fault.checks_on_some_cpus]:
            assert any(fnmatchcase(check.name, glob) and check.dtype in fault.dtypes for check in checks), glob


def assert_snippets_show_their_faults(library, needs, **environment):
    require_installable(library)
    shared, snippets = snippets_of(library, needs)
    if library == "onednn":
        shared = f"LIBRARY = {library_path()!r}\n{snippets_of(library)[0] if needs else ''}{shared}"
    codes = [snippets[fault.number] for fault in faults_of(library, needs) if is_in_installed_release(fault)]
    # Each has names of its own, and a failure names it.
    apart = "".join(f"exec(compile({code!r}, {code.splitlines()[0]!r}, 'exec'), dict(globals()))\n" for code in codes)
    assert python(f"{shared}{apart}print('shown')", **environment).endswith("shown\n")


@pytest.mark.extras
@pytest.mark.skipif(not HAS_AVX2, reason="Some faults lie in the libraries' AVX2 kernels.")
@pytest.mark.parametrize("library", TITLES)
def test_each_snippet_shows_its_fault(library):
    assert_snippets_show_their_faults(library, None)


@pytest.mark.extras
@pytest.mark.skipif("avx512f" not in probe_cpu().features, reason="These faults lie in oneDNN's AVX-512 kernels.")
def test_the_snippets_for_avx512_show_their_faults():
    assert_snippets_show_their_faults("onednn", "AVX-512", ONEDNN_MAX_CPU_ISA="AVX512_CORE")


@pytest.mark.extras
@pytest.mark.parametrize(
    ("backend", "environment"),
    [("torch", {}), ("torch", {"ATEN_CPU_CAPABILITY": "default"}), ("paddle", {}), ("onednn", {})],
    ids=["torch", "torch-without-vectors", "paddle", "onednn"],
)
def test_standard_finds_the_documented_faults_and_no_others(backend, environment):
    require_installable(backend)
    results = json.loads(python(RUN_STANDARD, backend, **environment).splitlines()[-1])
    unpassed = [result for result in results if result["status"] not in ("passed", "skipped")]
    assert [result for result in unpassed if not result["known"]] == []
    of_its_ops = [result for result in results if result["check"].partition(".")[0] in BACKENDS[backend].ops]
    assert sum(result["status"] == "passed" for result in of_its_ops) > len(of_its_ops) / 4
    if HAS_AVX2 and not environment:
        not_shown = [
            glob
            for fault in filter(is_in_installed_release, faults_of(backend))
            for glob in fault.checks
            if not any(fault.id in each["known"] and fnmatchcase(each["check"], glob) for each in unpassed)
        ]
        assert not_shown == []
