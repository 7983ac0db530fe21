"""This machine as a host: what it offers to a run, and its share of one on the worker pool."""

import asyncio
import platform
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from ...engine.backends import BACKENDS, find_backend
from ...engine.backends.base import Unsupported
from ...engine.cases.catalog import find_check
from ...engine.check import place
from ...settings import Settings
from ...version import __version__
from ...workers.dispatch import limits_of
from ...workers.futures import settled
from ...workers.machine import Machine, backend_state
from ...workers.pool import WorkerLost, WorkerPool
from ..admission import refusal
from ..hosts import Host
from ..outcomes import Record
from ..plan import Assignment, Job
from .tasks import CheckTask, TaskContext

Deliver = Callable[[Sequence[Record]], None]

_MOST_IN_A_TRIP = 40


class LocalHost:
    def __init__(self, settings: Settings, machine: Machine, pool: WorkerPool) -> None:
        self.machine, self.pool = machine, pool
        self._threads, self._limits = settings.threads, limits_of(settings)

    async def describe(self, role: Literal["server", "worker"], backends: Iterable[str] = BACKENDS) -> Host:
        """Probing a framework takes seconds, so a run asks about its own backends alone."""
        snapshot = self.machine.snapshot()
        probes = {name: self.machine.availability(name) for name in backends if name in BACKENDS}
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
            plugins=inventory.plugins,
        )

    async def execute(self, job: Job, deliver: Deliver) -> None:
        """Delivers one result for each check, whatever becomes of it. The devices work side by side."""
        queues: dict[str, deque[CheckTask]] = {}
        for assignment in job.assignments:
            runnable, turned_down = await asyncio.to_thread(self._sort, job, assignment)
            deliver(turned_down)
            if runnable:
                queues.setdefault(str(assignment.target.device), deque()).extend(runnable)
        async with asyncio.TaskGroup() as feeders:
            for device, queue in queues.items():
                for _ in range(self.pool.width(device)):
                    feeders.create_task(self._feed(device, queue, deliver))

    def _sort(self, job: Job, assignment: Assignment) -> tuple[list[CheckTask], list[Record]]:
        """The tasks that need a worker, and the results of those that cannot run here."""
        target, runnable, turned_down = assignment.target, [], []
        context = TaskContext(job.request, target, job.in_fleet)
        tasks = [CheckTask(context, index, name) for index, name in assignment.checks.items()]
        if target.unavailable and target.backend not in BACKENDS:  # A plugin that only other hosts have.
            return [], [task.not_run("skipped", target.unavailable) for task in tasks]
        backend = find_backend(target.backend)
        availability = self.machine.availability(backend.name).result()
        for task in tasks:
            try:
                place(find_check(task.check).op.name, backend, availability, target.device)
            except Unsupported as reason:
                turned_down.append(task.not_run("skipped", str(reason)))
                continue
            if cause := refusal(self._limits, task.check, target.repeat):
                turned_down.append(task.not_run("error", cause))
            else:
                runnable.append(task)
        return runnable, turned_down

    async def _feed(self, device: str, queue: deque[CheckTask], deliver: Deliver) -> None:
        while queue:
            # Trips get shorter towards the end, so that the workers finish together.
            size = min(len(queue) // (self.pool.width(device) + 1) + 1, _MOST_IN_A_TRIP)
            tasks = [queue.popleft() for _ in range(size)]
            ended = await self.pool.call_each(CheckTask.run, tasks, device)
            queue.extendleft(tasks[position] for position in reversed(range(size)) if position not in ended)
            deliver(
                [
                    tasks[position].not_run("error", str(end)) if isinstance(end, WorkerLost) else end
                    for position, end in ended.items()
                ]
            )


@asynccontextmanager
async def local_host(settings: Settings) -> AsyncIterator[LocalHost]:
    with Machine(name=settings.name) as machine:
        async with WorkerPool(settings) as pool:
            yield LocalHost(settings, machine, pool)
