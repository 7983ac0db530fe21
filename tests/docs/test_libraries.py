"""docs/libraries.md: each snippet shows its fault, and `standard` finds those faults and no others.

The generated checks take many minutes, so only those run here that a fault needs.
"""

import json
import re
import sys
from fnmatch import fnmatchcase

import pytest

from bf16check.engine.backends.onednn.api import library_path
from bf16check.engine.devices.cpu import probe_cpu
from tests.docs.library_faults import HAS_AVX2, PAGE, TITLES, checks_to_show, documented, python

RUN_STANDARD = """
import json, sys
from bf16check.engine.backends import BACKENDS
from bf16check.engine.check import run_check
from tests.docs.library_faults import checks_to_show
def run(check):
    try:
        return run_check(check, BACKENDS[sys.argv[1]]).model_dump(include={"status", "grade", "reason"})
    except Exception as error:
        return {"status": "error", "reason": repr(error)}
print(json.dumps([{"check": each.name, "dtype": each.dtype} | run(each) for each in checks_to_show(sys.argv[1])]))
"""


def require_installable(backend):
    if backend == "onednn" and not (sys.platform == "linux" and HAS_AVX2):
        pytest.skip("The page describes oneDNN's x86 kernels, from a wheel for Linux.")


@pytest.mark.parametrize("backend", TITLES)
def test_each_fault_has_a_snippet_and_names_real_checks(backend):
    shared, faults = documented(backend)
    checks = checks_to_show(backend)
    for fault in faults:
        assert "assert" in fault.snippet
        assert "bf16check" not in shared + fault.snippet
        for glob in fault.globs:
            assert any(fnmatchcase(check.name, glob) and check.dtype in fault.dtypes for check in checks), glob


@pytest.mark.extras
@pytest.mark.skipif(not HAS_AVX2, reason="Some faults lie in the libraries' AVX2 kernels.")
@pytest.mark.parametrize("backend", TITLES)
def test_each_snippet_shows_its_fault(backend):
    require_installable(backend)
    shared, faults = documented(backend)
    if backend == "onednn":
        shared = f"LIBRARY = {library_path()!r}\n{shared}"
    snippets = [fault.snippet for fault in faults if fault.is_in_installed_release]
    # Each has names of its own, and a failure names it.
    apart = "".join(
        f"exec(compile({code!r}, {code.splitlines()[0]!r}, 'exec'), dict(globals()))\n" for code in snippets
    )
    assert python(f"{shared}{apart}print('shown')").endswith("shown\n")


@pytest.mark.extras
@pytest.mark.skipif("avx512f" not in probe_cpu().features, reason="These faults lie in oneDNN's AVX-512 kernels.")
def test_the_snippet_for_avx512_shows_its_faults():
    require_installable("onednn")
    snippet = re.search(r"### oneDNN with AVX-512.*?```py\n(.*?)```", PAGE, re.S)[1]
    code = f"LIBRARY = {library_path()!r}\n{documented('onednn')[0]}{snippet}print('shown')"
    assert python(code, ONEDNN_MAX_CPU_ISA="AVX512_CORE") == "shown\n"


@pytest.mark.extras
@pytest.mark.parametrize(
    ("backend", "environment"),
    [("torch", {}), ("torch", {"ATEN_CPU_CAPABILITY": "default"}), ("paddle", {}), ("onednn", {})],
    ids=["torch", "torch-without-vectors", "paddle", "onednn"],
)
def test_standard_finds_the_documented_faults_and_no_others(backend, environment):
    require_installable(backend)
    results = json.loads(python(RUN_STANDARD, backend, **environment).splitlines()[-1])
    faults = documented(backend)[1]
    unpassed = [result for result in results if result["status"] not in ("passed", "skipped")]
    assert [result for result in unpassed if not any(fault.explains(result) for fault in faults)] == []
    assert sum(result["status"] == "passed" for result in results) > len(results) / 4
    if HAS_AVX2 and not environment:
        not_shown = [
            glob
            for fault in faults
            for glob in (fault.globs_on_every_cpu if fault.is_in_installed_release else ())
            if not any(fault.explains(each) and fnmatchcase(each["check"], glob) for each in unpassed)
        ]
        assert not_shown == []
