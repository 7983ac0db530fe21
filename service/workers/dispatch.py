"""Sends work to the workers, and turns whatever becomes of it into a Result."""

from collections.abc import Callable
from typing import Any

from ..engine.backends import find_backend
from ..engine.backends.base import Unsupported
from ..engine.cases.case import Signature
from ..engine.cases.catalog import Check
from ..engine.cases.cost import Limits
from ..engine.check import place
from ..engine.custom.optest import PreparedTest
from ..engine.custom.uploads import Bundle
from ..engine.graphs.graph import GRAPH
from ..engine.options import RunOptions
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..errors import InvalidInput
from ..settings import Settings
from . import tasks
from .futures import result_of
from .huge_checks import lack_of_memory
from .machine import Machine
from .pool import CPU, WorkerPool
from .worker import WorkerLost


def limits_of(settings: Settings) -> Limits:
    return Limits(settings.max_case_bytes, settings.max_case_flops, settings.max_bundle_bytes, settings.max_json_bytes)


class Dispatcher:
    """Runs or verifies one check at a time in a worker, and gives its Result, also when the worker is lost."""

    def __init__(self, settings: Settings, machine: Machine, pool: WorkerPool) -> None:
        self.limits = limits_of(settings)
        self._default_backend = settings.backends[0]
        self._machine = machine
        self._pool = pool
        machine.availability(self._default_backend)  # Probed now, so that the first check need not wait.

    async def run_check(self, check: Check, options: RunOptions) -> Result:
        if not check.is_huge:
            self.limits.admit(check.signature, repeat=options.repeat)
        elif lack := await self._lack_of_memory(check, options):
            labels = {"check": check.name, "backend": options.backend or self._default_backend, "seed": options.seed}
            return Result.of_case(check.signature, options, "skipped", lack, **labels)
        return await self._run(check.signature, check.name, self._default_backend, options, tasks.run_named, check.name)

    async def run_test(self, plan: PreparedTest, options: RunOptions) -> Result:
        if options.backend is None and len(plan.backends) > 1:
            raise InvalidInput("Attributes 'use_cudnn' and 'use_mkldnn' are both true. Choose one, or give `backend`.")
        self.limits.admit(plan.signature, repeat=options.repeat)
        default_backend = plan.backends[0] if plan.backends else self._default_backend
        result = await self._run(plan.signature, None, default_backend, options, tasks.run_optest, plan)
        result.warnings = [*plan.warnings, *result.warnings]
        return result

    async def verify_check(self, check: Check, bundle: Bundle, seed: int, policy: Policy) -> Result:
        lost = Result.of_case(check.signature, policy, "error", None, check=check.name, seed=seed)
        return await self._call(lost, tasks.verify_check, check.name, bundle, seed, policy)

    async def verify_case(
        self, op: str, bundle: Bundle, dtype: str | None, policy: Policy, *attrs: dict[str, Any]
    ) -> Result:
        lost = Result.of(op, dtype, policy, "error", None)
        return await self._call(lost, tasks.verify_case, op, bundle, dtype, policy, *attrs)

    async def verify_graph(self, bundle: Bundle, policy: Policy) -> Result:
        return await self._call(Result.of(GRAPH, None, policy, "error", None), tasks.verify_graph, bundle, policy)

    async def _lack_of_memory(self, check: Check, options: RunOptions) -> str | None:
        backend = find_backend(options.backend or self._default_backend)
        devices = (await result_of(self._machine.availability(backend.name))).devices
        inventory = (await result_of(self._machine.snapshot())).inventory
        return lack_of_memory(check, options.device or devices[0], self.limits, inventory) if devices else None

    async def _run(
        self,
        signature: Signature,
        check: str | None,
        default_backend: str,
        options: RunOptions,
        task: Callable[..., Result],
        subject: object,
    ) -> Result:
        """Chooses the backend and the device, and gives `task(subject, options)` from a worker there, or a skip."""
        backend = find_backend(default_backend if options.backend is None else options.backend)
        device = options.device
        lost = Result.of_case(signature, options, "error", None, check=check, backend=backend.name, seed=options.seed)
        availability = await result_of(self._machine.availability(backend.name))
        try:
            device = place(signature.op, backend, availability, device)
        except Unsupported as reason:
            return lost.model_copy(update={"status": "skipped", "reason": str(reason), "device": device})
        placed = RunOptions(
            backend=backend.name, device=device, seed=options.seed, repeat=options.repeat, **vars(options.policy)
        )
        return await self._call(lost, task, subject, placed, device=device)

    async def _call(self, lost: Result, task: Callable[..., Result], *args: Any, device: str | None = None) -> Result:
        """Gives the task's Result. If its worker is lost, it gives `lost` with the cause as its reason."""
        try:
            return await self._pool.call(task, *args, device=device or CPU)
        except WorkerLost as cause:
            return lost.model_copy(update={"reason": str(cause), "device": device})
