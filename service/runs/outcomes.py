"""The little of a result that counting and comparing need, so that neither has to parse a run's results."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple, Self

from ..engine.verdict.policy import GRADES, Grade
from ..engine.verdict.result import Status
from .models import Cell, Counts, Matrix, ModuleCell, ModuleMatrix, RunResult


@dataclass
class Outcome:
    index: int
    check: str
    op: str
    host: str
    backend: str
    device: str | None
    status: Status
    grade: Grade | None
    known_failure: bool
    inputs: str | None
    bits: str | None
    """One digest of all its outputs."""
    is_steady: bool
    """No repeat gave other bits."""

    @classmethod
    def of(cls, result: RunResult) -> Self:
        digests = "".join(output.sha256 for output in result.outputs)
        return cls(
            index=result.index,
            check=result.check,
            op=result.op,
            host=result.host,
            backend=result.backend,
            device=result.device,
            status=result.status,
            grade=result.grade,
            known_failure=result.known_failure,
            inputs=result.inputs_sha256,
            bits=sha256(digests.encode()).hexdigest() if digests else None,
            is_steady=all(finding.cause != "nondeterministic" for finding in result.findings),
        )


class Record(NamedTuple):
    """A result, ready to be stored."""

    outcome: Outcome
    json: str

    @classmethod
    def of(cls, result: RunResult) -> Self:
        return cls(Outcome.of(result), result.model_dump_json())


def count(outcomes: Iterable[Outcome], earlier: Counts | None = None) -> Counts:
    """Gives the number of outcomes of each status, added to the `earlier` counts."""
    counts = Counter(dict(earlier or {}))
    for each in outcomes:
        if each.known_failure and each.status == "failed":
            counts["known_failures"] += 1
        elif each.status in Counts.model_fields:
            counts[each.status] += 1
        else:  # A status that only a later server knows.
            counts["error"] += 1
        if each.known_failure and each.status == "passed":
            counts["unexpected_passes"] += 1
    return Counts(**counts)


def matrix(outcomes: Iterable[Outcome]) -> Matrix:
    groups: dict[tuple[str, str, str, str | None], list[Outcome]] = {}
    for each in outcomes:
        groups.setdefault((each.op, each.host, each.backend, each.device), []).append(each)
    return Matrix(
        cells=[
            Cell(op=op, host=host, backend=backend, device=device, grade=_worst_grade(group), counts=count(group))
            for (op, host, backend, device), group in groups.items()
        ]
    )


def module_matrix(outcomes: Iterable[tuple[str | None, Outcome]]) -> ModuleMatrix:
    """Takes each outcome with its module."""
    groups: dict[tuple[str | None, str], list[Outcome]] = {}
    for module, each in outcomes:
        groups.setdefault((module, each.op), []).append(each)
    return ModuleMatrix(
        cells=[
            ModuleCell(module=module, op=op, grade=_worst_grade(group), counts=count(group))
            for (module, op), group in groups.items()
        ]
    )


def _worst_grade(outcomes: list[Outcome]) -> Grade | None:
    return max((each.grade for each in outcomes if each.grade), key=GRADES.index, default=None)
