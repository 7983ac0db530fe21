"""What an audit has found."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ...client.report import Report
from ...engine.verdict.description import describe
from ...engine.verdict.result import Result
from ...runs.posted_request import LONGEST_TEXT, MOST_SENTENCES
from .origins import Kind, Origin

_PLACES_SHOWN = 5


@dataclass(frozen=True)
class Fault:
    """The calls of one op that are wrong, or err far more than their roundings explain, for one cause."""

    op: str
    cause: str
    results: list[Result]

    @property
    def modules(self) -> list[str | None]:
        return list(dict.fromkeys(result.place.module for result in self.results if result.place))

    def __str__(self) -> str:
        places = list(dict.fromkeys(str(result.place) for result in self.results))
        lines = [f"{self.op}: {self.cause}, in {_calls(len(self.results))}"]
        lines += [f"in {place}" for place in places[:_PLACES_SHOWN]]
        lines += [f"and in {len(places) - _PLACES_SHOWN} more places"] if len(places) > _PLACES_SHOWN else []
        return "\n  ".join(lines) + "\n" + describe(self.results[0]).partition("\n")[2]


@dataclass
class Coverage:
    calls: int = 0
    """Those with float results. Views and allocations compute nothing, and do not count."""
    elements: int = 0
    judged_elements: int = 0
    without_a_rule: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Calls, by op and by the reason why they cannot be judged."""

    @property
    def with_a_rule(self) -> int:
        return self.calls - self.without_a_rule.total()


@dataclass(frozen=True, repr=False)
class AuditReport(Report):
    """It fills as the audit goes on, with one Result for each call that is judged. It is true when it passed."""

    coverage: Coverage = field(default_factory=Coverage)
    first: dict[Kind, Origin] = field(default_factory=dict)
    """Where the first "NaN", "infinity" and "float16 overflow" arose. That alone fails nothing."""
    allows_known_faults: bool = False

    @property
    def faults(self) -> list[Fault]:
        groups: dict[tuple[str, str, bool], list[Result]] = {}
        for result in self.results:
            if result.status == "failed" or _errs_too_much(result):
                groups.setdefault((result.op, cause_of(result), bool(result.known_faults)), []).append(result)
        return [Fault(op, cause, results) for (op, cause, _), results in groups.items()]

    @property
    def failures(self) -> list[Result]:
        """The results that keep it from passing."""
        return [
            each for each in self.results if not (each.status == "passed" or _is_open(each) or self._is_allowed(each))
        ]

    def _is_allowed(self, result: Result) -> bool:
        return self.allows_known_faults and bool(result.known_faults)

    @property
    def passed(self) -> bool:
        """Whether at least one call was judged to be right, and there are no failures."""
        return not self.failures and any(result.status == "passed" for result in self.results)

    @property
    def not_judged(self) -> list[str]:
        """A sentence for each op and reason."""
        undecided = [result for result in self.results if result.status == "error" or _is_open(result)]
        reasons = {(result.op, result.status): f"{result.status}: {result.reason}" for result in reversed(undecided)}
        counts = self.coverage.without_a_rule + Counter((each.op, reasons[each.op, each.status]) for each in undecided)
        return [f"{op}, {_calls(count)}: {reason}" for (op, reason), count in counts.most_common()]

    def as_run(self) -> dict[str, Any]:
        """A call that its values leave open is sent as a skip, since it does not keep an audit from passing."""
        results = [
            result.model_dump()
            | ({"status": "failed", "known_failure": True} if self._is_allowed(result) else {})
            | ({"status": "skipped"} if _is_open(result) else {})
            for result in self.results
        ]
        notes = [" ".join(self._coverage()), *self._origins(), *(f"Not judged: {each}" for each in self.not_judged)]
        if len(notes) > MOST_SENTENCES:
            notes[MOST_SENTENCES - 1 :] = [f"Not judged: {len(notes) - MOST_SENTENCES + 1} more ops."]
        return {"results": results, "warnings": [note[:LONGEST_TEXT] for note in notes]}

    def __repr__(self) -> str:
        # New faults first, and those on ordinary values before the others.
        faults = sorted(self.faults, key=lambda each: (bool(each.results[0].known_faults), each.results[0].edge_only))
        parts = ["\n".join([self._verdict(), *self._coverage()]), *map(str, faults)]
        parts += _section("Not judged", self.not_judged)
        parts += _section("Values that are not finite", self._origins())
        return "\n\n".join(parts)

    def _origins(self) -> list[str]:
        return [f"The first {kind} is in {origin}." for kind, origin in self.first.items()]

    def _verdict(self) -> str:
        if not self.results:
            return "The audit did not pass, since it judged nothing."
        counts = Counter("failed with a known fault" if each.known_faults else each.status for each in self.results)
        outcomes = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        return f"The audit {'passed' if self.passed else 'did not pass'}: {outcomes}."

    def _coverage(self) -> Iterator[str]:
        coverage = self.coverage
        yield f"Of {_calls(coverage.calls)} with float results, {coverage.with_a_rule:,} have a rule."
        if self.results:
            share = 100 * coverage.judged_elements / coverage.elements
            yield f"Judged: {_calls(len(self.results))}, and {share:.3g}% of all elements."


def _errs_too_much(result: Result) -> bool:
    return result.status == "inconclusive" and any(each.has_excess_error for each in result.outputs)


def _is_open(result: Result) -> bool:
    """Says whether a call's values allow no verdict, as where a sum cancels. An audit cannot choose other values."""
    return result.status == "inconclusive" and not _errs_too_much(result)


def cause_of(result: Result) -> str:
    known = " and ".join(fault.id for fault in result.known_faults)
    otherwise = known or ("an excess of error" if _errs_too_much(result) else "cause unknown")
    return next((finding.cause for finding in result.findings if finding.fails), otherwise)


def _calls(count: int) -> str:
    return f"{count:,} call{'' if count == 1 else 's'}"


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = "".join(f"\n  {line}" for line in lines)
    return [f"{title}:{body}"] if body else []
