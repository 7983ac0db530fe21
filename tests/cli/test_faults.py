"""No fault of bf16check's exits with 1, which CI reads as a failed kernel."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest

from bf16check.cli.main import main
from bf16check.errors import InvalidInput
from tests.servers import clean_environment

COMMANDS = [["devices"], ["checks"], ["convert", "1"], ["run"], ["search"], ["compare", "a", "b"]]
COMMANDS += [["verify", "relu", __file__]]


class Panic(BaseException):
    """As a library written in Rust raises."""


@pytest.fixture
def stopped_by(monkeypatch, capsys):
    """Runs a command whose service raises the fault as it is opened."""

    def run(fault, *arguments):
        def connect(*_, **__):
            raise fault

        monkeypatch.setattr("bf16check.cli.connecting.connect", connect)
        monkeypatch.setattr(sys, "argv", ["bf16check", *arguments])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it.
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().err

    return run


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_every_command_exits_3_with_one_line(stopped_by, command):
    status, printed = stopped_by(KeyError("x"), *command)
    assert (status, printed.count("\n")) == (3, 1)
    assert printed.startswith("bf16check: Stopped by an unforeseen KeyError at test_faults.py:")


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        (MemoryError(), 3, "Out of memory. "),
        (ExceptionGroup("", [MemoryError("4 GiB")]), 3, "Out of memory (4 GiB)."),
        (OSError(errno.EMFILE, "Too many open files"), 3, "Too many open files"),
        (EOFError("cut short"), 3, "EOFError"),
        (Panic("in Rust"), 3, "in Rust"),
        (SystemExit(1), 3, "ended the command with 1"),
        (SystemExit("Goodbye"), 3, "Goodbye"),
        (SystemExit(143), 143, ""),
        (KeyboardInterrupt(), 130, ""),
        (InvalidInput("A typo."), 2, "bf16check: A typo."),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_kind_of_fault(stopped_by, fault, status, words):
    code, printed = stopped_by(fault, "devices")
    assert (code, words in printed) == (status, True)


WITH_LITTLE_MEMORY = """
import resource, sys
import bf16check.client.local, bf16check.cli.convert_output, bf16check.engine.verdict.description
from bf16check.cli.main import main

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 48 * 2**20,) * 2)
main()
"""


@pytest.mark.extras
@pytest.mark.parametrize("command", [["verify", "relu"], ["convert"]], ids=lambda command: command[0])
def test_really_out_of_memory(tmp_path, command):
    if command[0] == "verify":
        zeros = np.zeros(2**25, np.float32)
        np.savez_compressed(path := tmp_path / "large.npz", X=zeros, Out=zeros)
    else:
        (path := tmp_path / "large.json").write_text(f"[{'1.5,' * 2**23}1]")
    arguments = [sys.executable, "-c", WITH_LITTLE_MEMORY, *command, path]
    done = subprocess.run(arguments, env=clean_environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr[:24], done.stderr.count("\n")) == (3, "bf16check: Out of memory", 1)


NATIVE_EXIT = """
import ctypes
import bf16check.cli.connecting
from bf16check.cli.main import main

bf16check.cli.connecting.connect = lambda *_, **__: ctypes.CDLL(None).exit(1)
main()
"""


def test_a_library_that_calls_exit_as_openblas_does():
    done = subprocess.run([sys.executable, "-c", NATIVE_EXIT, "devices"], capture_output=True, text=True)
    assert (done.returncode, done.stderr[:38]) == (3, "bf16check: A library ended the process")


@pytest.mark.extras
@pytest.mark.parametrize(("target", "message"), [("pipe", ""), ("/dev/full", "No space left on device")])
def test_output_that_cannot_be_written(server, target, message):
    if target == "pipe":
        reader, output = os.pipe()
        os.close(reader)
    else:
        output = os.open(target, os.O_WRONLY)
    command = [sys.executable, "-m", "bf16check", "devices", "--json", "--url", server.url]
    done = subprocess.run(command, env=clean_environment(), stdout=output, stderr=subprocess.PIPE, text=True)
    os.close(output)
    assert (done.returncode, message in done.stderr, done.stderr.count("\n")) == (3, True, bool(message))
