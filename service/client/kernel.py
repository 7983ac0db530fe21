"""Finds out how a caller's kernel is to be called: with which tensors, and as a forward or a backward function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..engine.cases.catalog import CheckQuery
from ..engine.options import RunOptions
from ..engine.verdict.result import Result
from ..errors import InvalidInput
from .autograd import AutogradCaller
from .calling import Caller
from .contract import Contract
from .interface import Service
from .op_declaration import OpDeclaration
from .pytorch_code import Code, is_torch_loaded
from .pytorch_ops import PyTorchOp
from .report import Report
from .trial import Trial

Work = Callable[[Trial], list[Result]]
_BY_AUTOGRAD = "The function is a forward one, so its gradient came from autograd."


class Outcome(NamedTuple):
    report: Report
    trial: Trial


@dataclass(frozen=True)
class Kernel:
    service: Service
    code: Code
    op: OpDeclaration
    convention: PyTorchOp
    contract: Contract
    dtype: str
    direction: str
    tensors: str | None
    """None where nothing tells which kind it takes."""
    device: str
    by_autograd: bool = False

    def put_to(self, work: Work, options: RunOptions) -> Outcome:
        """Takes what runs checks on a trial, and gives its results from the way of calling that fits the kernel."""
        if self.direction == "grad" and self.code.is_forward:
            return replace(self, by_autograd=True)._run(work, options)
        try:
            kernel, outcome = self._with_its_tensors(work, options)
        except InvalidInput:  # It has too few parameters for a backward function.
            if self.direction == "grad" and self._may_take_torch and self._is_pytorchs_forward():
                return replace(self, tensors="torch", by_autograd=True)._run(work, options)
            raise
        if self.direction != "grad" or outcome.report.passed or not kernel._is_forward(outcome.trial):
            return outcome
        if kernel.tensors == "torch":
            return replace(kernel, by_autograd=True)._run(work, options)
        reason = f"{outcome.trial.caller.parameters.how_to_call()} It seems to be the forward function."
        unjudged: dict[str, object] = {
            "status": "error",
            "reason": reason,
            "grade": None,
            "findings": [],
            "outputs": [],
        }
        return outcome._replace(report=Report([each.model_copy(update=unjudged) for each in outcome.report.results]))

    @property
    def _may_take_torch(self) -> bool:
        return self.tensors == "torch" or (self.tensors is None and is_torch_loaded())

    def _trial(self, options: RunOptions) -> Trial:
        device = self.device if self.tensors == "torch" else None
        function = self.convention.as_kernel(self.code.function, self.direction == "grad" and not self.by_autograd)
        if self.by_autograd:
            return Trial(self.service, AutogradCaller(function, self.op, device, self.contract), options)
        return Trial(self.service, Caller(function, self.op, self.direction, device, self.contract), options)

    def _run(self, work: Work, options: RunOptions) -> Outcome:
        trial = self._trial(options)
        results = work(trial)
        for result in results if self.by_autograd else ():
            result.warnings.append(_BY_AUTOGRAD)
        return Outcome(Report(results, dict(trial.gaps)), trial)

    def _with_its_tensors(self, work: Work, options: RunOptions) -> tuple["Kernel", Outcome]:
        """NumPy comes first, so that a function which takes both kinds, or counts its calls, sees no difference."""
        outcome = self._run(work, options)
        error = outcome.trial.first_exception
        if self.tensors or not is_torch_loaded() or outcome.report.grade or not error:
            return self, outcome
        other = replace(self, tensors="torch")
        with_torch = other._run(work, options)
        if with_torch.report.grade or "numpy.ndarray" in str(error):
            return other, with_torch
        return self, outcome

    def _on_smoke(self, direction: str) -> list[Result]:
        probe = replace(self, direction=direction, contract=Contract())._trial(RunOptions())
        query = {"op": self.op.name, "suite": "smoke", "dtype": self.dtype, "direction": direction}
        return [probe.result_of(check) for check in self.service.checks(CheckQuery.parse(query, "filter"))]

    def _is_pytorchs_forward(self) -> bool:
        """A function that NumPy's arrays suit is not one, whether or not PyTorch happens to be loaded."""
        if self.tensors == "torch":
            return True
        try:
            raises_on_numpy = any(result.status == "error" for result in self._on_smoke("forward"))
            return raises_on_numpy and any(each.grade for each in replace(self, tensors="torch")._on_smoke("forward"))
        except InvalidInput:
            return False

    def _is_forward(self, trial: Trial) -> bool:
        """Says whether a function that did not pass as the op's backward function is its forward function.

        Where its parameters do not tell, it is tried both ways on the plainest checks. A backward function with a fault
        does not compute the forward op, or still computes a plain gradient.
        """

        def computes(direction: str) -> bool:
            return any(result.grade not in (None, "wrong") for result in self._on_smoke(direction))

        try:
            return (trial.caller.parameters.has_setting_for_tensor or computes("forward")) and not computes("grad")
        except InvalidInput:  # It needs more tensors than the forward op has.
            return False
