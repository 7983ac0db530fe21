"""A run or a comparison as plain lines, for a terminal or a log. The verdict comes last."""

from collections import Counter

from ...engine.verdict.description import describe
from ...engine.verdict.notes import notes_on
from ..analysis.comparison import RunComparison
from ..models import Run
from .words import is_problem, searched, sections, state, tally, where

_IN_FULL = 5
_LISTED = 40
_SKIP_REASONS = 5


def run_text(run: Run) -> str:
    with_host = len(run.environment.hosts) > 1
    # A failure that names its cause helps most.
    problems = sorted(filter(is_problem, run.results), key=lambda each: not any(f.fails for f in each.findings))
    skips = Counter(each.reason for each in run.results if each.status == "skipped")
    others = [f"[{where(each, with_host)}] {each.check}: {each.status}. {each.reason}" for each in problems[_IN_FULL:]]
    lines = [
        *(f"[{where(each, with_host)}] {describe(each)}\n" for each in problems[:_IN_FULL]),
        *_at_most(_LISTED, others),
        *_at_most(_SKIP_REASONS, [f"{number} skipped: {reason}" for reason, number in skips.most_common()]),
        *searched(run.results),
        *notes_on(run.results),
        *(f"Warning: {warning}" for warning in run.warnings),
        *(f"{odd} stands out on {', '.join(odd.checks[:_IN_FULL])}" for group in run.twins for odd in group.odd),
        f"{run.status.upper()}: {tally(run.counts)}. {run.reason or ''}".rstrip(),
    ]
    return "\n".join(lines)


def comparison_text(comparison: RunComparison) -> str:
    with_host, lines = comparison.by_host, []
    for title, listed in sections(comparison).items():
        rows = [
            f"  [{where(each, with_host)}] {each.check}: {state(each.before)} -> {state(each.after)}" for each in listed
        ]
        lines += [f"{title}: {len(listed)}", *_at_most(_LISTED, rows)]
    changes = comparison.environment_changes
    lines.append(f"Environment changes: {len(changes)}")
    lines += _at_most(
        _LISTED, [f"  {each.name}: {each.before or 'none'} -> {each.after or 'none'}" for each in changes]
    )
    verdict = f"{comparison.status.upper()}: {comparison.run} against {comparison.baseline}."
    return "\n".join([*lines, f"{verdict} {comparison.reason or ''}".rstrip()])


def _at_most(number: int, lines: list[str]) -> list[str]:
    if len(lines) <= number:
        return lines
    return [*lines[:number], f"  ... and {len(lines) - number} more, which --json lists"]
