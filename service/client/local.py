"""The interface on this machine, with no server.

Judging and converting happen in the calling process. Kernels run in worker processes, as they do on a server.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..conversion.convert import Conversion
from ..conversion.inputs import open_file, read_typed
from ..conversion.options import Options
from ..engine.cases.catalog import Check, CheckInfo, CheckQuery, find_check
from ..engine.custom import uploads
from ..engine.custom.reading import attribute_from_text
from ..engine.devices.models import Inventory
from ..engine.floats.formats import Array, canonical_name
from ..engine.graphs.graph import Graph
from ..engine.graphs.verify import verify_graph
from ..engine.ops import find_op
from ..engine.options import RunOptions
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..runs.analysis.comparison import RunComparison
from ..runs.models import Run, RunSummary
from ..runs.request import RunRequest
from ..settings import load_settings
from ..workers.dispatch import limits_of
from ..workers.machine import Machine
from .interface import Notify, OnProgress, TypedNumbers
from .op_declaration import OpDeclaration
from .runs import RunFilter, compare_results

if TYPE_CHECKING:
    from ..runs.history import Which
    from ..runs.posted_request import PostedRequest
    from .local_runs import LocalRuns


class LocalService:
    def __init__(self, notify: Notify) -> None:
        self._settings = load_settings().model_copy(update={"broker": None})
        self._limits = limits_of(self._settings)
        self._notify = notify
        self._local_runs: LocalRuns | None = None

    def checks(self, query: CheckQuery) -> list[CheckInfo]:
        return query.listing().checks

    def op(self, name: str) -> OpDeclaration:
        return OpDeclaration.of(find_op(name))

    def inputs(self, check: str, seed: int) -> Mapping[str, Array]:
        return self._admitted(check).case(seed).tensors

    def run(self, check: str, options: RunOptions) -> Result:
        found = find_check(check)
        result = self._runs().run_check(found, options)
        result.reproduce = _client_call(result, options)
        return result

    def verify(self, check: str, outputs: Mapping[str, Array], seed: int, policy: Policy) -> Result:
        return uploads.verify_check(self._admitted(check), outputs, seed, policy)

    def verify_file(self, check: str, bundle: Path, seed: int, policy: Policy) -> Result:
        return uploads.verify_check_bundle(self._admitted(check), uploads.Bundle(bundle, self._limits), seed, policy)

    def verify_op(self, op: str, tensors: Mapping[str, Array], attrs: Mapping[str, Any], policy: Policy) -> Result:
        found = find_op(op)
        upload = uploads.Upload(**uploads.sort_slots(found, tensors))
        return uploads.verify_case(found, upload, policy, self._limits, attrs)

    def verify_op_file(
        self, op: str, bundle: Path, attrs: Mapping[str, str], dtype: str | None, policy: Policy
    ) -> Result:
        found = find_op(op)
        values = {name: attribute_from_text(found, name, text) for name, text in attrs.items()}
        dtype = str(canonical_name(dtype)) if dtype else None
        return uploads.verify_case_bundle(found, uploads.Bundle(bundle, self._limits), dtype, policy, values)

    def verify_graph(self, graph: Graph, tensors: Mapping[str, Array], policy: Policy) -> Result:
        return verify_graph(graph, tensors, policy, self._limits)

    def verify_graph_file(self, bundle: Path, policy: Policy) -> Result:
        return uploads.verify_graph_bundle(uploads.Bundle(bundle, self._limits), policy)

    def start_run(self, request: RunRequest) -> Run:
        return self._runs().start_run(request)

    def post_run(self, request: PostedRequest) -> Run:
        return self._runs().post_run(request)

    def get_run(self, run_id: str, which: Which) -> Run:
        return self._runs().get_run(run_id, which)

    def cancel_run(self, run_id: str) -> Run:
        return self._runs().cancel_run(run_id)

    def list_runs(self, wanted: RunFilter) -> list[RunSummary]:
        return self._runs().list_runs(wanted)

    def compare_runs(self, run_id: str, baseline_id: str) -> RunComparison:
        return compare_results(self.get_run(run_id, "all"), self.get_run(baseline_id, "all"))

    def devices(self) -> Inventory:
        with Machine(name=self._settings.name) as machine:
            return machine.snapshot().result().inventory

    def convert(
        self,
        original: Path | TypedNumbers,
        options: Options,
        target: IO[bytes],
        on_progress: OnProgress | None = None,
        scratch: Path | None = None,
    ) -> list[str]:
        with ExitStack() as resources:
            if isinstance(original, TypedNumbers):
                parsed = read_typed(original.text, original.are_bits, options)
            else:
                parsed = resources.enter_context(open_file(original, options, self._settings, scratch))
            conversion = Conversion(parsed, options, self._settings)
            if on_progress:
                conversion.on_progress = lambda done: on_progress("Converting", done, conversion.elements)
            conversion.write(target)
        return conversion.warnings

    def close(self) -> None:
        if self._local_runs:
            self._local_runs.close()

    def _admitted(self, name: str) -> Check:
        check = find_check(name)
        self._limits.admit(check.signature)
        return check

    def _runs(self) -> LocalRuns:
        # Imported here, since listing, judging and converting need neither a queue nor a history.
        from .local_runs import LocalRuns

        self._local_runs = self._local_runs or LocalRuns(self._settings, self._notify)
        return self._local_runs


def _client_call(result: Result, options: RunOptions) -> str:
    """The line of Python that gives this result again. Like a server's curl line, it spells out the defaults used."""
    keywords = options.model_dump(exclude_defaults=True)
    keywords |= {"backend": result.backend, "device": result.device, "seed": result.seed}
    stated = "".join(f", {name}={value!r}" for name, value in keywords.items() if value is not None)
    return f"client.run({result.check!r}{stated})"
