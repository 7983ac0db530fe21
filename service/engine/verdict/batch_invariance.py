"""Whether a row's bits depend on the batch that it is in."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from ..cases.batches import Batch, batches_of
from ..floats.formats import Array
from ..tensors.buffers import Change, change_between
from ..tensors.specs import TensorSpec
from .policy import grade_rank
from .report import Finding
from .result import Result
from .side_effects import with_findings

Outputs = Mapping[str, Array]


@dataclass(frozen=True)
class BatchTrial:
    """Calls a kernel again on batches of a case. Other bits are reported, and fail nothing while they are right."""

    sizes: Sequence[int]
    slots: Collection[str]
    """Those whose first axis is the batch."""
    inputs: Mapping[str, TensorSpec]
    compute: Callable[[Batch], Outputs]
    judge: Callable[[Outputs], Result]
    """Takes outputs of the whole case."""

    def verdict(self, result: Result, whole: Outputs) -> Result:
        """Takes the outputs of the whole case and their Result, and gives the Result with what the batches show."""
        findings: dict[str, Finding] = {}
        for size in self.sizes if result.status == "passed" else ():
            joined, rows = self._in_batches(size, whole)
            changes = {slot: change_between(whole[slot], array) for slot, array in joined.items()}
            if not any(changes.values()):
                continue
            if not findings and not self._is_repeatable(whole, rows):
                return with_findings(result, [_unrepeatable(next(iter(joined)))])
            for slot, change in changes.items():
                if change:  # The largest size is told, whose batches cover the most rows.
                    findings[slot] = _batch_variant(slot, size, rows, whole[slot], joined[slot], change)
            result = _worse(result, self.judge({**whole, **joined}), size)
            if result.status != "passed":
                return result.model_copy(update={"findings": [*result.findings, *findings.values()]})
        return with_findings(result, list(findings.values()))

    def _in_batches(self, size: int, whole: Outputs) -> tuple[dict[str, Array], int]:
        """Gives the outputs with the rows of each batch put in, and the number of all rows."""
        joined, rows = {slot: array.copy() for slot, array in whole.items() if slot in self.slots}, 0
        for batch in batches_of(size, self.slots, self.inputs):
            outputs, rows = self.compute(batch), batch.rows
            for slot in joined.keys() & outputs.keys():
                joined[slot][batch.within(len(joined[slot]))] = outputs[slot]
        return joined, rows

    def _is_repeatable(self, whole: Outputs, rows: int) -> bool:
        again = self.compute(Batch(self.slots, 0, rows, rows))
        compared = whole.keys() & again.keys() & set(self.slots)
        return not any(change_between(whole[slot], again[slot]) for slot in compared)


def _worse(result: Result, in_batches: Result, size: int) -> Result:
    """The outputs that a Result reports stay those of the whole batch, unless the others did not pass."""
    if in_batches.status != "passed":
        return in_batches.model_copy(update={"reason": f"In batches of {size}: {in_batches.reason}"})
    grade = max(result.grade or "wrong", in_batches.grade or "wrong", key=grade_rank)
    return result.model_copy(update={"grade": grade})


def _batch_variant(slot: str, size: int, rows: int, whole: Array, joined: Array, change: Change) -> Finding:
    count, place = change
    message = (
        f"{count} elements have other bits in batches of {size} than in one of {rows} (at {list(place)}, "
        f"{float(joined[place]):.9g} and {float(whole[place]):.9g}). A split of the sums that follows the batch's "
        "size does this."
    )
    return Finding(kind="nondeterministic", cause="batch_variant", output=slot, message=message, fails=False)


def _unrepeatable(slot: str) -> Finding:
    message = "Two runs on the whole batch gave different outputs, so it cannot be told whether the batch matters."
    return Finding(kind="nondeterministic", output=slot, message=message, fails=False)
