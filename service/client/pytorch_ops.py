"""PyTorch's names for the ops, and how a function of that name takes the op's tensors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import Parameter
from typing import Any

from ..engine.ops.pytorch_names import OPS_BY_PYTORCH_NAME
from .parameters import parameters_of, with_parameters


@dataclass(frozen=True)
class PyTorchOp:
    """What differs from the op that it stands for."""

    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Attributes that the name settles."""
    takes_only_two: bool = False
    """Its further parameters mean something else in PyTorch, and so keep their defaults."""
    transposes_second: bool = False
    swaps_first_two: bool = False

    def covers(self, attrs: Mapping[str, Any]) -> bool:
        return all(attrs.get(name, value) == value for name, value in self.fixed.items())

    def as_kernel(self, function: Callable[..., Any], is_backward: bool) -> Callable[..., Any]:
        """Takes a function in PyTorch's convention, and gives one in the op's."""
        if self == PyTorchOp():
            return function
        first = int(is_backward)

        def kernel(*tensors: Any, **attrs: Any) -> Any:
            if not self.covers(attrs):
                raise NotImplementedError(f"the name means {', '.join(f'{k}={v}' for k, v in self.fixed.items())}")
            args = list(tensors)
            if self.transposes_second:
                args[first + 1] = args[first + 1].T
            if self.swaps_first_two:
                args[first], args[first + 1] = args[first + 1], args[first]
            results = function(*args, **{name: value for name, value in attrs.items() if name not in self.fixed})
            if is_backward and self.transposes_second:
                return results[0], results[1].T, *results[2:]
            return results

        own = [each for each in parameters_of(function, first + 2) if each.name not in self.fixed]
        own = own[: first + 2] if self.takes_only_two else own
        return with_parameters(kernel, [*own, *(Parameter(name, Parameter.KEYWORD_ONLY) for name in self.fixed)])


_DIFFERENCES = {
    "silu": PyTorchOp({"beta": 1}),
    "linear": PyTorchOp({"activation_type": "", "force_fp32_output": False}, transposes_second=True),
    "embedding": PyTorchOp(takes_only_two=True, swaps_first_two=True),
    "max_pool2d": PyTorchOp({"pooling_type": "max"}),
    "avg_pool2d": PyTorchOp({"pooling_type": "avg"}),
}


def resolve_op(name: str) -> tuple[str, PyTorchOp]:
    """Takes an op's name here or in PyTorch, and gives its name here, with what PyTorch's name implies."""
    return OPS_BY_PYTORCH_NAME.get(name, name), _DIFFERENCES.get(name, PyTorchOp())
