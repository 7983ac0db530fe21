"""A run, as it is answered and stored."""

import secrets
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import Field

from ..engine.devices.models import AnyDevice, Cuda, Cudnn
from ..engine.plugins.models import Plugin
from ..engine.verdict.policy import Grade
from ..engine.verdict.result import Result
from ..models import ResponseModel
from .request import AcceptedRequest

RunStatus = Literal["queued", "running", "passed", "failed", "error", "cancelled"]
UNFINISHED: tuple[RunStatus, ...] = ("queued", "running")
_FINISHED: tuple[RunStatus, ...] = ("passed", "failed", "error", "cancelled")


class RunResult(Result):
    check: str
    index: int = Field(description="Its place in the run: GET /v1/runs/{id}/results/{index}.")
    host: str
    known_failure: bool = Field(description="It matches `known_failures`, whatever its status, or the run allows it.")
    seconds: float = Field(description="To make the inputs, run the kernel and judge it.")


class Counts(ResponseModel):
    """Each result is counted once, but `unexpected_passes` are among `passed` too."""

    passed: int = 0
    failed: int = 0
    known_failures: int = Field(0, description="Failed, as `known_failures` said they would.")
    inconclusive: int = 0
    error: int = 0
    skipped: int = 0
    unexpected_passes: int = Field(0, description="Passed, though `known_failures` lists them.")


class Progress(ResponseModel):
    done: int = 0
    total: int | None = Field(None, description="Null until the run has found its devices.")


class HostEnvironment(ResponseModel):
    """What can change a host's results."""

    name: str
    version: str = Field(description="Of bf16check.")
    python: str
    threads: int = Field(description="That a CPU kernel may use, which can change the order of a sum.")
    devices: list[AnyDevice] = Field(description="Without live figures.")
    cuda: Cuda
    cudnn: Cudnn
    libraries: dict[str, str | None] = Field(description="The version behind each of the run's backends.")
    plugins: list[Plugin] = Field(default=[], description="Those that failed to load too.")


class Environment(ResponseModel):
    hosts: list[HostEnvironment] = Field([])


class Place(ResponseModel):
    host: str
    device: str

    def __str__(self) -> str:
        return f"{self.host}/{self.device}"


class OddDevice(Place):
    differs: list[str] = Field(description="Checks on which it repeats bits that differ from the majority's.")
    unrepeatable: list[str] = Field(description="Checks on which it alone fails to repeat its own bits.")
    message: str

    @property
    def checks(self) -> list[str]:
        return self.differs + self.unrepeatable


class Disagreement(ResponseModel):
    """Checks on which the devices differ and no one device can be blamed."""

    checks: list[str]
    message: str


class Twins(ResponseModel):
    """Devices of one model and the same libraries, which owe the same bits."""

    backend: str
    model: str
    devices: list[Place]
    compared: int = Field(description="Checks that most of the devices repeat bit for bit.")
    odd: list[OddDevice]
    disagreement: Disagreement | None


class Posted(ResponseModel):
    """Where a run's results came from, if a caller brought them."""

    source: str = Field(description="What sent them, in its own words.", examples=["pytest"])
    is_complete: bool = Field(description="False if the caller stated `problems`, so that results may be missing.")
    sha256: str = Field(description="Of all that was posted.")


def new_run_id(now: datetime) -> str:
    return f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


class RunSummary(ResponseModel):
    id: str
    status: RunStatus
    reason: str | None = Field(None, description="Why it did not pass.")
    warnings: list[str] = Field([])
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    labels: dict[str, str]
    request: AcceptedRequest
    counts: Counts = Field(default_factory=Counts)
    progress: Progress = Field(default_factory=Progress)
    posted: Posted | None = Field(None, description="Null unless a caller posted its results. Then nothing ran here.")

    @property
    def is_finished(self) -> bool:
        """A status that only a later server knows may be of either kind, and `finished_at` tells which."""
        return self.status in _FINISHED or self.finished_at is not None

    @property
    def is_complete(self) -> bool:
        """It has every result that it was asked for."""
        return self.progress.done == self.progress.total and (self.posted is None or self.posted.is_complete)

    @property
    def extent(self) -> str:
        """Such as "170 of 4,257 results"."""
        done, total = self.progress.done, self.progress.total
        if total is None:
            return "not started"
        if done != total:
            return f"{done:,} of {total:,} results"
        results = f"{done:,} {'result' if done == 1 else 'results'}"
        return results if self.is_complete else f"{results}, and others missing"


class Run(RunSummary):
    environment: Environment = Field(default_factory=Environment)
    twins: list[Twins] = Field([], description="Filled in when the run ends.")
    results: list[RunResult] = Field([])

    def summary(self) -> RunSummary:
        return RunSummary.model_construct(**{name: getattr(self, name) for name in RunSummary.model_fields})

    def with_results(self, stored: Iterable[str]) -> "Run":
        return self.model_copy(update={"results": [RunResult.model_validate_json(each) for each in stored]})


class RunList(ResponseModel):
    runs: list[RunSummary]
    next: str | None = Field(description="The `cursor` of the next page.")


class ResultList(ResponseModel):
    results: list[RunResult]
    next: str | None = Field(description="The `cursor` of the next page.")


class Cell(ResponseModel):
    op: str
    host: str
    backend: str
    device: str | None = Field(description="Null where the backend has no device.")
    grade: Grade | None = Field(description="The worst. Null when nothing was judged.")
    counts: Counts


class ModuleCell(ResponseModel):
    module: str | None
    op: str
    grade: Grade | None = Field(description="The worst. Null when nothing was judged.")
    counts: Counts


class ModuleMatrix(ResponseModel):
    cells: list[ModuleCell]


class Matrix(ResponseModel):
    cells: list[Cell]
