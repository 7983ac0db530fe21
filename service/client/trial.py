"""Puts a caller's function through named checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine.backends.base import Unsupported
from ..engine.backends.torch.tensors import to_tensor
from ..engine.cases.catalog import CheckInfo
from ..engine.floats.formats import Array
from ..engine.options import RunOptions
from ..engine.verdict.judge import worst_of
from ..engine.verdict.result import Result, Status
from ..errors import InvalidInput
from .calling import Caller
from .interface import Service


@dataclass
class Trial:
    source: Service
    caller: Caller
    options: RunOptions
    torch_device: str | None
    """None gives the function NumPy arrays."""
    first_exception: Exception | None = None
    """The first that the function raised, for its traceback."""

    def result_of(self, check: CheckInfo) -> Result:
        try:
            self.caller.require_support(check)
        except Unsupported as reason:
            return self._unjudged(check, "skipped", str(reason))
        inputs = self.source.inputs(check.name, self.options.seed)
        return worst_of([self._attempt(check, inputs) for _ in range(self.options.repeat)])

    def _attempt(self, check: CheckInfo, inputs: Mapping[str, Array]) -> Result:
        # Copies, since the function may write to them.
        given: dict[str, Any] = {
            slot: np.array(array, order="F" if slot in check.transposed else "C") for slot, array in inputs.items()
        }
        if self.torch_device:
            given = {slot: to_tensor(array, self.torch_device) for slot, array in given.items()}
        try:
            # The checks feed overflows and NaNs on purpose, and a test suite may turn warnings into errors.
            with np.errstate(all="ignore"):
                returned = self.caller.call(check, given)
        except NotImplementedError as reason:
            return self._unjudged(check, "skipped", str(reason) or "the function raised NotImplementedError")
        except Exception as error:
            self.first_exception = self.first_exception or error
            return self._unjudged(check, "error", f"The function raised {type(error).__name__}: {error}")
        try:
            outputs = self.caller.read_outputs(check, returned)
            return self.source.verify(check.name, outputs, self.options.seed, self.options.policy)
        except InvalidInput as fault:
            return self._unjudged(check, "failed", str(fault))

    def _unjudged(self, check: CheckInfo, status: Status, reason: str) -> Result:
        return Result.of(check.op, check.dtype, self.options, status, reason, check=check.name, seed=self.options.seed)
