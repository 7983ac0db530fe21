"""Which of the example's lengths vary. Equal ones vary together, and the reference itself says which it takes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Literal

from ..errors import InvalidInput, quote
from .example import Example
from .resizing import Lengths, lengths_tied_by

Sizes = Mapping[int, int | Collection[int]] | Literal["fixed"] | None
"""By a length of the example, the only lengths that may take its place."""

_STEPS = (1, 2, 3, 4, 8, 16, 32, 64, 128)
_LONGEST = 2**21
_MOST_LISTED = 2**21


@dataclass(frozen=True)
class Dimension:
    tensor: str
    axis: int
    """With `tensor`, where the example first has it."""
    length: int
    """In the example."""
    allowed: Sequence[int]
    """Ascending."""
    multiples: tuple[int, ...] = ()
    """Longer lengths of the example that keep their ratio to this one, as a head does to its rotary angles."""

    @property
    def name(self) -> str:
        return f"along axis {self.axis} of {self.tensor}"

    @property
    def label(self) -> str:
        return f"{self.tensor}.shape[{self.axis}]"

    def at(self, length: int) -> dict[int, int]:
        return {each: each // self.length * length for each in (self.length, *self.multiples)}


def find_dimensions(
    example: Example, sizes: Sizes, accepts: Callable[[Lengths], bool]
) -> tuple[list[Dimension], list[str]]:
    """Takes what tells whether the reference runs at some lengths. Gives those that vary, and notes on the others."""
    listed: dict[int, Dimension] = {}
    for name, tensor in example.tensors.items():
        for axis, length in enumerate(tensor.shape):
            if length > 1 or (length and isinstance(sizes, Mapping) and length in sizes):
                listed.setdefault(length, Dimension(name, axis, length, ()))
    stated = _stated(sizes, listed)
    found = [replace(listed[length], allowed=allowed) for length, allowed in stated.items() if len(allowed) > 1]
    is_named = {each for each in example.others if type(each) is int}
    is_tied = set().union(*(lengths_tied_by(example.arrays[name]) for name in example.tensors))
    reasons, refused = {}, []
    for length, dimension in listed.items():
        if length in stated:
            continue
        if length in is_named or length in is_tied:
            reasons[length] = "another argument may state it"
        elif varied := _varied(dimension, accepts):
            found.append(varied)
        else:
            reasons[length] = "the reference takes no other"
            refused.append(length)
    for together in _in_ratio(sorted(refused)):
        if reasons.keys() >= set(together) and (
            varied := _varied(replace(listed[together[0]], multiples=together[1:]), accepts)
        ):
            found.append(varied)
            reasons = {length: reason for length, reason in reasons.items() if length not in together}
    notes = [f"{listed[length].label} stayed {length}, since {reason}." for length, reason in reasons.items()]
    return sorted(found, key=lambda each: list(listed).index(each.length)), notes


def _in_ratio(lengths: Sequence[int]) -> Iterator[tuple[int, ...]]:
    for count in (2, 3):
        yield from (each for each in combinations(lengths, count) if not any(length % each[0] for length in each))


def _varied(dimension: Dimension, accepts: Callable[[Lengths], bool]) -> Dimension | None:
    """Gives the dimension with the lengths that lie whole steps away, for the least step that the reference takes."""
    length = dimension.length
    for step in sorted({*(each for each in _STEPS if each < length), length}):
        if accepts(dimension.at(length + step)) and accepts(dimension.at(length + 2 * step)):
            return replace(dimension, allowed=range((length - 1) % step + 1, max(_LONGEST, length) + 1, step))
    return None


def _stated(sizes: Any, listed: Mapping[int, Dimension]) -> dict[int, Sequence[int]]:
    """Takes the caller's `sizes`, and gives the lengths that it allows for each. The example's is always among them."""
    if not isinstance(sizes, Mapping):
        if sizes not in (None, "fixed"):
            raise InvalidInput("`sizes` is 'fixed', or a dict such as {4096: range(64, 8193, 64), 128: 128}.")
        return {length: [length] for length in listed} if sizes else {}
    stated: dict[int, Sequence[int]] = {}
    for length, given in sizes.items():
        if length not in listed:
            raise InvalidInput(f"`sizes` has the key {quote(length)}. Its keys are the example's lengths: {[*listed]}.")
        allowed = [given] if type(given) is int else given
        is_list = isinstance(allowed, Collection) and 0 < len(allowed) <= _MOST_LISTED
        if not is_list or not all(type(each) is int and 0 < each < 2**31 for each in allowed):
            raise InvalidInput(f"`sizes[{length}]` is a length above 0, or a list or range of at most 2**21 such.")
        stated[length] = sorted({length, *allowed})
    return stated
