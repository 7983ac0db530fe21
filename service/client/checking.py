"""The work of `Client.check`: choose the checks, put the function through them, and report."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..engine.cases.catalog import CheckInfo, CheckQuery
from ..engine.options import RunOptions
from ..engine.verdict.policy import Policy
from ..errors import InvalidInput
from .calling import Caller
from .contract import DECLARED, Contract, Layouts, Names
from .interface import Service
from .report import CheckFailed, Report
from .trial import Trial
from .untested import warn_of_untested

# What `reproduce` leaves out. It always states the seed.
_DEFAULTS = {"dtype": "bfloat16", "direction": "forward", "repeat": 1, "tensors": "numpy", "device": "cpu"}
# From `_warn`, past `check_function` and `Client.check`, to the caller's own line.
_CALLERS_FRAME = 4


def check_function(
    service: Service,
    function: Callable[..., Any],
    op: str,
    *,
    dtype: str,
    direction: str,
    suite: str,
    select: str | None,
    seed: int,
    repeat: int,
    tensors: str,
    device: str,
    raises: bool,
    acknowledge: Collection[str] | bool,
    layouts: Layouts,
    overwrites: Names,
    policy: Mapping[str, str],
) -> Report:
    """Takes the arguments of `Client.check`, and gives the function's report."""
    __tracebackhide__ = True
    _require_usable(function, op, tensors, device, acknowledge)
    options = RunOptions.parse({"seed": seed, "repeat": repeat, **vars(Policy.parse(policy, "keyword"))}, "keyword")
    checks = _checks(service, op=op, suite=None if select else suite, dtype=dtype, direction=direction, select=select)
    if not checks:
        raise InvalidInput(
            f"No check of {op} matches select={select!r} with dtype={dtype!r} and direction={direction!r}."
        )

    torch_device = device if tensors == "torch" else None
    declared = service.op(op)
    contract = Contract.parse(declared, layouts, overwrites)
    trial = Trial(service, Caller(function, declared, direction, torch_device, contract), options)
    report = Report([trial.result_of(check) for check in checks], dict(trial.gaps))
    if direction == "grad" and not report.passed and _is_forward(function, op, dtype, torch_device, trial):
        reason = f"{trial.caller.parameters.how_to_call()} It seems to be the forward function."
        report = Report([trial.without_verdict(check, "error", reason) for check in checks])

    name = getattr(function, "__name__", "function")
    keywords: dict[str, object] = dict(
        dtype=dtype, direction=direction, seed=seed, repeat=repeat, tensors=tensors, device=device, **policy
    )
    keywords |= {"layouts": layouts, "overwrites": overwrites or None}
    stated = "".join(f", {key}={value!r}" for key, value in keywords.items() if value != _DEFAULTS.get(key))
    for result in report.results:
        result.reproduce = f"client.check({name}, {op!r}, select={result.check!r}{stated})"

    _warn(report, f"{name} as {op}", acknowledge)
    if raises and not report.passed:
        raise CheckFailed(report) from trial.first_exception
    return report


def _require_usable(function: object, op: object, tensors: str, device: str, acknowledge: object) -> None:
    if not callable(function):
        raise InvalidInput("The function comes first, and then the op's name.")
    if not isinstance(op, str):
        raise InvalidInput(f"An op is given by its name, such as 'softmax', not as {type(op).__name__}.")
    if tensors not in ("numpy", "torch") or (tensors == "numpy" and device != "cpu"):
        raise InvalidInput("`tensors` is 'numpy' or 'torch', and only 'torch' takes a `device`.")
    if isinstance(acknowledge, str) or not isinstance(acknowledge, Collection | bool):
        raise InvalidInput("`acknowledge` is True, or a list of names such as ['axis', 'Scale'].")


def _checks(service: Service, **filters: str | None) -> list[CheckInfo]:
    return service.checks(CheckQuery.parse(filters, "filter"))


def _is_forward(function: Callable[..., Any], op: str, dtype: str, torch_device: str | None, trial: Trial) -> bool:
    """Whether a function that did not pass as the op's backward function is its forward function.

    Where its parameters do not tell, it is tried both ways on the plainest checks. A backward function with a fault
    does not compute the forward op, or still computes a plain gradient.
    """

    def computes(direction: str) -> bool:
        probe = Trial(trial.service, Caller(function, trial.service.op(op), direction, torch_device), RunOptions())
        checks = _checks(trial.service, op=op, suite="smoke", dtype=dtype, direction=direction)
        return any(probe.result_of(check).grade not in (None, "wrong") for check in checks)

    try:
        return (trial.caller.parameters.has_setting_for_tensor or computes("forward")) and not computes("grad")
    except InvalidInput:  # It needs more tensors than the forward op has.
        return False


def _warn(report: Report, subject: str, acknowledge: Collection[str] | bool) -> None:
    if acknowledge is True:
        return
    gaps = {gap: checks for gap, checks in report.gaps.items() if gap.name not in (*DECLARED, *(acknowledge or ()))}
    if not gaps:
        return
    names = list(dict.fromkeys([*(acknowledge or ()), *(gap.name for gap in gaps)]))
    lines = [
        f"Some of the {len(report.results)} checks of {subject} were not run in full.",
        *(gap.describe(checks) for gap, checks in gaps.items()),
        f"To accept this, pass acknowledge={names!r}.",
    ]
    # A failure of the function matters more than this warning as an error.
    warn_of_untested("\n".join(lines), _CALLERS_FRAME, may_raise=report.passed)
