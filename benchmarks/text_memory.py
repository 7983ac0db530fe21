"""The memory that `bf16check convert` needs for text and JSON at the size limit: `python -m benchmarks.text_memory`.

Each shape is the worst of its kind, and must fit in 1 GiB whether it is converted or refused. Names of shapes may be
given as arguments. It needs Linux.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import MIB
from bf16check.settings import Settings
from tests.servers import clean_environment

MOST_MIB = 1024
EMOJI = "\N{GRINNING FACE}"  # One of these makes Python keep four bytes for each character.

# What opens the file, what is repeated up to the limit, and what ends it.
SHAPES = {
    "column": ("", "1\n", ""),
    "column under an emoji": (f"{EMOJI}\r\n", "1\n", ""),
    "row": ("", "1,", "1"),
    "row that ends in an emoji": ("", "12 ", EMOJI),
    "decimal commas": ("", "1,5;2\n", ""),
    "grouped digits": ("", "1'000\n", ""),
    "bit patterns": ("", "0x1\n", ""),
    "column of names": ("", "a,1\n", ""),
    "comments": ("1\n", "#\n", ""),
    "header": ("", "ab,", "\n1"),
    "printout": ("array([", "1,", "1])"),
    "JSON list": ("[", "1,", "1]"),
    "JSON column": ("[", "[1],", "[1]]"),
    "JSON of empty lists": ('{"values":[', "[],", f'[]],"layout":"{EMOJI}"}}'),
    "fenced JSON": (f'```{EMOJI}\r\n{{"layout":"{EMOJI}","values":[', "1,", "1]}\r\n```"),
    "JSON of objects": ("[", "{},", "{}]"),
    "JSON string": ('["', "ab ", f'{EMOJI}"]'),
}


def write_at_the_limit(file, opening, repeated, closing):
    opening, repeated, closing = (part.encode() for part in (opening, repeated, closing))
    room = Settings.model_fields["max_json_bytes"].default - len(opening) - len(closing)
    file.write_bytes(opening + repeated * (room // len(repeated)) + closing)


def convert(file):
    """Gives the command's exit status, its peak memory in MiB, and its seconds."""
    command = [sys.executable, "-m", "bf16check", "convert", file, "--to", "float64", "--output", "raw"]
    start = time.perf_counter()
    with subprocess.Popen(
        command, env=clean_environment(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as job:
        _, status, usage = os.wait4(job.pid, 0)
    return os.waitstatus_to_exitcode(status), usage.ru_maxrss * 1024 / MIB, time.perf_counter() - start


def main(names):
    fits = True
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            write_at_the_limit(file := Path(folder, "numbers"), *SHAPES[name])
            status, peak, seconds = convert(file)
            outcome = {0: "converted", 2: "refused"}.get(status)
            fits &= outcome is not None and peak <= MOST_MIB
            print(f"{name}: {peak:.0f} MiB, {outcome or f'exit status {status}'} in {seconds:.0f} s", flush=True)
    return fits


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(SHAPES):
        sys.exit(f"{__doc__}\nShapes: {', '.join(SHAPES)}")
    sys.exit(0 if main(sys.argv[1:] or SHAPES) else f"Some shape needs more than {MOST_MIB} MiB.")
