"""One case of a search, in the terms in which it is drawn and shrunk."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from ...errors import InvalidInput
from ..cases.catalog import Check, check_of
from ..cases.outlines import elements, shapes_to_lay_out, space_of, with_period
from ..cases.spelling import LONGEST_NAME
from ..ops.base import Op
from ..ops.spaces.space import Outline, Point, Space
from ..tensors.layouts import fits
from ..tensors.specs import Direction

_MOST_WITHOUT_A_PERIOD = 2**18
_MOST_ELEMENTS = 2**27 + 2**23
"""In the inputs and the main output together. A caller's own process computes the case, and must survive it."""


@dataclass(frozen=True)
class Candidate:
    point: Point
    seed: int
    values: str | None = None
    """The name of a design. None is the space's first."""
    layouts: Mapping[str, str] = field(default_factory=dict)

    def at(self, changes: Mapping[str, Any]) -> "Candidate":
        return replace(self, point={**self.point, **changes})


class Searchable(Protocol):
    """What a search needs of its subject: a kernel of a named op, or one with a reference of its own."""

    @property
    def space(self) -> Space: ...

    def check(self, candidate: Candidate) -> Any:
        """Gives what is to be run, whose `name` spells the candidate out, or None if there is no such case."""


@dataclass(frozen=True)
class Subject:
    """A kernel of a named op."""

    op: Op[Any]
    dtype: str
    direction: Direction

    @property
    def space(self) -> Space:
        return space_of(self.op.name)

    def outline(self, point: Point) -> Outline:
        return self.space.outline({**point, "dtype": self.dtype})

    def elements(self, point: Point) -> int:
        return elements(self.op, self.outline(point))

    def check(self, candidate: Candidate) -> Check | None:
        """Gives the check whose name spells the candidate out, or None if the op has none or it is too large."""
        try:
            outline = self.outline(candidate.point)
            if elements(self.op, outline) > _MOST_ELEMENTS:
                return None
            shapes = shapes_to_lay_out(self.op, outline, self.direction)
            layouts = {
                slot: layout
                for slot, layout in candidate.layouts.items()
                if slot in shapes and fits(layout, shapes[slot])
            }
            outline = replace(outline, values=candidate.values, layouts=layouts)
            if elements(self.op, outline) > _MOST_WITHOUT_A_PERIOD:
                outline = with_period(self.op, outline, self.direction)
            check = check_of(self.op, outline, self.dtype, self.direction)
        except InvalidInput:
            return None
        return check if len(check.name) <= LONGEST_NAME else None
