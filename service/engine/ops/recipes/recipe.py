"""How an op declares its named cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...floats.formats import CASE_DTYPES
from ...names import Suite as Suite
from ...tensors.specs import Direction
from .generators import NON_FINITE, Data, uniform

SUITES: tuple[Suite, ...] = ("smoke", "standard", "full")
"""Each holds the one before. `huge` stands apart: it runs only where it is asked for."""

EVERY_DTYPE = CASE_DTYPES
HALVES = ("bfloat16", "float16")
WIDE_RANGE = ("bfloat16", "float32")
FORWARD: tuple[Direction, ...] = ("forward",)
GRADIENT: tuple[Direction, ...] = ("grad",)


@dataclass(frozen=True)
class Recipe:
    """One case, which becomes a check for each of its dtypes and directions."""

    name: str
    description: str
    """One line: what it is there to catch."""
    inputs: Mapping[str, Data]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    suite: Suite = "standard"
    dtypes: tuple[str, ...] = EVERY_DTYPE
    directions: tuple[Direction, ...] = FORWARD + GRADIENT
    grad: tuple[str, ...] | None = None
    """The inputs to differentiate by. By default all float inputs."""
    upstream: Data | None = None
    """The upstream gradient, whose shape is ignored. By default it is random: a constant one hides faults."""
    layouts: Mapping[str, str] | None = None
    """By slot, a name from LAYOUTS: for inputs, the upstream gradient and outputs. Unlisted slots are dense, and those
    that a direction lacks are ignored. With None, the check states nothing about memory."""
    batches: tuple[int, ...] = ()
    """The kernel is called again on slices of so many leading rows, which should give the same bits."""
    period: "Recipe | None" = None
    """A small case whose inputs this one's repeat along the first axis."""


def non_finite_upstream(
    inputs: Mapping[str, Data], attrs: Mapping[str, Any] | None = None, every: int = 19, prefix: str = ""
) -> Recipe:
    """Gives a gradient check whose upstream gradient is NaN or infinite at every so many elements."""
    description = "A NaN or an infinity upstream must arrive: loss scaling looks for it."
    upstream = uniform((), -1, 1).with_values(NON_FINITE, every)
    name = f"{prefix}non_finite_upstream"
    return Recipe(name, description, inputs, attrs or {}, directions=GRADIENT, upstream=upstream)


def numbered(tensors: Sequence[Data]) -> dict[str, Data]:
    """Takes the members of a list X, and gives them as the inputs `X.0`, `X.1`, ..."""
    return {f"X.{number}": data for number, data in enumerate(tensors)}
