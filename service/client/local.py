"""The interface on this machine, with no server.

Judging and converting happen in the calling process. Kernels run in worker processes, as they do on a server.
"""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Any

from ..conversion.convert import Conversion
from ..conversion.inputs import open_file, read_typed
from ..conversion.options import Options
from ..engine.cases.catalog import Check, CheckInfo, CheckQuery, find_check
from ..engine.custom import uploads
from ..engine.custom.reading import attribute_from_text
from ..engine.devices.models import Inventory
from ..engine.floats.formats import Array, canonical_name
from ..engine.ops import find_op
from ..engine.options import RunOptions
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..errors import InvalidInput
from ..runs.analysis.comparison import RunComparison
from ..runs.history import LATEST, History, Which
from ..runs.models import Run, RunSummary
from ..runs.request import RunRequest
from ..settings import load_settings
from ..workers.dispatch import limits_of
from ..workers.machine import Machine
from .interface import Notify, OnProgress, TypedNumbers
from .op_declaration import OpDeclaration
from .runs import RunFilter, compare_results
from .runtime import Runtime, release_runtime, runtime_for, started_runtime


class LocalService:
    def __init__(self, notify: Notify) -> None:
        self._settings = load_settings().model_copy(update={"broker": None})
        self._limits = limits_of(self._settings)
        self._notify = notify

    def checks(self, query: CheckQuery) -> list[CheckInfo]:
        return query.listing().checks

    def op(self, name: str) -> OpDeclaration:
        return OpDeclaration.of(find_op(name))

    def inputs(self, check: str, seed: int) -> Mapping[str, Array]:
        return self._admitted(check).case(seed).tensors

    def run(self, check: str, options: RunOptions) -> Result:
        found = find_check(check)
        result = self._runtime().run_check(found, options)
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

    def start_run(self, request: RunRequest) -> Run:
        return self._runtime().start_run(request, self._notify)

    def get_run(self, run_id: str, which: Which) -> Run:
        if run_id == LATEST and (unsaved := self._unsaved_runs(RunFilter(limit=1))):
            run_id = unsaved[0].id
        if runtime := self._runtime_of(run_id):
            return runtime.get_run(run_id, which)
        with closing(History(self._settings.data_dir)) as history:
            run, results = history.run(run_id, which)
        return run.with_results(results)

    def cancel_run(self, run_id: str) -> Run:
        run = self.get_run(run_id, "none")
        if runtime := self._runtime_of(run.id):
            runtime.cancel_run(run.id)
        elif not run.is_finished:
            raise InvalidInput(f"Run {run.id} belongs to a server on the same data folder. Cancel it through its URL.")
        return self.get_run(run.id, "all")

    def list_runs(self, wanted: RunFilter) -> list[RunSummary]:
        # In this order, a run that is saved in between is found twice, and not missed.
        unsaved = self._unsaved_runs(wanted)
        with closing(History(self._settings.data_dir)) as history:
            saved = history.page(wanted.status, wanted.label, None, wanted.limit).runs
        by_id = {run.id: run for run in (*unsaved, *saved)}
        return list(by_id.values())[: wanted.limit]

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
        release_runtime(self._settings, self)

    def _admitted(self, name: str) -> Check:
        check = find_check(name)
        self._limits.admit(check.signature)
        return check

    def _runtime(self) -> Runtime:
        return runtime_for(self._settings, self)

    def _runtime_of(self, run_id: str) -> Runtime | None:
        """The runtime that started this run, if this process did."""
        runtime = started_runtime(self._settings)
        return runtime if runtime and runtime.has_run(run_id) else None

    def _unsaved_runs(self, wanted: RunFilter) -> list[RunSummary]:
        runtime = started_runtime(self._settings)
        return runtime.unsaved_runs(wanted) if runtime else []


def _client_call(result: Result, options: RunOptions) -> str:
    """The line of Python that gives this result again. Like a server's curl line, it spells out the defaults used."""
    keywords = options.model_dump(exclude_defaults=True)
    keywords |= {"backend": result.backend, "device": result.device, "seed": result.seed}
    stated = "".join(f", {name}={value!r}" for name, value in keywords.items() if value is not None)
    return f"client.run({result.check!r}{stated})"
