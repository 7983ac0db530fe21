"""Calling a function that may crash or hang, such as one that loads a driver, in a short-lived process of its own."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from . import children
from .futures import in_thread

T = TypeVar("T")

# It imports no more than the probe needs. The thread that starts it waits for it, so it dies only with this process.
_CHILD = f"""
import os, pickle, sys
from {children.__name__} import die_with_parent

die_with_parent(int(sys.argv[1]))
with os.fdopen(os.dup(1), "wb") as reply:
    os.dup2(2, 1)  # Libraries print when they load,
    pickle.dump(pickle.load(sys.stdin.buffer)(), reply)
os._exit(0)  # and some hang or crash when they unload.
"""


class ProbeFailed(Exception):
    """A probe gave no answer. The message ends a sentence that begins "The probe"."""


def _describe_exit(status: int, stderr: bytes) -> str:
    ending = f"died ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
    last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if cause := last_line[:300].rstrip("."):
        return f"{ending}: {cause}"
    return ending


class ProbeProcesses:
    """Calls functions in new interpreters. Unlike `multiprocessing`, it does not run the caller's main module again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started: list[subprocess.Popen[bytes]] = []
        self._is_stopped = False

    def call(self, function: Callable[[], T], seconds: float) -> T:
        child = self._start()
        try:
            reply, stderr = child.communicate(pickle.dumps(function), seconds)
        except subprocess.TimeoutExpired:
            child.kill()
            in_thread(child.communicate)  # Reaped aside: inside a driver's call, even a killed process can linger.
            raise ProbeFailed(f"gave no answer in {seconds:g} seconds") from None
        if child.returncode or not reply:
            raise ProbeFailed(_describe_exit(child.returncode, stderr))
        result: T = pickle.loads(reply)
        return result

    def close(self) -> None:
        with self._lock:
            self._is_stopped = True
        for child in self._started:
            child.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-c", _CHILD, str(os.getpid())]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with self._lock:
            if self._is_stopped:
                raise ProbeFailed("did not start, since bf16check is stopping")
            try:
                pipe = subprocess.PIPE
                self._started.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment))
            except OSError as error:
                raise ProbeFailed(f"could not start: {error}") from None
            return self._started[-1]
