import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.backends.base import Availability
from bf16check.errors import InvalidInput
from bf16check.workers.machine import Machine

HANG = partial(time.sleep, 600)


@pytest.fixture
def add_backend(monkeypatch):
    return lambda name, probe: monkeypatch.setitem(BACKENDS, name, SimpleNamespace(probe=probe))


def test_a_probe_runs_once_in_another_process_and_waits_for_no_other(add_backend):
    add_backend("hung", HANG)
    add_backend("noisy", partial(eval, "print('loading') or __import__('os').getpid()"))
    with Machine() as machine:
        hung, noisy = machine.availability("hung"), machine.availability("noisy")
        assert not noisy.cancel()
        assert noisy.result(60) != os.getpid()
        assert machine.availability("noisy") is noisy
        assert not hung.done()
    assert "Killed" in hung.result(60).reason
    assert "is stopping" in machine.availability("numpy").result(60).reason


@pytest.mark.parametrize(
    ("probe", "seconds", "reason"),
    [
        (partial(signal.raise_signal, signal.SIGSEGV), 60, "died (Segmentation fault"),
        (partial(int, "x"), 60, "ended with status 1: ValueError: invalid literal"),
        (HANG, 0.1, "gave no answer in 0.1 seconds"),
    ],
)
def test_a_failed_probe_is_a_reason(add_backend, probe, seconds, reason):
    add_backend("broken", probe)
    with Machine(probe_seconds=seconds) as machine:
        found = machine.availability("broken").result(60)
    assert isinstance(found, Availability)
    assert not found.devices
    assert found.reason.startswith(f"The probe of the broken backend {reason}")


def test_an_unknown_backend_is_refused():
    with Machine() as machine, pytest.raises(InvalidInput, match="Did you mean 'numpy'"):
        machine.availability("nunpy")


HANGING_PARENT = """
import functools, sys, types
from bf16check.workers.machine import BACKENDS, Machine
hang = f"import os, time; open({sys.argv[1]!r}, 'w').write(str(os.getpid())); time.sleep(600)"
BACKENDS["hung"] = types.SimpleNamespace(probe=functools.partial(exec, hang))
Machine().availability("hung").result()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux signals a child when its parent dies.")
def test_a_child_dies_with_a_killed_parent(tmp_path):
    os.mkfifo(pipe := tmp_path / "pid")
    with subprocess.Popen([sys.executable, "-c", HANGING_PARENT, str(pipe)]) as parent:
        command_line = Path(f"/proc/{pipe.read_text()}/cmdline")
        assert command_line.read_bytes()
        parent.kill()

    def is_running():
        try:
            return bool(command_line.read_bytes())  # A zombie's is empty.
        except OSError:
            return False

    deadline = time.monotonic() + 60
    while is_running() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not is_running()
