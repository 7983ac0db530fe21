"""`check_kernel`: from one example call, a search of values, sizes and layouts against the kernel's reference."""

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ..client.contract import Layouts, Names
from ..client.recording import default_seed, record
from ..client.report import CheckFailed, Report
from ..engine.graphs.graph import GRAPH
from ..engine.options import RunOptions
from ..engine.search.search import Budget, carry_out, explore
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..errors import InvalidInput, quote
from ..tracing.trace import as_function
from .comparing import Judge, call_arguments, name_of
from .dimensions import Sizes
from .drawing import drawn_cases
from .example import Example
from .pair import Pair
from .subject import Declared, KernelSubject

_WORK = 1.5e9
"""As the engine prices a graph. It takes a second or two on one core."""
_ON_VALUES = (
    "It passes on the example's own values at these sizes. If the kernel relies on what a tensor holds, or has its own "
    "copy of a parameter, name that tensor in `keep`."
)
_ON_ERRORS = "If the kernel is not meant for this case, say so with `sizes` or `layouts`, or raise NotImplementedError."


def check_kernel(
    kernel: Any,
    reference: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    backward: bool = False,
    sizes: Sizes = None,
    keep: Names = (),
    layouts: Layouts = None,
    overwrites: Names = (),
    effort: float = 1,
    seed: int | None = None,
    case: str | None = None,
    shrink: bool = True,
    save: str | os.PathLike[str] | None = None,
    raises: bool = True,
    **policy: str,
) -> Report:
    """Calls a kernel on variations of one example, and raises `CheckFailed` unless it computes what `reference` does.

    Both take `args` and `kwargs`, and each is a function, a module or an `autograd.Function`. With `backward`, their
    gradients are judged too. `sizes` fixes or constrains lengths of the example, as in `{4096: range(64, 8193, 64)}`.
    `keep` names the tensors whose values stay the example's. `layouts` and `overwrites` are those of `Client.check`.
    `effort` multiplies the work that is spent on random cases. `case` runs one case that a failure has named.
    `save` is a file for the graph and the tensors of a failure.
    """
    __tracebackhide__ = True
    judge = Judge(Policy.parse(policy, "keyword"))
    seed = RunOptions.parse({"seed": default_seed() if seed is None else seed}, "keyword").seed
    if isinstance(effort, bool) or not isinstance(effort, int | float) or not 0 <= effort < math.inf:
        raise InvalidInput(f"`effort` is a number from 0 on, not {quote(effort)}.")
    functions = as_function(kernel, "kernel"), as_function(reference, "reference")
    # Sizes and values that nobody chose make PyTorch warn, and a test suite may turn warnings into errors.
    with warnings.catch_warnings(action="ignore"), torch.inference_mode(False):
        example = Example(*functions, *call_arguments(args, kwargs))
        pair = Pair(*functions, example, backward)
        subject = KernelSubject(example, pair, judge, Declared(sizes, keep, layouts, overwrites))
        if case is None:
            facts = {"seed": seed, "direction": "grad" if backward else "forward"}
            blank = Result.of(GRAPH, subject.dtype, judge.policy, "skipped", None, **facts)
            steps = explore(subject, drawn_cases(subject, seed, effort * _WORK), Budget(math.inf), blank, shrink)
            result = _weighed(carry_out(steps, subject.run), subject)
            case = result.search.trigger.case if result.search and result.search.trigger else None
        else:
            result = subject.run(subject.check(subject.parse(case, seed)), seed)
        if case and save and result.status == "failed":
            subject.run(subject.check(subject.parse(case, result.seed)), result.seed, Path(save))
    result.check = name_of(kernel)
    result.warnings += subject.notes
    if unmatched := example.state.unmatched:
        result.warnings.append(f"The kernel has no parameter like {', '.join(unmatched)}. Those were left as they are.")
    again = f"case={case!r}, " if case else ""
    result.reproduce = f"check_kernel({result.check}, {name_of(reference)}, ..., {again}seed={result.seed})"
    report = Report([result])
    record([result], raises=raises)
    if raises and not report.passed:
        raise CheckFailed(report) from subject.exception if result.status == "error" else None
    return report


def _weighed(result: Result, subject: KernelSubject) -> Result:
    """Gives a search's Result with advice. A few cases that pass prove nothing if most have no verdict."""
    assert result.search is not None
    cases, trigger = result.search.cases, result.search.trigger
    if result.status == "passed" and 2 * cases["passed"] <= sum(cases.values()):
        result.status = "inconclusive"
        result.reason = f"Only {cases['passed']} of {sum(cases.values())} cases passed, though none failed."
    if result.status == "inconclusive":
        result.reason = f"{result.reason}{subject.doubt}"
    elif result.status == "error":
        result.warnings.append(_ON_ERRORS)
    elif trigger and trigger.values and trigger.is_minimal:
        example = subject.space.plainest
        if all(each.length <= example[each.size] for each in trigger.thresholds):
            result.warnings.append(_ON_VALUES)
    return result
