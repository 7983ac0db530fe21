"""How many faults of tiled kernels `standard` and `search` catch: `python -m benchmarks.search [GLOB]`."""

import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase

from benchmarks.tiled import FAULTS
from bf16check import Client

SECONDS = 30


@dataclass(frozen=True)
class Score:
    name: str
    by_standard: bool
    by_search: bool
    is_exact: bool | None
    """Whether the search shrank it to its threshold. None for a fault that has none."""
    false_alarms: list[str]


def reports(fault, kernel):
    keywords = {"dtype": fault.dtype, "direction": fault.direction, "raises": False, "acknowledge": True}
    with warnings.catch_warnings(), Client() as client:
        warnings.simplefilter("ignore")
        return client.check(kernel, fault.op, **keywords), client.search(kernel, fault.op, seconds=SECONDS, **keywords)


def is_caught(report):
    """A kernel that only raised, or was only inconclusive, does not count."""
    return any(result.status == "failed" for result in report.results)


def score(number, with_twin=True):
    fault, started = FAULTS[number], time.monotonic()
    standard, search = reports(fault, fault.faulty)
    [found] = search.results
    is_exact = None
    if fault.threshold:
        measure, threshold = fault.threshold
        is_exact = is_caught(search) and measure(found.shapes, found.attrs) == threshold
    alarms = [each for report in (reports(fault, fault.correct) if with_twin else ()) for each in report.failures]
    failed = sum(result.status == "failed" for result in standard.results)
    names = [each.search.trigger.case if each.search and each.search.trigger else each.check for each in alarms]
    print(
        f"{fault.name}: {failed} of {len(standard.results)} checks fail. After {sum(found.search.cases.values())} "
        f"cases it {search.trigger.summary if search.trigger else 'passes'}. Its twin fails {names or 'nothing'}. "
        f"({time.monotonic() - started:.0f} s)",
        flush=True,
    )
    return Score(fault.name, is_caught(standard), is_caught(search), is_exact, names)


def share(label, hits, target):
    misses = [name for name, is_hit in hits.items() if not is_hit]
    caught = len(hits) - len(misses)
    print(f"{label}: {caught} of {len(hits)}, target {target:.0%}. Missed: {', '.join(misses) or 'none'}")
    return caught >= target * len(hits)


def summary(scores):
    return [
        share("Caught by standard", {each.name: each.by_standard for each in scores}, 0.9),
        share(f"Caught by search in {SECONDS} s", {each.name: each.by_search for each in scores}, 0.97),
        share(
            "Shrunk to the threshold", {each.name: each.is_exact for each in scores if each.is_exact is not None}, 0.9
        ),
        share(
            "Correct twins that pass both",
            {f"{each.name} {each.false_alarms}": not each.false_alarms for each in scores},
            1,
        ),
    ]


if __name__ == "__main__":
    chosen = [number for number, fault in enumerate(FAULTS) if fnmatchcase(fault.name, (*sys.argv[1:], "*")[0])]
    with ProcessPoolExecutor(2) as pool:
        sys.exit(not all(summary(list(pool.map(score, chosen)))))
