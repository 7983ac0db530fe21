"""A server's history, and the runner and the fleet that depend on it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from ..engine.tensors.disk import NoRoom
from ..settings import Settings
from .fleet import require_fleet_extra
from .fleet.timeouts import Timeouts
from .history import History
from .history.database import HistoryRefused
from .hosts import HostList
from .jobs.local import LocalHost
from .jobs.router import JobRouter
from .runner import Runner

_log = logging.getLogger(__name__)


class RunLifecycle:
    """Opens the history, and gives the runner that works on it.

    A history that is refused stops the start. A full or read-only disk does not, since checks and conversions need no
    history. Each request for a run then tries again.
    """

    def __init__(self, settings: Settings) -> None:
        self.started: Runner | None = None
        self._settings = settings
        self._stack = AsyncExitStack()
        self._starting = asyncio.Lock()
        self._history: History | None = None
        if settings.broker:
            require_fleet_extra()
        try:
            self._history = self._open()
        except NoRoom as error:
            _log.error("Runs are refused for now. %s", error)

    @asynccontextmanager
    async def serving(self, local: LocalHost) -> AsyncIterator[None]:
        self._local = local
        async with self._stack:
            if self._history:
                await self.runner()
            yield

    async def runner(self) -> Runner:
        async with self._starting:
            self._history = self._history or await asyncio.to_thread(self._open)
            self.started = self.started or await self._start(self._history)
            return self.started

    async def hosts(self) -> HostList:
        """Lists the hosts. Workers are kept in the history, so without one there is only this machine."""
        try:
            runner = await self.runner()
        except (NoRoom, HistoryRefused) as error:
            reason = f"The fleet's workers are not listed. {error}" if self._settings.broker else None
            return HostList(hosts=[await self._local.describe("server")], reason=reason)
        return await runner.router.hosts()

    def _open(self) -> History:
        history = History(self._settings.data_dir, owner=True)
        self._stack.callback(history.close)
        return history

    async def _start(self, history: History) -> Runner:
        settings = self._settings
        fleet = None
        if settings.broker:
            from .fleet.coordinator import coordinating

            timeouts = Timeouts(settings.heartbeat_seconds)
            fleet = await self._stack.enter_async_context(coordinating(settings.broker, history, timeouts))
        runner = Runner(settings, history, JobRouter(self._local, fleet))
        self._stack.push_async_callback(runner.stop)
        for run, plan in await asyncio.to_thread(history.unfinished):
            runner.enqueue(run, plan)
        if settings.retention_days:
            deleting = asyncio.create_task(runner.keep_to_retention(settings.retention_days))
            self._stack.callback(deleting.cancel)
        return runner
