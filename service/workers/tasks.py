"""The work that a worker does. A named check travels as its name and plain options, never as tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..engine.backends import find_backend
from ..engine.cases.case import Signature
from ..engine.cases.catalog import find_check
from ..engine.check import run_check
from ..engine.custom import optest, uploads
from ..engine.ops import find_op
from ..engine.options import RunOptions
from ..engine.tensors.bundle import BundleFormat, write_bundle
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..errors import BackendFault


def run_named(check: str, options: RunOptions) -> Result:
    backend, found = find_backend(str(options.backend)), find_check(check)
    run = partial(run_check, found, backend, options.device, options.seed, options, options.repeat)
    return _result_or_error(run, found.signature, options, check)


def run_optest(plan: optest.PreparedTest, options: RunOptions) -> Result:
    run = partial(optest.run_test, plan, find_backend(str(options.backend)), options)
    return _result_or_error(run, plan.signature, options, None)


def _result_or_error(run: Callable[[], Result], signature: Signature, options: RunOptions, check: str | None) -> Result:
    """A busy card or a broken library ends the check as `error`, and is no reason for a new worker."""
    try:
        return run()
    except BackendFault as fault:
        labels = {"check": check, "backend": options.backend, "device": options.device, "seed": options.seed}
        return Result.of_case(signature, options, "error", str(fault), **labels)


def make_inputs(check: str, seed: int, bundle_format: BundleFormat) -> bytes:
    case = find_check(check).case(seed)
    return write_bundle(case.tensors, bundle_format, case.layouts)


def verify_check(check: str, bundle: uploads.Bundle, seed: int, policy: Policy) -> Result:
    return uploads.verify_check_bundle(find_check(check), bundle, seed, policy)


def verify_case(op: str, bundle: uploads.Bundle, dtype: str | None, policy: Policy, *attrs: dict[str, Any]) -> Result:
    return uploads.verify_case_bundle(find_op(op), bundle, dtype, policy, *attrs)


def verify_graph(bundle: uploads.Bundle, policy: Policy) -> Result:
    return uploads.verify_graph_bundle(bundle, policy)
