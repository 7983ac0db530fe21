"""Runs kernels on cases, and records what the judge and the tolerances say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Literal

from threadpoolctl import threadpool_limits

from bf16check.engine.cases.case import Case
from bf16check.engine.cases.catalog import select_checks
from bf16check.engine.ops import OPS
from bf16check.engine.tensors.specs import Direction
from bf16check.engine.verdict.judge import judge
from tests.checks import written_checks

from .correct import CORRECT
from .faulty import FAULTY
from .kernels import PLAIN, execute
from .tolerances import exceeded, expected_outputs
from .uploads import uploads
from .zoo import Specimen

Part = Literal["faulty", "correct", "uploads", "faulty_uploads"]
ZOO: dict[Part, dict[str, Specimen]] = {
    part: {each.name: each for each in kernels}
    for part, kernels in (("faulty", FAULTY), ("correct", CORRECT), ("uploads", CORRECT), ("faulty_uploads", FAULTY))
}


@dataclass(frozen=True)
class Trial:
    """One kernel on one case."""

    case: str
    is_ordinary: bool
    """Plain random inputs, such as kernel tests use today."""
    status: str
    reason: str | None
    findings: tuple[tuple[str, str], ...]
    """The kind and the message of each finding that fails."""
    exceeded: frozenset[str]


@dataclass(frozen=True)
class Batch:
    """Kernels that run on the same cases, so that each case is generated once."""

    part: Part
    op: str
    dtype: str
    direction: Direction
    seed: int
    names: tuple[str, ...]
    with_generated: bool

    def cases(self) -> Iterator[tuple[str, bool, Case]]:
        if self.part in ("uploads", "faulty_uploads"):
            yield from ((label, True, case) for label, case in uploads(self.op, self.dtype, self.direction, self.seed))
            return
        listed = select_checks if self.with_generated else written_checks
        for check in listed(self.op, "standard", self.dtype, self.direction):
            yield check.name, "smoke" in check.suites, check.case(self.seed)

    def run(self) -> dict[str, list[Trial]]:
        trials = {name: [] for name in self.names}
        for label, is_ordinary, case in self.cases():
            if self.seed:
                label += f" (seed {self.seed})"
            expected = expected_outputs(case)
            # A tolerance that also fails the plain kernel on this case has not told a fault from it.
            blind = (
                exceeded(execute(PLAIN, case), expected) if self.part in ("faulty", "faulty_uploads") else frozenset()
            )
            # Kernels often agree to the bit, and then one verdict serves them all.
            seen = {}
            for name in self.names:
                kernel = ZOO[self.part][name]
                outputs, overrun = execute(kernel.run, case), kernel.overrun(case)
                failed = exceeded(outputs, expected) - blind
                if self.part == "faulty_uploads" and "assert_close" not in failed:
                    continue
                key = (repr(kernel.policy), overrun, *(array.tobytes() for array in outputs.values()))
                if key not in seen:
                    result = judge(case, outputs, kernel.policy, overrun)
                    findings = tuple((each.cause, each.message) for each in result.findings if each.fails)
                    seen[key] = Trial(label, is_ordinary, result.status, result.reason, findings, failed)
                trials[name].append(seen[key])
        return trials


def batches(part: Part, kernels: Iterable[Specimen], seeds: int, with_generated: bool = False) -> list[Batch]:
    groups = defaultdict(list)
    for kernel in kernels:
        for dtype in kernel.dtypes:
            for direction in kernel.directions:
                if direction == "forward" or OPS[kernel.op].has_gradient:
                    groups[kernel.op, dtype, direction].append(kernel.name)
    return [
        Batch(part, *group, seed, tuple(names), with_generated and not seed)
        for seed in range(seeds)
        for group, names in groups.items()
    ]


def run_trials(
    part: Part, kernels: Sequence[Specimen], seeds: int = 1, jobs: int = 1, with_generated: bool = False
) -> dict[str, list[Trial]]:
    work = batches(part, kernels, seeds, with_generated)
    if jobs == 1:
        results = map(Batch.run, work)
    else:
        with ProcessPoolExecutor(jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
            results = list(pool.map(Batch.run, work))
    trials = {kernel.name: [] for kernel in kernels}
    for result in results:
        for name, found in result.items():
            trials[name] += found
    return trials


def checks_that_reach(kernel: Specimen) -> list[str]:
    """The checks on which a fault changes any value. With none, the inputs are to blame for a miss, not the verdict."""
    (batch,) = batches("faulty", [kernel], seeds=1)
    return [
        label
        for label, _, case in batch.cases()
        for faulty, plain in [(execute(kernel.run, case), execute(PLAIN, case))]
        if any(faulty[slot].tobytes() != plain[slot].tobytes() for slot in plain)
    ]
