"""The cases of `check_kernel`: first those that every kernel should meet, and then random ones from a seed."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, cycle
from random import Random

from ..engine.ops.spaces.space import Point
from ..engine.search.candidate import Candidate
from ..engine.search.drawing import long_length, short_length
from .designs import DESIGNS
from .dimensions import Dimension
from .subject import KernelCase, KernelSubject, nearest

# Each is a number of elements that the reference reads and makes.
_USUAL = 2**16
_LONG = 2**19
_CAPS = {2**16: 12, 2**18: 6, 2**20: 2, 2**22: 0.3}
"""Of a random case, with the odds of each."""
_FIRST_LAYOUTS = ("transposed", "padded_odd", "misaligned")
_MOST_MISSES = 50


def drawn_cases(subject: KernelSubject, seed: int, work: float) -> Iterator[tuple[Candidate, KernelCase]]:
    """Yields the planned cases, and then random ones until so much work is done. The example's own does not count."""
    example = Candidate(subject.space.plainest, seed)
    yield example, subject.check(example)
    seen, misses, limit = {subject.check(example).name}, 0, subject.work + work
    usual, random = _usual(subject), Random(seed)
    planned = list(_planned(subject, usual, seed))
    for number, candidate in enumerate(chain(planned, (_random(subject, usual, random, seed) for _ in count()))):
        if number >= len(planned) and (subject.work >= limit or misses >= _MOST_MISSES):
            return
        case = subject.check(candidate)
        if case.name in seen or not subject.elements(candidate.point):
            misses += 1
            continue
        seen.add(case.name)
        misses = 0
        yield candidate, case


def _usual(subject: KernelSubject) -> Point:
    """Gives the example's sizes, with the longest halved until a case is cheap."""
    point, left = subject.space.plainest, list(subject.dimensions)
    elements = subject.elements(point) or 0
    while left and elements > _USUAL:
        longest = max(left, key=lambda each: point[each.name])
        shorter = point | {longest.name: nearest(point[longest.name] // 2, longest.allowed)}
        if 4 < shorter[longest.name] < point[longest.name] and (fewer := subject.elements(shorter)):
            point, elements = shorter, fewer
        else:
            left.remove(longest)
    return point


def _planned(subject: KernelSubject, usual: Point, seed: int) -> Iterator[Candidate]:
    # One past a multiple of 8 leaves a rest after any vector.
    ragged = {each.name: nearest(usual[each.name] // 8 * 8 + 1, each.allowed) for each in subject.dimensions}
    ragged = {name: length if length > 1 else usual[name] for name, length in ragged.items()}
    points = [ragged if subject.elements(ragged) else usual, usual]
    for design, point in zip(DESIGNS, cycle(points)):
        yield Candidate(point, seed, design)
    for dimension in subject.dimensions:
        point = _thinned(subject, usual, dimension)
        length = 2 ** (_longest(subject, point, dimension, _LONG).bit_length() - 1) + 1
        yield Candidate({**point, dimension.name: nearest(length, dimension.allowed)}, seed, "whole")
    plain = Candidate(usual, seed, "sparse")
    for layout in _FIRST_LAYOUTS:
        if slots := [slot for slot in subject.slots if layout in subject.layouts_for(slot, usual)]:
            yield replace(plain, layouts=dict.fromkeys(slots, layout))


def _thinned(subject: KernelSubject, point: Point, but: Dimension) -> Point:
    """Gives the point with the other lengths short, where the reference takes that."""
    for other in subject.dimensions:
        for length in () if other is but else (2, 8):
            shorter = {**point, other.name: nearest(length, other.allowed)}
            if shorter[other.name] < point[other.name] and subject.elements(shorter):
                point = shorter
    return point


def _longest(subject: KernelSubject, point: Point, dimension: Dimension, cap: int) -> int:
    """Gives about the longest length that keeps to the cap. It climbs there, since work may grow with the square."""
    length, elements = point[dimension.name], subject.elements(point)
    while elements and 2 * elements <= cap:
        longer = nearest(length * (4 if 16 * elements <= cap else 2), dimension.allowed)
        elements = subject.elements({**point, dimension.name: longer}) if longer > length else None
        length = longer if elements else length
    return int(length)


def _random(subject: KernelSubject, usual: Point, random: Random, seed: int) -> Candidate:
    multiple, point = random.choice((1, 1, 1, 8, 16)), dict(usual)
    pairs = list(zip(subject.dimensions, subject.space.sizes, strict=True))
    for dimension, size in pairs:
        length = short_length(replace(size, usual=max(usual[size.name], 2)), random, 1)
        point[size.name] = nearest(length, dimension.allowed)
    if pairs and random.random() < 0.6:
        dimension, size = random.choice(pairs)
        point = dict(_thinned(subject, point, dimension)) if random.random() < 0.5 else point
        most = _longest(subject, point, dimension, random.choices(list(_CAPS), list(_CAPS.values()))[0])
        point[size.name] = nearest(long_length(size, random, most, multiple), dimension.allowed)
    layouts = {}
    if random.random() < 0.4 or not pairs:
        for slot in random.sample(subject.slots, random.choice((1, random.randint(1, len(subject.slots))))):
            if listed := subject.layouts_for(slot, point):
                layouts[slot] = random.choice(listed)
    return Candidate(point, seed, random.choice(list(DESIGNS)), layouts)
