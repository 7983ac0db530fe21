"""Puts a caller's function through named checks."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..engine.cases.batches import Batch
from ..engine.cases.catalog import CheckInfo
from ..engine.devices.memory import free_memory, shortage
from ..engine.floats.formats import Array
from ..engine.options import RunOptions
from ..engine.tensors.layouts import BROADCASTS
from ..engine.tensors.periods import last_period, repeated_inputs
from ..engine.verdict.batch_invariance import BatchTrial
from ..engine.verdict.judge import worst_of
from ..engine.verdict.notes import untested_layout
from ..engine.verdict.periods import judge_periods
from ..engine.verdict.report import Finding
from ..engine.verdict.result import Result, Status
from ..engine.verdict.side_effects import with_findings
from ..errors import InvalidInput, TooLarge
from .calling import Call, Caller
from .contract import written_broadcast
from .interface import Service
from .memory_causes import with_memory_cause
from .untested import Gap, Skip

_COPIES = 2
"""Of each tensor: the function's, and the one to compare with."""


class Outcome(NamedTuple):
    """What one call of the function gave."""

    outputs: dict[str, Array]
    findings: list[Finding]
    """Of writes that it should not have made."""
    given_back: set[str]
    """The inputs that a forward function returned."""
    changed: set[str]
    """Those of them whose values it changed."""


class Raised(Exception):
    """The function raised `error`."""

    def __init__(self, call: Call, error: Exception) -> None:
        stated = ", ".join(f"{slot} is {layout}" for slot, layout in call.layouts.items())
        hint = f" (Here {stated}. If the function is not meant for that, say so with `layouts=`.)" if stated else ""
        if absent := " or ".join(call.unfilled):
            hint += f" (This case has no {absent}, so None was passed. To skip such cases, raise NotImplementedError.)"
        super().__init__(f"The function raised {type(error).__name__}: {error}{hint}")
        self.error = error


@dataclass
class Trial:
    """Gives a Result for each check that it is asked for, and keeps count of what went untested."""

    service: Service
    caller: Caller
    options: RunOptions
    gaps: Counter[Gap] = field(default_factory=Counter)
    """The number of checks that each has touched."""
    is_search: bool = False
    first_exception: Exception | None = None
    """The first that the function raised, for its traceback."""

    def result_of(self, check: CheckInfo) -> Result:
        try:
            call = self.caller.plan(check)
            inputs = self._inputs(check)
            kept = {name: array for name, array in inputs.items() if call.keeps(name)}
            result = self._worst_attempt(call, kept)
        except Skip as skip:
            self.gaps[skip.gap] += 1
            return self.without_verdict(check, "skipped", skip.gap.reason)
        self.gaps.update(call.left_out)
        result.warnings += [f"It ran without {gap.name}: {gap.reason}." for gap in call.left_out]
        result.warnings += [
            untested_layout(slot, layout.name, "the function takes no `out`")
            for slot, layout in (check.layouts or {}).items()
            if slot in call.signature.outputs and layout.name != "dense" and slot not in call.out
        ]
        return result

    def without_verdict(self, check: CheckInfo, status: Status, reason: str) -> Result:
        """Gives the Result of a check whose outputs never reached the judge."""
        shapes = {slot: spec.shape for slot, spec in (check.inputs | check.outputs).items()}
        case = {"check": check.name, "direction": check.direction, "attrs": check.attrs, "shapes": shapes}
        return Result.of(check.op, check.dtype, self.options, status, reason, seed=self.options.seed, **case)

    def _inputs(self, check: CheckInfo) -> Mapping[str, Array]:
        """Inputs that repeat are asked for as one period. So a huge case never travels, and meets no limit."""
        if not check.period:
            return self._fetched(check, check.name)
        stored = sum(spec.nbytes for spec in (*check.inputs.values(), *check.outputs.values()))
        if lack := shortage(_COPIES * stored, free_memory()):
            raise Skip("memory", lack, "To test them, use a machine with more memory.")
        return repeated_inputs(self._fetched(check, check.period.name), check.inputs)

    def _fetched(self, check: CheckInfo, name: str) -> Mapping[str, Array]:
        try:
            return self.service.inputs(name, self.options.seed)
        except InvalidInput:
            if not (check.suites or self.is_search):  # The caller chose this case.
                raise
            remedy = "To test them, raise BF16CHECK_MAX_CASE_BYTES or BF16CHECK_MAX_CASE_FLOPS."
            raise Skip("limits", "the case is too large for the service", remedy) from None

    def _worst_attempt(self, call: Call, inputs: Mapping[str, Array]) -> Result:
        """A repeat that is skipped hides no other that failed."""
        results, skips = [], []
        for _ in range(self.options.repeat):
            try:
                results.append(self._attempt(call, inputs))
            except Skip as skip:
                skips.append(skip)
        if skips and all(result.status == "passed" for result in results):
            raise skips[0]
        return worst_of(results)

    def _attempt(self, call: Call, inputs: Mapping[str, Array]) -> Result:
        try:
            outcome = self.compute(call, inputs)
            result = self.judge(call, inputs, outcome.outputs)
            if result.status == "failed" and call.check.layouts:
                result = with_memory_cause(result, call, inputs, outcome.outputs, partial(self._again, inputs))
            result = with_findings(result, outcome.findings)
            result = self._with_batches(call, inputs, outcome.outputs, result)
        except Raised as raised:
            self._skip_if_written_broadcast(call, inputs, has_raised=True)
            self.first_exception = self.first_exception or raised.error
            return self.without_verdict(call.check, "error", str(raised))
        except InvalidInput as fault:
            return self.without_verdict(call.check, "failed", str(fault))
        if result.status != "passed":
            self._skip_if_written_broadcast(call, inputs, has_raised=False)
        return result

    def compute(self, call: Call, inputs: Mapping[str, Array]) -> Outcome:
        """Calls the function once. Raises `Skip`, `Raised`, or `InvalidInput` for outputs that do not fit."""
        handover = self.caller.hand_over(call, inputs)
        try:
            # The checks feed overflows and NaNs on purpose, and a test suite may turn warnings into errors.
            with np.errstate(all="ignore"):
                returned = self.caller.invoke(call, handover)
        except Exception as error:
            _skip_if_declined(call, error)
            raise Raised(call, error) from None
        handover.fetch()
        results = self.caller.name_results(call, returned)
        in_place = self.caller.updated_in_place(call, handover, results)
        results |= {output: handover.inputs[slot] for output, slot in in_place.items()}
        # A backward function gets no such leave: autograd may hand the same upstream gradient to another.
        given_back = handover.inputs_among(results.values()) if call.check.direction == "forward" else set()
        findings = handover.findings(results, given_back | set(filter(self.caller.contract.may_overwrite, inputs)))
        outputs = self.caller.read_outputs(call, results | handover.outputs)
        return Outcome(outputs, findings, given_back, set(filter(handover.has_changed, given_back)))

    def judge(self, call: Call, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> Result:
        if period := call.check.period:
            last = last_period(inputs, period.inputs)
            result = judge_periods(call.check, period, outputs, partial(self.judge, replace(call, check=period), last))
            return result.model_copy(update={"check": call.check.name})
        if call.left_out:
            return self._judge_reduced(call, inputs, outputs)
        return self.service.verify(call.check.name, outputs, self.options.seed, self.options.policy)

    def _again(self, inputs: Mapping[str, Array], call: Call) -> Mapping[str, Array] | None:
        with suppress(Raised, Skip, InvalidInput):
            return self.compute(call, inputs).outputs
        return None

    def _with_batches(
        self, call: Call, inputs: Mapping[str, Array], outputs: Mapping[str, Array], result: Result
    ) -> Result:
        check = call.check
        writes: dict[tuple[str, str], Finding] = {}

        def compute(batch: Batch) -> Mapping[str, Array]:
            specs = {"inputs": batch.specs(check.inputs), "outputs": batch.specs(check.outputs)}
            layouts = batch.layouts(check.layouts, check.inputs | check.outputs)
            part = self.caller.plan(check.model_copy(update=specs | {"layouts": layouts}))
            outcome = self.compute(part, batch.tensors(inputs))
            writes.update({(each.output, each.cause): each for each in outcome.findings if each.fails})
            return outcome.outputs

        trial = BatchTrial(check.batches, check.batched, check.inputs, compute, partial(self.judge, call, inputs))
        result = trial.verdict(result, outputs)
        return with_findings(result, list(writes.values()))

    def _skip_if_written_broadcast(self, call: Call, inputs: Mapping[str, Array], has_raised: bool) -> None:
        """Raises `Skip` if dense inputs show that the function works in place on one that the check broadcasts."""
        broadcast = {slot for slot, layout in call.layouts.items() if layout in BROADCASTS}
        if broadcast and call.check.direction == "forward":
            dense = replace(call, check=call.check.model_copy(update={"layouts": {}}))
            with suppress(Raised, InvalidInput):
                outcome = self.compute(dense, inputs)
                # PyTorch refuses to write to a broadcast, even the values that it holds.
                if written := broadcast & (outcome.given_back if has_raised else outcome.changed):
                    raise written_broadcast(min(written))

    def _judge_reduced(self, call: Call, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> Result:
        """Judges a check without some of its inputs as a case of the caller's own, under the check's name."""
        check, gap = call.check, call.left_out[0]
        try:
            result = self.service.verify_op(check.op, {**inputs, **outputs}, check.attrs, self.options.policy)
        except (InvalidInput, TooLarge) as refusal:  # The outputs fit, so it is the case that is refused.
            reason = f"{gap.reason}, without which the case is refused: {refusal}"
            raise Skip(gap.name, reason, gap.remedy) from None
        # The check was designed with that input, so a case that proves nothing without it is no fault of the function.
        if result.status == "inconclusive" and not any(output.unproven for output in result.outputs):
            raise Skip(gap.name, f"{gap.reason}, without which the check is inconclusive", gap.remedy)
        result.check, result.seed = check.name, self.options.seed
        return result


def _skip_if_declined(call: Call, error: Exception) -> None:
    """Raises `Skip` where the function's exception says that it does not support the case."""
    if isinstance(error, NotImplementedError):
        reason = str(error) or "the function raised NotImplementedError"
        raise Skip("NotImplementedError", reason, "To test them, support these cases in the function.") from None
    if call.pairs_for_ints and isinstance(error, TypeError | ValueError):
        name = call.pairs_for_ints[0]
        reason = f"the function raised {type(error).__name__} when `{name}` was a tuple"
        raise Skip(name, reason, f"To test them, let `{name}` take a tuple as well as an int.") from None
