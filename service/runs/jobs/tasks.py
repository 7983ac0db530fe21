"""One check of a run on one device, as it travels to a worker process and back."""

import shlex
import time
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from ...engine.backends import find_backend
from ...engine.backends.base import Backend
from ...engine.cases.catalog import find_check
from ...engine.check import probed, run_check
from ...engine.devices.cuda import probe_cuda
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

    @cached_property
    def options(self) -> str:
        """The options of the command that reproduces a result. They name no server, as addresses change."""
        request, target = self.request, self.target
        values = {
            "backend": target.backend,
            "device": target.device,
            "host": target.host if self.in_fleet else None,
            "seed": request.seed,
            "repeat": target.repeat,
            **dict(request.policy),
        }
        stated = {name: value for name, value in values.items() if value != _UNSTATED.get(name)}
        return " ".join(f"--{name} {shlex.quote(str(value))}" for name, value in stated.items())


class CheckTask(NamedTuple):
    context: TaskContext
    result_index: int
    check: str

    def run(self) -> Record:
        request, target = self.context.request, self.context.target
        started = time.perf_counter()
        try:
            backend = find_backend(target.backend)
            _require_device(backend, target)
            result = run_check(find_check(self.check), backend, target.device, request.seed, request, target.repeat)
        except Bf16CheckError as cause:
            return self.not_run("error", str(cause))
        return self._record(result, time.perf_counter() - started)

    def not_run(self, status: Status, reason: str) -> Record:
        request, target = self.context.request, self.context.target
        check = find_check(self.check)
        labels = {"check": self.check, "backend": target.backend, "device": target.device, "seed": request.seed}
        return self._record(Result.of_case(check.signature, request, status, reason, **labels), 0)

    def _record(self, result: Result, seconds: float) -> Record:
        context = self.context
        return Record.of(
            RunResult(
                **vars(result) | {"reproduce": f"bf16check run --select {self.check} {context.options}"},
                index=self.result_index,
                host=context.target.host,
                known_failure=context.request.expects_failure(self.check, context.target.backend),
                seconds=seconds,
            )
        )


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
