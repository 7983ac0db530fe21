"""One check of a run on one device, as it travels to a worker process and back."""

import shlex
import time
from dataclasses import dataclass

from ..engine.backends import find_backend
from ..engine.catalog import find_check
from ..engine.check import run_check
from ..engine.result import Result, Status
from ..engine.verdict.precision import Policy
from ..errors import Bf16CheckError
from .models import RunResult
from .outcomes import Record
from .plan import Target
from .request import RunRequest

_UNSTATED = {"repeat": 1, "host": None, "device": None, **dict(Policy())}


@dataclass
class Piece:
    request: RunRequest
    in_fleet: bool
    target: Target
    index: int
    check: str

    def run(self) -> Record:
        request, target, started = self.request, self.target, time.perf_counter()
        try:
            backend = find_backend(target.backend)
            result = run_check(find_check(self.check), backend, target.device, request.seed, request, target.repeat)
        except Bf16CheckError as cause:
            return self.not_run("error", str(cause))
        return self._record(result, time.perf_counter() - started)

    def not_run(self, status: Status, reason: str) -> Record:
        check, target = find_check(self.check), self.target
        labels = {"check": self.check, "backend": target.backend, "device": target.device, "seed": self.request.seed}
        return self._record(Result.of(check.op.name, check.dtype, self.request, status, reason, **labels), 0)

    def _record(self, result: Result, seconds: float) -> Record:
        return Record.of(
            RunResult(
                **vars(result) | {"reproduce": self._command()},
                index=self.index,
                host=self.target.host,
                known_failure=self.request.expects_failure(self.check, self.target.backend),
                seconds=seconds,
            )
        )

    def _command(self) -> str:
        """It names no server: the history outlives an address, and BF16CHECK_URL supplies one."""
        request, target = self.request, self.target
        options = {
            "select": self.check,
            "backend": target.backend,
            "device": target.device,
            "host": target.host if self.in_fleet else None,
            "seed": request.seed,
            "repeat": target.repeat,
            **{name: getattr(request, name) for name in Policy.model_fields},
        }
        stated = (
            f"--{name} {shlex.quote(str(value))}" for name, value in options.items() if value != _UNSTATED.get(name)
        )
        return f"bf16check run {' '.join(stated)}"
