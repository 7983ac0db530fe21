"""The work of `Client.check` and `Client.search`: choose the checks, put the function through them, and report."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ..engine.cases.catalog import Check, CheckInfo, CheckQuery
from ..engine.ops import find_op
from ..engine.options import RunOptions
from ..engine.search.candidate import Subject
from ..engine.search.search import Budget, carry_out, search
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..errors import InvalidInput
from .calling import Caller
from .contract import DECLARED, Contract, Layouts, Names
from .interface import Service
from .recording import record
from .report import CheckFailed, Report
from .trial import Trial
from .untested import warn_of_untested

# What `reproduce` leaves out. It always states the seed.
_DEFAULTS = {"dtype": "bfloat16", "direction": "forward", "repeat": 1, "tensors": "numpy", "device": "cpu"}
# From `_warn`, past `_conclude`, `check_function` and `Client.check`, to the caller's own line.
_CALLERS_FRAME = 5


@dataclass(frozen=True)
class Keywords:
    """Those that `Client.check` and `Client.search` share."""

    dtype: str
    direction: str
    seed: int
    repeat: int
    tensors: str
    device: str
    raises: bool
    acknowledge: Collection[str] | bool
    layouts: Layouts
    overwrites: Names
    policy: Mapping[str, str]

    @property
    def torch_device(self) -> str | None:
        return self.device if self.tensors == "torch" else None

    def spelt(self, seed: int) -> str:
        """Gives them as a call that reproduces a result states them."""
        keywords = {name: getattr(self, name) for name in ("dtype", "direction", "seed", "repeat", "tensors", "device")}
        keywords |= {"seed": seed, **self.policy, "layouts": self.layouts, "overwrites": self.overwrites or None}
        return "".join(f", {key}={value!r}" for key, value in keywords.items() if value != _DEFAULTS.get(key))


def check_function(
    service: Service, function: Callable[..., Any], op: str, keywords: Keywords, **filters: str | None
) -> Report:
    """Takes the arguments of `Client.check`, and gives the function's report."""
    __tracebackhide__ = True
    options = _options(function, op, keywords)
    checks = _checks(service, op=op, dtype=keywords.dtype, direction=keywords.direction, **filters)
    if not checks:
        chosen = f"suite={filters['suite']!r}" if filters["suite"] else f"select={filters['select']!r}"
        raise InvalidInput(
            f"No check of {op} matches {chosen} with dtype={keywords.dtype!r} and direction={keywords.direction!r}."
        )
    trial = _trial(service, function, op, keywords, options)
    report = Report([trial.result_of(check) for check in checks], dict(trial.gaps))
    if not report.passed and (reason := _mistaken_direction(function, op, keywords, trial)):
        report = Report([trial.without_verdict(check, "error", reason) for check in checks])
    return _conclude(report, function, op, keywords, trial)


def search_function(
    service: Service, function: Callable[..., Any], op: str, keywords: Keywords, budget: Budget
) -> Report:
    """Takes the arguments of `Client.search`, and gives a report with the search's one result."""
    __tracebackhide__ = True
    options = _options(function, op, keywords)
    query = CheckQuery.parse({"dtype": keywords.dtype, "direction": keywords.direction}, "keyword")
    trial = _trial(service, function, op, keywords, options)
    trial.is_search = True
    subject = Subject(find_op(op), str(query.dtype), query.direction or "forward")
    if subject.direction == "grad" and not subject.op.has_gradient:
        raise InvalidInput(f"{op} has no gradient.")

    def run(check: Check, seed: int) -> Result:
        trial.options = options.model_copy(update={"seed": seed})
        return trial.result_of(check.info)

    result = carry_out(search(subject, options.seed, budget, options), run)
    if result.status != "passed" and (reason := _mistaken_direction(function, op, keywords, trial)):
        result = result.model_copy(update={"status": "error", "reason": reason, "findings": [], "outputs": []})
    return _conclude(Report([result], dict(trial.gaps)), function, op, keywords, trial)


def _options(function: Callable[..., Any], op: str, keywords: Keywords) -> RunOptions:
    _require_usable(function, op, keywords.tensors, keywords.device, keywords.acknowledge)
    policy = vars(Policy.parse(keywords.policy, "keyword"))
    return RunOptions.parse({"seed": keywords.seed, "repeat": keywords.repeat, **policy}, "keyword")


def _trial(service: Service, function: Callable[..., Any], op: str, keywords: Keywords, options: RunOptions) -> Trial:
    declared = service.op(op)
    contract = Contract.parse(declared, keywords.layouts, keywords.overwrites)
    return Trial(service, Caller(function, declared, keywords.direction, keywords.torch_device, contract), options)


def _mistaken_direction(function: Callable[..., Any], op: str, keywords: Keywords, trial: Trial) -> str | None:
    if keywords.direction == "grad" and _is_forward(function, op, keywords.dtype, keywords.torch_device, trial):
        return f"{trial.caller.parameters.how_to_call()} It seems to be the forward function."
    return None


def _conclude(report: Report, function: Callable[..., Any], op: str, keywords: Keywords, trial: Trial) -> Report:
    """Says how to reproduce each result, warns of what went untested, and raises if that is asked for."""
    __tracebackhide__ = True
    name = getattr(function, "__name__", "function")
    for result in report.results:
        case = report.trigger and report.trigger.case if result.search else result.check
        call = f"check({name}, {op!r}, select={case!r}" if case else f"search({name}, {op!r}"
        result.reproduce = f"client.{call}{keywords.spelt(result.seed)})"
    record(report.results, raises=keywords.raises)
    _warn(report, f"{name} as {op}", keywords.acknowledge)
    if keywords.raises and not report.passed:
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
    counted = "cases" if report.results[0].search else f"{len(report.results)} checks"
    lines = [
        f"Some of the {counted} of {subject} were not run in full.",
        *(gap.describe(checks) for gap, checks in gaps.items()),
        f"To accept this, pass acknowledge={names!r}.",
    ]
    # A failure of the function matters more than this warning as an error.
    warn_of_untested("\n".join(lines), _CALLERS_FRAME, may_raise=report.passed)
