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


def fatal_imports(modules: Iterable[str]) -> dict[str, str]:
    """Takes names of modules, and gives those whose import would end or hang this process, each with what happened."""
    for process in (os.getpid(), os.getppid()):
        if (known := _findings_of(process)) is not None:
            return known
    fatal: dict[str, str] = {}
    untried = [module for module in dict.fromkeys(modules) if module not in sys.modules]
    while untried:
        last, status = _import_in_child(untried, fatal)
        if last not in untried:
            break
        fatal[last] = f"Importing {last} {_ending(status)}."
        untried = untried[untried.index(last) + 1 :]
    os.environ[_FINDINGS] = _as_variable(fatal)
    return fatal


def parent_has_tried() -> bool:
    """Whether the process that started this one has loaded the same plugins, and so has reported their failures."""
    return _findings_of(os.getppid()) is not None


def _findings_of(process: int) -> dict[str, str] | None:
    owner, _, findings = os.environ.get(_FINDINGS, "").partition(" ")
    return json.loads(findings) if owner == str(process) else None


def _as_variable(fatal: dict[str, str]) -> str:
    return f"{os.getpid()} {json.dumps(fatal)}"


def _import_in_child(modules: list[str], fatal: dict[str, str]) -> tuple[str, int]:
    """Gives the module at which the child ended, which is empty if it got through, and the child's exit status."""
    import subprocess

    command = [sys.executable, "-P", "-c", _CHILD, str(IMPORT_SECONDS), *modules]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), _FINDINGS: _as_variable(fatal)}
    nothing = subprocess.DEVNULL
    child = subprocess.run(command, stdin=nothing, stdout=subprocess.PIPE, stderr=nothing, env=environment, text=True)
    lines = child.stdout.splitlines()
    return (lines[-1] if lines else ""), child.returncode


def _ending(status: int) -> str:
    if status == -signal.SIGALRM:
        return f"took longer than {IMPORT_SECONDS:g} seconds"
    if status < 0:
        return f"crashed the process ({signal.strsignal(-status)})"
    return f"ended the process with status {status}"
