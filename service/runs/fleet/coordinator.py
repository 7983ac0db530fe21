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
from .roster import Roster

_RESEND_SECONDS = 4
"""Two heartbeats. A job that a worker neither holds nor answers for this long was lost on the way."""
_IGNORED_SECONDS = 17
_READ_SECONDS = 0.5


class Coordinator:
    def __init__(self, redis: Redis, celery: Celery, roster: Roster) -> None:
        self.roster, self._redis, self._celery = roster, redis, celery

    async def execute(self, job: Job, planned: HostEnvironment, deliver: Deliver) -> None:
        """Returns when every result is in, and otherwise raises `HostLost`. No fault of the broker makes it hang."""
        while not (first := self.roster.sighting(job.host)).owner:
            await asyncio.sleep(_READ_SECONDS)
        first.host.require_unchanged(planned)
        exchange = _Exchange(self._redis, self._celery, job, deliver)
        owner = first.owner
        try:
            while exchange.is_open:
                now = self.roster.sighting(job.host)
                if now.owner not in (owner, None):
                    raise HostLost(f"The host {job.host} was lost: its worker restarted in mid-run.")
                try:
                    await exchange.step(is_held=job.run in now.runs)
                except broker.BROKER_ERRORS:
                    await asyncio.sleep(_READ_SECONDS)
        finally:
            await exchange.close()


class _Exchange:
    """A job may be sent any number of times, each time with the checks that are still owed."""

    def __init__(self, redis: Redis, celery: Celery, job: Job, deliver: Deliver) -> None:
        self._redis, self._celery, self._job, self._deliver = redis, celery, job, deliver
        self._wanted, self._results = broker.wanted_key(job.run, job.host), broker.results_key(job.run, job.host)
        self._checks = job.checks
        self._done: set[int] = set()
        self._cursor = "0"  # From the start: what a worker finished while the server was down is still there.
        self._active_at = time.monotonic()
        self._renewed_at = self._sent_at = -math.inf

    @property
    def is_open(self) -> bool:
        return len(self._done) < len(self._checks)

    async def step(self, is_held: bool) -> None:
        now = time.monotonic()
        self._active_at = now if is_held else self._active_at
        if now - self._active_at > _IGNORED_SECONDS:
            raise HostLost(f"The host {self._job.host} is lost: it has not taken its job from the broker.")
        is_due = self._sent_at < 0 or now - max(self._active_at, self._sent_at) > _RESEND_SECONDS
        if is_due or now - self._renewed_at > broker.BEAT_SECONDS:
            await self._redis.set(self._wanted, 1, ex=broker.WANTED_LIFE_SECONDS)
            await self._redis.xtrim(self._results, minid=self._cursor)
            self._renewed_at = now
        if is_due:
            await asyncio.to_thread(self._send, self._job.without(self._done))
            self._sent_at = now
        streams: Any = await self._redis.xread({self._results: self._cursor}, 8, int(_READ_SECONDS * 1000))
        for self._cursor, entry in streams[0][1] if streams else ():
            self._take(entry)

    async def close(self) -> None:
        """The worker stops within a second. If this does not get through, the keys expire."""
        with suppress(*broker.BROKER_ERRORS):
            await self._redis.delete(self._wanted, self._results)

    def _send(self, job: Job) -> None:
        arguments = [broker.release(), job.model_dump(mode="json")]
        self._celery.send_task(broker.TASK, arguments, queue=broker.queue_name(job.host), argsrepr=job.run)

    def _take(self, entry: dict[str, str]) -> None:
        host, records = self._job.host, []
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
async def coordinating(url: SecretStr, history: History) -> AsyncIterator[Coordinator]:
    """It starts whether or not the broker answers."""
    with broker.celery_app(url, retries=False) as celery:
        redis = broker.connect(url)
        roster = Roster(redis, history, await asyncio.to_thread(history.hosts))
        polling = asyncio.create_task(roster.keep_polling())
        try:
            yield Coordinator(redis, celery, roster)
        finally:
            polling.cancel()
            await asyncio.wait([polling])
            await redis.aclose()
