"""Puts one task's kernels to `check_kernel` and to the two tolerances."""

import random
import time

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks.outside.forms import in_float32, mutants, without_known_faults
from bf16check import InvalidInput
from bf16check.testing import check_kernel

DRAWS = 5
"""The inputs that each tolerance gets, as in KernelBench."""


def _checked(kernel, task, args, **keywords):
    started = time.process_time()
    [result] = check_kernel(kernel, task.reference, args, raises=False, shrink=False, **keywords).results
    trigger = result.search.trigger
    return {
        "status": result.status,
        "seconds": round(time.process_time() - started, 2),
        "cases": result.search.cases,
        "case": trigger and trigger.case,
        "why": " ".join([result.reason or "", *(each.message for each in result.findings), *result.warnings]),
    }


@torch.no_grad()
def _tolerances(kernel, task, draws):
    """Says of each whether it fails the kernel against the reference in bfloat16."""
    alarms = {"assert_close": False, "allclose": False}
    for args in draws:
        for got, due in zip(tree_leaves(kernel(*args)), tree_leaves(task.reference(*args)), strict=True):
            alarms["allclose"] |= not torch.allclose(got, due, atol=1e-2, rtol=1e-2)
            try:
                torch.testing.assert_close(got, due)
            except AssertionError:
                alarms["assert_close"] = True
    return alarms


def correct(task, forms):
    """Yields a record for each form of the reference itself. One that fails is tried without PyTorch's known faults."""
    draws = [task.draw() for _ in range(DRAWS)]
    for form in forms:
        keywords = {"backward": task.backward}
        if form == "compiled":
            keywords |= {"sizes": "fixed", "layouts": "dense"}  # Each other shape or stride is a new compilation.
        kernel = _in_form(form, task.reference, draws[0])
        try:
            record = _checked(kernel, task, draws[0], **keywords) | _tolerances(kernel, task, draws)
        except InvalidInput as refusal:
            record = {"status": "refused", "why": str(refusal)}
        if record["status"] == "failed" and form != "float32":
            mended = _in_form(form, without_known_faults(task.reference), draws[0])
            record["is_pytorchs_fault"] = _checked(mended, task, draws[0], **keywords)["status"] == "passed"
        yield {"kind": form, **record}


def _in_form(form, reference, example):
    if form == "compiled":
        torch.compiler.reset()
        return torch.compile(reference, dynamic=False)
    return reference if form == "eager" else in_float32(reference, example)


@torch.no_grad()
def _really_differs(kernel, plain, args):
    """Says whether a mutant moves an element by 2% of a typical one, or changes the bits of a tenth of them.

    It is tried on the example, and on normal values of two sizes. One that crashes or changes a shape is no mutant.
    """
    differs = False
    for scale in (None, 1, 2**-10):

        def probe(each, scale=scale):
            return torch.randn_like(each) * scale if scale and each.is_floating_point() else each

        probes = tree_map_only(torch.Tensor, probe, args)
        try:
            pairs = list(zip(tree_leaves(kernel(*probes)), tree_leaves(plain(*probes)), strict=True))
        except (RuntimeError, IndexError, ValueError):
            return False
        for got, due in pairs:
            if got.shape != due.shape:
                return False
            error = (got.float() - due.float()).abs()[due.isfinite()].nan_to_num(torch.inf)
            typical = due.float().nan_to_num(0, 0, 0).square().mean().sqrt()
            differs |= bool((error > 0.02 * typical).any() or (error > 0).float().mean() >= 0.1)
    return differs


def faulty(task, name):
    """Yields a record for one mutant of each kind that the reference has room for."""
    draws = [task.draw() for _ in range(DRAWS)]
    with torch.no_grad():
        plain, kinds = (
            in_float32(task.reference, draws[0]),
            list(mutants(task.reference, draws[0], random.Random(name))),
        )
    for kind, kernels in kinds:
        for site, kernel in kernels:
            if _really_differs(kernel, plain, draws[0]):
                yield {
                    "kind": kind,
                    "site": site,
                    **_checked(kernel, task, draws[0]),
                    **_tolerances(kernel, task, draws),
                }
                break
