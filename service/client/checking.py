"""The work of `Client.check`: choose the checks, put the function through them, and report."""

from collections.abc import Callable, Mapping
from typing import Any

from ..engine.cases.catalog import CheckQuery
from ..engine.options import RunOptions
from ..engine.verdict.policy import Policy
from ..errors import InvalidInput
from .calling import Caller
from .interface import Service
from .report import CheckFailed, Report
from .trial import Trial

# What `reproduce` leaves out. It always states the seed.
_DEFAULTS = {"dtype": "bfloat16", "direction": "forward", "repeat": 1, "tensors": "numpy", "device": "cpu"}


def check_function(
    source: Service,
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
    policy: Mapping[str, str],
) -> Report:
    """Takes the arguments of `Client.check`, and gives the function's report."""
    __tracebackhide__ = True
    if not callable(function):
        raise InvalidInput("The function comes first, and then the op's name.")
    if not isinstance(op, str):
        raise InvalidInput(f"An op is given by its name, such as 'softmax', not as {type(op).__name__}.")
    if tensors not in ("numpy", "torch") or (tensors == "numpy" and device != "cpu"):
        raise InvalidInput("`tensors` is 'numpy' or 'torch', and only 'torch' takes a `device`.")
    options = RunOptions.parse({"seed": seed, "repeat": repeat, **vars(Policy.parse(policy, "keyword"))}, "keyword")
    filters = {"op": op, "suite": None if select else suite, "dtype": dtype, "direction": direction, "select": select}
    checks = source.checks(CheckQuery.parse(filters, "filter"))
    if not checks:
        raise InvalidInput(
            f"No check of {op} matches select={select!r} with dtype={dtype!r} and direction={direction!r}."
        )
    trial = Trial(source, Caller(function, op, direction), options, device if tensors == "torch" else None)
    keywords = dict(
        dtype=dtype, direction=direction, seed=seed, repeat=repeat, tensors=tensors, device=device, **policy
    )
    stated = "".join(f", {name}={value!r}" for name, value in keywords.items() if value != _DEFAULTS.get(name))
    report = Report([trial.result_of(check) for check in checks])
    name = getattr(function, "__name__", "function")
    for result in report.results:
        result.reproduce = f"client.check({name}, {op!r}, select={result.check!r}{stated})"
    if raises and not report.passed:
        raise CheckFailed(report) from trial.first_exception
    return report
