"""Phrases that the reports and the commands share."""

from collections import Counter
from collections.abc import Sequence

from ..analysis.comparison import Change, RunComparison, Side
from ..models import Counts, HostEnvironment, RunResult

_COUNTED = {"known_failures": "failed as known", "error": "in error", "unexpected_passes": "passed unexpectedly"}


def tally(counts: Counts) -> str:
    return ", ".join(f"{number} {_COUNTED.get(name, name)}" for name, number in counts if number) or "no results"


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


def sections(comparison: RunComparison) -> dict[str, list[Change]]:
    return {
        "New failures": comparison.new_failures,
        "Lost coverage": comparison.lost_coverage,
        "Fixed": comparison.fixed,
        "Grade changes": comparison.grade_changes,
        "Changed bits": comparison.bits_changed,
    }


def state(side: Side | None) -> str:
    if side is None:
        return "not run"
    status = "failed as known" if side.known_failure and side.status == "failed" else side.status
    return f"{status} ({side.grade})" if side.grade else status
