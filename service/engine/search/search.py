"""One search, from its first case to its Result."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ...errors import InvalidInput, quote
from ..cases.catalog import Check
from ..verdict.policy import Policy, grade_rank
from ..verdict.result import Result, Status
from ..verdict.search_report import SearchReport, Trigger
from .candidate import Candidate, Searchable, Subject
from .drawing import drawn_cases
from .names import search_name
from .shrinking import OutOfTime, Shrinker, Steps
from .triggers import thresholds_of, trigger_of

_DEFAULT_SECONDS = 10
_LEAST_SECONDS_TO_SHRINK = 30
_REASONS_SHOWN = 3


@dataclass(frozen=True)
class Budget:
    """The drawing ends at whichever comes first. A number of cases alone makes a search repeat exactly."""

    seconds: float
    cases: int | None = None

    @classmethod
    def of(cls, seconds: float | None, cases: int | None) -> "Budget":
        if cases is not None and not (type(cases) is int and cases > 0):
            raise InvalidInput(f"`cases` is a whole number above 0, not {quote(cases)}.")
        return cls(seconds if seconds is not None else math.inf if cases else _DEFAULT_SECONDS, cases)


def search(subject: Subject, seed: int, budget: Budget, policy: Policy) -> Steps[Result]:
    """Draws cases of an op until one fails or the budget is spent, and gives one Result under the search's name."""
    name = search_name(subject.op.name, subject.dtype, subject.direction)
    facts = {"check": name, "seed": seed, "direction": subject.direction}
    blank = Result.of(subject.op.name, subject.dtype, policy, "skipped", None, **facts)
    return explore(subject, drawn_cases(subject, seed), budget, blank)


def explore(
    subject: Searchable, cases: Iterator[tuple[Candidate, Any]], budget: Budget, blank: Result, shrinks: bool = True
) -> Steps[Result]:
    """Runs cases until one fails or the budget is spent, and gives one Result for all. `blank` has its name and seed.

    That of a failure is the shrunk case's. Shrinking has a budget of its own.
    """
    tally, started, trigger, failure, seed = _Tally(), time.monotonic(), None, None, blank.seed
    for number, (candidate, check) in enumerate(islice(cases, budget.cases)):
        result = yield check, seed
        tally.add(result)
        if number == 0:  # It pays for imports and compilation.
            started = time.monotonic()
        failure = (candidate, result) if result.status in ("failed", "error") else None
        if failure or time.monotonic() - started >= budget.seconds:
            break
    seconds = time.monotonic() - started
    if failure and not shrinks:
        trigger = trigger_of(Shrinker(subject, *failure, lambda: False), None)
        trigger.summary = "fails, and the case has not been shrunk"
    elif failure:
        deadline = time.monotonic() + max(budget.seconds, _LEAST_SECONDS_TO_SHRINK)
        shrinker = Shrinker(subject, *failure, lambda: time.monotonic() < deadline)
        trigger = yield from _shrunk(shrinker)
        result = shrinker.result.model_copy(update={"reason": f"It {trigger.summary}. {shrinker.result.reason}"})
    else:
        result = tally.verdict(blank)
    report = SearchReport(seed=seed, seconds=seconds, cases=dict(tally.statuses), trigger=trigger)
    warnings = result.warnings + tally.warnings()
    return result.model_copy(update={"check": blank.check, "search": report, "warnings": warnings})


def carry_out(steps: Steps[Result], run: Callable[[Any, int], Result]) -> Result:
    """Takes a search and what runs one check with a seed, and gives the search's Result."""
    step = advance(steps, None)
    while not isinstance(step, Result):
        step = advance(steps, run(*step))
    return step


def advance(steps: Steps[Result], last: Result | None) -> tuple[Check, int] | Result:
    """Takes the Result of a search's last check, and gives its next check and seed, or in the end its own Result."""
    try:
        return next(steps) if last is None else steps.send(last)
    except StopIteration as end:
        return Result.model_validate(end.value)


def _shrunk(shrinker: Shrinker) -> Steps[Trigger]:
    thresholds = None
    with suppress(OutOfTime):
        yield from shrinker.shrink()
        thresholds = yield from thresholds_of(shrinker)
    return trigger_of(shrinker, thresholds)


class _Tally:
    """What became of the cases that were drawn."""

    def __init__(self) -> None:
        self.statuses = Counter[Status]()
        self._worst: Result | None = None
        self._skips = Counter[str]()
        self._inconclusive: Result | None = None

    def add(self, result: Result) -> None:
        self.statuses[result.status] += 1
        if result.status == "skipped":
            self._skips[str(result.reason)] += 1
        elif result.status == "inconclusive":
            self._inconclusive = self._inconclusive or result
        elif result.status == "passed":
            self._worst = max(self._worst or result, result, key=lambda each: grade_rank(each.grade or "wrong"))

    def warnings(self) -> list[str]:
        total = self.statuses.total()
        lines = [f"{n} of {total} cases were skipped: {why}" for why, n in self._skips.most_common(_REASONS_SHOWN)]
        if others := sum(n for _, n in self._skips.most_common()[_REASONS_SHOWN:]):
            lines.append(f"{others} more were skipped for other reasons.")
        if self._inconclusive:
            count, example = self.statuses["inconclusive"], self._inconclusive.check
            lines.append(f"{count} of {total} cases were inconclusive, such as {example}.")
        return lines

    def verdict(self, blank: Result) -> Result:
        """Gives the Result of a search in which nothing failed. It passes only if some case did."""
        status: Status = "passed" if self._worst else "inconclusive" if self._inconclusive else "skipped"
        reason = None if self._worst else "No case got a verdict."
        if status == "skipped" and self._skips:
            reason = self._skips.most_common(1)[0][0]
        facts = self._worst.model_dump(include={"grade", "backend", "device"}) if self._worst else {}
        return blank.model_copy(update={"status": status, "reason": reason, **facts})
