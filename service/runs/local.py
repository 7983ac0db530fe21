"""This machine as a host: what it offers to a run, and its share of one on the worker pool."""

import asyncio
import platform
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from ..engine.backends import BACKENDS, find_backend
from ..engine.backends.base import Unsupported
from ..engine.catalog import find_check
from ..engine.check import place
from ..settings import Settings
from ..version import __version__
from .admission import refusal
from .dispatch import limits_of
from .futures import settled
from .hosts import Host
from .machine import Machine, backend_state
from .outcomes import Record
from .pieces import Piece, Setup
from .plan import Assignment, Job
from .pool import WorkerLost, WorkerPool

Deliver = Callable[[Sequence[Record]], None]

_MOST_IN_A_TRIP = 40


class LocalHost:
    def __init__(self, settings: Settings, machine: Machine, pool: WorkerPool) -> None:
        self.machine, self.pool = machine, pool
        self._threads, self._limits = settings.threads, limits_of(settings)

    async def describe(self, role: Literal["server", "worker"], backends: Iterable[str] = BACKENDS) -> Host:
        """Probing a framework takes seconds, so a run asks about its own backends alone."""
        snapshot, probes = self.machine.snapshot(), {name: self.machine.availability(name) for name in backends}
        states = [backend_state(name, await settled(probe)) for name, probe in probes.items()]
        inventory = (await settled(snapshot)).inventory
        return Host(
            name=self.machine.name,
            online=True,
            role=role,
            version=__version__,
            python=platform.python_version(),
            threads=self._threads,
            devices=inventory.devices,
            cuda=inventory.cuda,
            cudnn=inventory.cudnn,
            backends=states,
        )

    async def execute(self, job: Job, deliver: Deliver) -> None:
        """Delivers one result for each check, whatever becomes of it. The devices work side by side."""
        queues: dict[str, deque[Piece]] = {}
        for assignment in job.assignments:
            runnable, turned_down = await asyncio.to_thread(self._sort, job, assignment)
            deliver(turned_down)
            if runnable:
                queues.setdefault(str(assignment.target.device), deque()).extend(runnable)
        async with asyncio.TaskGroup() as feeders:
            for device, queue in queues.items():
                for _ in range(self.pool.width(device)):
                    feeders.create_task(self._feed(device, queue, deliver))

    def _sort(self, job: Job, assignment: Assignment) -> tuple[list[Piece], list[Record]]:
        """The pieces that need a worker, and the results of those that cannot run here."""
        target, runnable, turned_down = assignment.target, [], []
        backend, setup = find_backend(target.backend), Setup(job.request, target, job.in_fleet)
        availability = self.machine.availability(backend.name).result()
        for index, name in assignment.checks.items():
            piece = Piece(setup, index, name)
            try:
                place(find_check(name).op.name, backend, availability, target.device)
            except Unsupported as reason:
                turned_down.append(piece.not_run("skipped", str(reason)))
                continue
            if cause := refusal(self._limits, name, target.repeat):
                turned_down.append(piece.not_run("error", cause))
            else:
                runnable.append(piece)
        return runnable, turned_down

    async def _feed(self, device: str, queue: deque[Piece], deliver: Deliver) -> None:
        while queue:
            # Trips get shorter towards the end, so that the workers finish together.
            size = min(len(queue) // (self.pool.width(device) + 1) + 1, _MOST_IN_A_TRIP)
            pieces = [queue.popleft() for _ in range(size)]
            ended = await self.pool.call_each(Piece.run, pieces, device)
            queue.extendleft(pieces[position] for position in reversed(range(size)) if position not in ended)
            deliver(
                [
                    pieces[position].not_run("error", str(end)) if isinstance(end, WorkerLost) else end
                    for position, end in ended.items()
                ]
            )


@asynccontextmanager
async def local_host(settings: Settings) -> AsyncIterator[LocalHost]:
    with Machine(name=settings.name) as machine:
        async with WorkerPool(settings) as pool:
            yield LocalHost(settings, machine, pool)
