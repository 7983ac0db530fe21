"""What this machine has and can run, found out once and kept.

CUDA, cuDNN and each backend are probed in a short-lived child of their own, outside the pool. So no library loads in
this process, a probe that crashes or hangs spoils one answer, and no answer waits behind a check or another probe.
"""

import socket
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
from .futures import in_thread
from .probing import ProbeFailed, ProbeProcesses

T = TypeVar("T")

_LIVE_SECONDS = 1.0
_NVML_START_SECONDS = 10
"""Without persistence mode, the first reading wakes each card."""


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
        self._probe_seconds = probe_seconds
        self._children = ProbeProcesses()
        self._lock = threading.Lock()
        self._probes: dict[str, Future[Any]] = {}
        self._snapshot: Future[Snapshot] | None = None
        self._live_reading: Future[list[Gpu]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._children.close()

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
                return self._children.call(probe, self._probe_seconds)
            except ProbeFailed as failure:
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
        if self._live_reading is None:
            self._with_live_figures(gpus, min(_NVML_START_SECONDS, self._probe_seconds))
        expires = time.monotonic() + _LIVE_SECONDS if gpus else float("inf")
        devices = [probe_cpu(), *self._with_live_figures(gpus, _LIVE_SECONDS), *accelerators.values()]
        inventory = Inventory(host=self.name, devices=devices, cuda=cuda, cudnn=cudnn, plugins=self._plugins)
        return Snapshot(inventory, inventory.model_dump_json().encode(), expires)

    def _with_live_figures(self, gpus: list[Gpu], seconds: float) -> list[Gpu]:
        """Gives the cards with their memory use, load and temperature, or without these when NVML hangs.

        It can hang on a sick card, and no second reading starts behind the first.
        """
        if self._live_reading is not None and not self._live_reading.done():
            return gpus
        self._live_reading = in_thread(lambda: with_live_figures(gpus))
        try:
            return self._live_reading.result(seconds)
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
