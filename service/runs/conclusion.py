"""A run's verdict. It passes only when all that it asked for has run, and nothing went wrong."""

from collections.abc import Iterator, Sequence

from .analysis.twins import compare_twins, left_out
from .models import Run, RunStatus
from .outcomes import Outcome
from .plan import Plan, Target
from .request import AcceptedRequest

_NAMES_SHOWN = 3


def conclude(run: Run, plan: Plan | None, outcomes: Sequence[Outcome], problems: Sequence[str], cancelled: bool) -> Run:
    """`problems` are what went wrong on the way, such as a lost host."""
    failed = [each for each in outcomes if each.status == "failed" and not each.known_failure]
    unjudged = [each for each in outcomes if each.status in ("error", "inconclusive")]
    fixed = [each for each in outcomes if each.status == "passed" and each.known_failure]
    problems = [*(plan.problems if plan else ()), *problems]
    if not (problems or cancelled):
        problems += _shortfalls(run.request, plan, outcomes) if plan else ["The run was never planned."]
    reasons = [
        *["It was cancelled."] * cancelled,
        *_listed("Failed", failed),
        *problems,
        *_listed("Ended in an error or inconclusive", unjudged),
    ]
    status: RunStatus = "cancelled" if cancelled else "failed" if failed else "error" if reasons else "passed"
    targets = plan.targets if plan else []
    placed = [each.placed for each in targets]
    twins = compare_twins(run.environment, placed, outcomes)
    reason = " ".join(reasons)
    warnings = [
        *run.warnings,
        *(found.message for group in twins for found in (*group.odd, group.disagreement) if found),
        *_listed("Listed in `known_failures`, but passed", fixed),
        *left_out(run.environment, placed),
        *_failed_plugins(run),
        *(_unavailable(each) for each in targets if each.unavailable and each.unavailable not in reason),
    ]
    return run.model_copy(update={"status": status, "reason": reason or None, "warnings": warnings, "twins": twins})


def _failed_plugins(run: Run) -> list[str]:
    """Those of the workers. The server's own have been among the warnings since the run was accepted."""
    failed = [(host, plugin) for host in run.environment.hosts for plugin in host.plugins if plugin.error]
    return [f"{host.name}: {plugin.failure}" for host, plugin in failed if plugin.failure not in run.warnings]


def _listed(what: str, outcomes: Sequence[Outcome]) -> list[str]:
    names = list(dict.fromkeys(each.check for each in sorted(outcomes, key=lambda each: each.index)))
    more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
    return [f"{what}: {', '.join(names[:_NAMES_SHOWN])}{more}."] if names else []


def _shortfalls(request: AcceptedRequest, plan: Plan, outcomes: Sequence[Outcome]) -> list[str]:
    if len(outcomes) < plan.total:
        return [f"Only {len(outcomes)} of {plan.total} results came in."]
    executed = [each for each in outcomes if each.status != "skipped"]
    idle = [f"{who} executed no check. {_why_idle(targets)}" for who, targets in _idle(request, plan, executed)]
    return idle or list(_gaps(request, plan)) or [f"No check executed. {_why_idle(plan.targets)}"] * (not executed)


def _gaps(request: AcceptedRequest, plan: Plan) -> Iterator[str]:
    """What one host lacks, though others have it. Their results must not hide a broken library or a missing card."""
    for host in plan.owing_hosts:
        targets = [each for each in plan.targets if each.host == host]
        yield from (_unavailable(each) for each in targets if each.unavailable)
        found = {each.device for each in targets}
        yield from (f"No backend runs on {device} of {host}." for device in request.devices if device not in found)


def _unavailable(target: Target) -> str:
    return f"{target.backend} is not available on {target.host}. {target.unavailable}"


def _idle(request: AcceptedRequest, plan: Plan, executed: Sequence[Outcome]) -> Iterator[tuple[str, list[Target]]]:
    """Each backend, device and host that owed a check and executed none, with its targets."""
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
