"""What the tests expect of a card's results."""

import re
from dataclasses import replace

import numpy as np

from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_case, run_check
from bf16check.engine.devices.requirements import is_native
from bf16check.engine.floats.formats import CASE_DTYPES
from bf16check.engine.verdict.policy import Policy
from tests.cases import passes_or_is_empty

_OF_MEMORY = {"out_of_bounds_write", "unwritten"}


class VerdictOnCudnn(UserWarning):
    """A check that cuDNN does not pass, though the backend's call is sound."""


def not_passed(backend, checks, device=None):
    """The results that are not `passed`, by name. An empty case only has to run."""
    assert checks
    results = (run_check(check, backend, device) for check in checks)
    return {result.check: f"{result.status}: {result.reason}" for result in results if not passes_or_is_empty(result)}


def unexpected_on(gpu, backend, checks, device=None):
    """The same, without the skips that this card owes to its age."""
    found = not_passed(backend, checks, device)
    return {name: outcome for name, outcome in found.items() if not _is_too_old_for(gpu, outcome)}


def _is_too_old_for(gpu, outcome):
    needed = re.search(r"^skipped: .*needs compute capability (\d+)\.(\d)", outcome)
    return bool(needed) and gpu.capability < (int(needed[1]), int(needed[2]))


def dtypes_owed_by_cudnn(op, gpu):
    """Gives those in which some check of the op must have been judged."""
    if op in ("attention", "batch_norm") and gpu.capability < (8, 0):
        return set()  # Their engines may all need Ampere.
    dtypes = ("bfloat16", "float16") if op == "attention" else ("bfloat16", "float16", "float32")
    return {dtype for dtype in dtypes if is_native(dtype, gpu.capability)}


def sort_failures(backend, results):
    """Gives the reasons by check: first of the verdicts on the library, then of what may be a fault in its call.

    A wrong descriptor, stride, address or dtype spoils any values. So a result is the library's if it keeps to its
    buffers, and the same call passes on ordinary values at the lowest grade.
    """
    verdicts, ours = {}, {}
    for result in results:
        if result.status != "skipped" and not passes_or_is_empty(result):
            is_sound = not _OF_MEMORY & {finding.kind for finding in result.findings}
            is_verdict = is_sound and result.status != "error" and _passes_on_ordinary_values(backend, result)
            (verdicts if is_verdict else ours)[result.check] = f"{result.status}: {result.reason}"
    return verdicts, ours


def _passes_on_ordinary_values(backend, result):
    case, random = find_check(result.check).case(result.seed), np.random.default_rng(0)
    tensors = dict(case.tensors)
    for slot, array in tensors.items():
        if array.dtype.name in CASE_DTYPES:
            values = random.standard_normal(array.shape)
            tensors[slot] = (1 + values**2 if slot == "RunningVar" else values).astype(array.dtype)
    ordinary = replace(case, tensors=tensors, layouts=None, batches=(), period=None)
    return run_case(ordinary, backend, result.device, Policy(require="loose"))[0].status == "passed"
