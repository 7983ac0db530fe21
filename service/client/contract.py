"""What a caller declares about a function's use of memory: the layouts that it takes, and the inputs that it spoils."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

from ..engine.tensors.layouts import BROADCASTS, require_layout
from ..errors import InvalidInput, unknown
from .op_declaration import OpDeclaration
from .untested import Skip

Names = str | Collection[str]
Layouts = Names | Mapping[str, Names] | None

DECLARED = ("layouts", "overwrites")
"""The names of the gaps that follow from how a function is meant to be used. No warning is given of them."""
_OUT = "out"


@dataclass(frozen=True)
class Contract:
    layouts: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By slot, the only layouts that the function takes. `out` stands for its outputs."""
    overwrites: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, op: OpDeclaration, layouts: Layouts, overwrites: Names) -> Self:
        """Takes the arguments of `Client.check` that have these names."""
        return cls.over([*(slot.name for slot in op.inputs), *op.upstream_slots], layouts, overwrites)

    @classmethod
    def over(cls, inputs: list[str], layouts: Layouts, overwrites: Names) -> Self:
        if not isinstance(layouts, Mapping):
            layouts = {} if layouts is None else dict.fromkeys([*inputs, _OUT], layouts)
        taken = {slot: listed_names("layouts", names) | {"dense"} for slot, names in layouts.items()}
        for name in sorted(frozenset().union(*taken.values())):
            require_layout(name)
        spoilt = listed_names("overwrites", overwrites)
        for argument, slots, known in (("layouts", taken, [*inputs, _OUT]), ("overwrites", spoilt, inputs)):
            if strange := sorted(str(slot) for slot in slots if slot not in known):
                raise InvalidInput(unknown(f"slot in `{argument}`", strange[0], known))
        return cls(taken, spoilt)

    def may_overwrite(self, tensor: str) -> bool:
        return _slot(tensor) in self.overwrites

    def admit(self, tensor: str, layout: str, is_output: bool) -> None:
        """Raises `Skip` if the function is not meant to get this tensor in this layout."""
        if layout not in self.layouts.get(_OUT if is_output else _slot(tensor), {layout}):
            raise Skip("layouts", "`layouts` leaves out a layout that the check states", "To test them, add it there.")
        if layout in BROADCASTS and self.may_overwrite(tensor):
            raise written_broadcast(tensor)


def written_broadcast(tensor: str) -> Skip:
    reason = f"the function writes to {tensor}, and the elements of a broadcast share their memory"
    return Skip("overwrites", reason, "No caller can hand it one.")


def _slot(tensor: str) -> str:
    """Gives `X` for the member `X.0` of a list."""
    stem, _, number = tensor.rpartition(".")
    return stem if number.isdigit() else tensor


def listed_names(argument: str, names: object) -> frozenset[str]:
    listed = [names] if isinstance(names, str) else names
    if not isinstance(listed, Collection) or not all(isinstance(name, str) for name in listed):
        raise InvalidInput(f"`{argument}` takes a name or a list of names, not {type(names).__name__}.")
    return frozenset(listed)
