"""Runs a case on a backend and has it judged, in this process."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from ..errors import InvalidInput
from .backends import require_known_kind
from .backends.base import Availability, Backend, KernelRun, Unsupported
from .cases.case import Case
from .cases.catalog import Check
from .floats.formats import Array
from .tensors.digests import digest_all
from .verdict.judge import judge, require_outputs, worst_of
from .verdict.policy import Policy
from .verdict.result import Result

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
        raise Unsupported(
            f"The {backend.name} backend runs on {', '.join(availability.devices)} here, not on {device}."
        )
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
    results: list[Result] = []
    judged: dict[object, Result] = {}
    try:
        device = place(case.op, backend, probed(backend), device)
        for _ in range(repeat):
            kernel_run = backend.run(case, device)
            # The same bits get the same verdict, and judging costs far more than a kernel does.
            bits = (digest_all(kernel_run.outputs), *kernel_run.overrun) if repeat > 1 else None
            if bits not in judged:
                judged[bits] = _judged(case, kernel_run, policy, device=device, **labels)
            results.append(judged[bits])
    except Unsupported as reason:
        return Result.of_case(case, policy, "skipped", str(reason), device=device, **labels), {}
    return worst_of(results), kernel_run.outputs if results[-1].outputs else {}


def _judged(case: Case, kernel_run: KernelRun, policy: Policy, **labels: Any) -> Result:
    labels |= {"kernel_seconds": kernel_run.seconds, "implementation": kernel_run.implementation}
    try:
        require_outputs(case, kernel_run.outputs)
    except InvalidInput as fault:
        return Result.of_case(case, policy, "failed", str(fault), **labels)
    return judge(case, kernel_run.outputs, policy, kernel_run.overrun, **labels)


def run_check(
    check: Check,
    backend: Backend,
    device: str | None = None,
    seed: int = 0,
    policy: Policy = DEFAULT_POLICY,
    repeat: int = 1,
) -> Result:
    """Generates a named check's inputs from `seed`, runs them on a backend, and gives the verdict."""
    return run_case(check.case(seed), backend, device, policy, repeat, check=check.name, seed=seed)[0]
