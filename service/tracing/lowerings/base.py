"""What a lowering is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ...engine.tensors.specs import Shape
from ..memory import dtype_of
from ..values import Builder, Operand, Value

Lowering = Callable[..., Any]
"""Takes a Call and the op's positional arguments, with a Value for each tensor. Gives a Value for each result."""


@dataclass(frozen=True)
class Call:
    builder: Builder
    read: Callable[[Any], Any]
    """Gives the Value of a tensor."""
    op: Any
    given: Mapping[str, Any]
    """The real arguments by name. Those that can only be given by keyword are read here."""
    result: Any
    """What the op really gave."""

    @property
    def made(self) -> list[Any]:
        """Gives the tensors among the results."""
        listed = self.result if isinstance(self.result, tuple | list) else [self.result]
        return [each for each in listed if isinstance(each, torch.Tensor)]

    @property
    def dtype(self) -> str:
        return dtype_of(self.made[0])

    @property
    def shape(self) -> Shape:
        return tuple(self.made[0].shape)

    def lift(self, operand: Operand, dtype: str | None = None) -> Value:
        """Takes a tensor or a number, and gives it promoted, by default to the result's dtype."""
        if isinstance(operand, int | float | complex):
            return self.builder.constant(operand, dtype or self.dtype)
        return operand.cast(dtype or self.dtype)

    def full(self, value: Operand, shape: Sequence[int] | None = None) -> Value:
        return self.lift(value).expand(self.shape if shape is None else shape)

    def lower(self, lowering: Lowering, operands: Mapping[str, Any]) -> list[Any]:
        positional = [operands[each.name] for each in self.op._schema.arguments if not each.kwarg_only]
        values = lowering(self, *positional)
        return list(values) if isinstance(values, list | tuple) else [values]
