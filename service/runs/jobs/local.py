"""This machine as a host: what it offers to a run, and how it carries out a job on the worker pool."""

import asyncio
import math
import platform
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from ...engine.backends import BACKENDS, find_backend
from ...engine.backends.base import Unsupported
from ...engine.cases.catalog import find_check
from ...engine.check import place
from ...engine.search.names import is_search
from ...engine.verdict.result import Status
from ...settings import Settings
from ...version import __version__
from ...workers.dispatch import limits_of
from ...workers.futures import result_of
from ...workers.huge_checks import lack_of_memory
from ...workers.machine import Machine, backend_state
from ...workers.pool import WorkerPool
from ...workers.worker import WorkerLost
from ..admission import exceeded_limit
from ..hosts import Host
from ..outcomes import Record
from ..plan import Assignment, Job
from .searches import run_search
from .tasks import CheckTask, TaskContext

Deliver = Callable[[Sequence[Record]], None]

_LARGEST_BATCH = 40


class LocalHost:
    def __init__(self, settings: Settings, machine: Machine, pool: WorkerPool) -> None:
        self.machine = machine
        self.pool = pool
        self._threads = settings.threads
        self._limits = limits_of(settings)

    async def describe(self, role: Literal["server", "worker"], backends: Iterable[str] = BACKENDS) -> Host:
        """Gives this machine's devices and the state of the given backends. Probing a framework takes seconds."""
        snapshot = self.machine.snapshot()
        probes = {name: self.machine.availability(name) for name in backends if name in BACKENDS}
        states = [backend_state(name, await result_of(probe)) for name, probe in probes.items()]
        inventory = (await result_of(snapshot)).inventory
        return Host(
            name=self.machine.name,
            online=True,
            state="online",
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
            runnable, not_run = await asyncio.to_thread(self._split_runnable, job, assignment)
            deliver(not_run)
            if runnable:
                queues.setdefault(str(assignment.target.device), deque()).extend(runnable)
        async with asyncio.TaskGroup() as feeders:
            for device, queue in queues.items():
                # A huge check counts on all the memory that is free.
                count = 1 if any(map(_is_huge, queue)) else min(self.pool.worker_count(device), len(queue))
                for _ in range(count):
                    if job.request.search_seconds is None:
                        feeders.create_task(self._feed(device, queue, deliver))
                    else:
                        share = job.request.search_seconds / math.ceil(len(queue) / count)
                        feeders.create_task(self._search(queue, share, deliver))

    def _split_runnable(self, job: Job, assignment: Assignment) -> tuple[list[CheckTask], list[Record]]:
        """Gives the tasks that need a worker, and the results of those that cannot run here."""
        target = assignment.target
        context = TaskContext(job.request, target, job.in_fleet)
        tasks = [CheckTask(context, index, name) for index, name in assignment.checks.items()]
        if target.unavailable and target.backend not in BACKENDS:  # A plugin that only other hosts have.
            return [], [task.not_run("skipped", target.unavailable) for task in tasks]
        backend = find_backend(target.backend)
        availability = self.machine.availability(backend.name).result()
        runnable, not_run = [], []
        for task in tasks:
            try:
                device = place(task.op, backend, availability, target.device)
            except Unsupported as reason:
                not_run.append(task.not_run("skipped", str(reason)))
                continue
            if obstacle := self._obstacle(task, device):
                not_run.append(task.not_run(*obstacle))
            else:
                runnable.append(task)
        return runnable, not_run

    def _obstacle(self, task: CheckTask, device: str) -> tuple[Status, str] | None:
        """Gives the status and the reason of a task that is too large to run here."""
        if _is_huge(task):
            inventory = self.machine.snapshot().result().inventory
            lack = lack_of_memory(find_check(task.check), device, self._limits, inventory)
            return ("skipped", lack) if lack else None
        cause = None if is_search(task.check) else exceeded_limit(self._limits, task.check, task.context.target.repeat)
        return ("skipped" if find_check(task.check).is_generated else "error", cause) if cause else None

    async def _search(self, queue: deque[CheckTask], seconds: float, deliver: Deliver) -> None:
        while queue:
            deliver([await run_search(queue.popleft(), seconds, self.pool, self._limits)])

    async def _feed(self, device: str, queue: deque[CheckTask], deliver: Deliver) -> None:
        """Keeps one of the device's workers busy with batches from the queue, until that is empty."""
        while queue:
            # Batches get smaller towards the end, so that the workers finish together.
            size = min(len(queue) // (self.pool.worker_count(device) + 1) + 1, _LARGEST_BATCH)
            tasks = [queue.popleft() for _ in range(size)]
            answers = await self.pool.call_batch(CheckTask.run, tasks, device)
            unanswered = [task for position, task in enumerate(tasks) if position not in answers]
            queue.extendleft(reversed(unanswered))
            deliver([_as_record(tasks[position], answer) for position, answer in answers.items()])


def _is_huge(task: CheckTask) -> bool:
    return not is_search(task.check) and find_check(task.check).is_huge


def _as_record(task: CheckTask, answer: Record | WorkerLost) -> Record:
    if isinstance(answer, WorkerLost):
        return task.not_run("error", str(answer))
    return answer


@asynccontextmanager
async def local_host(settings: Settings) -> AsyncIterator[LocalHost]:
    with Machine(name=settings.name) as machine:
        async with WorkerPool(settings) as pool:
            yield LocalHost(settings, machine, pool)
