"""Prints the scoreboard. Exits with 1 if a target is missed."""

import argparse
import sys
from fnmatch import fnmatchcase

from .scores import score, table
from .trials import ZOO, run_trials


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scoreboard", description=__doc__)
    parser.add_argument("--select", action="append", metavar="GLOB", help="kernel names, such as 'softmax.*'")
    parser.add_argument("--only", action="append", choices=list(ZOO))
    parser.add_argument("--seeds", type=_count, default=10, help="of the named checks, for correct kernels (10)")
    parser.add_argument("--quick", action="store_true", help="spare correct kernels the generated checks")
    parser.add_argument("--jobs", type=_count, default=1, help="processes (1)")
    options = parser.parse_args(arguments)

    scores = []
    for part in options.only or ZOO:
        globs = options.select or ["*"]
        if kernels := [each for name, each in ZOO[part].items() if any(fnmatchcase(name, glob) for glob in globs)]:
            seeds = options.seeds if part == "correct" else 1
            # The generated checks take many minutes. A faulty kernel could only gain catches from them.
            with_generated = part == "correct" and not options.quick
            scores.append(score(part, run_trials(part, kernels, seeds, options.jobs, with_generated)))
    if not scores:
        parser.error("no kernel matches the selection")
    rows = [row for each in scores for row in each.rows]
    print(table(rows), *(remark for each in scores for remark in each.remarks), sep="\n")
    return 0 if all(row.is_met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
