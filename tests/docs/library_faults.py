"""The faults of docs/libraries.md. Run as a module, it writes that page's tables from known_faults.toml."""

import os
import re
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from bf16check.engine.backends.onednn.api import load_api
from bf16check.engine.cases.catalog import select_checks
from bf16check.engine.devices.cpu import probe_cpu
from bf16check.engine.verdict.known_faults import entries
from tests.checks import written_checks

PATH = Path(__file__).parents[2] / "docs" / "libraries.md"
PAGE = PATH.read_text()
TITLES = {"torch": "PyTorch", "paddle": "Paddle", "onednn": "oneDNN"}
SECTIONS = {(library, None): f"Faults in {title}" for library, title in TITLES.items()} | {
    ("onednn", "AVX-512"): "oneDNN with AVX-512",
}
DTYPE_GROUPS = {("bfloat16", "float16"): "16-bit", ("bfloat16", "float16", "float32"): "any"}

# The page describes AVX2, so a wider CPU is held to that. The libraries read these when they load.
HAS_AVX2 = "avx2" in probe_cpu().features
AS_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"} if HAS_AVX2 else {}


def faults_of(library, needs=None):
    return [entry for entry in entries() if (entry.library, entry.needs) == (library, needs)]


def is_in_installed_release(fault):
    return fault.library != "onednn" or load_api().release[:2] >= tuple(map(int, fault.versions[0].split(".")[:2]))


def snippets_of(library, needs=None):
    """The lines that a section's snippets share, and each snippet by its fault's number."""
    section = PAGE.partition(f"### {SECTIONS[library, needs]}\n")[2]
    shared, *snippets = re.split(r"^(?=# \d+\. )", re.search(r"```py\w*\n(.*?)```", section, re.S)[1], flags=re.M)
    return shared, {int(re.match(r"# (\d+)", snippet)[1]): snippet for snippet in snippets}


def _row(fault):
    def quoted(globs):
        return " ".join(f"`{glob}`" for glob in globs)

    checks = ", and on some CPUs ".join(map(quoted, filter(None, [fault.checks, fault.checks_on_some_cpus])))
    dtypes = DTYPE_GROUPS.get(tuple(fault.dtypes), ", ".join(fault.dtypes))
    cells = fault.number, fault.title, fault.trigger, fault.workaround, checks, dtypes, fault.outcome
    return f"| {' | '.join(map(str, cells))} | {', '.join(fault.versions)} |\n"


def with_current_tables(page):
    header = "| | Fault | Trigger | Workaround | Checks | dtypes | Outcome | Seen in |\n" + "|---" * 8 + "|\n"
    for section, title in SECTIONS.items():
        found = re.search(rf"### {title}\n.*?^((?:\|[^\n]*\n)+)", page, re.S | re.M)
        page = page[: found.start(1)] + header + "".join(map(_row, faults_of(*section))) + page[found.end(1) :]
    return page


def checks_to_show(library, needs=None):
    """Gives the written checks of `standard`, and the generated ones of each pattern that matches none of those."""
    checks = written_checks(suite="standard")
    for fault in faults_of(library, needs):
        for glob in [*fault.checks, *fault.checks_on_some_cpus]:
            if not any(fnmatchcase(check.name, glob) and check.dtype in fault.dtypes for check in checks):
                checks += [check for check in select_checks(globs=[glob]) if check.dtype in fault.dtypes]
    return checks


def python(code, *args, **environment):
    environment = os.environ | AS_AVX2 | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | environment
    done = subprocess.run([sys.executable, "-c", code, *args], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


if __name__ == "__main__":
    PATH.write_text(with_current_tables(PAGE))
