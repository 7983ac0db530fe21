"""References that callers give for their own ops."""

from collections.abc import Callable
from typing import Any

import torch

from ...errors import InvalidInput
from ...tracing.trace import as_function

_REFERENCES: dict[str, Callable[..., Any]] = {}


def register_reference(op: Any, reference: Callable[..., Any]) -> None:
    """Has audits judge a custom op against a function of plain PyTorch ops.

    `op` is what `torch.library.custom_op` gives, a member of `torch.ops`, or a name such as "mylib::rms_norm". The
    reference takes the op's arguments, returns its results, and writes to what the op writes to.
    """
    if isinstance(op, torch.library.CustomOpDef):
        op = op._opoverload
    name = getattr(getattr(op, "overloadpacket", op), "_qualified_op_name", op)
    if not isinstance(name, str) or "::" not in name:
        raise InvalidInput(f"{op!r} is no op. Give a member of torch.ops, or a name such as 'mylib::rms_norm'.")
    _REFERENCES[name] = as_function(reference, "reference")


def reference_of(op: Any) -> Callable[..., Any] | None:
    return _REFERENCES.get(op.overloadpacket._qualified_op_name)
