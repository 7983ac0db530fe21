"""Reads a function's signature: which parameters take an op's tensors, and which its attributes."""

import re
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature, signature
from typing import Any

from ..errors import InvalidInput
from . import pytorch_names
from .op_declaration import OpDeclaration
from .pytorch_names import PyTorchName

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
OUT = "out"
"""The parameter that takes memory for the result."""
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Parameters:
    """Takes a function, an op and a direction. Raises `InvalidInput` if no case of the op could call the function."""

    def __init__(self, function: Callable[..., Any], op: OpDeclaration, direction: str) -> None:
        self._op, self._direction = op, direction
        self._required = [slot.name for slot in op.inputs if not slot.optional]
        if direction == "grad":
            self._required[:0] = op.upstream_slots
        self._optional = [slot.name for slot in op.inputs if slot.optional]
        self._known = pytorch_names.ATTRIBUTES.get(op.name, [])
        self._attribute_names = {*op.attributes.model_fields, *(each.name for each in self._known)}

        self._all = parameters_of(function, len(self._required))
        self._leading = self._leading_tensors()
        self.keywords = {each.name: each for each in self._all[len(self._leading) :] if each.kind in _BY_KEYWORD}

        self.slots = self._required + self._optional
        self.slots_by_position = self.slots if self._has(Parameter.VAR_POSITIONAL) else self.slots[: len(self._leading)]
        self.fewest_by_position = sum(needs_value(each) for each in self._leading)
        self.slots_by_keyword = self._named_tensors()
        self.out = self.keywords.get(OUT) if self._is_out(self.keywords.get(OUT)) else None
        self.attributes = self._attributes()
        self.pytorch_names = self._pytorch_names()
        if not self._can_be_called():
            raise InvalidInput(self.how_to_call())

    def takes(self, slot: str) -> bool:
        return slot in self.slots_by_position or slot in self.slots_by_keyword

    @property
    def slots_without_default(self) -> list[str]:
        by_keyword = [slot for slot, name in self.slots_by_keyword.items() if needs_value(self.keywords[name])]
        return self.slots[: self.fewest_by_position] + by_keyword

    @property
    def has_setting_for_tensor(self) -> bool:
        """Whether a required tensor lands in a parameter such as `axis` or `inplace=False`."""
        return not all(self._may_be_tensor(each) for each in self._leading)

    def how_to_call(self) -> str:
        slots = ", ".join(self._required + [f"optionally {slot}" for slot in self._optional])
        attributes = ", ".join(self._op.attributes.model_fields) or "none"
        call = f"is called with {slots}, and with its attributes by keyword ({attributes})."
        taken = f"This function takes {', '.join(each.name for each in self._all) or 'nothing'}."
        if self._direction == "grad":
            return (
                f"A backward function was expected, since direction='grad'. That of {self._op.name} {call} "
                f"It returns the gradients of the inputs. {taken}"
            )
        return f"A kernel of {self._op.name} {call} {taken}"

    def _has(self, kind: object) -> bool:
        return any(each.kind is kind for each in self._all)

    def _may_be_tensor(self, parameter: Parameter) -> bool:
        # `block=128` is a setting of the function's own, whatever slot comes next.
        return parameter.name not in self._attribute_names and (parameter.default is None or needs_value(parameter))

    def _is_out(self, parameter: Parameter | None) -> bool:
        is_named = parameter is not None and parameter.name == OUT and parameter.kind in _BY_KEYWORD
        is_a_slot = any(OUT in parameter_names(slot) for slot in self._optional)
        return parameter is not None and is_named and self._may_be_tensor(parameter) and not is_a_slot

    def _leading_tensors(self) -> list[Parameter]:
        """The parameters that take tensors by position. Those of the required slots do so whatever their names."""
        positional = [each for each in self._all if each.kind in _BY_POSITION]
        leading = positional[: len(self._required)]
        for number, parameter in enumerate(positional[len(self._required) :]):
            others = self._optional[:number] + self._optional[number + 1 :]
            names_another_slot = any(parameter.name in parameter_names(slot) for slot in others)
            if names_another_slot or self._is_out(parameter) or not self._may_be_tensor(parameter):
                break
            leading.append(parameter)
        return leading

    def _named_tensors(self) -> dict[str, str]:
        """For each optional slot that has no position, the parameter that is named after it."""
        return {
            slot: name
            for slot in self.slots[len(self.slots_by_position) :]
            for name in parameter_names(slot)
            if name in self.keywords and self._may_be_tensor(self.keywords[name])
        }

    def _attributes(self) -> list[str]:
        """The op's attributes that it takes under their own names."""
        takes_all = self._has(Parameter.VAR_KEYWORD)
        return [name for name in self._op.attributes.model_fields if takes_all or name in self.keywords]

    def _pytorch_names(self) -> list[PyTorchName]:
        """Those that it takes in PyTorch's meaning."""
        named = [each for each in self._known if each.name in self.keywords]
        distinct = [each for each in named if not each.marks and not self._keeps_its_default(each)]
        # `dim` alone may be the op's attribute or PyTorch's. Beside `keepdim` it is PyTorch's.
        follows_pytorch = bool(distinct) and not self._has(Parameter.VAR_KEYWORD)
        shared = [
            each for each in named if each.marks and (follows_pytorch or holds(self.keywords[each.name], *each.marks))
        ]
        return distinct + shared

    def _keeps_its_default(self, name: PyTorchName) -> bool:
        """Whether a parameter of this name is left alone: `dim=None` beside `axis`, or `padding="VALID"`."""
        parameter = self.keywords[name.name]
        if needs_value(parameter):
            return False
        is_redundant = bool(name.conveys) and all(attribute in self.keywords for attribute in name.conveys)
        follows_another_library = isinstance(parameter.default, str) and not name.is_dtype
        return is_redundant or follows_another_library

    def _can_be_called(self) -> bool:
        given = self._attribute_names | set(self.slots_by_keyword.values()) | ({OUT} if self.out else set())
        lacking = [each for each in self._all[len(self._leading) :] if needs_value(each) and each.name not in given]
        takes_required = len(self.slots_by_position) >= len(self._required)
        return takes_required and self.fewest_by_position <= len(self.slots) and not lacking


def parameter_names(slot: str) -> list[str]:
    """The names under which an optional slot is given by keyword, such as `weight` and `scale` for Scale."""
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|\.", "_", slot).lower()
    return [pytorch_names.INPUTS[slot], snake_case] if slot in pytorch_names.INPUTS else [snake_case]


def needs_value(parameter: Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind not in _VARIADIC


def holds(parameter: Parameter, *types: type) -> bool:
    """Whether its default, or its annotation where it has no default, is of one of these types."""
    if parameter.default is parameter.empty:
        return any(parameter.annotation in (each, each.__name__) for each in types)
    return type(parameter.default) in types


def parameters_of(function: Callable[..., Any], required: int) -> list[Parameter]:
    """Gives a function's parameters. One that hides them is taken to have so many tensors."""
    try:
        return list(signature(getattr(function, "forward", function)).parameters.values())
    except ValueError:  # Built-ins such as torch.relu have no signature.
        return [Parameter(f"tensor_{number}", Parameter.POSITIONAL_ONLY) for number in range(required)]


def with_parameters(function: Callable[..., Any], parameters: Iterable[Parameter]) -> Callable[..., Any]:
    """Gives a wrapper the signature that `Parameters` is to read."""
    function.__signature__ = Signature(sorted(parameters, key=lambda each: each.kind))  # type: ignore[attr-defined]
    return function
