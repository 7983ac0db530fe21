"""docs/libraries.md: each snippet shows its fault, and `standard` finds those faults and no others."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from bf16check.engine.backends.onednn.api import library_path, load_api
from bf16check.engine.devices.cpu import probe_cpu
from tests.checks import written_checks

PAGE = (Path(__file__).parents[2] / "docs" / "libraries.md").read_text()
TITLES = {"torch": "PyTorch", "paddle": "Paddle", "onednn": "oneDNN"}
DTYPE_GROUPS = {"16-bit": ("bfloat16", "float16"), "any": ("bfloat16", "float16", "float32")}

# The page describes AVX2, so a wider CPU is held to that. The libraries read these when they load.
HAS_AVX2 = "avx2" in probe_cpu().features
AS_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"} if HAS_AVX2 else {}

RUN_STANDARD = """
import json, sys
from bf16check.engine.backends import BACKENDS
from tests.checks import written_checks
from bf16check.engine.check import run_check
def run(check):
    try:
        return run_check(check, BACKENDS[sys.argv[1]]).model_dump(include={"status", "grade", "reason"})
    except Exception as error:
        return {"status": "error", "reason": repr(error)}
print(json.dumps([{"check": each.name, "dtype": each.dtype} | run(each) for each in written_checks(suite="standard")]))
"""


@dataclass(frozen=True)
class Fault:
    text: str
    globs: list[str]
    dtypes: tuple[str, ...]
    outcome: str
    """The grade of a check that fails, or `error`."""
    snippet: str

    def covers(self, name, dtype):
        return dtype in self.dtypes and any(fnmatchcase(name, glob) for glob in self.globs)

    def explains(self, result):
        outcome = result["grade"] if result["status"] == "failed" else result["status"]
        return outcome == self.outcome and self.covers(result["check"], result["dtype"])

    @property
    def is_in_installed_release(self):
        first = re.match(r"In oneDNN (\d+)\.(\d+)", self.text)
        return not first or load_api().release >= tuple(map(int, first.groups()))


def documented(backend):
    """The lines that a library's snippets share, and its faults."""
    section = PAGE.partition(f"### Faults in {TITLES[backend]}\n")[2].partition("\n### ")[0]
    shared, *snippets = re.split(r"^(?=# \d+\. )", re.search(r"```python\n(.*?)```", section, re.S)[1], flags=re.M)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"^\| \d+ \|.*", section, re.M)]
    faults = []
    for (number, text, globs, dtypes, outcome), snippet in zip(rows, snippets, strict=True):
        assert snippet.startswith(f"# {number}. ")
        faults.append(Fault(text, re.findall(r"`(.+?)`", globs), DTYPE_GROUPS.get(dtypes, (dtypes,)), outcome, snippet))
    return shared, faults


def python(code, *args, **environment):
    environment = os.environ | AS_AVX2 | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | environment
    done = subprocess.run([sys.executable, "-c", code, *args], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def require_installable(backend):
    if backend == "onednn" and not (sys.platform == "linux" and HAS_AVX2):
        pytest.skip("The page describes oneDNN's x86 kernels, from a wheel for Linux.")


@pytest.mark.parametrize("backend", TITLES)
def test_each_fault_has_a_snippet_and_names_real_checks(backend):
    shared, faults = documented(backend)
    checks = written_checks(suite="standard")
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
        for fault in faults:
            for glob in fault.globs if fault.is_in_installed_release else ():
                assert any(fault.explains(each) and fnmatchcase(each["check"], glob) for each in unpassed), glob
