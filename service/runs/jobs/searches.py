"""A search of a run. It is driven from outside the workers, so a case that crashes one is shrunk like any other."""

import asyncio
import time

from ...engine.cases.catalog import Check
from ...engine.cases.cost import Limits
from ...engine.search.names import subject_of
from ...engine.search.search import Budget, advance, search
from ...engine.verdict.result import Result
from ...errors import InvalidInput
from ...workers.pool import WorkerPool
from ...workers.worker import WorkerLost
from ..outcomes import Record
from .tasks import CaseTask, CheckTask


async def run_search(task: CheckTask, seconds: float, pool: WorkerPool, limits: Limits) -> Record:
    """Gives the one result of a search that draws cases for so many seconds."""
    request, started = task.context.request, time.perf_counter()
    steps = search(subject_of(task.check), request.seed, Budget(seconds), request)
    step = await asyncio.to_thread(advance, steps, None)
    while not isinstance(step, Result):
        step = await asyncio.to_thread(advance, steps, await _run_case(task, *step, pool, limits))
    target = task.context.target
    return task.record(
        step.model_copy(update={"backend": target.backend, "device": target.device}), time.perf_counter() - started
    )


async def _run_case(task: CheckTask, check: Check, seed: int, pool: WorkerPool, limits: Limits) -> Result:
    case = CaseTask(task.context, check.name, seed)
    try:
        limits.admit(check.signature, repeat=task.context.target.repeat)
    except InvalidInput:
        return case.without_verdict("skipped", "It is past BF16CHECK_MAX_CASE_BYTES or BF16CHECK_MAX_CASE_FLOPS.")
    answer = (await pool.call_batch(CaseTask.run, [case], str(task.context.target.device)))[0]
    return case.without_verdict("error", str(answer)) if isinstance(answer, WorkerLost) else answer
