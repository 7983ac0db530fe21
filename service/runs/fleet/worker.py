"""The worker's process: Celery in the main thread, and the pool on an event loop in a thread of its own."""

import asyncio
import logging
import os
import signal
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from anyio.from_thread import BlockingPortal, start_blocking_portal
from celery import signals
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from pydantic import SecretStr

from ...errors import Unavailable
from ...settings import Settings
from ..jobs.local import local_host
from ..plan import Job
from . import broker
from .executor import JobExecutor
from .heartbeat import Heartbeat
from .timeouts import Timeouts

_log = logging.getLogger(__name__)

_JOBS_AT_ONCE = 32
"""A job's thread only waits. The pool is what bounds the work."""


class _Consumer(Consumer):  # type: ignore[misc]
    def ensure_connected(self, conn: Any) -> Any:
        """Gives the connection once it is back, and tries every second.

        Celery's own pauses grow to 30 s, in which the heartbeat would be back and no job would be taken.
        """
        conn.ensure_connection(interval_start=1, interval_step=0, callback=maybe_shutdown)
        self.first_connection_attempt = False
        return conn


def work_for_fleet(settings: Settings, url: SecretStr) -> None:
    """Joins the fleet at the broker's URL, and carries out its jobs until SIGTERM or SIGINT."""
    timeouts = Timeouts(settings.heartbeat_seconds)
    joining = _joined(settings, url, timeouts)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(joining) as (name, executor):
        _consume(url, timeouts, name, executor, portal)


@asynccontextmanager
async def _joined(settings: Settings, url: SecretStr, timeouts: Timeouts) -> AsyncIterator[tuple[str, JobExecutor]]:
    """Gives the worker's name and its executor, and keeps its heartbeat going meanwhile."""
    async with broker.connect(url, timeouts) as redis:
        try:
            await redis.ping()  # Celery itself would retry a wrong password for ever.
            async with local_host(settings) as local:
                executor = JobExecutor(redis, local, timeouts)
                heartbeat = Heartbeat(redis, local, executor.runs, timeouts)
                await heartbeat.claim_name()
                beating = asyncio.create_task(heartbeat.keep_beating())
                beating.add_done_callback(_stop_process)
                try:
                    yield local.machine.name, executor
                finally:
                    if not beating.cancel():
                        beating.result()
                    await heartbeat.leave()
        except broker.BROKER_ERRORS as error:
            address = urlsplit(url.get_secret_value()).netloc.rpartition("@")[2]
            raise Unavailable(f"Cannot join the fleet at {address}. {broker.describe_failure(error)}") from None


def _stop_process(beating: "asyncio.Task[None]") -> None:
    """Stops this process if its heartbeat has failed, or it would take the jobs of whoever has its name now."""
    if not beating.cancelled():
        os.kill(os.getpid(), signal.SIGTERM)


def _consume(url: SecretStr, timeouts: Timeouts, name: str, executor: JobExecutor, portal: BlockingPortal) -> None:
    def take(release: str, job: Any) -> None:
        # The server refuses another version first. This is for a job that was queued before an upgrade.
        if release == broker.release():
            portal.call(executor.take, Job.model_validate(job))

    on_hangup = signal.getsignal(signal.SIGHUP)

    def on_ready(**_: object) -> None:
        # Celery would answer SIGHUP by starting this program again, which no longer has the broker in its environment.
        signal.signal(signal.SIGHUP, on_hangup)
        _log.info("%s has joined the fleet, with bf16check %s", name, broker.release())

    app = broker.celery_app(url, timeouts, retries=True)
    app.task(name=broker.TASK)(take)
    # Celery waits for its tasks when it stops, and a job can take minutes.
    signals.worker_shutting_down.connect(lambda **_: portal.start_task_soon(executor.stop), weak=False)
    signals.setup_logging.connect(lambda **_: logging.getLogger("celery").setLevel(logging.WARNING), weak=False)
    warnings.filterwarnings("ignore", "You're running the worker with superuser")  # It advises an option of Celery's.
    signals.worker_ready.connect(on_ready, weak=False)
    app.Worker(
        hostname=f"bf16check@{name}",
        queues=[broker.queue_name(name)],
        pool="threads",  # A prefork process may have no children, and the pool's workers are.
        consumer_cls=_Consumer,
        concurrency=_JOBS_AT_ONCE,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        quiet=True,
    ).start()
