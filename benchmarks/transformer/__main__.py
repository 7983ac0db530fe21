"""Scores the checks of a transformer's ops."""

import argparse
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from itertools import product

from threadpoolctl import threadpool_limits

from bf16check.engine.verdict.findings import misread_memory

from . import FAULTS, libraries
from . import STYLES as IN_NUMPY
from .trials import try_correct, try_fault

STYLES = (*IN_NUMPY, *libraries.STYLES)
MIN_CAUGHT, MIN_RIGHT_CAUSE = 0.95, 0.85
DTYPES = ("bfloat16", "float16", "float32")


def _fault_numbered(number):
    return try_fault(FAULTS[number])


def _rule_on(numbers):
    from .twice_eager import caught  # Only this part needs PyTorch.

    return caught([FAULTS[number] for number in numbers])


def _styles_numbered(job):
    numbers, dtype, direction, seed, with_generated = job
    styles = [STYLES[number] for number in numbers]
    kernels = {style.name: style.forward if direction == "forward" else style.backward for style in styles}
    kernels = {name: kernel for name, kernel in kernels.items() if kernel}
    return try_correct(kernels, styles[0].op, dtype, direction, seed, with_generated)


def _chosen(kernels, globs):
    return [n for n, each in enumerate(kernels) if any(fnmatchcase(f"{each.op}:{each.name}", glob) for glob in globs)]


def _grouped(numbers, key):
    groups = defaultdict(list)
    for number in numbers:
        groups[key(number)].append(number)
    return list(groups.values())


def _right_causes(fault):
    """The label `layout` stands for each way of misreading memory too."""
    return {*fault.causes, *(misread_memory.CAUSES if "layout" in fault.causes else ())}


def _print_share(title, hits, target=None):
    for family, is_attention in (("attention", True), ("other ops", False)):
        among = [is_hit for number, is_hit in hits.items() if (FAULTS[number].op == "attention") == is_attention]
        print(f"{title}, {family}: {sum(among)} of {len(among)}")
    share = sum(hits.values()) / len(hits)
    print(f"{title}: {sum(hits.values())} of {len(hits)}, {share:.1%}" + (f" (target {target:.0%})" if target else ""))
    return share >= (target or 0)


def score_faults(pool, options):
    numbers, caught, named = _chosen(FAULTS, options.select), {}, {}
    for number, tally in zip(numbers, pool.map(_fault_numbered, numbers), strict=True):
        fault = FAULTS[number]
        caught[number] = tally.statuses["failed"] > 0
        named[number] = bool(tally.causes) and tally.leading_causes <= _right_causes(fault)
        if not named[number]:
            label = "no right cause" if caught[number] else "MISSED"
            print(
                f"{label} {fault.name}: due {list(fault.causes)}, found {dict(tally.causes)}, {dict(tally.statuses)}",
                flush=True,
            )
    return all([_print_share("Caught", caught, MIN_CAUGHT), _print_share("Right cause", named, MIN_RIGHT_CAUSE)])


def score_rule(pool, options):
    numbers = _chosen(FAULTS, options.select)
    groups = _grouped(numbers, lambda n: (FAULTS[n].op, FAULTS[n].dtype, FAULTS[n].direction))
    found = set().union(*pool.map(_rule_on, groups))
    return _print_share("Caught by twice the eager error", {number: FAULTS[number].name in found for number in numbers})


def score_styles(pool, options):
    """The generated checks, and float32, are run at seed 0 alone."""
    groups = _grouped(_chosen(STYLES, options.select), lambda number: STYLES[number].op)
    jobs = [
        (numbers, dtype, direction, seed, not seed and not options.quick)
        for seed, numbers, dtype, direction in product(range(options.seeds), groups, DTYPES, ("forward", "grad"))
        if not seed or dtype != "float32"
    ]
    statuses, passed = Counter(), Counter()
    for tallies in pool.map(_styles_numbered, jobs):
        for name, tally in tallies.items():
            statuses += tally.statuses
            passed[name] += tally.statuses["passed"]
            for result in tally.unpassed:
                print(f"{result.status} {name}: {result.check} (seed {result.seed}): {result.reason}", flush=True)
    print(f"Checks passed by each: {dict(passed)}")
    print(f"Correct kernels: {dict(statuses)} (target: none failed)")
    return not statuses["failed"]


PARTS = {"faults": score_faults, "rule": score_rule, "styles": score_styles}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--select", nargs="+", default=["*"], help="globs over OP:NAME")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--quick", action="store_true", help="no generated checks for the correct kernels")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args(arguments)
    with ProcessPoolExecutor(options.jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
        are_met = [score(pool, options) for name, score in PARTS.items() if options.only in (None, name)]
    return int(not all(are_met))


if __name__ == "__main__":
    sys.exit(main())
