"""`audit`: sees each ATen op as PyTorch runs it, and chooses the calls to judge."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ...engine.verdict.place import Place
from ...engine.verdict.policy import Policy
from ...errors import InvalidInput
from ...tracing.aten import by_name, is_composite, written_by
from ..comparing import Judge
from .calls import OpCall, before_writes, computes, each_of_foreach, float_results, is_foreach, listed, signature
from .draws import is_bernoulli, judge_bernoulli
from .judging import NotJudged, judge_parts, judged_results, require_a_rule
from .origins import Origins
from .parts import blocks, sample
from .places import Places
from .report import AuditReport, cause_of
from .results import error_result, named_result, of_call
from .saving import save_fault

_JUDGED_TURNS = {8**power: power for power in range(12)}
"""Of calls that are alike, the 1st, 8th, 64th and so on are judged, so that later layers and steps are met too."""
_HIGHER_ORDER = "It runs functions of its own, whose ops an audit does not see."


@contextmanager
def audit(
    *,
    everything: bool = False,
    save: str | os.PathLike[str] | None = None,
    allow_known_faults: bool = False,
    **policy: str,
) -> Iterator[AuditReport]:
    """Judges the ATen calls that are made within the block, each on its own inputs. It changes none of their results.

    By default it judges a few calls of each op and shape, and a sample of each large one. `everything` judges all.
    `save` is a folder for files that reproduce each fault. With `allow_known_faults`, only a new fault fails it.
    The keywords are `require`, `subnormals`, `rounding` and `accumulator`.
    """
    judge, folder = Judge(Policy.parse(policy, "keyword")), None if save is None else Path(save)
    if folder:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInput(f"Faults cannot be saved in {folder}: {error.strerror}.") from None
    auditor = _Auditor(judge, everything, folder, allow_known_faults)
    with auditor.places.followed(), auditor:
        yield auditor.report


@dataclass(frozen=True)
class _Pending:
    """A call that is about to run."""

    op: Any
    arguments: Mapping[str, Any]
    signature: tuple[Any, ...]
    turn: int | None
    """How many like it were judged before. None if it is not to be judged."""
    earlier: Mapping[str, Any]


class _Auditor(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, judge: Judge, judges_everything: bool, folder: Path | None, allows_known_faults: bool) -> None:
        super().__init__()
        self._judge, self._judges_everything, self._folder = judge, judges_everything, folder
        self.places, self._origins = Places(), Origins()
        self.report = AuditReport([], first=self._origins.first, allows_known_faults=allows_known_faults)
        self._calls: Counter[tuple[Any, ...]] = Counter()
        self._names: Counter[str] = Counter()
        self._refusals: dict[tuple[Any, ...], str] = {}
        self._saved: set[tuple[str, str]] = set()

    def __torch_dispatch__(self, op: Any, subclasses: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(op, torch._ops.HigherOrderOperator):
            self.report.coverage.calls += 1
            self.report.coverage.without_a_rule[op.name(), _HIGHER_ORDER] += 1
            return op(*args, **kwargs)
        if any(each not in (torch.Tensor, torch.nn.Parameter) for each in subclasses):
            return NotImplemented  # The subclass then calls ops on plain tensors, and those come here.
        if is_composite(op):
            with self:
                return op.decompose(*args, **kwargs)
        place = self.places.current()
        if not computes(op):
            return op(*args, **kwargs)
        named = by_name(op, args, kwargs)
        if not is_foreach(op):
            call = self._before(op, named)
            returned = op(*args, **kwargs)
            self._after(call, returned, place, op)
            return returned
        calls = [self._before(*each) for each in each_of_foreach(op, named)]
        returned = op(*args, **kwargs)
        for call, own in zip(calls, [None] * len(calls) if written_by(op) else listed(returned), strict=True):
            self._after(call, own, place, op)
        return returned

    def _before(self, op: Any, arguments: Mapping[str, Any]) -> _Pending:
        alike = signature(op, arguments)
        self._calls[alike] += 1
        turn = 0 if self._judges_everything else _JUDGED_TURNS.get(self._calls[alike])
        if turn is None or alike in self._refusals or not written_by(op):
            return _Pending(op, arguments, alike, turn, arguments)
        with _disable_current_modes():
            return _Pending(op, arguments, alike, turn, before_writes(op, arguments))

    def _after(self, pending: _Pending, returned: Any, place: Place, real_op: Any) -> None:
        results = judged_results(pending.op, float_results(pending.op, pending.arguments, returned))
        if not results:
            return
        coverage = self.report.coverage
        coverage.calls += 1
        coverage.elements += sum(each.numel() for each in results.values())
        self._origins.look(pending.op, pending.arguments, results, place)
        if pending.turn is not None and pending.signature not in self._refusals:
            try:
                with _apart_from_the_model():
                    self._judge_call(OpCall(pending.op, pending.earlier, results), pending.turn, place, real_op)
            except NotJudged as cause:
                self._refusals[pending.signature] = str(cause)
        if pending.signature in self._refusals:
            coverage.without_a_rule[str(real_op.overloadpacket), self._refusals[pending.signature]] += 1

    def _judge_call(self, call: OpCall, turn: int, place: Place, real_op: Any) -> None:
        if is_bernoulli(call):
            drawn = judge_bernoulli(call, self._judge.policy)
            self.report.results.append(of_call(drawn, call, real_op, place, self._names))
            self.report.coverage.judged_elements += call.results[0].numel()
            return
        require_a_rule(call)
        try:
            verdict = judge_parts(self._judge, blocks(call) if self._judges_everything else sample(call, turn))
        except NotJudged:
            raise
        except Exception as error:  # The model must run on, whatever went wrong in judging it.
            self.report.results.append(error_result(error, call, real_op, place, self._judge.policy, self._names))
            return
        result = named_result(verdict, real_op, place, self._names)
        self.report.results.append(result)
        self.report.coverage.judged_elements += verdict.elements
        if self._folder and result.status == "failed" and (result.op, cause_of(result)) not in self._saved:
            self._saved.add((result.op, cause_of(result)))
            result.reproduce = save_fault(self._judge, verdict, self._folder)


@contextmanager
def _apart_from_the_model() -> Iterator[None]:
    """A reference that draws random numbers must not move the model's generator."""
    with _disable_current_modes(), torch.no_grad(), torch._C._DisableAutocast(), torch.random.fork_rng(devices=[]):
        yield
