"""How an op declares its named cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from ...floats.formats import CASE_DTYPES
from ...names import Suite as Suite
from ...tensors.specs import Direction
from .generators import Data

SUITES: tuple[Suite, ...] = get_args(Suite)
"""Each holds the one before."""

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


def numbered(tensors: Sequence[Data]) -> dict[str, Data]:
    """The inputs of an op whose X is a list."""
    return {f"X.{number}": data for number, data in enumerate(tensors)}
