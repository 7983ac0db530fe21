"""Cuts a large call into parts: a sample of it, or blocks that cover all of it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import torch

from .calls import OpCall, tensors_among
from .free_axes import FreeAxis, free_axes

_SAMPLE = 2**15
"""In results. Judging one costs about as much as reading `_READS_PER_RESULT` elements of the arguments."""
_BLOCK = 2**20
_READS_PER_RESULT = 32


@dataclass(frozen=True)
class Part:
    whole: OpCall
    cuts: Sequence[tuple[FreeAxis, range]] = ()

    def of_result(self, place: int) -> list[range]:
        """Gives the indices that it holds along each axis of a result."""
        ranges = [range(length) for length in self.whole.results[place].shape]
        for axis, kept in self.cuts:
            if place in axis.of_results:
                ranges[axis.of_results[place]] = kept
        return ranges

    def views(self) -> OpCall:
        """Gives the call that computes this part alone. Its tensors are views of the real ones."""
        arguments = {
            name: _cut(value, {axis.of_arguments[name]: kept for axis, kept in self.cuts if name in axis.of_arguments})
            for name, value in self.whole.arguments.items()
        }
        results = {
            place: _cut(each, dict(enumerate(self.of_result(place)))) for place, each in self.whole.results.items()
        }
        return OpCall(self.whole.op, arguments, results)

    def cost(self) -> float:
        call = self.views()
        read = sum(each.numel() for each in tensors_among(call.arguments))
        return float(sum(each.numel() for each in call.results.values()) + read / _READS_PER_RESULT)


def _cut(value: Any, kept: Mapping[int, range]) -> Any:
    if not kept:
        return value
    if isinstance(value, torch.Tensor):
        slices = [slice(None)] * value.ndim
        for axis, indices in kept.items():
            slices[axis] = slice(indices.start, indices.stop, indices.step)
        return value[tuple(slices)]
    if isinstance(value[0], torch.Tensor):
        return [_cut(each, kept) for each in value]
    return [len(kept.get(axis, range(length))) for axis, length in enumerate(value, -len(value))]


def _counts(call: OpCall, axes: Sequence[FreeAxis], budget: int, spared: int | None = None) -> list[int]:
    """Gives how many indices of each axis fit the budget. The spared axis is shortened only when no other can be."""
    counts = [axis.length for axis in axes]
    while (cost := Part(call, list(zip(axes, map(range, counts), strict=True))).cost()) > budget:
        shortened = [place for place, count in enumerate(counts) if count > 1]
        if not shortened:
            break
        place = max(shortened, key=lambda each: (each != spared, counts[each]))
        counts[place] = max(counts[place] // min(max(math.isqrt(int(cost / budget)), 2), 16), 1)
    return counts


def _spread(length: int, count: int, turn: int) -> range:
    """Gives about so many indices. An odd step meets every place in a tile, and the first turn has the last index."""
    step = 1 if count == length else math.ceil(length / count) | 1
    return range((length - 1 - turn) % min(step, length), length, step)


def sample(call: OpCall, turn: int) -> list[Part]:
    """Gives a few columns of every row, and a few rows of every column, as far as the budget allows."""
    axes = sorted(free_axes(call), key=lambda axis: -axis.length)
    choices = dict.fromkeys(tuple(_counts(call, axes, _SAMPLE, spared)) for spared in range(min(len(axes), 2)))
    return [
        Part(call, [(axis, _spread(axis.length, count, turn)) for axis, count in zip(axes, counts, strict=True)])
        for counts in choices or [()]
    ]


def blocks(call: OpCall) -> Iterator[Part]:
    axes = free_axes(call)
    runs = [
        [(axis, range(axis.length)[start : start + count]) for start in range(0, axis.length, count)]
        for axis, count in zip(axes, _counts(call, axes, _BLOCK), strict=True)
    ]
    return (Part(call, cuts) for cuts in product(*runs))


def elements_in(parts: Sequence[Part], place: int) -> int:
    """Gives how many elements of a result the parts hold. The two of a sample may cross, and blocks never do."""
    held = list({tuple(part.of_result(place)) for part in parts})
    count = sum(math.prod(map(len, ranges)) for ranges in held)
    if len(held) == 2:
        shorter_first = (sorted(pair, key=len) for pair in zip(*held, strict=True))
        count -= math.prod(sum(index in longer for index in shorter) for shorter, longer in shorter_first)
    return count
