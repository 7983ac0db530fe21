"""A case: one call of a kernel, with its inputs and the outputs that it owes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..floats.formats import Array
from ..tensors.layouts import Layout
from ..tensors.specs import GRAD, Direction, TensorSpec


@dataclass(frozen=True)
class Signature:
    """All of a case but its data, so that it can be listed, checked and priced before anything is allocated."""

    op: str
    dtype: str
    attrs: Any
    """An instance of the op's attribute model."""
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]

    @property
    def direction(self) -> Direction:
        return "grad" if any(slot.endswith(GRAD) for slot in self.inputs) else "forward"


@dataclass(frozen=True)
class Case(Signature):
    tensors: Mapping[str, Array]
    """The inputs by slot. They are read-only, and may be strided views."""
    layouts: Mapping[str, Layout] | None = None
    """How each input lies in memory, and each output should. None where the case states nothing about memory."""
    batches: tuple[int, ...] = ()
    """The numbers of leading rows on which the kernel is called again."""
    period: "Case | None" = None
    """The small case whose inputs these repeat."""
    answers: Mapping[str, Array] = field(default_factory=dict)
    """While it is judged: the kernel's own answers for the op's `open_outputs`."""

    @property
    def views(self) -> dict[str, Layout]:
        """The layouts of the inputs that are stated not to be dense."""
        stated = (self.layouts or {}).items()
        return {slot: layout for slot, layout in stated if slot in self.tensors and layout.name != "dense"}
