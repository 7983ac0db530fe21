import os
import signal
import sys
import time
from functools import partial
from types import SimpleNamespace

import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.backends.base import Availability
from bf16check.errors import InvalidInput
from bf16check.workers.machine import Machine
from tests.servers import is_gone, running_process, wait_for

HANG = partial(time.sleep, 600)


@pytest.fixture
def add_backend(monkeypatch):
    return lambda name, probe: monkeypatch.setitem(BACKENDS, name, SimpleNamespace(probe=probe, device_kinds=()))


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
    (note := tmp_path / "pid").touch()
    with running_process([sys.executable, "-c", HANGING_PARENT, note]) as parent:
        wait_for(lambda: note.read_text() or parent.process.poll() is not None)
        assert parent.process.poll() is None, parent.log.read_text()
        child = int(note.read_text())
        assert not is_gone(child)
        parent.process.kill()
    wait_for(lambda: is_gone(child))
