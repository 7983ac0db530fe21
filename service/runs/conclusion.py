"""A run's verdict. It passes only when all that it asked for has run, and nothing went wrong."""

from collections.abc import Iterator, Sequence

from .analysis.twins import compare_twins, left_out
from .models import Run, RunStatus
from .outcomes import Outcome
from .phrases import first_few
from .plan import Plan, Target, comparable
from .request import AcceptedRequest

_NAMES_SHOWN = 3


def conclude(run: Run, plan: Plan | None, outcomes: Sequence[Outcome], problems: Sequence[str], cancelled: bool) -> Run:
    """Gives the run with its status, reason, warnings and twins, from the outcomes of its checks.

    `problems` are what went wrong on the way, such as a lost host.
    """
    failed = [each for each in outcomes if each.status == "failed" and not each.known_failure]
    unjudged = [each for each in outcomes if each.status in ("error", "inconclusive")]
    fixed = [each for each in outcomes if each.status == "passed" and each.known_failure]
    problems = [*(plan.problems if plan else ()), *problems]
    if not (problems or cancelled):
        problems += _shortfalls(run.request, plan, outcomes) if plan else _without_a_plan(run, outcomes)
    reasons = [*_listed("Failed", failed), *problems, *_listed("Ended in an error or inconclusive", unjudged)]
    status: RunStatus
    if cancelled:
        status = "cancelled"
        reasons.insert(0, "It was cancelled.")
    elif failed:
        status = "failed"
    elif reasons:
        status = "error"
    else:
        status = "passed"
    targets = plan.targets if plan else []
    placed = comparable(run.request, targets)
    twins = compare_twins(run.environment, placed, outcomes)
    reason = " ".join(reasons)
    warnings = [
        *run.warnings,
        *(found.message for group in twins for found in (*group.odd, group.disagreement) if found),
        *_listed("Listed in `known_failures`, but passed", fixed),
        *left_out(run.environment, placed),
        *_failed_plugins(run),
        *_replaced_worker(plan),
        *(_unavailable(each) for each in targets if each.unavailable and each.unavailable not in reason),
    ]
    return run.model_copy(update={"status": status, "reason": reason or None, "warnings": warnings, "twins": twins})


def _failed_plugins(run: Run) -> list[str]:
    """Those of the workers. The server's own have been among the warnings since the run was accepted."""
    failed = [(host, plugin) for host in run.environment.hosts for plugin in host.plugins if plugin.error]
    return [f"{host.name}: {plugin.failure}" for host, plugin in failed if plugin.failure not in run.warnings]


def _replaced_worker(plan: Plan | None) -> list[str]:
    if plan is None or plan.replaced_worker not in plan.owing_hosts:
        return []
    return [f"The worker {plan.replaced_worker} was not online. The server has the same name, and took its place."]


def _listed(what: str, outcomes: Sequence[Outcome]) -> list[str]:
    """Gives one sentence that names the first few of the outcomes' checks, or none if there are no outcomes."""
    if not outcomes:
        return []
    in_order = sorted(outcomes, key=lambda each: each.index)
    names = list(dict.fromkeys(each.check for each in in_order))
    return [f"{what}: {first_few(names, _NAMES_SHOWN)}."]


def _shortfalls(request: AcceptedRequest, plan: Plan, outcomes: Sequence[Outcome]) -> list[str]:
    """Gives the reasons why less has run than the request asked for, if any."""
    if len(outcomes) < plan.total:
        return [f"Only {len(outcomes)} of {plan.total} results came in."]
    executed = [each for each in outcomes if each.status != "skipped"]
    idle = [f"{who} executed no check. {_why_idle(targets)}" for who, targets in _idle(request, plan, executed)]
    if idle:
        return idle
    if gaps := list(_gaps(request, plan)):
        return gaps
    if not executed:
        return [f"No check executed. {_why_idle(plan.targets)}"]
    return []


def _without_a_plan(run: Run, outcomes: Sequence[Outcome]) -> list[str]:
    """Only a posted run needs none. It owes no particular check, but at least one."""
    if not run.posted:
        return ["The run was never planned."]
    if any(each.status != "skipped" for each in outcomes):
        return []
    return [f"No check executed. {'Each posted result is a skip' if outcomes else 'No result was posted'}."]


def _gaps(request: AcceptedRequest, plan: Plan) -> Iterator[str]:
    """Gives a reason for each backend or card that a host lacks, which other hosts' results must not hide."""
    for host in plan.owing_hosts:
        targets = [each for each in plan.targets if each.host == host]
        yield from (_unavailable(each) for each in targets if each.unavailable)
        found = {each.device for each in targets}
        yield from (f"No backend runs on {device} of {host}." for device in request.devices if device not in found)


def _unavailable(target: Target) -> str:
    return f"{target.backend} is not available on {target.host}. {target.unavailable}"


def _idle(request: AcceptedRequest, plan: Plan, executed: Sequence[Outcome]) -> Iterator[tuple[str, list[Target]]]:
    """Gives each backend, device and host that owed a check and executed none, with its targets."""
    for kind, owing in (("backend", request.backends), ("device", request.devices), ("host", plan.owing_hosts)):
        busy = {getattr(each, kind) for each in executed}
        for name in (name for name in owing if name not in busy):
            targets = [each for each in plan.targets if getattr(each, kind) == name]
            # A default backend may lack the selected ops or devices, but it has to work.
            is_broken = bool(targets) and all(each.unavailable for each in targets)
            if kind != "backend" or not request.default_backends or is_broken:
                yield f"The {kind} {name}", targets


def _why_idle(targets: Sequence[Target]) -> str:
    if not targets:
        return "None of the run's backends runs on a device that the run lists."
    return next((each.unavailable for each in targets if each.unavailable), "Each selected check was skipped.")
