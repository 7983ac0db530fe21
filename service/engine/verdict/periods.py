"""The verdict on a case whose inputs repeat. Periods of the output that have the same bits are judged once."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..floats.formats import Array
from ..tensors.digests import digest, digest_all
from ..tensors.periods import period_at, period_starts
from ..tensors.specs import TensorSpec
from .policy import grade_rank
from .report import Finding, OutputReport
from .result import Result

JudgePeriod = Callable[[Mapping[str, Array]], Result]

_LIMITS = (2**31, 2**32)


class Specs(Protocol):
    """A signature, or a check as it is listed."""

    @property
    def inputs(self) -> Mapping[str, TensorSpec]: ...

    @property
    def outputs(self) -> Mapping[str, TensorSpec]: ...


@dataclass
class _Periods:
    """Those with the same bits."""

    result: Result
    first_start: int
    rows: int = 0


def judge_periods(whole: Specs, one: Specs, outputs: Mapping[str, Array], judge_period: JudgePeriod) -> Result:
    """Takes the tensors' specs of a case and of one period, the whole outputs and a judge of one period's.

    It gives the verdict on all. It stops at the first period that fails, and the Result says so.
    """
    rows, period = (next(iter(each.outputs.values())).shape[0] for each in (whole, one))
    seen: dict[str, _Periods] = {}
    previous: dict[str, Array] = {}
    for start in period_starts(rows, period):
        part = {slot: period_at(array, start, period) for slot, array in outputs.items()}
        if not previous or not all(map(_has_same_bits, part.values(), previous.values())):
            bits, previous = digest_all(part), part
            if bits not in seen:
                seen[bits] = _Periods(judge_period(part), start)
        seen[bits].rows += period + min(start, 0)
        if seen[bits].result.status == "failed":
            break

    worst = max(seen.values(), key=lambda each: _badness(each.result))
    shapes = {slot: spec.shape for slot, spec in (*whole.inputs.items(), *whole.outputs.items())}
    reports = [
        _merged(report, worst, list(seen.values()), outputs[report.name], period) for report in worst.result.outputs
    ]
    result = worst.result.model_copy(update={"shapes": shapes, "outputs": reports})
    if result.status != "passed":
        first, end = max(worst.first_start, 0), worst.first_start + period
        result.reason = f"In rows {first} to {end - 1} of {rows}: {result.reason}"
        if result.status == "failed" and end < rows:
            result.warnings = [*result.warnings, f"The rows from {end} on were not judged."]
        result.findings = [*_offset_overflow(whole, result, period), *result.findings]
    return result


def _has_same_bits(first: Array, second: Array) -> bool:
    return np.array_equal(first.view(f"u{first.itemsize}"), second.view(f"u{second.itemsize}"))


def _badness(result: Result) -> tuple[bool, bool, int]:
    return result.status == "failed", result.status != "passed", grade_rank(result.grade or "wrong")


def _merged(shown: OutputReport, worst: _Periods, seen: list[_Periods], output: Array, period: int) -> OutputReport:
    """Gives an output's report over all periods that were judged, with the worst elements of `shown`."""
    weighted = [
        (report, each.rows / period) for each in seen for report in each.result.outputs if report.name == shown.name
    ]

    def total(count: Callable[[OutputReport], float]) -> int:
        return math.ceil(sum(count(report) * weight for report, weight in weighted) - 1e-6)

    histogram = {
        name: round(sum(report.ulp_histogram[name] * weight for report, weight in weighted))
        for name in shown.ulp_histogram
    }
    reached = total(lambda report: report.elements)
    elements = [
        each.model_copy(update={"index": _in_whole(each.index, worst.first_start, period)}) for each in shown.worst
    ]
    counts = {
        "grade": max((report.grade for report, _ in weighted), key=grade_rank),
        "elements": output.size,
        "outside": total(lambda report: report.outside),
        "unjudged": total(lambda report: report.unjudged) + output.size - reached,
        "unproven": total(lambda report: report.unproven),
        "correctly_rounded": total(lambda report: report.correctly_rounded * report.elements) / max(reached, 1),
        "max_ulp": max(report.max_ulp for report, _ in weighted),
    }
    return shown.model_copy(update=counts | {"sha256": digest(output), "ulp_histogram": histogram, "worst": elements})


def _in_whole(index: list[int], start: int, period: int) -> list[int]:
    row = start + index[0]
    return [row + period if row < 0 else row, *index[1:]]


def _offset_overflow(whole: Specs, result: Result, period: int) -> list[Finding]:
    """Gives a finding if all is right until a tensor's offsets pass 32 bits, and wrong within a period of that."""
    wrong = [(each.index[0], report.name) for report in result.outputs if report.outside for each in report.worst]
    if not wrong:
        return []
    (row, output), rows = min(wrong), whole.outputs[wrong[0][1]].shape[0]
    long = {slot: spec for slot, spec in {**whole.inputs, **whole.outputs}.items() if spec.shape[:1] == (rows,)}
    for unit in ("elements", "bytes"):
        for limit in _LIMITS:
            for slot, spec in long.items():
                first = limit * rows // max(spec.size if unit == "elements" else spec.nbytes, 1)
                if 0 < first <= row < first + period:
                    message = (
                        f"All is right up to row {first}, where the offset into {slot} reaches "
                        f"2^{limit.bit_length() - 1} {unit}. Compute offsets in 64 bits."
                    )
                    return [Finding(kind="layout", cause="offset_overflow", output=output, message=message)]
    return []
