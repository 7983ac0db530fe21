"""What a server keeps running, for the local client: worker processes and the queue of runs, on a thread of their own.

Workers take seconds to start, so all clients of a process that have the same settings share one runtime. It lasts until
the process ends, or until it is unused and other settings need one.
"""

import asyncio
import os
import tempfile
import threading
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from multiprocessing.util import Finalize
from pathlib import Path
from weakref import WeakSet

from anyio.from_thread import start_blocking_portal

from ..engine.cases.catalog import Check
from ..engine.options import RunOptions
from ..engine.verdict.result import Result
from ..errors import Bf16CheckError
from ..runs.history import History, Which
from ..runs.jobs.local import local_host
from ..runs.lifecycle import RunLifecycle
from ..runs.models import Run, RunSummary
from ..runs.outcomes import Record
from ..runs.request import RunRequest
from ..settings import Settings
from ..workers.dispatch import Dispatcher
from .interface import Notify
from .runs import RunFilter


class Runtime:
    """Every public method blocks, and any thread may call it.

    A run lives in a temporary history, and is saved to the user's when it has ended. So any number of processes can
    run at once, also beside a server on the same data folder.
    """

    def __init__(self, settings: Settings) -> None:
        self.users: WeakSet[object] = WeakSet()
        self._data_dir = settings.data_dir
        self._savers: dict[str, asyncio.Task[None]] = {}
        self._saved: set[str] = set()
        with ExitStack() as resources:
            folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="bf16check-")))
            self._portal = resources.enter_context(start_blocking_portal())
            serving = self._serving(settings.model_copy(update={"data_dir": folder}))
            resources.enter_context(self._portal.wrap_async_context_manager(serving))
            self._resources = resources.pop_all()

    @asynccontextmanager
    async def _serving(self, settings: Settings) -> AsyncIterator[None]:
        lifecycle = RunLifecycle(settings)
        async with local_host(settings) as host, lifecycle.serving(host):
            self._runner = await lifecycle.runner()
            self._dispatcher = Dispatcher(settings, host.machine, host.pool)
            yield
            # Nobody could resume these runs, so they are saved as cancelled.
            await asyncio.gather(*map(self._runner.cancel, list(self._savers)))
            await asyncio.gather(*self._savers.values())

    def stop(self) -> None:
        self._resources.close()

    @property
    def is_unused(self) -> bool:
        return not self.users and all(saver.done() for saver in list(self._savers.values()))

    def run_check(self, check: Check, options: RunOptions) -> Result:
        call = self._portal.start_task_soon(self._dispatcher.run_check, check, options)
        try:
            return call.result()
        finally:
            call.cancel()  # After Ctrl-C, the kernel must not keep its worker.

    def start_run(self, request: RunRequest, notify: Notify) -> Run:
        async def start() -> Run:
            run = await self._runner.submit(request)
            self._savers[run.id] = asyncio.create_task(self._save_when_ended(run.id, notify))
            return run

        return self._portal.call(start)

    def has_run(self, run_id: str) -> bool:
        return run_id in self._savers

    def get_run(self, run_id: str, which: Which) -> Run:
        """By the time a run is given as finished, it has been saved."""
        run = self._read(run_id, which)
        if run.is_finished:
            self._portal.call(asyncio.wait, [self._savers[run_id]])
        return run

    def cancel_run(self, run_id: str) -> None:
        self._portal.call(self._runner.cancel, run_id)

    def unsaved_runs(self, wanted: RunFilter) -> list[RunSummary]:
        """The matching runs that the user's history does not have yet, newest first."""
        page = self._runner.history.page(wanted.status, wanted.label, None, wanted.limit + len(self._saved))
        return [self._runner.current(run) for run in page.runs if run.id not in self._saved]

    def _read(self, run_id: str, which: Which) -> Run:
        run, results = self._runner.history.run(run_id, which)
        return self._runner.current(run).with_results(results)

    async def _save_when_ended(self, run_id: str, notify: Notify) -> None:
        await self._runner.wait(run_id)
        try:
            await asyncio.to_thread(self._save, run_id)
        except Bf16CheckError as error:
            notify(f"The run is not kept. {error}")  # Its verdict stands.

    def _save(self, run_id: str) -> None:
        run = self._read(run_id, "all")
        with closing(History(self._data_dir)) as history:
            history.add(run, records=[Record.of(result) for result in run.results])
        self._saved.add(run_id)


_runtimes: dict[str, Runtime] = {}
"""By their settings, as JSON."""
_inherited: list[Runtime] = []
"""Those of the parent of a forked process. Collecting them would delete the parent's temporary folders."""
_lock = threading.Lock()


def runtime_for(settings: Settings, user: object) -> Runtime:
    """Gives the runtime of these settings, and starts it if need be. It stays while `user` lives and holds it."""
    key = settings.model_dump_json()
    with _lock:
        if key not in _runtimes:
            for unused in [other for other, runtime in _runtimes.items() if runtime.is_unused]:
                _runtimes.pop(unused).stop()
            _runtimes[key] = Runtime(settings)
            _stop_at_exit()
        _runtimes[key].users.add(user)
        return _runtimes[key]


def started_runtime(settings: Settings) -> Runtime | None:
    return _runtimes.get(settings.model_dump_json())


def release_runtime(settings: Settings, user: object) -> None:
    if runtime := started_runtime(settings):
        runtime.users.discard(user)


def stop_runtimes() -> None:
    with _lock:
        while _runtimes:
            _, runtime = _runtimes.popitem()
            runtime.stop()


def _stop_at_exit() -> None:
    # `atexit` is too late: by then Python has stopped the threads that ending a run needs.
    threading._register_atexit(stop_runtimes)  # type: ignore[attr-defined]
    # A child of `multiprocessing` first waits for its own children, and a pool that still runs would replace them.
    Finalize(None, stop_runtimes, exitpriority=100)


def _forget_parents_runtimes() -> None:
    """A forked process has none of its parent's threads."""
    global _lock
    _lock = threading.Lock()
    _inherited.extend(_runtimes.values())
    _runtimes.clear()


os.register_at_fork(after_in_child=_forget_parents_runtimes)
