"""Scores the checks of the narrow ops on kernels that a language model wrote and labelled without sight of them."""

from collections import Counter

from benchmarks.transformer.trials import try_correct, try_fault

from .kernels import FAULTS, STYLES

MIN_CAUGHT = 0.95
DTYPES = ("bfloat16", "float16", "float32")
_SAME_CAUSE = {"dtype_misread": "fnuz_for_fn"}
"""The labels have one word for any format that is taken for another."""


def score_faults():
    caught = named = 0
    for fault in FAULTS:
        tally = try_fault(fault)
        is_named = bool(tally.causes) and {_SAME_CAUSE.get(c, c) for c in tally.leading_causes} <= set(fault.causes)
        caught, named = caught + (tally.statuses["failed"] > 0), named + is_named
        if not is_named:
            label = "no right cause" if tally.statuses["failed"] else "MISSED"
            print(f"{label} {fault.name}: due {list(fault.causes)}, found {dict(tally.causes)}, {dict(tally.statuses)}")
    print(f"Caught: {caught} of {len(FAULTS)} (target {MIN_CAUGHT:.0%}). Right cause: {named}.")
    return caught >= MIN_CAUGHT * len(FAULTS)


def score_correct(seeds=3):
    """Tries the styles, and the mended twin of each fault."""
    by_op, statuses = {}, Counter()
    for name, op, kernel in [(s.name, s.op, s.forward) for s in STYLES] + [(f.name, f.op, f.correct) for f in FAULTS]:
        by_op.setdefault(op, {})[name] = kernel
    for op, kernels in by_op.items():
        for dtype, seed in ((dtype, seed) for dtype in DTYPES for seed in range(seeds)):
            for name, tally in try_correct(kernels, op, dtype, "forward", seed, with_generated=not seed).items():
                statuses += tally.statuses
                for result in tally.unpassed:
                    print(f"{result.status} {name}: {result.check} (seed {seed}): {result.reason}")
    print(f"{len(STYLES)} correct kernels and {len(FAULTS)} mended ones: {dict(statuses)} (target: none failed)")
    return not statuses["failed"]
