"""Puts kernels through the `standard` checks."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from bf16check.engine.cases.catalog import select_checks
from bf16check.engine.tensors.digests import digest_all
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy

ENOUGH_FAILURES = 12
"""To tell which cause leads."""


@cache
def checks_of(op, dtype, direction, with_generated=True):
    """Gives the op's own recipes first."""
    return [
        check for check in select_checks(op, "standard", dtype, direction) if with_generated or not check.is_generated
    ]


def outputs_of(kernel, case):
    """Gives None where the kernel declines the case."""
    try:
        with np.errstate(all="ignore"):
            outputs = kernel(case.tensors, case.attrs.model_dump())
    except NotImplementedError:
        return None
    return {slot: np.asarray(outputs[slot]) for slot in case.outputs if slot in outputs}


@dataclass
class Tally:
    """The verdicts on one kernel."""

    statuses: Counter = field(default_factory=Counter)
    causes: Counter = field(default_factory=Counter)
    """In how many failed checks each is the first finding."""
    unpassed: list = field(default_factory=list)

    def add(self, result):
        self.statuses[result.status] += 1
        if result.status != "passed":
            self.unpassed.append(result)
        if result.status == "failed" and result.findings and result.findings[0].fails:
            self.causes[result.findings[0].cause] += 1

    @property
    def leading_causes(self):
        return {cause for cause, count in self.causes.items() if count == max(self.causes.values())}


def try_fault(fault):
    """Judges the checks on which the fault changes any bit, until enough have failed.

    A check that the correct twin does not pass counts for nothing.
    """
    tally = Tally()
    for check in checks_of(fault.op, fault.dtype, fault.direction):
        case = check.case()
        outputs = outputs_of(fault.faulty, case)
        mended = outputs and outputs_of(fault.correct, case)
        if outputs and mended and digest_all(outputs) != digest_all(mended):
            result = judge(case, outputs, Policy(), check=check.name)
            if result.status == "passed" or judge(case, mended, Policy()).status == "passed":
                tally.add(result)
        if tally.statuses["failed"] >= ENOUGH_FAILURES:
            break
    return tally


def try_correct(kernels, op, dtype, direction, seed, with_generated):
    """Takes kernels by name, and gives the tally of each. Those that agree to the bit share a verdict."""
    tallies = {name: Tally() for name in kernels}
    for check in checks_of(op, dtype, direction, with_generated):
        case, verdicts = check.case(seed), {}
        for name, kernel in kernels.items():
            if outputs := outputs_of(kernel, case):
                bits = digest_all(outputs)
                if bits not in verdicts:
                    verdicts[bits] = judge(case, outputs, Policy(), check=check.name, seed=seed)
                tallies[name].add(verdicts[bits])
    return tallies
