"""The queue of runs: it accepts them, gives each its turn, and resumes those that a restart interrupted."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from ..errors import Bf16CheckError, Busy, InvalidInput, Unavailable
from ..settings import Settings
from ..workers.metrics import RESULTS
from .admission import admit
from .execution import Execution
from .history import History
from .jobs.router import JobRouter
from .models import Run, RunStatus, RunSummary, new_run_id
from .outcomes import Record
from .plan import Plan
from .request import RunRequest

T = TypeVar("T")
Summary = TypeVar("Summary", bound=RunSummary)

_log = logging.getLogger(__name__)

RUNS_AT_ONCE = 4
"""They take turns on the workers, so a short run does not wait out a long one."""
_RETENTION_SECONDS = 3600


class Runner:
    """Accepts runs, carries out a few at a time, and lets callers wait for them or cancel them."""

    def __init__(self, settings: Settings, history: History, router: JobRouter) -> None:
        self.history = history
        self.router = router
        self._settings = settings
        self._executions: dict[str, Execution] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._accepting = asyncio.Lock()
        self._is_paused = False

    @property
    def unfinished(self) -> Counter[RunStatus]:
        return Counter(each.run.status for each in self._executions.values() if not each.run.is_finished)

    async def submit(self, asked: RunRequest, key: str | None = None) -> Run:
        """Stores and queues a new run, and gives it. A `key` that has been used gives the run that it started."""
        request, warnings = await asyncio.to_thread(admit, asked, self._settings, self.router.workers())
        async with self._accepting:
            if key is not None and (earlier := await asyncio.to_thread(self.history.with_key, key)):
                if earlier.request != request:
                    raise InvalidInput(f"This Idempotency-Key started run {earlier.id}, with another request.")
                return earlier
            if self._is_paused:
                raise Unavailable("The server is stopping. Try again shortly.")
            waiting = len(self._executions) - len(self._tasks)
            if waiting >= self._settings.max_queued:
                raise Busy(f"{waiting} runs are waiting, which is BF16CHECK_MAX_QUEUED. Try again shortly.")
            now = datetime.now(UTC)
            run_id = new_run_id(now)
            run = Run(
                id=run_id, status="queued", warnings=warnings, created_at=now, labels=request.labels, request=request
            )
            await asyncio.to_thread(self.history.add, run, key)
            self.enqueue(run, None)
        return run

    async def add_posted(self, run: Run, records: Sequence[Record], key: str | None) -> Run:
        """Stores a finished run in one transaction, and gives it. A `key` that has been used gives the earlier run."""
        async with self._accepting:
            if key is not None and (earlier := await asyncio.to_thread(self.history.with_key, key)):
                if earlier.posted != run.posted:
                    raise InvalidInput(f"This Idempotency-Key belongs to run {earlier.id}, with another request.")
                return earlier
            await asyncio.to_thread(self.history.add, run, key, records)
        for record in records:
            # Not by the caller's names of backends, each of which would be a series for ever.
            RESULTS.labels("posted", record.outcome.status).inc()
        return run

    def enqueue(self, run: Run, plan: Plan | None) -> None:
        self._executions[run.id] = Execution(run, plan, self._settings, self.history, self.router)
        if self._is_paused:
            self._pause_all()
        self._start_next()

    async def wait(self, run_id: str) -> None:
        if execution := await self._execution(run_id):
            await execution.stopped.wait()
            if not execution.run.is_finished:
                raise Unavailable(f"The server is stopping. Ask for run {run_id} again once it is back.")

    async def cancel(self, run_id: str) -> None:
        if execution := await self._execution(run_id):
            execution.cancel()
            self._start(run_id)
            await self.wait(run_id)

    async def read(self, reader: Callable[..., tuple[Run, T]], *args: object) -> tuple[Run, T]:
        """Gives what one of the history's readers gives, with the `current` run in place of the stored one."""
        run, rest = await asyncio.to_thread(reader, *args)
        return self.current(run), rest

    def current(self, stored: Summary) -> Summary | Run:
        """Gives the stored run back, or the run in memory if the disk has refused to store its end."""
        execution = self._executions.get(stored.id)
        return execution.run if execution and execution.is_ending_unstored else stored

    def pause(self) -> None:
        self._is_paused = True
        self._pause_all()

    async def stop(self) -> None:
        self.pause()
        await asyncio.gather(*self._tasks.values())

    async def keep_to_retention(self, days: float) -> None:
        while True:
            moment = datetime.now(UTC) - timedelta(days=days)
            try:
                # One run at a time, so that new results never wait long for the file.
                while await asyncio.to_thread(self.history.delete_one_finished_before, moment):
                    pass
            except Bf16CheckError as error:
                _log.error("Old runs were not deleted. %s", error)
            await asyncio.sleep(_RETENTION_SECONDS)

    async def _execution(self, run_id: str) -> Execution | None:
        async with self._accepting:  # A run can be read from the history just before it is queued.
            return self._executions.get(run_id)

    def _pause_all(self) -> None:
        for run_id, execution in self._executions.items():
            execution.pause()
            if run_id not in self._tasks:
                execution.stopped.set()

    def _start_next(self) -> None:
        for run_id in self._executions:
            if len(self._tasks) >= RUNS_AT_ONCE or self._is_paused:
                return
            self._start(run_id)

    def _start(self, run_id: str) -> None:
        def forget(_: object) -> None:
            if self._executions[run_id].run.is_finished:
                del self._executions[run_id], self._tasks[run_id]
            self._start_next()

        if run_id not in self._tasks:
            self._tasks[run_id] = asyncio.create_task(self._executions[run_id].carry_out())
            self._tasks[run_id].add_done_callback(forget)
