"""Runs a case on a backend and has it judged, in this process."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from ..errors import InvalidInput
from .backends import require_known_kind
from .backends.base import Availability, Backend, KernelRun, Unsupported
from .cases.batches import Batch, batched_slots
from .cases.case import Case
from .cases.catalog import Check
from .floats.formats import Array
from .ops.cast import is_narrow_cast
from .tensors.digests import digest_all
from .verdict.batch_invariance import BatchTrial
from .verdict.judge import judge, require_outputs, worst_implementation, worst_of
from .verdict.known_faults import known_faults_in
from .verdict.notes import untested_layout
from .verdict.policy import Policy
from .verdict.report import Finding
from .verdict.result import Result
from .verdict.side_effects import overwritten_inputs, with_findings

DEFAULT_POLICY = Policy()


@cache
def probed(backend: Backend) -> Availability:
    """Gives the backend's devices here. It asks the backend once in each process."""
    return backend.probe()


def place(op: str, backend: Backend, availability: Availability, device: str | None) -> str:
    """Gives the device that will run this op. Raises `Unsupported` with the reason why none will."""
    if device is not None:
        require_known_kind(device, availability.devices)
    if not availability.devices:
        raise Unsupported(availability.reason or f"The {backend.name} backend has no device here.")
    if device is not None and device not in availability.devices:
        elsewhere = f"The {backend.name} backend runs on {', '.join(availability.devices)} here, not on {device}."
        raise Unsupported(f"{elsewhere} {availability.reason or ''}".rstrip())
    if op not in backend.ops:
        raise Unsupported(f"The {backend.name} backend has no kernel for {op}.")
    return device or availability.devices[0]


def run_case(
    case: Case, backend: Backend, device: str | None, policy: Policy, repeat: int = 1, **labels: Any
) -> tuple[Result, Mapping[str, Array]]:
    """Runs a case on a backend `repeat` times, and gives the worst verdict and the kernel's last outputs.

    `labels` are further fields of the Result. `Unsupported` gives a skipped Result, and whatever else the kernel raises
    passes through.
    """
    labels["backend"] = backend.name
    try:
        device = place(case.op, backend, probed(backend), device)
        if case.op == "cast" and is_narrow_cast(case.inputs["X"].dtype, case.attrs):
            place("narrow_cast", backend, probed(backend), device)
    except Unsupported as reason:
        return Result.of_case(case, policy, "skipped", str(reason), device=device, **labels), {}
    if not (implementations := backend.implementations(case.op, device)):
        return _run_kernel(case, backend, device, policy, repeat, labels)
    runs = {name: _run_kernel(case, each, device, policy, repeat, labels) for name, each in implementations.items()}
    name, result = worst_implementation({name: result for name, (result, _) in runs.items()})
    return result, runs[name][1]


def _run_kernel(
    case: Case, backend: Backend, device: str, policy: Policy, repeat: int, labels: dict[str, Any]
) -> tuple[Result, Mapping[str, Array]]:
    results: list[Result] = []
    judged: dict[object, Result] = {}
    try:
        for _ in range(repeat):
            kernel_run = backend.run(case, device)
            # The same bits get the same verdict, and judging costs far more than a kernel does.
            bits = _bits(kernel_run) if repeat > 1 else None
            if bits not in judged:
                judged[bits] = _judged(case, kernel_run, policy, device=device, **labels)
            results.append(judged[bits])
    except Unsupported as reason:
        return Result.of_case(case, policy, "skipped", str(reason), device=device, **labels), {}
    result = worst_of(results)
    if case.batches and len(judged) == 1:
        result = _with_batches(case, backend, device, policy, kernel_run, result, labels)
    result.warnings = [*result.warnings, *_untested_layouts(case, kernel_run)]
    return result, kernel_run.outputs if results[-1].outputs else {}


def _bits(kernel_run: KernelRun) -> tuple[str, ...]:
    return digest_all(kernel_run.outputs), digest_all(kernel_run.inputs), *kernel_run.overrun


def _with_batches(
    case: Case, backend: Backend, device: str, policy: Policy, whole: KernelRun, result: Result, labels: dict[str, Any]
) -> Result:
    writes: dict[tuple[str, str], Finding] = {}

    def compute(batch: Batch) -> Mapping[str, Array]:
        part = batch.case(case)
        kernel_run = backend.run(part, device)
        require_outputs(part, kernel_run.outputs)
        message = f"On a batch of {batch.stop - batch.start}, the kernel changed the guard bytes around this output."
        overruns = [Finding(kind="out_of_bounds_write", output=slot, message=message) for slot in kernel_run.overrun]
        for each in (*overruns, *overwritten_inputs(part, kernel_run.inputs)):
            writes[each.output, each.cause] = each
        return kernel_run.outputs

    def judge_whole(outputs: Mapping[str, Array]) -> Result:
        return _judged(case, replace(whole, outputs=outputs), policy, device=device, **labels)

    try:
        trial = BatchTrial(case.batches, batched_slots(case), case.inputs, compute, judge_whole)
        result = trial.verdict(result, whole.outputs)
    except Unsupported as reason:
        result.warnings = [*result.warnings, f"Its batches were not compared: {reason}"]
    except InvalidInput as fault:
        return Result.of_case(case, policy, "failed", f"On a smaller batch: {fault}", device=device, **labels)
    return with_findings(result, list(writes.values()))


def _untested_layouts(case: Case, kernel_run: KernelRun) -> list[str]:
    """A backend allocates its outputs itself, and may have had to copy an input."""
    return [
        untested_layout(slot, layout.name, "this backend holds it dense")
        for slot, layout in (case.layouts or {}).items()
        if layout.name != "dense" and (slot in case.outputs or slot in kernel_run.made_dense)
    ]


def _judged(case: Case, kernel_run: KernelRun, policy: Policy, **labels: Any) -> Result:
    labels |= {"kernel_seconds": kernel_run.seconds, "implementation": kernel_run.implementation}
    try:
        require_outputs(case, kernel_run.outputs)
        overwritten = overwritten_inputs(case, kernel_run.inputs)
    except InvalidInput as fault:
        return Result.of_case(case, policy, "failed", str(fault), **labels)
    return with_findings(judge(case, kernel_run.outputs, policy, kernel_run.overrun, **labels), overwritten)


def run_check(
    check: Check,
    backend: Backend,
    device: str | None = None,
    seed: int = 0,
    policy: Policy = DEFAULT_POLICY,
    repeat: int = 1,
) -> Result:
    """Generates a named check's inputs from `seed`, runs them on a backend, and gives the verdict."""
    result = run_case(check.case(seed), backend, device, policy, repeat, check=check.name, seed=seed)[0]
    result.known_faults = known_faults_in(result)
    return result
