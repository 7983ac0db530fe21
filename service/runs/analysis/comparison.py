"""What changed between a run and its baseline."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import Field

from ...engine.verdict.policy import Grade
from ...engine.verdict.result import Status
from ...models import ResponseModel
from ..models import Run, RunSummary
from ..outcomes import Outcome

_Key = tuple[str, str, str | None, str]
_Pair = tuple[Outcome | None, Outcome | None]
_COMPARED_REQUEST_FIELDS = {"seed", "require", "subnormals", "rounding", "accumulator"}


class Side(ResponseModel):
    index: int = Field(description="Of the result in its run.")
    status: Status
    grade: Grade | None
    known_failure: bool


class Change(ResponseModel):
    check: str
    host: str
    backend: str
    device: str | None
    before: Side | None = Field(description="Null where the baseline has no such result.")
    after: Side | None


class EnvironmentChange(ResponseModel):
    name: str = Field(examples=["cudnn.version"])
    before: str | None
    after: str | None


class RunComparison(ResponseModel):
    run: str
    baseline: str
    status: Literal["passed", "failed", "error"] = Field(
        description="`failed` with a new failure that is no known one. Otherwise `error` with lost coverage, or when "
        "either run lacks verdicts."
    )
    reason: str | None
    warnings: list[str] = Field([])
    run_summary: RunSummary | None = Field(None, description="What the run was asked, and how far it got.")
    baseline_summary: RunSummary | None = None
    by_host: bool = Field(description="False for two runs on one host each, which are matched whatever its names.")
    new_failures: list[Change] = Field(description="Failed now, and not in the baseline. Known failures come last.")
    fixed: list[Change] = Field(description="Passed now, after a failure, an error or an inconclusive result.")
    grade_changes: list[Change]
    bits_changed: list[Change] = Field(description="Other outputs from the same inputs.")
    lost_coverage: list[Change] = Field(description="Passed or failed in the baseline, and neither now.")
    new_without_verdict: list[Change] = Field([], description="New checks that are inconclusive or in error.")
    not_compared: list[Change] = Field([], description="Results that an incomplete baseline lacks. Failures first.")
    environment_changes: list[EnvironmentChange]


def compare(run: Run, now: Sequence[Outcome], baseline: Run, then: Sequence[Outcome]) -> RunComparison:
    """Gives what changed from the baseline, whose outcomes are `then`, to the run, whose outcomes are `now`."""
    # A CI runner can have a new name for each job.
    by_host = max(len(run.environment.hosts), len(baseline.environment.hosts)) > 1
    before = {_key(each, by_host): each for each in then}
    after = {_key(each, by_host): each for each in now}
    pairs = [(before.get(key), after.get(key)) for key in after | before]
    both = [(old, new) for old, new in pairs if old and new]
    unpaired = [(old, new) for old, new in pairs if old is None and not _is(new, "skipped")]
    # An incomplete baseline cannot tell whether these failed then too.
    not_compared = [] if baseline.is_complete else unpaired
    compared = [(old, new) for old, new in pairs if old or baseline.is_complete]

    new_failures = [(old, new) for old, new in compared if _is(new, "failed") and not _is(old, "failed")]
    lost = [(old, new) for old, new in compared if _is(old, "passed", "failed") and not _is(new, "passed", "failed")]
    unknown_failures = sum(map(_is_unknown_failure, new_failures))
    # These would make the run an `error`, unless an old failure has made it `failed`.
    added = [(old, new) for old, new in compared if new and (old is None or _is(old, "skipped"))]
    unjudged = [(old, new) for old, new in added if not _is(new, "passed", "failed", "skipped")]
    reasons = []
    if unknown_failures:
        reasons.append(f"New failures: {unknown_failures}.")
    if lost:
        reasons.append(f"Checks that no longer have a verdict: {len(lost)}.")
    if unjudged:
        reasons.append(f"New checks that have no verdict: {len(unjudged)}.")
    if not_compared:
        reasons.append(f"Results that the incomplete baseline lacks: {len(not_compared)}.")
    if run.status not in ("passed", "failed"):
        reasons.append(f"The run's status is {run.status}.")
    if run.status == "failed" and not run.is_complete:
        reasons.append("The run lacks some of its results.")
    if not any(_is(old, "passed", "failed") for old in then):
        reasons.append("The baseline has no verdict to compare with.")
    return RunComparison(
        run=run.id,
        baseline=baseline.id,
        status="failed" if unknown_failures else "error" if reasons else "passed",
        reason=" ".join(reasons) or None,
        warnings=_warnings(run, baseline, len(unpaired)),
        run_summary=run.summary(),
        baseline_summary=baseline.summary(),
        by_host=by_host,
        new_failures=_failures_first(new_failures),
        fixed=[_change(old, new) for old, new in both if _is(new, "passed") and not _is(old, "passed", "skipped")],
        grade_changes=[_change(old, new) for old, new in both if old.grade and new.grade and old.grade != new.grade],
        bits_changed=[_change(old, new) for old, new in both if _bits_changed(old, new)],
        lost_coverage=[_change(*pair) for pair in lost],
        new_without_verdict=[_change(*pair) for pair in unjudged],
        not_compared=_failures_first(not_compared),
        environment_changes=_environment_changes(_facts(baseline, by_host), _facts(run, by_host)),
    )


def _warnings(run: Run, baseline: Run, unpaired: int) -> list[str]:
    sides = {"baseline": baseline, "run": run}
    warnings = [
        f"The {name} is incomplete: {side.status}, {side.extent}."
        for name, side in sides.items()
        if not side.is_complete
    ]
    if unpaired and baseline.is_complete:
        warnings.append(f"Results that are not in the baseline: {unpaired}.")
    return warnings


def _is_unknown_failure(pair: _Pair) -> bool:
    _, new = pair
    return new is not None and new.status == "failed" and not new.known_failure


def _failures_first(pairs: Sequence[_Pair]) -> list[Change]:
    return [_change(*pair) for pair in sorted(pairs, key=_is_unknown_failure, reverse=True)]


def _key(outcome: Outcome, by_host: bool) -> _Key:
    return outcome.check, outcome.backend, outcome.device, outcome.host if by_host else ""


def _is(outcome: Outcome | None, *statuses: Status) -> bool:
    return outcome is not None and outcome.status in statuses


def _bits_changed(old: Outcome, new: Outcome) -> bool:
    """Tells whether the same inputs now give other bits. Not so for a kernel that never repeated its own."""
    is_comparable = old.bits is not None and new.bits is not None and old.inputs == new.inputs and old.is_steady
    return is_comparable and (old.bits != new.bits or not new.is_steady)


def _change(old: Outcome | None, new: Outcome | None) -> Change:
    known = new or old
    assert known, "A pair has at least one side."
    before, after = _side(old), _side(new)
    return Change(
        check=known.check, host=known.host, backend=known.backend, device=known.device, before=before, after=after
    )


def _side(outcome: Outcome | None) -> Side | None:
    if outcome is None:
        return None
    # Not validated: a later server's run may have a status or a grade that is not known here.
    is_known = bool(outcome.known_failure)  # SQLite gives 0 or 1.
    return Side.model_construct(index=outcome.index, status=outcome.status, grade=outcome.grade, known_failure=is_known)


def _facts(run: Run, by_host: bool) -> dict[str, str]:
    facts = dict(_flattened("request.", run.request.model_dump(include=_COMPARED_REQUEST_FIELDS)))
    for host in run.environment.hosts:
        prose = {"reason", "runtime_note"}
        fields = host.model_dump(exclude={"name": True, "plugins": True, "cuda": prose, "cudnn": prose})
        fields |= {"host": host.name, "devices": {device.pop("id"): device for device in fields["devices"]}}
        fields |= {f"plugins.{plugin.kind}.{plugin.name}": plugin.release for plugin in host.plugins}
        facts.update(_flattened(f"{host.name}: " if by_host else "", fields))
    return facts


def _flattened(prefix: str, fields: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(f"{prefix}{name}.", value)
        elif value is not None:
            yield f"{prefix}{name}", ", ".join(value) if isinstance(value, list) else str(value)


def _environment_changes(before: dict[str, str], after: dict[str, str]) -> list[EnvironmentChange]:
    return [
        EnvironmentChange(name=name, before=before.get(name), after=after.get(name))
        for name in after | before
        if before.get(name) != after.get(name)
    ]
