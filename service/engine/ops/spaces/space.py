"""How an op declares all the cases that it can be given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...floats.formats import Array
from ...tensors.specs import Shape
from ..recipes.generators import Draw

UPSTREAM = "upstream"
"""Stands for the upstream gradient, whatever the op calls that slot."""
OUT = "out"
"""Stands for the main output."""

Point = Mapping[str, Any]
"""A length for each size of a space and a value for each option, by name, and the case's `dtype`."""
Make = Callable[[Draw], Array]
Design = Callable[[Mapping[str, Shape], Any], Mapping[str, Make]]
"""Takes the inputs' shapes and the attributes, and gives a generator for each input and for `UPSTREAM`."""


@dataclass(frozen=True)
class Outline:
    """A case in the terms that its name spells out."""

    shapes: Mapping[str, Shape]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    dtypes: Mapping[str, str] = field(default_factory=dict)
    """Of the inputs that do not have their slot's default."""
    values: str | None = None
    """The name of a design. By default the space's first."""
    layouts: Mapping[str, str] = field(default_factory=dict)
    grad: tuple[str, ...] | None = None
    """The inputs to differentiate by. By default all float inputs."""
    period: int | None = None
    """The inputs repeat after so many entries of the first axis."""


@dataclass(frozen=True)
class Size:
    """One length that a kernel may tile or choose its path by."""

    name: str
    """A plural, as in "8,193 columns"."""
    usual: int
    """Its length while another is varied. It should leave a rest after any vector."""
    checked: tuple[int, ...] = ()
    """The lengths that get a named check."""
    aligned: int | None = None
    """Its length beside one that is a multiple of 8, since a fast path needs them all aligned. By default `usual`."""
    few: int | None = None
    """Its length beside a very long one, which keeps that case cheap. By default `usual`."""
    long: int | None = None
    """A length of several tiles, at which every option is tried."""
    paired: tuple[int, ...] = ()
    """Lengths that count as values of an option, such as a number of groups."""
    needs: Point = field(default_factory=dict)
    """Options without which it has no effect."""
    most: int = 2**21
    """The longest that a search draws."""


@dataclass(frozen=True)
class Space:
    sizes: tuple[Size, ...]
    options: Mapping[str, tuple[Any, ...]]
    """The values of each, the plainest first."""
    outline: Callable[[Point], Outline]
    designs: Mapping[str, Design]
    """Ways to fill the inputs. The first must make the last element of every axis count."""
    rare: tuple[str, ...] = ()
    """Options that few kernels have. The others are also paired without them, for the kernels that lack them."""
    scenes: Mapping[str, Point] = field(default_factory=dict)
    """By name, further checks in which several sizes or options act together."""
    paths: Mapping[str, Point] = field(default_factory=dict)
    """By name, sizes and options that often have a kernel of their own. Each option is tried on each of them."""
    stacked: tuple[Point, ...] = ({},)
    """Each layout is checked at the first of these points whose tensor has enough axes, and some at the last."""
    batched: Point | None = None
    """A large batch, whose rows must not depend on each other's presence."""
    huge: Point | None = None
    """A case with more than 2^31 elements along a first axis that can repeat."""
    variants: Mapping[str, Point] = field(default_factory=lambda: {"": {}})
    """Options that make another kernel altogether, by the prefix of their checks. Each gets all checks."""
    further: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    """More values of some options, which only a search draws."""

    @property
    def plainest(self) -> dict[str, Any]:
        return {size.name: size.usual for size in self.sizes} | {name: each[0] for name, each in self.options.items()}


def without_ones(*lengths: int) -> Shape:
    """Gives optional axes: those that are longer than 1."""
    return tuple(length for length in lengths if length != 1)


def in_float32(point: Point, *slots: str) -> dict[str, str]:
    """Gives the dtypes of weights, which the option `float32_weights` widens."""
    return dict.fromkeys(slots, "float32") if point["float32_weights"] else {}


BOTH = (False, True)
