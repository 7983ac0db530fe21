"""The server's side of a job: it sends the job to its host, and takes in the results."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from celery import Celery
from pydantic import SecretStr, ValidationError
from redis.asyncio import Redis

from ..history import History
from ..hosts import HostLost
from ..jobs.local import Deliver
from ..models import HostEnvironment, RunResult
from ..outcomes import Outcome, Record
from ..plan import Job
from . import broker
from .registry import WorkerRegistry
from .timeouts import Timeouts, milliseconds

_READ_SECONDS = 0.5
_ENTRIES_IN_A_READ = 8


class Coordinator:
    """Runs jobs on the fleet's workers."""

    def __init__(self, redis: Redis, celery: Celery, registry: WorkerRegistry, timeouts: Timeouts) -> None:
        self.registry = registry
        self._redis = redis
        self._celery = celery
        self._timeouts = timeouts

    async def execute(self, job: Job, planned: HostEnvironment, deliver: Deliver) -> None:
        """Returns when every result is in, and otherwise raises `HostLost`. No fault of the broker makes it hang."""
        worker = self.registry.state_of(job.host)
        while not worker.owner:
            await asyncio.sleep(_READ_SECONDS)
            worker = self.registry.state_of(job.host)
        worker.host.require_unchanged(planned)
        first_owner = worker.owner
        remote_job = _RemoteJob(self._redis, self._celery, self._timeouts, job, deliver)
        try:
            while remote_job.is_open:
                worker = self.registry.state_of(job.host)
                if worker.owner not in (first_owner, None):
                    raise HostLost(f"The host {job.host} was lost: its worker restarted in mid-run.")
                try:
                    await remote_job.step(is_held=job.run in worker.runs)
                except broker.BROKER_ERRORS:
                    await asyncio.sleep(_READ_SECONDS)
        finally:
            await remote_job.close()


class _RemoteJob:
    """Sends one job and reads its results. It may be sent many times, each with the checks that are still owed."""

    def __init__(self, redis: Redis, celery: Celery, timeouts: Timeouts, job: Job, deliver: Deliver) -> None:
        self._redis = redis
        self._celery = celery
        self._timeouts = timeouts
        self._job = job
        self._deliver = deliver
        self._wanted = broker.wanted_key(job.run, job.host)
        self._results = broker.results_key(job.run, job.host)
        self._checks = job.checks
        self._done: set[int] = set()
        self._cursor = "0"  # From the start: what a worker finished while the server was down is still there.
        self._active_at = time.monotonic()
        self._renewed_at = -math.inf
        self._sent_at: float | None = None

    @property
    def is_open(self) -> bool:
        return len(self._done) < len(self._checks)

    async def step(self, is_held: bool) -> None:
        """Sends the job if that is due, and takes in results. `is_held` says that the worker's heartbeat lists it."""
        now = time.monotonic()
        if is_held:
            self._active_at = now
        if now - self._active_at > self._timeouts.job_ignored:
            raise HostLost(f"The host {self._job.host} is lost: it has not taken its job from the broker.")
        is_due = self._sent_at is None or now - max(self._active_at, self._sent_at) > self._timeouts.resend
        if is_due or now - self._renewed_at > self._timeouts.heartbeat:
            await self._redis.set(self._wanted, 1, px=milliseconds(self._timeouts.wanted_life))
            await self._redis.xtrim(self._results, minid=self._cursor)
            self._renewed_at = now
        if is_due:
            await asyncio.to_thread(self._send, self._job.without(self._done))
            self._sent_at = now
        await self._read_results()

    async def close(self) -> None:
        """Withdraws the job, and the worker stops within a second. If this does not get through, the keys expire."""
        with suppress(*broker.BROKER_ERRORS):
            await self._redis.delete(self._wanted, self._results)

    def _send(self, job: Job) -> None:
        arguments = [broker.release(), job.model_dump(mode="json")]
        self._celery.send_task(broker.TASK, arguments, queue=broker.queue_name(job.host), argsrepr=job.run)

    async def _read_results(self) -> None:
        position: Any = {self._results: self._cursor}
        streams: Any = await self._redis.xread(position, _ENTRIES_IN_A_READ, milliseconds(_READ_SECONDS))
        for _, entries in streams or ():
            for entry_id, entry in entries:
                self._cursor = entry_id
                self._receive(entry)

    def _receive(self, entry: dict[str, str]) -> None:
        """Delivers the results in one entry of the stream, and raises `HostLost` if it tells of a failure."""
        host = self._job.host
        records = []
        # Only "\n" parts them: a message may hold other line ends, which JSON does not escape.
        for line in filter(None, entry.get("results", "").split("\n")):
            try:
                outcome = Outcome.of(RunResult.model_validate_json(line))
            except ValidationError:
                raise HostLost(f"The host {host} sent a result that cannot be read.") from None
            if outcome.host == host and self._checks.get(outcome.index) == outcome.check:
                self._done.add(outcome.index)
                records.append(Record(outcome, line))
        self._deliver(records)
        self._active_at = time.monotonic()
        if "failure" in entry and self.is_open:
            raise HostLost(f"The host {host} was lost: {entry['failure']}")


@asynccontextmanager
async def coordinating(url: SecretStr, history: History, timeouts: Timeouts) -> AsyncIterator[Coordinator]:
    """Gives a coordinator that watches the workers' heartbeats. It starts whether or not the broker answers."""
    with broker.celery_app(url, timeouts, retries=False) as celery:
        redis = broker.connect(url, timeouts)
        known_hosts = await asyncio.to_thread(history.hosts)
        registry = WorkerRegistry(redis, history, known_hosts, timeouts)
        polling = asyncio.create_task(registry.keep_polling())
        try:
            yield Coordinator(redis, celery, registry, timeouts)
        finally:
            polling.cancel()
            await asyncio.wait([polling])
            await redis.aclose()
