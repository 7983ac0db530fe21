"""The start of the command against that of its argument parser: `python -m benchmarks.startup`."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.timing import in_turns, seconds, within

COMMAND = Path(sys.executable).with_name("bf16check")


def timed(*command):
    return partial(seconds, partial(subprocess.run, command, capture_output=True, check=True))


def ratios():
    measures = timed(sys.executable, "-c", "import typer"), timed(COMMAND, "--version"), timed(COMMAND, "--help")
    in_turns(2, *measures)  # Writes the bytecode.
    floor, version, help = in_turns(21, *measures)
    print(f'python -c "import typer": {floor * 1e3:.0f} ms; bf16check --help: {help * 1e3:.0f} ms')
    yield within("bf16check --version", version / floor, 2)


if __name__ == "__main__":
    sys.exit(not all([*ratios()]))
