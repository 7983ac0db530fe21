"""Runs on this machine: those that this process has started, together with those in the user's history."""

from contextlib import closing

from ..engine.cases.catalog import Check
from ..engine.options import RunOptions
from ..engine.verdict.result import Result
from ..errors import InvalidInput
from ..runs.history import LATEST, History, Which
from ..runs.models import Run, RunSummary
from ..runs.posted_request import PostedRequest
from ..runs.posting import posted_run
from ..runs.request import RunRequest
from ..settings import Settings
from .interface import Notify
from .runs import RunFilter
from .runtime import Runtime, release_runtime, runtime_for, started_runtime


class LocalRuns:
    """Only running something starts workers. Reading the history does not."""

    def __init__(self, settings: Settings, notify: Notify) -> None:
        self._settings, self._notify = settings, notify

    def run_check(self, check: Check, options: RunOptions) -> Result:
        return self._runtime().run_check(check, options)

    def start_run(self, request: RunRequest) -> Run:
        return self._runtime().start_run(request, self._notify)

    def post_run(self, request: PostedRequest) -> Run:
        run, records = posted_run(request, self._settings.max_run_results)
        with closing(History(self._settings.data_dir)) as history:
            history.add(run, records=records)
        return run

    def get_run(self, run_id: str, which: Which) -> Run:
        if run_id == LATEST and (unsaved := self._unsaved_runs(RunFilter(limit=1))):
            run_id = unsaved[0].id
        if runtime := self._runtime_of(run_id):
            return runtime.get_run(run_id, which)
        with closing(History(self._settings.data_dir)) as history:
            run, results = history.run(run_id, which)
        return run.with_results(results)

    def cancel_run(self, run_id: str) -> Run:
        run = self.get_run(run_id, "none")
        if runtime := self._runtime_of(run.id):
            runtime.cancel_run(run.id)
        elif not run.is_finished:
            raise InvalidInput(f"Run {run.id} belongs to a server on the same data folder. Cancel it through its URL.")
        return self.get_run(run.id, "all")

    def list_runs(self, wanted: RunFilter) -> list[RunSummary]:
        # In this order, a run that is saved in between is found twice, and not missed.
        unsaved = self._unsaved_runs(wanted)
        with closing(History(self._settings.data_dir)) as history:
            saved = history.page(wanted.status, wanted.label, None, wanted.limit).runs
        by_id = {run.id: run for run in (*unsaved, *saved)}
        return list(by_id.values())[: wanted.limit]

    def close(self) -> None:
        release_runtime(self._settings, self)

    def _runtime(self) -> Runtime:
        return runtime_for(self._settings, self)

    def _runtime_of(self, run_id: str) -> Runtime | None:
        """The runtime that started this run, if this process did."""
        runtime = started_runtime(self._settings)
        return runtime if runtime and runtime.has_run(run_id) else None

    def _unsaved_runs(self, wanted: RunFilter) -> list[RunSummary]:
        runtime = started_runtime(self._settings)
        return runtime.unsaved_runs(wanted) if runtime else []
