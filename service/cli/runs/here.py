"""A run with no server.

It has a history of its own while it lasts, so any number can run at once, also beside a server on the same folder.
"""

import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

from anyio.from_thread import BlockingPortal, start_blocking_portal

from ...errors import Bf16CheckError
from ...runs.history import History, Which
from ...runs.jobs.local import local_host
from ...runs.lifecycle import RunLifecycle
from ...runs.models import Run
from ...runs.outcomes import Record
from ...runs.request import RunRequest
from ...runs.runner import Runner
from ...settings import Settings, load_settings


class Here:
    def __init__(self, portal: BlockingPortal, runner: Runner) -> None:
        self._portal, self._runner = portal, runner

    def start(self, request: RunRequest) -> Run:
        return self._portal.call(self._runner.submit, request)

    def read(self, run_id: str, which: Which) -> Run:
        run, results = self._runner.history.run(run_id, which)
        return self._runner.stands(run).with_results(results)

    def cancel(self, run_id: str) -> None:
        self._portal.call(self._runner.cancel, run_id)


@contextmanager
def here() -> Iterator[Here]:
    with tempfile.TemporaryDirectory(prefix="bf16check-") as folder, start_blocking_portal() as portal:
        settings = load_settings(data_dir=Path(folder), broker=None)
        with portal.wrap_async_context_manager(_runner(settings)) as runner:
            yield Here(portal, runner)


@asynccontextmanager
async def _runner(settings: Settings) -> AsyncIterator[Runner]:
    lifecycle = RunLifecycle(settings)
    async with local_host(settings) as local, lifecycle.serving(local):
        yield await lifecycle.runner()


def keep(run: Run) -> None:
    """Adds a finished run to the user's history. Its verdict stands even if that fails."""
    try:
        with closing(History(load_settings().data_dir)) as history:
            history.add(run, records=[Record.of(result) for result in run.results])
    except Bf16CheckError as error:
        print(f"bf16check: The run is not kept. {error}", file=sys.stderr)


def kept(run_id: str) -> Run:
    with closing(History(load_settings().data_dir)) as history:
        run, results = history.run(run_id, "all")
    return run.with_results(results)
