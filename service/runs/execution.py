"""One run, from its plan to its stored verdict."""

import asyncio
import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from ..errors import Bf16CheckError
from ..settings import Settings
from ..workers.metrics import RESULTS
from .admission import require_within_limit, selected_checks
from .conclusion import conclude
from .faults import in_words
from .history import History
from .hosts import HostLost
from .jobs.router import JobRouter
from .models import HostEnvironment, Progress, Run
from .outcomes import Outcome, Record, count
from .plan import Plan, make_plan

_log = logging.getLogger(__name__)

_STORE_SECONDS = 0.25
_RETRY_SECONDS = 2
_GRACE_SECONDS = 12
"""How long the other hosts go on after one is lost. With the silence that loses a host, it stays below 30 s."""
_MOST_CRASHES = 4
"""A kernel that brings the whole machine down must not do so at every start."""


class Execution:
    """`run` is what has been stored, so no answer shows a result that a crash could take back.

    The exception is an ending that the disk does not take. It is an `error`, shown from here until it is stored.
    """

    def __init__(self, run: Run, plan: Plan | None, settings: Settings, history: History, router: JobRouter) -> None:
        self.run = self._draft = run
        self.settled = asyncio.Event()
        """Set once the run has ended, or has been paused."""
        self.is_ending_unstored = False
        self._plan, self._is_plan_stored = plan, True
        self._settings, self._history, self._router = settings, history, router
        self._outcomes: list[Outcome] = []
        self._arrivals: list[Record] = []
        self._indexes: set[int] = set()
        self._problems: list[str] = []
        self._is_cancelled = self._is_paused = False
        self._work: asyncio.Task[None] | None = None

    def interrupt(self, how: Literal["cancel", "pause"]) -> None:
        """A paused run stays unfinished in the history, and the next server resumes it."""
        self._is_cancelled |= how == "cancel"
        self._is_paused |= how == "pause"
        if self._work:
            self._work.cancel()

    async def carry_out(self) -> None:
        try:
            if self._plan:
                _, self._outcomes = await asyncio.to_thread(self._history.outcomes, self.run.id)
                self._indexes = {each.index for each in self._outcomes}
            if not (self._is_cancelled or self._is_paused):
                await self._work_and_store()
            is_complete = self._plan is not None and len(self._indexes) == self._plan.total
            ends = is_complete or self._is_cancelled or not self._is_paused
            if self._plan and not ends:
                self._plan, self._is_plan_stored = self._plan.model_copy(update={"starts": 0}), False
            await self._store(ends)
        except Exception as error:
            await self._end_unstored(in_words(error))
        finally:
            self.settled.set()

    async def _work_and_store(self) -> None:
        self._work = work = asyncio.create_task(self._plan_and_execute())
        try:
            while (await asyncio.wait([work], timeout=_STORE_SECONDS))[1]:
                if self._arrivals or self._draft is not self.run:
                    await self._store(ends=False)
        finally:
            work.cancel()
            await asyncio.wait([work])
        if not work.cancelled() and (error := work.exception()):
            self._problems.append(in_words(error))

    async def _plan_and_execute(self) -> None:
        self._revise(status="running", started_at=self.run.started_at or datetime.now(UTC))
        plan = self._resumed(self._plan) if self._plan else await self._planned()
        self._plan, self._is_plan_stored = plan, False
        async with asyncio.TaskGroup() as group:
            shares = [group.create_task(self._share(plan, host)) for host in self._draft.environment.hosts]
            for share in asyncio.as_completed(shares):
                if not await share:
                    await asyncio.wait(shares, timeout=_GRACE_SECONDS)
                    break
            if sum(share.cancel() for share in shares):
                self._problems.append("The other hosts were stopped before they had finished.")

    async def _planned(self) -> Plan:
        request = self.run.request
        found = await self._router.hosts(request.backends)
        plan, environment = make_plan(request, selected_checks(request), found, self._router.fleet is not None)
        require_within_limit(plan.total, self._settings)
        self._revise(environment=environment, progress=Progress(total=plan.total))
        return plan

    def _resumed(self, plan: Plan) -> Plan:
        if plan.starts >= _MOST_CRASHES:
            raise Bf16CheckError(f"The server died {plan.starts} times during this run, so it was given up.")
        done = f"{len(self._outcomes)} of {plan.total}"
        self._revise(warnings=[*self.run.warnings, f"The server restarted after {done} results, and the run resumed."])
        return plan.model_copy(update={"starts": plan.starts + 1})

    async def _share(self, plan: Plan, host: HostEnvironment) -> bool:
        """False if the host was lost."""
        job = plan.job(self.run.id, host.name, self.run.request).without(self._indexes)
        try:
            if job.assignments:
                await self._router.execute(job, host, self._deliver)
        except HostLost as loss:
            self._problems.append(str(loss))
            return False
        return True

    def _deliver(self, records: Sequence[Record]) -> None:
        for record in records:
            if record.outcome.index not in self._indexes:
                self._indexes.add(record.outcome.index)
                self._arrivals.append(record)

    def _revise(self, **fields: object) -> None:
        self._draft = self._draft.model_copy(update=fields)

    async def _store(self, ends: bool) -> None:
        """One transaction for all that has arrived, since each waits for the disk."""
        records, self._arrivals = self._arrivals, []
        plan, self._is_plan_stored = None if self._is_plan_stored else self._plan, True
        outcomes = [record.outcome for record in records]
        progress = Progress(done=len(self._outcomes) + len(outcomes), total=self._draft.progress.total)
        self._revise(counts=count(outcomes, self.run.counts), progress=progress)
        run = await asyncio.to_thread(self._ended, self._draft, self._outcomes + outcomes) if ends else self._draft
        await asyncio.to_thread(self._history.save, run, records, plan)
        self.run = run
        self._outcomes += outcomes
        for each in outcomes:
            RESULTS.labels(each.backend, each.status).inc()

    def _ended(self, run: Run, outcomes: Sequence[Outcome]) -> Run:
        ended = conclude(run, self._plan, outcomes, self._problems, self._is_cancelled)
        return ended.model_copy(update={"finished_at": datetime.now(UTC)})

    async def _end_unstored(self, cause: str) -> None:
        self._problems.append(cause)
        self.run, self.is_ending_unstored = self._ended(self.run, self._outcomes), True
        self.settled.set()
        _log.error("Run %s: %s", self.run.id, cause)
        while not self._is_paused:
            try:
                await asyncio.to_thread(self._history.save, self.run)
                break
            except Bf16CheckError:
                await asyncio.sleep(_RETRY_SECONDS)
