"""Runs cases on the host build under a sanitiser.

That needs a process of its own, which this is as a program: a sanitiser's library has to load before all others.
"""

import ctypes
import os
import pickle
import platform
import re
import subprocess
import sys
from pathlib import Path

from bf16check.engine.backends.base import GUARD_BYTES
from tests.engine.backends.cuda.builds import HostLibraries
from tests.engine.backends.cuda.host_card import HostBuild, HostCard

_MARK = "@@ "
_LIBRARIES = {"address": "libasan.so", "thread": "libtsan.so"}
_OPTIONS = {
    "ASAN_OPTIONS": "halt_on_error=0:detect_leaks=0:detect_stack_use_after_return=0:print_legend=0",
    # Python and NumPy are not instrumented.
    "TSAN_OPTIONS": "exitcode=0:ignore_noninstrumented_modules=1:history_size=0",
}


class SanitisedCard(HostCard):
    def kernel(self, source, name, blocks, threads, arguments):
        """Any grid covers any size. In one of two blocks, even a small case has to use its shared memory again."""
        return super().kernel(source, name, min(blocks, 2), threads, arguments)

    def warm_up(self, steps):
        """A second run would show a sanitiser nothing new."""


class AddressSanitisedCard(SanitisedCard):
    def run(self, steps):
        """The guard bytes are part of each allocation, so the sanitiser has to be told that they are out of bounds."""
        self._mark_guards("__asan_poison_memory_region")
        super().run(steps)
        self._mark_guards("__asan_unpoison_memory_region")

    def _mark_guards(self, function):
        for each in self.allocations:
            for start in (each.ptr, each.ptr + each.memory.size - GUARD_BYTES):
                ctypes.CDLL(None)[function](ctypes.c_void_p(start), ctypes.c_size_t(GUARD_BYTES))


def reports_of(sanitiser, builds, jobs):
    """Takes by name a folder of kernels and a case. Gives by name what the sanitiser said, where it said anything."""
    found = subprocess.run(["g++", f"-print-file-name={_LIBRARIES[sanitiser]}"], capture_output=True, text=True)
    environment = os.environ | _OPTIONS | {"LD_PRELOAD": found.stdout.strip()}
    command = [sys.executable, "-m", __name__]
    # An older sanitiser cannot start among the widely random addresses of a newer kernel. A container may forbid this.
    fixed_addresses = ["setarch", platform.machine(), "-R"]
    if subprocess.run([*fixed_addresses, "true"], capture_output=True).returncode == 0:
        command = [*fixed_addresses, "env", f"LD_PRELOAD={environment.pop('LD_PRELOAD')}", *command]
    work = pickle.dumps((sanitiser, builds, jobs))
    done = subprocess.run(command, input=work, cwd=Path(__file__).parents[4], env=environment, capture_output=True)
    log = done.stderr.decode(errors="replace")
    assert done.returncode == 0, log[-4000:]
    sections = dict(re.findall(rf"^{_MARK}(.*?)\n(.*?)(?=^{_MARK}|\Z)", log, re.MULTILINE | re.DOTALL))
    assert list(sections) == list(jobs)
    return {name: text for name, text in sections.items() if text}


def main():
    sanitiser, builds, jobs = pickle.load(sys.stdin.buffer)
    os.environ.pop("LD_PRELOAD")  # It would slow the compiler down.
    card = AddressSanitisedCard if sanitiser == "address" else SanitisedCard
    folders = {sources for sources, _ in jobs.values()}
    backends = {sources: HostBuild(card(HostLibraries(builds, sanitiser, sources))) for sources in folders}
    for name, (sources, case) in jobs.items():
        print(f"{_MARK}{name}", file=sys.stderr, flush=True)
        backends[sources].run(case, "cpu")


if __name__ == "__main__":
    main()
