"""The lines that the plugin prints: the counts, the grades, and all that is not a plain pass."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..client.reading import read_parsed
from ..engine.verdict.policy import grade_rank
from ..engine.verdict.unjudged import ElementCounts
from ..runs.models import RunResult
from ..runs.outcomes import Outcome, count
from ..runs.reports.words import is_problem, tally

_LISTED = 10


def summary(values: Sequence[Mapping[str, Any]], in_full: bool) -> list[str]:
    """Takes named results as JSON values, and gives the lines. Unless it is `in_full`, each list stops at ten."""
    results = [read_parsed(RunResult, {**each, "index": 0, "host": "", "seconds": 0}) for each in values]
    grades = Counter(each.grade for each in results if each.grade)
    lists = [
        [_line(each) for each in results if is_problem(each) and each.status == "failed"],
        [_line(each) for each in results if is_problem(each) and each.status != "failed"],
        _grouped("skipped", ((each.reason, each) for each in results if each.status == "skipped")),
        _grouped("with a warning", ((text, each) for each in results for text in each.warnings)),
    ]
    lines = [f"Checks: {tally(count(map(Outcome.of, results)))}."]
    if grades:
        lines.append(f"Grades: {', '.join(f'{grades[grade]} {grade}' for grade in sorted(grades, key=grade_rank))}.")
    for listed in lists:
        lines += listed if in_full else listed[:_LISTED]
        if not in_full and len(listed) > _LISTED:
            lines.append(f"... and {len(listed) - _LISTED} more, which -v lists")
    return lines + ElementCounts.of(results).sentences()


def _line(result: RunResult) -> str:
    causes = [finding.cause for finding in result.findings if finding.fails]
    details = [result.grade and f"grade {result.grade}", result.seed and f"seed {result.seed}", *causes[:1]]
    stated = ", ".join(str(detail) for detail in details if detail)
    return f"{result.status}: {result.check}{f' ({stated})' if stated else ''}. {_first_line(result.reason)}".rstrip()


def _grouped(what: str, reasons: Iterable[tuple[str | None, RunResult]]) -> list[str]:
    """Gives a line for each reason, the commonest first, with one of the checks that have it."""
    checks: dict[str, list[str]] = {}
    for reason, result in reasons:
        checks.setdefault(_first_line(reason), []).append(result.check)
    return [
        f"{len(names)} {what}{', such as' if len(names) > 1 else ':'} {names[0]}: {reason}"
        for reason, names in sorted(checks.items(), key=lambda item: -len(item[1]))
    ]


def _first_line(text: str | None) -> str:
    return (text or "").partition("\n")[0]
