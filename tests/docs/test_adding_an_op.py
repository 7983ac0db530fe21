"""Follows "Adding an op" of docs/development.md in a copy of the checkout."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import ROOT
from tests.servers import clean_environment

SECTION = (ROOT / "docs" / "development.md").read_text().partition("\n## Adding an op\n")[2].partition("\n## ")[0]
OP_FILE = "service/engine/ops/softsign.py"
# That of `make test`, where there is one: it starts no framework.
PROGRAMS = ROOT / ".venv" / "bin" if (ROOT / ".venv" / "bin" / "pytest").exists() else Path(sys.executable).parent

pytestmark = pytest.mark.skipif((ROOT / OP_FILE).exists(), reason="The steps have been followed in this checkout.")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", SECTION, re.MULTILINE | re.DOTALL)


def changed_files():
    """By path, the text of each file once the steps are done."""
    assert f"`{OP_FILE}`" in SECTION
    files = {OP_FILE: blocks("py")[0]}
    for block in blocks("diff"):
        header, anchor, *added = block.splitlines(keepends=True)
        path, anchor = header.removeprefix("--- ").strip(), anchor.removeprefix(" ")
        text = (ROOT / path).read_text()
        assert text.count(anchor) == 1, f"{path} must hold this line once: {anchor}"
        files[path] = text.replace(anchor, anchor + "".join(line.removeprefix("+") for line in added))
    return files


def test_each_step_fits_todays_source():
    assert len(changed_files()) == 4


@pytest.mark.extras
def test_after_the_steps_the_op_runs_and_make_test_is_green(tmp_path):
    left_behind = shutil.ignore_patterns(".venv*", ".git", ".*_cache", "build", "*.egg-info")
    checkout = shutil.copytree(ROOT, tmp_path / "checkout", symlinks=True, ignore=left_behind)
    for path, text in changed_files().items():
        (checkout / path).write_text(text)
    (tmp_path / "path").mkdir()
    (tmp_path / "path" / "bf16check").symlink_to(checkout / "service")
    environment = clean_environment(data_dir=tmp_path / "data")
    environment |= {"PYTHONPATH": f"{tmp_path / 'path'}:{checkout}", "PYTEST_ADDOPTS": ""}

    def run(line, status=0):
        program, *arguments = shlex.split(line.removeprefix(".venv/bin/"))
        done = subprocess.run(
            [PROGRAMS / program, *arguments], cwd=checkout, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, f"{line}\n{done.stdout[-8000:]}{done.stderr}"
        return done.stdout

    run_checks, run_its_tests = blocks("sh")[0].splitlines()
    assert "PASSED: 12 passed." in run(run_checks)
    run("ruff check service")
    run("ruff format --check service")
    run("pytest -q -p tests.docs.without_older_ops")  # On one core, as the other is busy with more of test-all.

    (checkout / OP_FILE).write_text(changed_files()[OP_FILE].replace(".square()", ""))
    failures = run(f"{run_its_tests} tests/engine/ops/test_every_op.py", status=1)
    assert "test_gradients_agree_with_central_differences[softsign]" in failures
