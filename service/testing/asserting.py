"""`assert_correct`: one result of a kernel, judged against its reference."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..client.recording import record
from ..client.report import CheckFailed, Report
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..tracing.trace import OUT, as_function, leaves, trace
from .comparing import Judge, call_arguments, name_of

_HOW_TO_REPRODUCE = 'pass save="case.safetensors", and run bf16check verify graph case.safetensors'


def assert_correct(
    actual: Any,
    reference: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    save: str | os.PathLike[str] | None = None,
    raises: bool = True,
    **policy: str,
) -> Result:
    """Raises `CheckFailed` unless `actual` is a correct result of `reference(*args, **kwargs)`, and gives the Result.

    A correct kernel may make or skip each rounding that the reference makes, and sum in any order in float32.
    `actual` is a tensor, or tensors in tuples, lists, dicts and dataclasses. `args` must hold the values from before
    the kernel ran. `save` is a file for the graph and its tensors. The keywords are `require`, `subnormals`,
    `rounding` and `accumulator`.
    """
    __tracebackhide__ = True
    judge = Judge(Policy.parse(policy, "keyword"))
    traced = trace(as_function(reference, "reference"), *call_arguments(args, kwargs))
    result = judge.compare(dict(leaves(actual, OUT)), traced, None if save is None else Path(save))
    result.check = name_of(reference)
    result.reproduce = result.reproduce or (_HOW_TO_REPRODUCE if result.outputs else None)
    record([result], raises=raises)
    if raises and result.status != "passed":
        raise CheckFailed(Report([result]))
    return result
