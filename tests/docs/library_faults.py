"""Reads the faults that docs/libraries.md lists, and runs code as that page describes it."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from bf16check.engine.backends.onednn.api import load_api
from bf16check.engine.cases.catalog import select_checks
from bf16check.engine.devices.cpu import probe_cpu
from tests.checks import written_checks

PAGE = (Path(__file__).parents[2] / "docs" / "libraries.md").read_text()
TITLES = {"torch": "PyTorch", "paddle": "Paddle", "onednn": "oneDNN"}
DTYPE_GROUPS = {"16-bit": ("bfloat16", "float16"), "any": ("bfloat16", "float16", "float32")}

# The page describes AVX2, so a wider CPU is held to that. The libraries read these when they load.
HAS_AVX2 = "avx2" in probe_cpu().features
AS_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"} if HAS_AVX2 else {}


@dataclass(frozen=True)
class Fault:
    text: str
    checks: str
    """The table's cell."""
    dtypes: tuple[str, ...]
    outcome: str
    """The grade of a check that fails, or `error`."""
    snippet: str

    @property
    def globs(self):
        return re.findall(r"`(.+?)`", self.checks)

    @property
    def globs_on_every_cpu(self):
        return re.findall(r"`(.+?)`", self.checks.partition("on some CPUs")[0])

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
    for (number, text, checks, dtypes, outcome), snippet in zip(rows, snippets, strict=True):
        assert snippet.startswith(f"# {number}. ")
        faults.append(Fault(text, checks, DTYPE_GROUPS.get(dtypes, (dtypes,)), outcome, snippet))
    return shared, faults


def checks_to_show(backend):
    """Gives the written checks of `standard`, and the generated ones of each pattern that matches none of those."""
    checks = written_checks(suite="standard")
    for fault in documented(backend)[1]:
        for glob in fault.globs:
            if not any(fnmatchcase(check.name, glob) and check.dtype in fault.dtypes for check in checks):
                checks += [check for check in select_checks(globs=[glob]) if check.dtype in fault.dtypes]
    return checks


def python(code, *args, **environment):
    environment = os.environ | AS_AVX2 | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | environment
    done = subprocess.run([sys.executable, "-c", code, *args], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
