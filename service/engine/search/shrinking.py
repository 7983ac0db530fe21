"""Makes a failing case as plain and as small as it can be while it still fails."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any, TypeVar

from ..ops.spaces.lengths import GRID_LIMIT
from ..ops.spaces.space import Size
from ..tensors.layouts import LAYOUTS
from ..verdict.result import Result, Status
from .candidate import Candidate, Searchable

T = TypeVar("T")
Steps = Generator[tuple[Any, int], Result, T]
"""Yields each check to run with its seed, is sent its Result, and in the end gives a T. So it does no I/O itself."""

_PERIODS_OF_LENGTHS = (2, 3, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
"""A fault may need a length that is a multiple of one of these, or leaves a certain rest."""
_OTHER_SEEDS = (1, 2)


class OutOfTime(Exception):
    pass


@dataclass
class Shrinker:
    subject: Searchable
    best: Candidate
    """The smallest case so far that fails."""
    result: Result
    """That of `best`."""
    has_time: Callable[[], bool]
    statuses: dict[tuple[str, int], Status] = field(default_factory=dict)
    """Of every case that was run, by its name and seed."""
    _failures: dict[tuple[str, int], Result] = field(default_factory=dict)

    def shrink(self) -> Steps[None]:
        """Ends when no step changes `best` any more. Raises OutOfTime before that."""
        before = None
        while before != self.best:
            before = self.best
            yield from self._make_plain()
            # The short sizes are cut last: until then they give a fault more elements to show in.
            for size in self._sizes():
                if self.best.point[size.name] > size.usual:
                    yield from self._try(self.best.at({size.name: size.usual}))
            yield from self._merge_sizes()
            for size in self._sizes():
                yield from self._find_threshold(size.name)
            if before == self.best:
                yield from self._doubt_thresholds()

    def status_of(self, candidate: Candidate) -> Steps[Status | None]:
        """Gives None for a candidate that is no case of the op."""
        if not (check := self.subject.check(candidate)):
            return None
        key: tuple[str, int] = check.name, candidate.seed
        if key == (self.result.check, self.result.seed):
            self.statuses[key], self._failures[key] = self.result.status, self.result
        if key not in self.statuses:
            if not self.has_time():
                raise OutOfTime
            result = yield check, candidate.seed
            self.statuses[key] = result.status
            if result.status == self.result.status:
                self._failures[key] = result
        return self.statuses[key]

    def _try(self, candidate: Candidate) -> Steps[bool]:
        """Keeps the candidate if it fails in the same way: with a wrong output, or with an error."""
        status = yield from self.status_of(candidate)
        check = self.subject.check(candidate)
        if not check or status != self.result.status:
            return False
        self.best, self.result = candidate, self._failures[check.name, candidate.seed]
        return True

    def _first(self, candidates: Iterator[Candidate]) -> Steps[bool]:
        for candidate in candidates:
            if (yield from self._try(candidate)):
                return True
        return False

    def _sizes(self) -> list[Size]:
        return sorted(self.subject.space.sizes, key=lambda size: -self.best.point[size.name])

    def _make_plain(self) -> Steps[None]:
        for slot, layout in list(self.best.layouts.items()):
            others = {other: each for other, each in self.best.layouts.items() if other != slot}
            plainer = [others, *(others | {slot: each} for each in LAYOUTS[1 : min(LAYOUTS.index(layout), 4)])]
            yield from self._first(replace(self.best, layouts=layouts) for layouts in plainer)
        for name, values in self.subject.space.options.items():
            chosen = self.best.point[name]
            earlier = values[: values.index(chosen)] if chosen in values else values
            yield from self._first(self.best.at({name: value}) for value in earlier)
        if self.best.values:
            yield from self._try(replace(self.best, values=None))

    def _merge_sizes(self) -> Steps[None]:
        """Moves one size into a longer one, or into the op's first. A limit on their product then shows in one."""
        order = {size.name: number for number, size in enumerate(self.subject.space.sizes)}
        for kept, emptied in permutations(self.subject.space.sizes, 2):
            lengths = self.best.point[kept.name], self.best.point[emptied.name]
            is_forward = (lengths[0], -order[kept.name]) > (lengths[1], -order[emptied.name])
            if (is_forward or order[kept.name] == 0) and min(lengths) > 1 and math.prod(lengths) <= kept.most:
                merged = self.best.at({kept.name: math.prod(lengths), emptied.name: 1})
                yield from self._first(iter([self.best.at({emptied.name: 1}), merged]))
            elif order[kept.name] < order[emptied.name] and lengths[0] == 1 < lengths[1]:
                moved = self.best.at({kept.name: lengths[1], emptied.name: 1})
                if order[kept.name] == 0 or self._is_best_by_other_sizes(moved):
                    yield from self._try(moved)

    def _is_best_by_other_sizes(self, candidate: Candidate) -> bool:
        """Axes of length 1 are left out, so one case may have 701 planes or, more plainly, 701 rows."""
        check = self.subject.check(candidate)
        return check is not None and check.name == self.result.check

    def _find_threshold(self, name: str) -> Steps[None]:
        # Ascending, since short cases are cheap and a fault need not show at every length past its threshold.
        passing = 0
        for length in _landmarks(self.best.point[name]):
            if (yield from self._try(self.best.at({name: length}))):
                break
            passing = length
        before = None
        while before != self.best.point[name]:
            before = self.best.point[name]
            for step in (1, *_PERIODS_OF_LENGTHS):
                if step < before and (yield from self._try(self.best.at({name: before - step}))):
                    yield from self._bisect(name, step, passing if step == 1 and passing < before - 1 else 0)
                    break

    def _bisect(self, name: str, step: int, passing: int) -> Steps[None]:
        """Looks for the shortest length that fails, among those above `passing` that are whole steps below `best`."""
        while (steps := -(-(self.best.point[name] - passing) // step)) > 1:
            middle = self.best.point[name] - steps // 2 * step
            if not (yield from self._try(self.best.at({name: middle}))):
                passing = middle

    def _doubt_thresholds(self) -> Steps[None]:
        """Gives each size one less with other values, since a case may have passed by luck."""
        for size in self._sizes():
            if (length := self.best.point[size.name]) > 1:
                shorter = self.best.at({size.name: length - 1})
                others = [replace(shorter, seed=shorter.seed ^ bits) for bits in _OTHER_SEEDS]
                others += [replace(shorter, values=values) for values in list(self.subject.space.designs)[1:]]
                if (yield from self._first(iter(others))):
                    return


def _landmarks(below: int) -> list[int]:
    """Gives the likeliest thresholds, ascending."""
    powers = [2**exponent for exponent in range(below.bit_length())]
    likely = {*powers, *(power + 1 for power in powers), *(GRID_LIMIT * power + 1 for power in powers)}
    return sorted(length for length in likely if length < below)
