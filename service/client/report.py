"""The results of one function, for a terminal and for pytest."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..engine.verdict.description import describe
from ..engine.verdict.notes import notes_on
from ..engine.verdict.policy import grade_rank
from ..engine.verdict.result import Result
from ..engine.verdict.search_report import Trigger
from ..errors import Bf16CheckError
from .untested import Gap

_FULLY_SHOWN = 3
_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Report:
    """The results of one function on the named checks of an op. It is true when it passed."""

    results: list[Result]
    gaps: Mapping[Gap, int] = field(default_factory=dict)
    """Why checks were skipped or run without an input, with the number of checks for each reason."""

    @property
    def failures(self) -> list[Result]:
        """The results that failed, ended in an error or were inconclusive."""
        return [result for result in self.results if result.status not in ("passed", "skipped")]

    @property
    def skipped(self) -> list[Result]:
        return [result for result in self.results if result.status == "skipped"]

    @property
    def passed(self) -> bool:
        """Whether at least one check ran, and all that ran passed."""
        return not self.failures and len(self.skipped) < len(self.results)

    @property
    def grade(self) -> str | None:
        """The worst grade among the results, or None if nothing was judged."""
        return max((result.grade for result in self.results if result.grade), key=grade_rank, default=None)

    @property
    def trigger(self) -> Trigger | None:
        """What the failure that a search found needs."""
        return next((result.search.trigger for result in self.results if result.search), None)

    def as_run(self) -> dict[str, Any]:
        """Gives the fields of a posted run that has this report's verdict."""
        return {"results": [result.model_dump(warnings=False) for result in self.results]}

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        counts = Counter(result.status for result in self.results)
        parts = [", ".join(f"{count} {status}" for status, count in counts.items())]
        parts += self._failures_in_words()
        parts += [describe(result) for result in self.results if result.search and result.status == "passed"]
        parts += self._gaps_in_words()
        parts += notes_on(self.results)
        return "\n\n".join(parts)

    def _failures_in_words(self) -> list[str]:
        # A failure that names its cause helps most.
        failures = sorted(self.failures, key=lambda result: not any(finding.fails for finding in result.findings))
        has_one_reason = len({result.reason for result in failures}) == 1
        shown = 1 if has_one_reason and self.grade is None else _FULLY_SHOWN
        parts = [describe(result) for result in failures[:shown]]
        names = [str(result.check) for result in failures[shown:]]
        if len(names) > _NAMES_SHOWN:
            names = [*names[:_NAMES_SHOWN], "..."]
        if names:
            parts.append(f"Also: {', '.join(names)}")
        return parts

    def _gaps_in_words(self) -> list[str]:
        explained = {gap.reason for gap in self.gaps}
        others = Counter(result.reason for result in self.skipped if result.reason not in explained)
        parts = [gap.describe(checks) for gap, checks in self.gaps.items()]
        return parts + [f"{checks} skipped: {reason}" for reason, checks in others.items()]


class CheckFailed(Bf16CheckError, AssertionError):
    """A function did not pass. It is an AssertionError, so pytest shows a failure and not an error."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
