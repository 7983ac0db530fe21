"""What this machine has and can run, found out once and kept.

CUDA, cuDNN and each backend are probed in a short-lived child of their own, outside the pool. So no library loads in
this process, a probe that crashes or hangs spoils one answer, and no answer waits behind a check or another probe.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

from ..engine.backends import BACKENDS, find_backend, probe_by_name
from ..engine.backends.base import Availability
from ..engine.devices.cpu import probe_cpu
from ..engine.devices.cuda import probe_cuda
from ..engine.devices.cudnn import probe_cudnn
from ..engine.devices.models import BackendList, BackendState, Cuda, Cudnn, Gpu, Inventory
from ..engine.devices.nvml import with_live_figures
from ..engine.ops import OPS
from . import children
from .futures import in_thread

T = TypeVar("T")

_LIVE_SECONDS = 1.0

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


@dataclass(frozen=True)
class Snapshot:
    inventory: Inventory
    json: bytes
    """Serialised once, since dashboards poll it."""
    expires: float


class Machine:
    """Answers what devices and backends this machine has.

    Every method gives a future at once, from any thread. The futures are shared and cannot be cancelled.
    """

    def __init__(self, probe_seconds: float = 120, name: str | None = None) -> None:
        self.name = name or socket.gethostname()
        # Loaded before any child starts, which then inherits what their trial import found.
        self._plugins = [*OPS.plugins, *BACKENDS.plugins]
        self._children = _Children(probe_seconds)
        self._lock = threading.Lock()
        self._probes: dict[str, Future[Any]] = {}
        self._snapshot: Future[Snapshot] | None = None
        self._live_reading: Future[list[Gpu]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._children.stop()

    def availability(self, backend_name: str) -> Future[Availability]:
        backend = find_backend(backend_name)
        probe = backend.probe if BACKENDS.is_built_in(backend_name) else partial(probe_by_name, backend_name)
        return self._probe_once(f"the {backend_name} backend", probe, lambda why: Availability(reason=why))

    def backends(self) -> Future[BackendList]:
        probes = {name: self.availability(name) for name in BACKENDS}

        def collect() -> BackendList:
            return BackendList(backends=[backend_state(name, probe.result()) for name, probe in probes.items()])

        return in_thread(collect)

    def cudnn(self) -> Future[Cudnn]:
        return self._probe_once("cuDNN", probe_cudnn, lambda why: Cudnn(reason=why))

    def snapshot(self) -> Future[Snapshot]:
        """The devices, with live figures that are at most a second old."""
        with self._lock:
            last = self._snapshot
            if last is None or (last.done() and last.result().expires < time.monotonic()):
                last = self._snapshot = in_thread(self._take_snapshot)
            return last

    def _probe_once(self, subject: str, probe: Callable[[], T], failed: Callable[[str], T]) -> Future[T]:
        """Gives the probe's answer, or `failed(reason)` if it has none. Each subject is probed only once."""

        def attempt() -> T:
            try:
                return self._children.call(probe)
            except _ProbeFailed as failure:
                return failed(f"The probe of {subject} {failure}.")

        with self._lock:
            if subject not in self._probes:
                self._probes[subject] = in_thread(attempt)
            return self._probes[subject]

    def _take_snapshot(self) -> Snapshot:
        cudnn_probe = self.cudnn()
        backend_probes = [self.availability(name) for name, backend in BACKENDS.items() if backend.device_kinds]
        cuda, gpus = self._probe_once("CUDA", probe_cuda, lambda why: (Cuda(reason=why), [])).result()
        cudnn = cudnn_probe.result()
        accelerators = {each.id: each for probe in backend_probes for each in probe.result().accelerators}
        expires = time.monotonic() + _LIVE_SECONDS if gpus else float("inf")
        devices = [probe_cpu(), *self._with_live_figures(gpus), *accelerators.values()]
        inventory = Inventory(host=self.name, devices=devices, cuda=cuda, cudnn=cudnn, plugins=self._plugins)
        return Snapshot(inventory, inventory.model_dump_json().encode(), expires)

    def _with_live_figures(self, gpus: list[Gpu]) -> list[Gpu]:
        """Gives the cards with their memory use, load and temperature, or without these when NVML hangs.

        It can hang on a sick card, and no second reading starts behind the first.
        """
        if self._live_reading is not None and not self._live_reading.done():
            return gpus
        self._live_reading = in_thread(lambda: with_live_figures(gpus))
        try:
            return self._live_reading.result(_LIVE_SECONDS)
        except TimeoutError:
            return gpus


def backend_state(name: str, found: Availability) -> BackendState:
    return BackendState(
        name=name,
        available=bool(found.devices),
        reason=found.reason,
        version=found.version,
        devices=list(found.devices),
        ops=sorted(BACKENDS[name].ops),
    )


class _ProbeFailed(Exception):
    """A probe gave no answer. The message ends a sentence that begins "The probe"."""


def _describe_exit(status: int, stderr: bytes) -> str:
    ending = f"died ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
    last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if cause := last_line[:300].rstrip("."):
        return f"{ending}: {cause}"
    return ending


class _Children:
    """Calls functions in new interpreters. Unlike `multiprocessing`, it does not run the caller's main module again."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._started: list[subprocess.Popen[bytes]] = []
        self._is_stopped = False

    def call(self, function: Callable[[], T]) -> T:
        child = self._start()
        try:
            reply, stderr = child.communicate(pickle.dumps(function), self._seconds)
        except subprocess.TimeoutExpired:
            child.kill()
            in_thread(child.communicate)  # Reaped aside: inside a driver's call, even a killed process can linger.
            raise _ProbeFailed(f"gave no answer in {self._seconds:g} seconds") from None
        if child.returncode or not reply:
            raise _ProbeFailed(_describe_exit(child.returncode, stderr))
        result: T = pickle.loads(reply)
        return result

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
        for child in self._started:
            child.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-c", _CHILD, str(os.getpid())]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with self._lock:
            if self._is_stopped:
                raise _ProbeFailed("did not start, since bf16check is stopping")
            try:
                pipe = subprocess.PIPE
                self._started.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment))
            except OSError as error:
                raise _ProbeFailed(f"could not start: {error}") from None
            return self._started[-1]
