"""As much of an op as it takes to call a kernel of it. A server can state that for an op that the client lacks."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from pydantic import create_model

from ..engine.ops import OPS
from ..engine.ops.attributes import Attributes
from ..engine.ops.base import Op, Slot
from ..engine.ops.info import OpInfo, SlotInfo
from ..engine.tensors.specs import GRAD


@dataclass(frozen=True)
class OpDeclaration:
    name: str
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    attributes: type[Attributes]

    @property
    def upstream_slots(self) -> list[str]:
        return [slot.name + GRAD for slot in self.outputs if slot is self.outputs[0] or slot.has_upstream]

    @classmethod
    def of(cls, op: Op[Any]) -> Self:
        return cls(op.name, op.inputs, op.outputs, op.attributes)

    @classmethod
    def from_server(cls, info: OpInfo) -> Self:
        """Takes a server's description. An op that is known here gains the slots and attributes that it lacks."""
        known = OPS[info.name].attributes if info.name in OPS else Attributes
        added: dict[str, Any] = {
            name: (Any, schema.get("default", ...))
            for name, schema in info.attrs.get("properties", {}).items()
            if name not in known.model_fields
        }
        attributes = create_model(known.__name__, __base__=known, **added) if added else known
        return cls(info.name, _slots(info.inputs), _slots(info.outputs), attributes)


def _slots(described: list[SlotInfo]) -> tuple[Slot, ...]:
    names = {field.name for field in fields(Slot)}
    return tuple(replace(Slot(**each.model_dump(include=names)), dtypes=tuple(each.dtypes)) for each in described)
