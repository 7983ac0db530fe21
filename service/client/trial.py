"""Puts a caller's function through named checks."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..engine.cases.catalog import CheckInfo
from ..engine.floats.formats import Array
from ..engine.options import RunOptions
from ..engine.verdict.judge import worst_of
from ..engine.verdict.result import Result, Status
from ..errors import InvalidInput, TooLarge
from .calling import Call, Caller
from .interface import Service
from .untested import Gap, Skip


@dataclass
class Trial:
    """Gives a Result for each check that it is asked for, and keeps count of what went untested."""

    service: Service
    caller: Caller
    options: RunOptions
    gaps: Counter[Gap] = field(default_factory=Counter)
    """The number of checks that each has touched."""
    first_exception: Exception | None = None
    """The first that the function raised, for its traceback."""

    def result_of(self, check: CheckInfo) -> Result:
        try:
            call = self.caller.plan(check)
            inputs = self.service.inputs(check.name, self.options.seed)
            kept = {name: array for name, array in inputs.items() if call.keeps(name)}
            result = self._worst_attempt(call, kept)
        except Skip as skip:
            self.gaps[skip.gap] += 1
            return self.without_verdict(check, "skipped", skip.gap.reason)
        self.gaps.update(call.left_out)
        result.warnings += [f"It ran without {gap.name}: {gap.reason}." for gap in call.left_out]
        return result

    def without_verdict(self, check: CheckInfo, status: Status, reason: str) -> Result:
        """Gives the Result of a check whose outputs never reached the judge."""
        shapes = {slot: spec.shape for slot, spec in (check.inputs | check.outputs).items()}
        case = {"check": check.name, "direction": check.direction, "attrs": check.attrs, "shapes": shapes}
        return Result.of(check.op, check.dtype, self.options, status, reason, seed=self.options.seed, **case)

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
        arguments = self.caller.arguments(call, inputs)
        try:
            # The checks feed overflows and NaNs on purpose, and a test suite may turn warnings into errors.
            with np.errstate(all="ignore"):
                returned = self.caller.invoke(call, arguments)
        except Exception as error:
            _skip_if_declined(call, error)
            self.first_exception = self.first_exception or error
            return self.without_verdict(call.check, "error", f"The function raised {type(error).__name__}: {error}")
        try:
            outputs = self.caller.read_outputs(call, returned)
            if call.left_out:
                return self._judge_reduced(call, inputs, outputs)
            return self.service.verify(call.check.name, outputs, self.options.seed, self.options.policy)
        except InvalidInput as fault:
            return self.without_verdict(call.check, "failed", str(fault))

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
