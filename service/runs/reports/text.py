"""A run or a comparison as plain lines, for a terminal or a log. The verdict comes last."""

from collections import Counter

from ...engine.verdict.description import AT_EDGES, describe
from ...engine.verdict.notes import notes_on
from ..analysis.comparison import RunComparison
from ..models import Run, RunResult
from .words import is_problem, known_fault_hint, run_tally, searched, sections, sides, state, where

_IN_FULL = 5
_LISTED = 40
_SKIP_REASONS = 5


def run_text(run: Run) -> str:
    with_host = len(run.environment.hosts) > 1
    problems = list(filter(is_problem, run.results))
    at_edges = [each for each in problems if each.edge_only]
    skips = Counter(each.reason for each in run.results if each.status == "skipped")
    lines = [
        *_problems([each for each in problems if not each.edge_only], with_host),
        *([f"These fail only {AT_EDGES}:\n"] if at_edges else []),
        *_problems(at_edges, with_host),
        *known_fault_hint(problems),
        *_at_most(_SKIP_REASONS, [f"{number} skipped: {reason}" for reason, number in skips.most_common()]),
        *searched(run.results),
        *notes_on(run.results),
        *(f"Warning: {warning}" for warning in run.warnings),
        *(f"{odd} stands out on {', '.join(odd.checks[:_IN_FULL])}" for group in run.twins for odd in group.odd),
        run_verdict(run),
    ]
    return "\n".join(lines)


def run_verdict(run: Run) -> str:
    return f"{run.status.upper()}: {run_tally(run)}. {run.reason or ''}".rstrip()


def _problems(results: list[RunResult], with_host: bool) -> list[str]:
    # What is new helps most, and then a failure that names its cause.
    results = sorted(results, key=lambda each: (bool(each.known_faults), not any(f.fails for f in each.findings)))
    others = [f"[{where(each, with_host)}] {each.check}: {each.status}. {each.reason}" for each in results[_IN_FULL:]]
    return [
        *(f"[{where(each, with_host)}] {describe(each)}\n" for each in results[:_IN_FULL]),
        *_at_most(_LISTED, others),
    ]


def comparison_text(comparison: RunComparison) -> str:
    with_host, lines = comparison.by_host, []
    for title, listed in sections(comparison).items():
        rows = [
            f"  [{where(each, with_host)}] {each.check}: {state(each.before)} -> {state(each.after)}" for each in listed
        ]
        lines += [f"{title}: {len(listed)}", *_at_most(_LISTED, rows)]
    changes = comparison.environment_changes
    lines += [*sides(comparison), f"Environment changes: {len(changes)}"]
    lines += _at_most(
        _LISTED, [f"  {each.name}: {each.before or 'none'} -> {each.after or 'none'}" for each in changes]
    )
    warnings = [f"Warning: {warning}" for warning in comparison.warnings]
    return "\n".join([*lines, *warnings, comparison_verdict(comparison)])


def comparison_verdict(comparison: RunComparison) -> str:
    verdict = f"{comparison.status.upper()}: {comparison.run} against {comparison.baseline}."
    return f"{verdict} {comparison.reason or ''}".rstrip()


def _at_most(number: int, lines: list[str]) -> list[str]:
    if len(lines) <= number:
        return lines
    return [*lines[:number], f"  ... and {len(lines) - number} more, which --json lists"]
