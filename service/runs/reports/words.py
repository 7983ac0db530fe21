"""Phrases that the reports and the commands share."""

from collections import Counter
from collections.abc import Sequence

from ..analysis.comparison import Change, RunComparison, Side
from ..models import Counts, HostEnvironment, RunResult, RunSummary
from ..phrases import first_few

_COUNTED = {"known_failures": "failed as known", "error": "in error", "unexpected_passes": "passed unexpectedly"}


def tally(counts: Counts) -> str:
    return ", ".join(f"{number} {_COUNTED.get(name, name)}" for name, number in counts if number) or "no results"


def run_tally(run: RunSummary) -> str:
    """Like `tally`, and of a run that has not reached its total also how far it got."""
    if run.progress.done == run.progress.total:
        return tally(run.counts)
    return f"{tally(run.counts)} ({run.extent})"


def asked(run: RunSummary) -> str:
    """Gives what a run was asked, such as "smoke on torch, all dtypes, grade staged, seed 0"."""
    request = run.request
    if run.posted:
        return f"posted by {run.posted.source}, grade {request.require}, seed {request.seed}"
    checks = first_few(request.select) or request.suite or "all ops"
    parts = [
        f"{'search of ' if request.search_seconds else ''}{checks} on {first_few(request.backends)}",
        f"without {first_few(request.exclude)}" if request.exclude else None,
        request.dtype or "all dtypes",
        request.direction,
        f"grade {request.require}",
        f"seed {request.seed}",
    ]
    return ", ".join(filter(None, parts))


def searched(results: Sequence[RunResult]) -> list[str]:
    """Gives a sentence on the cases that a run's searches drew, or none if it has no search."""
    searches = [each.search for each in results if each.search]
    cases = sum((Counter(each.cases) for each in searches), Counter[str]())
    counted = ", ".join(f"{number:,} {_COUNTED.get(status, status)}" for status, number in cases.most_common())
    return [f"Cases drawn: {counted}."] if searches else []


def where(result: RunResult | Change, with_host: bool) -> str:
    place = "/".join(filter(None, [result.host if with_host else None, result.device]))
    return f"{result.backend} on {place}" if place else result.backend


def is_problem(result: RunResult) -> bool:
    """Whether the result keeps its run from passing."""
    if result.status == "failed":
        return not result.known_failure
    return result.status not in ("passed", "skipped")


def known_fault_hint(results: Sequence[RunResult]) -> list[str]:
    """Gives a sentence on the problems that are documented faults of a library, or none if there are no such."""
    known = [each for each in results if is_problem(each) and each.known_faults]
    ids = ", ".join(dict.fromkeys(fault.id for each in known for fault in each.known_faults))
    return (
        [f"Known faults explain {len(known)} of the problems ({ids}). --allow-known-faults accepts those."]
        if ids
        else []
    )


def versions(host: HostEnvironment) -> dict[str, str]:
    stated = {
        "driver": host.cuda.driver_release,
        "CUDA": host.cuda.driver_version,
        "cuDNN": host.cudnn.version_string,
        **host.libraries,
        **{plugin.package: plugin.version for plugin in host.plugins if not plugin.error},
        "bf16check": host.version,
    }
    return {name: version for name, version in stated.items() if version}


def sides(comparison: RunComparison) -> list[str]:
    """Gives a sentence on each of the two runs. An earlier server does not describe them."""
    runs = {"Baseline": comparison.baseline_summary, "Run": comparison.run_summary}
    return [f"{name}: {asked(run)}. {run.status.capitalize()}: {run_tally(run)}." for name, run in runs.items() if run]


def sections(comparison: RunComparison) -> dict[str, list[Change]]:
    """Gives the lists of changes by their titles. The rare ones are left out when they are empty."""
    known = [each for each in comparison.new_failures if _is_known(each)]
    rare = {
        "New known failures": known,
        "New checks without a verdict": comparison.new_without_verdict,
        "Not compared": comparison.not_compared,
    }
    return {
        "New failures": [each for each in comparison.new_failures if not _is_known(each)],
        "Lost coverage": comparison.lost_coverage,
        **{title: changes for title, changes in rare.items() if changes},
        "Fixed": comparison.fixed,
        "Grade changes": comparison.grade_changes,
        "Changed bits": comparison.bits_changed,
    }


def _is_known(change: Change) -> bool:
    return change.after is not None and change.after.known_failure


def state(side: Side | None) -> str:
    if side is None:
        return "not run"
    status = "failed as known" if side.known_failure and side.status == "failed" else side.status
    return f"{status} ({side.grade})" if side.grade else status
