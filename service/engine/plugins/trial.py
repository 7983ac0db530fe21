"""A trial import of the plugins in a child process, since no `except` catches a crash, a hang or `os._exit`."""

import json
import os
import signal
import sys
from collections.abc import Iterable

IMPORT_SECONDS = 60

_FINDINGS = "_BF16CHECK_FATAL_PLUGINS"
"""A variable that hands a process's findings to its children, so that workers and probes need no trial of their own."""

# It names each module before importing it, and ends with an empty line. Exceptions are left for the real import.
_CHILD = """
import importlib, os, signal, sys

progress = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for module in sys.argv[2:]:
    print(module, file=progress, flush=True)
    signal.setitimer(signal.ITIMER_REAL, float(sys.argv[1]))
    try:
        importlib.import_module(module)
    except BaseException:
        pass
print(file=progress, flush=True)
os._exit(0)
"""


Findings = dict[str, str | None]
"""By module, how its import ends the process, or None where it does not."""


def try_imports(modules: Iterable[str]) -> Findings:
    """Takes names of modules, and gives for each whether importing it would end or hang this process, and how."""
    findings: Findings = dict.fromkeys(modules)
    for process in (os.getpid(), os.getppid()):
        if (known := _findings_of(process)).keys() == findings.keys():
            return known
    untried = [module for module in findings if module not in sys.modules]
    while untried:
        last, status = _import_in_child(untried, findings)
        if last not in untried:
            break
        findings[last] = f"Importing {last} {_ending(status)}."
        untried = untried[untried.index(last) + 1 :]
    os.environ[_FINDINGS] = _as_variable(findings)
    return findings


def parent_has_tried() -> bool:
    """Whether the process that started this one has loaded the same plugins, and so has reported their failures."""
    return bool(_findings_of(os.getppid()))


def _findings_of(process: int) -> Findings:
    owner, _, findings = os.environ.get(_FINDINGS, "").partition(" ")
    return json.loads(findings) if owner == str(process) else {}


def _as_variable(findings: Findings) -> str:
    return f"{os.getpid()} {json.dumps(findings)}"


def _import_in_child(modules: list[str], findings: Findings) -> tuple[str | None, int]:
    """Gives the module at which the child ended, if it did not get through, and the child's exit status."""
    import subprocess

    command = [sys.executable, "-P", "-c", _CHILD, str(IMPORT_SECONDS), *modules]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), _FINDINGS: _as_variable(findings)}
    nothing = subprocess.DEVNULL
    try:
        child = subprocess.Popen(command, stdin=nothing, stdout=subprocess.PIPE, stderr=nothing, env=environment)
    except OSError:  # No trial is possible, which is no fault of a plugin's.
        return None, 0
    with child:
        status = child.wait()
        # Only what is there: a process that a plugin has forked may hold the pipe open for ever.
        assert child.stdout is not None
        os.set_blocking(child.stdout.fileno(), False)
        lines = (child.stdout.read() or b"").decode().splitlines()
    return (lines[-1] if lines else None), status


def _ending(status: int) -> str:
    if status == -signal.SIGALRM:
        return f"took longer than {IMPORT_SECONDS:g} seconds"
    if status < 0:
        return f"crashed the process ({signal.strsignal(-status)})"
    return f"ended the process with status {status}"
