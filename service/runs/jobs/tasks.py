"""One check of a run on one device, as it travels to a worker process and back."""

import shlex
import time
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ...engine.backends import find_backend
from ...engine.backends.base import Backend
from ...engine.cases.catalog import find_check, split_name
from ...engine.check import probed, run_check
from ...engine.devices.cuda import probe_cuda
from ...engine.search.names import is_search
from ...engine.verdict.known_faults import known_faults_in
from ...engine.verdict.policy import Policy
from ...engine.verdict.result import Result, Status
from ...errors import Bf16CheckError
from ..models import RunResult
from ..outcomes import Record
from ..plan import Target
from ..request import RunRequest

_UNSTATED = {"repeat": 1, **dict(Policy())}


@dataclass
class TaskContext:
    """What the tasks of one target share."""

    request: RunRequest
    target: Target
    in_fleet: bool

    def command(self, check: str, seed: int) -> str:
        """Gives the command that runs one check again."""
        return f"bf16check run --select {check} {self.options(seed)}"

    def options(self, seed: int) -> str:
        """Gives the options of a command that reproduces a result. They name no server, as addresses change."""
        request, target = self.request, self.target
        values = {
            "backend": target.backend,
            "device": target.device,
            "host": target.host if self.in_fleet else None,
            "seed": seed,
            "repeat": target.repeat,
            **dict(request.policy),
        }
        stated = {name: value for name, value in values.items() if value != _UNSTATED.get(name)}
        return " ".join(f"--{name} {shlex.quote(str(value))}" for name, value in stated.items())


class CaseTask(NamedTuple):
    """One case, for a worker to run."""

    context: TaskContext
    check: str
    seed: int

    def run(self) -> Result:
        request, target = self.context.request, self.context.target
        try:
            backend = find_backend(target.backend)
            _require_device(backend, target)
            return run_check(find_check(self.check), backend, target.device, self.seed, request, target.repeat)
        except Bf16CheckError as cause:
            return self.without_verdict("error", str(cause))

    def without_verdict(self, status: Status, reason: str) -> Result:
        request, target = self.context.request, self.context.target
        labels = {"check": self.check, "backend": target.backend, "device": target.device, "seed": self.seed}
        if is_search(self.check):
            op, _, dtype, direction = split_name(self.check)
            return Result.of(op, dtype, request, status, reason, direction=direction, **labels)
        return Result.of_case(find_check(self.check).signature, request, status, reason, **labels)


class CheckTask(NamedTuple):
    """A check or a search that owes its run one result."""

    context: TaskContext
    result_index: int
    check: str

    @property
    def op(self) -> str:
        return split_name(self.check)[0]

    def run(self) -> Record:
        started = time.perf_counter()
        result = CaseTask(self.context, self.check, self.context.request.seed).run()
        return self.record(result, time.perf_counter() - started)

    def not_run(self, status: Status, reason: str) -> Record:
        case = CaseTask(self.context, self.check, self.context.request.seed)
        return self.record(case.without_verdict(status, reason), 0)

    def record(self, result: Result, seconds: float) -> Record:
        context, request = self.context, self.context.request
        known_faults = known_faults_in(result)
        is_allowed = bool(request.allow_known_faults and known_faults) or (
            request.allow_edge_failures and result.edge_only
        )
        # A known fault may leave a check undecided, or raise. The table has settled that the library is wrong there.
        status = "failed" if is_allowed else result.status
        return Record.of(
            RunResult(
                **vars(result) | {"reproduce": self._command(result), "known_faults": known_faults, "status": status},
                index=self.result_index,
                host=context.target.host,
                known_failure=is_allowed or request.expects_failure(self.check, context.target.backend),
                seconds=seconds,
            )
        )

    def _command(self, result: Result) -> str:
        if result.search and result.search.trigger:
            return self.context.command(result.search.trigger.case, result.seed)
        if is_search(self.check):
            return f"bf16check search {self.check} {self.context.options(result.seed)}"
        return self.context.command(self.check, result.seed)


def _require_device(backend: Backend, target: Target) -> None:
    """Raises if this process does not find the target's device.

    The plan rests on probes from the host's start, and a new worker process can find less. That is no skip.
    """
    found = probed(backend)
    if target.device not in found.devices:
        cause = found.reason or f"The {backend.name} backend no longer finds it."
    elif target.uuid and _uuids().get(target.device) != target.uuid:
        cause = "Its number now belongs to another card, as happens when one has dropped out."
    else:
        return
    raise Bf16CheckError(f"{target.device} is lost. {cause} Restart bf16check on {target.host} once it is mended.")


@cache
def _uuids() -> dict[str | None, str]:
    return {gpu.id: gpu.uuid for gpu in probe_cuda()[1]}
