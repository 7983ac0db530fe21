"""The worker's side of a job: it runs the job on this machine's pool, and sends the results back."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from redis.asyncio import Redis

from ..faults import describe_error
from ..jobs.local import LocalHost
from ..outcomes import Record
from ..plan import Job
from . import broker
from .timeouts import Timeouts

_log = logging.getLogger(__name__)

_SEND_SECONDS = 0.2
_RESULTS_IN_AN_ENTRY = 100
_RESULTS_LIFE_SECONDS = 600


class JobExecutor:
    """Carries out the jobs that reach this worker."""

    def __init__(self, redis: Redis, local: LocalHost, timeouts: Timeouts) -> None:
        self.runs: dict[str, asyncio.Task[None] | None] = {}
        """The runs that it has a job of, with the work on each."""
        self._redis = redis
        self._local = local
        self._timeouts = timeouts
        self._is_stopping = False

    async def take(self, job: Job) -> None:
        """Carries out the job, unless its run has one here already. The server sends again what it then lacks."""
        if job.run in self.runs or self._is_stopping:
            return
        self.runs[job.run] = None
        try:
            if await self._redis.exists(broker.wanted_key(job.run, job.host)) and not self._is_stopping:
                _log.info("Run %s: %d checks", job.run, len(job.checks))
                await self._work_and_send(job)
        except broker.BROKER_ERRORS as error:
            _log.warning("Run %s is dropped. %s", job.run, broker.describe_failure(error))
        finally:
            del self.runs[job.run]

    def stop(self) -> None:
        self._is_stopping = True
        for work in filter(None, self.runs.values()):
            work.cancel()

    async def _work_and_send(self, job: Job) -> None:
        outbox = _Outbox(self._redis, job, self._timeouts)
        work = asyncio.create_task(self._local.execute(job, outbox.add))
        self.runs[job.run] = work
        try:
            while not work.done():
                await asyncio.wait([work], timeout=_SEND_SECONDS)
                if not work.done() and not await outbox.send():
                    _log.info("Run %s is no longer wanted", job.run)
                    return
        finally:
            work.cancel()
        if work.cancelled():
            outbox.failure = "its worker was stopped."
        elif error := work.exception():
            outbox.failure = describe_error(error)
        while await outbox.send() and not outbox.is_empty and not self._is_stopping:
            await asyncio.sleep(_SEND_SECONDS)


class _Outbox:
    """Sends a job's results to the server, and keeps them while the broker is away."""

    def __init__(self, redis: Redis, job: Job, timeouts: Timeouts) -> None:
        self.failure: str | None = None
        self._redis = redis
        self._job = job
        self._timeouts = timeouts
        self._lines: list[str] = []
        self._answered_at = time.monotonic()

    @property
    def is_empty(self) -> bool:
        return not (self._lines or self.failure)

    def add(self, records: Sequence[Record]) -> None:
        self._lines += [record.json for record in records]

    async def send(self) -> bool:
        """Tries to send all that waits. Gives False once the server has stopped waiting, or must have."""
        key = broker.results_key(self._job.run, self._job.host)
        count = len(self._lines)
        sending = self._redis.pipeline()
        sending.exists(broker.wanted_key(self._job.run, self._job.host))
        for first in range(0, count, _RESULTS_IN_AN_ENTRY):
            sending.xadd(key, {"results": "\n".join(self._lines[first : first + _RESULTS_IN_AN_ENTRY])})
        if self.failure:
            sending.xadd(key, {"failure": self.failure})
        sending.expire(key, _RESULTS_LIFE_SECONDS)
        with suppress(*broker.BROKER_ERRORS):
            is_wanted, *_ = await sending.execute()
            del self._lines[:count]
            self.failure = None
            self._answered_at = time.monotonic()
            return bool(is_wanted)
        return time.monotonic() - self._answered_at < self._timeouts.wanted_life
