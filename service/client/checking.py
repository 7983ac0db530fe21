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
from .contract import DECLARED, Contract, Layouts, Names
from .interface import Service
from .kernel import Kernel, Outcome
from .pytorch_code import plain_code
from .pytorch_ops import resolve_op
from .recording import record
from .report import CheckFailed, Report
from .trial import Trial
from .untested import warn_of_untested

# What `reproduce` leaves out. It always states the seed.
_DEFAULTS = {"dtype": "bfloat16", "direction": "forward", "repeat": 1, "device": "cpu"}
# From `_warn`, past `_conclude`, `check_function` and `Client.check`, to the caller's own line.
_CALLERS_FRAME = 5


@dataclass(frozen=True)
class Keywords:
    """Those that `Client.check` and `Client.search` share."""

    dtype: str
    direction: str
    seed: int
    repeat: int
    tensors: str | None
    device: str
    raises: bool
    acknowledge: Collection[str] | bool
    layouts: Layouts
    overwrites: Names
    policy: Mapping[str, str]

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
    kernel = _kernel(service, function, op, keywords)
    if kernel.code.shapes and filters["suite"] == "standard":
        filters |= {"suite": None, "shapes": kernel.code.shapes}
    listed = _checks(service, op=kernel.op.name, dtype=keywords.dtype, direction=keywords.direction, **filters)
    checks = [check for check in listed if kernel.convention.covers(check.attrs)]
    if not checks:
        chosen = f"suite={filters['suite']!r}" if filters["suite"] else f"select={filters['select']!r}"
        raise InvalidInput(
            f"No check of {op} matches {chosen} with dtype={keywords.dtype!r} and direction={keywords.direction!r}."
        )
    outcome = kernel.put_to(lambda trial: [trial.result_of(check) for check in checks], options)
    return _conclude(outcome, function, op, keywords)


def search_function(
    service: Service, function: Callable[..., Any], op: str, keywords: Keywords, budget: Budget
) -> Report:
    """Takes the arguments of `Client.search`, and gives a report with the search's one result."""
    __tracebackhide__ = True
    options = _options(function, op, keywords)
    query = CheckQuery.parse({"dtype": keywords.dtype, "direction": keywords.direction}, "keyword")
    kernel = _kernel(service, function, op, keywords)
    subject = Subject(find_op(kernel.op.name), str(query.dtype), query.direction or "forward")
    if subject.direction == "grad" and not subject.op.has_gradient:
        raise InvalidInput(f"{op} has no gradient.")
    if kernel.code.shapes:
        raise InvalidInput("A search draws every width. For a module that has one, use bf16check.testing.check_kernel.")

    def searched(trial: Trial) -> list[Result]:
        def run(check: Check, seed: int) -> Result:
            trial.options = options.model_copy(update={"seed": seed})
            return trial.result_of(check.info)

        trial.is_search = True
        return [carry_out(search(subject, options.seed, budget, options), run)]

    return _conclude(kernel.put_to(searched, options), function, op, keywords)


def _options(function: Callable[..., Any], op: str, keywords: Keywords) -> RunOptions:
    _require_usable(function, op, keywords.tensors, keywords.device, keywords.acknowledge)
    policy = vars(Policy.parse(keywords.policy, "keyword"))
    return RunOptions.parse({"seed": keywords.seed, "repeat": keywords.repeat, **policy}, "keyword")


def _kernel(service: Service, function: Callable[..., Any], op: str, keywords: Keywords) -> Kernel:
    name, convention = resolve_op(op)
    declared = service.op(name)
    code = plain_code(function, declared, op)
    contract = Contract.parse(declared, keywords.layouts, keywords.overwrites)
    tensors = keywords.tensors or ("torch" if code.takes_torch or keywords.device != "cpu" else None)
    return Kernel(
        service, code, declared, convention, contract, keywords.dtype, keywords.direction, tensors, keywords.device
    )


def _conclude(outcome: Outcome, function: Callable[..., Any], op: str, keywords: Keywords) -> Report:
    """Says how to reproduce each result, warns of what went untested, and raises if that is asked for."""
    __tracebackhide__ = True
    name, (report, trial) = getattr(function, "__name__", "function"), outcome
    for result in report.results:
        case = report.trigger and report.trigger.case if result.search else result.check
        call = f"check({name}, {op!r}, select={case!r}" if case else f"search({name}, {op!r}"
        result.reproduce = f"client.{call}{keywords.spelt(result.seed)})"
    record(report.results, raises=keywords.raises)
    _warn(report, f"{name} as {op}", keywords.acknowledge)
    if keywords.raises and not report.passed:
        raise CheckFailed(report) from trial.first_exception
    return report


def _require_usable(function: object, op: object, tensors: str | None, device: str, acknowledge: object) -> None:
    if not callable(function):
        raise InvalidInput("The function comes first, and then the op's name.")
    if not isinstance(op, str):
        raise InvalidInput(f"An op is given by its name, such as 'softmax', not as {type(op).__name__}.")
    if tensors not in (None, "numpy", "torch") or (tensors == "numpy" and device != "cpu"):
        raise InvalidInput("`tensors` is 'numpy' or 'torch', and only 'torch' takes a `device`.")
    if isinstance(acknowledge, str) or not isinstance(acknowledge, Collection | bool):
        raise InvalidInput("`acknowledge` is True, or a list of names such as ['axis', 'Scale'].")


def _checks(service: Service, **filters: str | None) -> list[CheckInfo]:
    return service.checks(CheckQuery.parse(filters, "filter"))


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
