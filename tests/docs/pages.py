"""Runs what a page shows, as typed."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.servers import clean_environment

ROOT = Path(__file__).parents[2]
_BETWEEN_STEPS = "--- next step ---"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def assert_shows(printed, shown):
    """Three dots on a page stand for any text."""
    pattern = ".*".join(map(re.escape, shown.strip().split("...")))
    assert re.fullmatch(pattern, printed.strip(), re.DOTALL), f"The page shows\n{shown}\nand it printed\n{printed}"


def assert_console_blocks_work(page, server, folder):
    assert_console_works("".join(blocks(page, "console")), folder, server.url)


def assert_console_works(console, folder, url=None):
    """Runs the lines after `$` in order, in one shell."""
    steps = [step.partition("\n") for step in re.split(r"^\$ ", console, flags=re.M)[1:]]
    script = f"\necho '{_BETWEEN_STEPS}'\n".join(command for command, _, _ in steps)
    if url:
        script = script.replace("localhost:8000", url)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = clean_environment() | {"PATH": path, "no_proxy": "*"}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert steps
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    for printed, (_, _, shown) in zip(done.stdout.split(_BETWEEN_STEPS), steps, strict=True):
        assert_shows(printed, shown)


def run_python(code):
    return subprocess.run(
        [sys.executable, "-c", code], env=clean_environment(), capture_output=True, text=True, check=True
    ).stdout
