"""A run or a comparison as Markdown, short enough for a job's summary."""

import re
from collections.abc import Sequence

from ...engine.verdict.description import AT_EDGES
from ...engine.verdict.notes import notes_on
from ...engine.verdict.unjudged import ElementCounts
from ..analysis.comparison import RunComparison
from ..models import Run, RunResult
from ..outcomes import Outcome, count
from .words import (
    asked,
    is_problem,
    known_fault_hint,
    run_tally,
    searched,
    sections,
    sides,
    state,
    tally,
    versions,
    where,
)

_MOST_ROWS = 50
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\\": "&#92;"}
# A word joiner keeps GitHub and GitLab from making a link, a mention or an emoji of the text.
_LINK_STARTS = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//|[a-z_+-]+:)|(?<=www)(?=\.)")


def _text(value: object) -> str:
    """Gives a value as escaped Markdown, which stays text, on one line and within its cell."""
    line = _LINK_STARTS.sub("\u2060", re.sub(r"[\s\x00-\x1f\x7f]+", " ", str(value)).strip())
    special = r"[&<>\\`*\[\]|~$#!]|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])|^[-+]|(?<=\d)[.)](?= )"
    return re.sub(special, lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), line)


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    if not rows:
        return []
    lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows[:_MOST_ROWS])]
    blocks = [f"### {title}", "\n".join(f"| {' | '.join(cells)} |" for cells in lines)]
    if len(rows) > _MOST_ROWS:
        blocks.append(f"And {len(rows) - _MOST_ROWS} more, which the JSON lists.")
    return blocks


def _cause(result: RunResult) -> str | None:
    if result.known_faults:
        return " ".join(map(str, result.known_faults))
    if result.search and result.search.trigger:
        return f"It {result.search.trigger.summary}. The case is {result.search.trigger.case}."
    return next((f"{each.cause}: {each.message}" for each in result.findings if each.fails), result.reason)


def _problems(title: str, results: Sequence[RunResult], with_host: bool) -> list[str]:
    problems = sorted(filter(is_problem, results), key=lambda each: each.status != "failed")
    rows = [(each.check, where(each, with_host), each.status, each.grade or "", _cause(each)) for each in problems]
    return _table(title, ["Check", "Where", "Status", "Grade", "Cause"], rows)


def _without_proof(results: Sequence[RunResult], with_host: bool) -> list[str]:
    """Gives the table of the results that have unjudged or unproven elements."""
    rows = []
    for result in results:
        counts = ElementCounts.of([result])
        if counts.unjudged or counts.unproven:
            place = where(result, with_host)
            rows.append((result.check, place, result.status, counts.elements, counts.unjudged, counts.unproven))
    return _table("Elements without proof", ["Check", "Where", "Status", "Elements", "Not judged", "Unproven"], rows)


def run_markdown(run: Run) -> str:
    with_host = len(run.environment.hosts) > 1
    by_place: dict[str, list[Outcome]] = {}
    for result in run.results:
        by_place.setdefault(where(result, with_host), []).append(Outcome.of(result))
    odd = [(each, ", ".join(each.checks[:10])) for group in run.twins for each in group.odd]
    machines = [
        (host.name, ", ".join(each.name for each in host.devices), ", ".join(map(" ".join, versions(host).items())))
        for host in run.environment.hosts
    ]
    blocks = [
        f"## bf16check: {run.status}",
        f"Run {_text(run.id)}: {run_tally(run)}. {_text(run.reason or '')}".strip(),
        f"Request: {_text(asked(run))}.",
        *searched(run.results),
        *map(_text, notes_on(run.results)),
        *(f"**Warning:** {_text(warning)}" for warning in run.warnings[:_MOST_ROWS]),
        *map(_text, known_fault_hint(run.results)),
        *_problems("What did not pass", [each for each in run.results if not each.edge_only], with_host),
        *_problems(f"What fails only {AT_EDGES}", [each for each in run.results if each.edge_only], with_host),
        *_without_proof(run.results, with_host),
        *_table("The odd device out", ["Device", "Some checks that show it"], odd),
        *_table("Results", ["Where", "Results"], [(place, tally(count(each))) for place, each in by_place.items()]),
        *_table("Environment", ["Host", "Devices", "Versions"], machines),
        *_table("Labels", ["Name", "Value"], list(run.labels.items())),
    ]
    return "\n\n".join(blocks) + "\n"


def comparison_markdown(comparison: RunComparison) -> str:
    changes = sections(comparison)
    blocks = [
        f"## bf16check against its baseline: {comparison.status}",
        f"Run {_text(comparison.run)} against {_text(comparison.baseline)}. {_text(comparison.reason or '')}".strip(),
        *(f"**Warning:** {_text(warning)}" for warning in comparison.warnings),
        *map(_text, sides(comparison)),
    ]
    if not any(changes.values()):
        blocks.append("No result has changed.")
    for title, listed in changes.items():
        rows = [(each.check, where(each, comparison.by_host), state(each.before), state(each.after)) for each in listed]
        blocks += _table(f"{title} ({len(rows)})", ["Check", "Where", "Before", "After"], rows)
    facts = [(each.name, each.before or "none", each.after or "none") for each in comparison.environment_changes]
    return "\n\n".join([*blocks, *_table("Environment", ["What", "Before", "After"], facts)]) + "\n"
