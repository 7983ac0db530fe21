"""All that bf16check can be asked, as one interface, and the one place that chooses between local and remote."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from ..conversion.options import Options
    from ..doctor.models import Diagnosis, Step
    from ..engine.cases.catalog import CheckInfo, CheckQuery
    from ..engine.devices.models import Inventory
    from ..engine.floats.formats import Array
    from ..engine.graphs.graph import Graph
    from ..engine.options import RunOptions
    from ..engine.verdict.policy import Policy
    from ..engine.verdict.result import Result
    from ..runs.analysis.comparison import RunComparison
    from ..runs.history import Which
    from ..runs.models import Run, RunSummary
    from ..runs.posted_request import PostedRequest
    from ..runs.request import RunRequest
    from .op_declaration import OpDeclaration
    from .runs import RunFilter

_log = logging.getLogger(__name__)

Notify = Callable[[str], None]
"""Takes a sentence about trouble that does not end the call, such as a retry."""

OnProgress = Callable[[str, int, int], None]
"""Takes the name of a step, how much of it is done, and its total."""


@dataclass(frozen=True)
class TypedNumbers:
    """Numbers as text, such as `0.5 1e-3`, or their bit patterns."""

    text: str
    are_bits: bool


class Service(Protocol):
    """Takes validated requests and gives response models. Both implementations raise the same errors."""

    def checks(self, query: CheckQuery) -> list[CheckInfo]:
        """The named checks that match the query."""

    def op(self, name: str) -> OpDeclaration:
        """An op's slots and attributes."""

    def inputs(self, check: str, seed: int) -> Mapping[str, Array]:
        """A check's inputs by slot. They may be read-only."""

    def run(self, check: str, options: RunOptions) -> Result:
        """Runs a check in a worker process, so a kernel that crashes or hangs gives the status `error`."""

    def verify(self, check: str, outputs: Mapping[str, Array], seed: int, policy: Policy) -> Result:
        """Judges the outputs of a named check."""

    def verify_file(self, check: str, bundle: Path, seed: int, policy: Policy) -> Result:
        """Like `verify`, for outputs in a file."""

    def verify_op(self, op: str, tensors: Mapping[str, Array], attrs: Mapping[str, Any], policy: Policy) -> Result:
        """Judges an op's outputs. `tensors` holds them and the inputs, by slot."""

    def verify_op_file(
        self, op: str, bundle: Path, attrs: Mapping[str, str], dtype: str | None, policy: Policy
    ) -> Result:
        """Like `verify_op`, for tensors in a file and attributes as text. `dtype` is that of bare JSON lists."""

    def verify_graph(self, graph: Graph, tensors: Mapping[str, Array], policy: Policy) -> Result:
        """Judges a graph's outputs. `tensors` holds them and its inputs, by name."""

    def verify_graph_file(self, bundle: Path, policy: Policy) -> Result:
        """Like `verify_graph`, for a file that holds the graph too."""

    def start_run(self, request: RunRequest) -> Run:
        """Queues a run, and gives it without waiting for it."""

    def post_run(self, request: PostedRequest) -> Run:
        """Stores results as a finished run, and gives it without them."""

    def get_run(self, run_id: str, which: Which) -> Run:
        """A run as it stands, with all of its results, its problems or none."""

    def cancel_run(self, run_id: str) -> Run:
        """Stops a run, and gives it with the results that it has. One that has ended stays as it is."""

    def list_runs(self, wanted: RunFilter) -> list[RunSummary]:
        """The runs that match, newest first."""

    def compare_runs(self, run_id: str, baseline_id: str) -> RunComparison:
        """What has changed since the baseline."""

    def devices(self) -> Inventory:
        """The CPU, the GPUs, CUDA and cuDNN."""

    def convert(
        self,
        original: Path | TypedNumbers,
        options: Options,
        target: IO[bytes],
        on_progress: OnProgress | None = None,
        scratch: Path | None = None,
    ) -> list[str]:
        """Writes the converted input to `target`, and gives the warnings. Temporary files go to `scratch`."""

    def close(self) -> None:
        """Lets go of connections and workers. Runs go on."""


def connect(
    url: str | None, token: str | None = None, retry_seconds: float | None = None, notify: Notify = _log.warning
) -> Service:
    """Gives the server at `url`, or without one this machine. Each is imported only when it is chosen."""
    if url:
        from .remote import RemoteService

        return RemoteService(url, token, retry_seconds, notify)
    from .local import LocalService

    return LocalService(notify)


def diagnose_this_machine(seconds: float, on_step: Callable[[Step], None] | None = None) -> Diagnosis:
    """Tries the driver, the libraries, the data folder and the broker. It asks no server, as none may start here."""
    from ..doctor.examination import examine
    from ..settings import load_settings

    return examine(load_settings(), seconds, on_step)
