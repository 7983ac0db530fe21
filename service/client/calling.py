"""How a caller's function is given a case, and how its answer is read.

Tensors are positional: the upstream gradient if there is one, the required slots, and then the optional ones.
A list slot is one list. Attributes go by keyword to a function that names them, or takes `**kwargs`.
"""

from collections.abc import Callable, Container, Mapping
from inspect import Parameter, signature
from itertools import takewhile
from typing import Any

from ..engine.backends.base import Unsupported
from ..engine.cases.catalog import CheckInfo
from ..engine.cases.signatures import upstream_slot
from ..engine.floats.formats import FORMATS, Array
from ..engine.ops import find_op
from ..engine.tensors.specs import GRAD, list_slot
from ..errors import InvalidInput
from .arrays import arrays_by_slot

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Caller:
    def __init__(self, function: Callable[..., Any], op: str, direction: str) -> None:
        self._function, self._op = function, find_op(op)
        self._required = [upstream_slot(self._op)] * (direction == "grad")
        self._required += [slot.name for slot in self._op.inputs if not slot.optional]
        self._optional = [slot.name for slot in self._op.inputs if slot.optional]
        self._slots = self._required + self._optional

        fields = self._op.attributes.model_fields
        parameters = _parameters(function, len(self._required))
        tensors = _tensor_parameters(parameters, len(self._required), fields)
        others = [each for each in parameters if each not in tensors]
        kinds = {each.kind for each in others}
        names = {each.name for each in others}
        self._attributes = set(fields) if Parameter.VAR_KEYWORD in kinds else names & set(fields)
        self._fewest_tensors = sum(map(_needs_value, tensors))
        self._most_tensors = len(self._slots if Parameter.VAR_POSITIONAL in kinds else tensors)

        needs_more = any(_needs_value(each) and each.name not in fields for each in others)
        if needs_more or self._fewest_tensors > len(self._slots) or self._most_tensors < len(self._required):
            raise InvalidInput(self._how_to_call(parameters))

    def _how_to_call(self, parameters: list[Parameter]) -> str:
        slots = self._required + [f"optionally {slot}" for slot in self._optional]
        return (
            f"A kernel of {self._op.name} is called with {', '.join(slots)}, "
            f"and with its attributes by keyword ({', '.join(self._op.attributes.model_fields) or 'none'}). "
            f"This function takes {', '.join(each.name for each in parameters) or 'nothing'}."
        )

    def require_support(self, check: CheckInfo) -> None:
        """Raises `Unsupported` for a case that needs an attribute or a slot which the function does not take."""
        for name, field in self._op.attributes.model_fields.items():
            if name not in self._attributes and check.attrs[name] != field.default:
                raise Unsupported(f"the function does not take the attribute {name}")
        for slot in self._slots[self._most_tensors :]:
            if slot in check.inputs:
                raise Unsupported(f"the function does not take the input {slot}")

    def call(self, check: CheckInfo, inputs: Mapping[str, Any]) -> Any:
        arguments = [[inputs[member] for member in list_slot(inputs, slot)] or inputs.get(slot) for slot in self._slots]
        while len(arguments) > self._fewest_tensors and arguments[-1] is None:
            arguments.pop()
        return self._function(*arguments, **{name: check.attrs[name] for name in self._attributes})

    def read_outputs(self, check: CheckInfo, returned: Any) -> dict[str, Array]:
        """One tensor, a sequence in the slots' order, or a mapping by slot. Gradients not asked for are dropped."""
        names = self._gradient_names(check) if check.direction == "grad" else list(check.outputs)
        if not isinstance(returned, Mapping):
            values = returned if isinstance(returned, tuple | list) else [returned]
            if len(values) > len(names):
                raise InvalidInput(f"The function returned {len(values)} values, for {', '.join(names)}.")
            returned = dict(zip(names, values, strict=False))
        unwanted = set(names) - set(check.outputs)
        return arrays_by_slot(
            {name: value for name, value in returned.items() if value is not None and name not in unwanted}
        )

    def _gradient_names(self, check: CheckInfo) -> list[str]:
        """One for each float input. An optional slot keeps its place where the check leaves it empty."""
        slots = [member for slot in self._slots[1:] for member in list_slot(check.inputs, slot) or [slot]]
        return [slot + GRAD for slot in slots if slot not in check.inputs or check.inputs[slot].dtype in FORMATS]


def _parameters(function: Callable[..., Any], required: int) -> list[Parameter]:
    try:
        return list(signature(getattr(function, "forward", function)).parameters.values())
    except ValueError:  # Built-ins such as torch.relu have no signature.
        return [Parameter(f"tensor_{number}", Parameter.POSITIONAL_ONLY) for number in range(required)]


def _tensor_parameters(parameters: list[Parameter], required: int, attributes: Container[str]) -> list[Parameter]:
    """Those of the required slots are tensors whatever their names. More follow up to the first setting."""

    def may_be_tensor(parameter: Parameter) -> bool:
        # `eps=1e-6` is a setting of the function's own, whatever slot comes next.
        return parameter.name not in attributes and (parameter.default is None or _needs_value(parameter))

    positional = [each for each in parameters if each.kind in _BY_POSITION]
    return [*positional[:required], *takewhile(may_be_tensor, positional[required:])]


def _needs_value(parameter: Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind not in _VARIADIC
