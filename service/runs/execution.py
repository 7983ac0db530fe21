"""One run, from its plan to its stored verdict."""

import asyncio
import logging
from collections.abc import Sequence
from datetime import UTC, datetime

from ..errors import Bf16CheckError
from ..settings import Settings
from ..workers.metrics import RESULTS
from .admission import require_within_limit, selected_checks
from .conclusion import conclude
from .faults import describe_error
from .history import History
from .jobs.router import JobRouter
from .models import HostEnvironment, Progress, Run
from .outcomes import Outcome, Record, count
from .plan import Plan, make_plan

_log = logging.getLogger(__name__)

_STORE_SECONDS = 0.25
_RETRY_SECONDS = 2
_MOST_CRASHES = 4
"""A kernel that brings the whole machine down must not do so at every start."""


class Execution:
    """Carries out one run: plans it, sends a job to each host, stores the results as they come, and concludes.

    A run that is resumed after a restart comes with its `plan`, and only its missing results are computed.
    """

    def __init__(self, run: Run, plan: Plan | None, settings: Settings, history: History, router: JobRouter) -> None:
        self.run = run
        """The run as it is stored, so that no answer shows a result that a crash could take back."""
        self.is_ending_unstored = False
        """The one exception: the disk has refused the run's end, so `run` is an `error` that only memory holds."""
        self.stopped = asyncio.Event()
        """Set once the run has ended, or has been paused."""
        self._settings = settings
        self._history = history
        self._router = router
        self._draft = run
        """The run as it will be stored next."""
        self._plan = plan
        self._unstored_plan: Plan | None = None
        self._stored_outcomes: list[Outcome] = []
        self._unstored_records: list[Record] = []
        self._received_indexes: set[int] = set()
        self._problems: list[str] = []
        self._is_cancelled = False
        self._is_paused = False
        self._work: asyncio.Task[None] | None = None

    def cancel(self) -> None:
        """Ends the run as `cancelled`, with the results that it has."""
        self._is_cancelled = True
        self._stop_work()

    def pause(self) -> None:
        """Stops the run and leaves it unfinished in the history, for the next server to resume."""
        self._is_paused = True
        self._stop_work()

    async def carry_out(self) -> None:
        """Returns when the run has ended or is paused. An error becomes the run's reason, and is not raised."""
        try:
            if self._plan:
                await self._load_stored_outcomes()
            if not (self._is_cancelled or self._is_paused):
                await self._work_and_store()
            await self._store_final_state()
        except Exception as error:
            await self._end_without_the_disk(describe_error(error))
        finally:
            self.stopped.set()

    def _stop_work(self) -> None:
        if self._work:
            self._work.cancel()

    async def _load_stored_outcomes(self) -> None:
        _, self._stored_outcomes = await asyncio.to_thread(self._history.outcomes, self.run.id)
        self._received_indexes = {outcome.index for outcome in self._stored_outcomes}

    async def _work_and_store(self) -> None:
        """Does the work in a task of its own, and meanwhile stores what is new a few times a second."""
        work = asyncio.create_task(self._plan_and_execute())
        self._work = work
        try:
            while not work.done():
                await asyncio.wait([work], timeout=_STORE_SECONDS)
                has_news = bool(self._unstored_records) or self._draft is not self.run
                if has_news and not work.done():
                    await self._store(is_end=False)
        finally:
            work.cancel()
            await asyncio.wait([work])
        if not work.cancelled() and (error := work.exception()):
            self._problems.append(describe_error(error))

    async def _plan_and_execute(self) -> None:
        self._update_draft(status="running", reason=None, started_at=self.run.started_at or datetime.now(UTC))
        plan = self._resume_plan(self._plan) if self._plan else await self._make_plan()
        self._set_plan(plan)
        async with asyncio.TaskGroup() as group:
            for host in self._draft.environment.hosts:
                group.create_task(self._execute_job(plan, host))

    async def _make_plan(self) -> Plan:
        request = self.run.request
        hosts = await self._router.hosts(request.backends)
        in_fleet = self._router.fleet is not None
        plan, environment = make_plan(request, selected_checks(request), hosts, in_fleet)
        require_within_limit(plan.total, self._settings)
        self._update_draft(environment=environment, progress=Progress(total=plan.total))
        return plan

    def _resume_plan(self, plan: Plan) -> Plan:
        """Gives the stored plan with one more start counted, and adds a warning about the restart."""
        if plan.starts >= _MOST_CRASHES:
            raise Bf16CheckError(f"The server died {plan.starts} times during this run, so it was given up.")
        done = len(self._stored_outcomes)
        warning = f"The server restarted after {done} of {plan.total} results, and the run resumed."
        self._update_draft(warnings=[*self.run.warnings, warning])
        return plan.model_copy(update={"starts": plan.starts + 1})

    async def _execute_job(self, plan: Plan, host: HostEnvironment) -> None:
        """Has the host run the checks that it still owes. What stops it is a problem of the run, and stops no other."""
        whole_job = plan.job(self.run.id, host.name, self.run.request)
        job = whole_job.without(self._received_indexes)
        if not job.assignments:
            return
        try:
            await self._router.execute(job, host, self._receive, is_replaced=host.name == plan.replaced_worker)
        except Exception as error:
            self._problems.append(describe_error(error))
            self._update_draft(reason=" ".join(self._problems))  # The other hosts may go on for hours.

    def _receive(self, records: Sequence[Record]) -> None:
        """Queues results for the next store, and drops any that has come before."""
        for record in records:
            if record.outcome.index not in self._received_indexes:
                self._received_indexes.add(record.outcome.index)
                self._unstored_records.append(record)

    def _set_plan(self, plan: Plan) -> None:
        self._plan = plan
        self._unstored_plan = plan

    def _update_draft(self, **fields: object) -> None:
        self._draft = self._draft.model_copy(update=fields)

    async def _store_final_state(self) -> None:
        """Stores the run's verdict, or leaves a paused run ready to resume."""
        is_complete = self._plan is not None and len(self._received_indexes) == self._plan.total
        will_resume = self._is_paused and not self._is_cancelled and not is_complete
        if will_resume and self._plan:
            self._set_plan(self._plan.model_copy(update={"starts": 0}))  # This stop is no crash.
        await self._store(is_end=not will_resume)

    async def _store(self, is_end: bool) -> None:
        """Writes all that is new in one transaction, since each transaction waits for the disk."""
        # Taken before the first await, as more can come in meanwhile.
        records, self._unstored_records = self._unstored_records, []
        plan, self._unstored_plan = self._unstored_plan, None
        new_outcomes = [record.outcome for record in records]
        done = len(self._stored_outcomes) + len(new_outcomes)
        self._update_draft(
            counts=count(new_outcomes, self.run.counts),
            progress=Progress(done=done, total=self._draft.progress.total),
        )
        run = self._draft
        if is_end:
            run = await asyncio.to_thread(self._with_verdict, run, self._stored_outcomes + new_outcomes)
        await asyncio.to_thread(self._history.save, run, records, plan)
        self.run = run
        self._stored_outcomes += new_outcomes
        for outcome in new_outcomes:
            RESULTS.labels(outcome.backend, outcome.status).inc()

    def _with_verdict(self, run: Run, outcomes: Sequence[Outcome]) -> Run:
        concluded = conclude(run, self._plan, outcomes, self._problems, self._is_cancelled)
        return concluded.model_copy(update={"finished_at": datetime.now(UTC)})

    async def _end_without_the_disk(self, cause: str) -> None:
        """Ends the run in memory for the given cause, and tries to store that until it works or the server stops."""
        self._problems.append(cause)
        self.run = self._with_verdict(self.run, self._stored_outcomes)
        self.is_ending_unstored = True
        self.stopped.set()
        _log.error("Run %s: %s", self.run.id, cause)
        while not self._is_paused:
            try:
                await asyncio.to_thread(self._history.save, self.run)
                return
            except Bf16CheckError:
                await asyncio.sleep(_RETRY_SECONDS)
