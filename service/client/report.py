"""The results of one function, for a terminal and for pytest."""

from collections import Counter
from dataclasses import dataclass

from ..engine.verdict.description import describe
from ..engine.verdict.policy import GRADES
from ..engine.verdict.result import Result
from ..errors import Bf16CheckError

_FULLY_SHOWN = 3
_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Report:
    """The results of one function on the named checks of an op. It is true when it passed."""

    results: list[Result]

    @property
    def failures(self) -> list[Result]:
        """Those that failed, ended in an error or were inconclusive."""
        return [result for result in self.results if result.status not in ("passed", "skipped")]

    @property
    def skipped(self) -> list[Result]:
        return [result for result in self.results if result.status == "skipped"]

    @property
    def passed(self) -> bool:
        """At least one check ran, and all that ran passed."""
        return not self.failures and len(self.skipped) < len(self.results)

    @property
    def grade(self) -> str | None:
        return max((result.grade for result in self.results if result.grade), key=GRADES.index, default=None)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        counts = Counter(result.status for result in self.results)
        parts = [", ".join(f"{count} {status}" for status, count in counts.items())]
        # A failure that names its cause helps most.
        failures = sorted(self.failures, key=lambda result: not any(finding.fails for finding in result.findings))
        parts += [describe(result) for result in failures[:_FULLY_SHOWN]]
        if others := [str(result.check) for result in failures[_FULLY_SHOWN:]]:
            parts.append(f"Also: {', '.join(others[:_NAMES_SHOWN])}{', ...' * (len(others) > _NAMES_SHOWN)}")
        parts += [f"{count} skipped: {reason}" for reason, count in Counter(r.reason for r in self.skipped).items()]
        return "\n\n".join(parts)


class CheckFailed(Bf16CheckError, AssertionError):
    """A function did not pass. It is an AssertionError, so pytest shows a failure and not an error."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
