"""Draws cases from a seed. Lengths favour the boundaries at which kernels change their path."""

import math
from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Any

from ...errors import InvalidInput
from ..cases.catalog import Check
from ..cases.cost import flops
from ..cases.outlines import layouts_for, shapes_to_lay_out
from ..ops.spaces.lengths import GRID_LIMIT
from ..ops.spaces.space import Point, Size, Space
from ..tensors.layouts import fits
from .candidate import Candidate, Subject

_ELEMENT_CAPS = {2**13: 1400, 2**16: 330, 2**18: 180, 2**20: 70, 2**22: 20, 2**24: 6, 2**26: 2}
"""The most elements of a case, with the odds of each cap. They give the caps about equal shares of the time."""
_MOST_JUDGED = 2**22
"""Elements. A larger case is drawn only if its inputs can repeat."""
_MOST_FLOPS = 1e10
_MOST_MISSES = 1000
_SMALL_CASES = 30
"""A search begins with these, so that one case does not outlast a short one."""


def drawn_cases(subject: Subject, seed: int) -> Iterator[tuple[Candidate, Check]]:
    """Yields cases without end, the same ones for the same seed. The first is the plainest."""
    random, misses = Random(f"{subject.op.name}/{subject.dtype}/{subject.direction}/{seed}"), 0
    for number in count():
        try:
            candidate = _draw(subject, random, seed, number) if number else Candidate(subject.space.plainest, seed)
            check = subject.check(candidate)
        except InvalidInput:
            check = None
        if check and _is_affordable(check):
            misses = 0
            yield candidate, check
        elif (misses := misses + 1) == _MOST_MISSES:
            return


def _is_affordable(check: Check) -> bool:
    judged = (check.period or check).signature
    elements = sum(spec.size for spec in (*judged.inputs.values(), *judged.outputs.values()))
    return elements <= _MOST_JUDGED and flops(judged) <= _MOST_FLOPS


def _draw(subject: Subject, random: Random, seed: int, number: int) -> Candidate:
    space = subject.space
    # Most kernels lack some options, and a fast path needs the plain ones. So many cases change few.
    odds = random.choice((0, 0.15, 0.4, 0.8))
    point: dict[str, Any] = {}
    for name, values in space.options.items():
        is_changed = random.random() < (odds / 3 if name in space.rare else odds)
        point[name] = random.choice((*values, *space.further.get(name, ()))) if is_changed else values[0]
    point |= random.choice(list(space.variants.values()))

    if number > _SMALL_CASES and random.random() < 0.05:
        return Candidate(point | _one_far_size(space, random), seed)
    multiple = random.choice((1, 1, 1, 1, 8, 16, 64))
    point |= {size.name: short_length(size, random, multiple) for size in space.sizes}
    cap = random.choices(list(_ELEMENT_CAPS), list(_ELEMENT_CAPS.values()))[0]
    cap = min(cap, 2**14 + 2**20 * number**2 // _SMALL_CASES**2)
    if random.random() < 0.15:  # Equal lengths, which a kernel may mistake for each other.
        equal = random.choice((2, 3, 8, 16, 17))
        point |= {size.name: equal for size in space.sizes if size.checked and random.random() < 0.8}
    weights = [3 if size.checked else 1 for size in space.sizes]
    drawn = random.choices(space.sizes, weights, k=random.choice((0, 1, 1, 1, 1, 2, 2, 3)))
    long = list({size.name: size for size in drawn}.values())
    if random.random() < 0.5:  # Which leaves more of the cap to the long ones.
        point |= {size.name: min(point[size.name], size.few or size.usual) for size in space.sizes if long}
    for place, size in enumerate(long):
        point |= size.needs
        room = _room(subject, point, size, cap) ** random.uniform(1 / (len(long) - place), 1)
        point[size.name] = long_length(size, random, min(int(room), size.most), multiple)

    other_designs = list(space.designs)[1:]
    design = random.choice(other_designs) if other_designs and random.random() < 0.4 else None
    return Candidate(point, seed, design, _layouts(subject, point, random) if random.random() < 0.3 else {})


def _one_far_size(space: Space, random: Random) -> dict[str, Any]:
    """Gives one size past the limits of 15 and 16 bits. The others are as short as can be, or fill one tile."""
    far = random.choices(space.sizes, [3 if size.checked else 1 for size in space.sizes])[0]
    fills_tiles = random.random() < 0.3
    point = {
        size.name: random.choice((16, 17) if fills_tiles and size.aligned else (1, 2, 2, 3, size.few or size.usual))
        for size in space.sizes
    }
    length = 2 ** (15 if fills_tiles else random.choice((16, 16, 17))) + random.choice((0, 1, random.randrange(2**12)))
    return point | dict(far.needs) | {far.name: min(length, far.most)}


def short_length(size: Size, random: Random, multiple: int) -> int:
    if not size.aligned and size.usual == 1:  # An axis that most tensors do not have.
        return 1 if random.random() < 0.6 else random.choice((2, 3, 4, 5, 8, 9, 16, 17))
    if multiple > 1 and size.aligned:
        return random.choice((size.aligned, 8, min(multiple, 2 * size.aligned)))
    return random.choice((size.usual, size.few or size.usual, 1, random.randint(1, 2 * size.usual)))


def _room(subject: Subject, point: Point, size: Size, cap: int) -> float:
    """Gives about the longest length of a size at which the case keeps to the cap."""
    short, long = (subject.elements({**point, size.name: length}) for length in (16, 32))
    return max(cap * 16 / max(long - short, 1), 2)


def long_length(size: Size, random: Random, most: int, multiple: int) -> int:
    """Gives a length up to about `most`, and more often near it, since a length past a threshold fails too."""
    top = math.log2(max(most, 2))
    exponent = max(top - random.expovariate(0.5), 1) if random.random() < 0.7 else random.uniform(1, top)
    near, power = int(2**exponent), 2 ** int(exponent)
    match random.randrange(6):
        case 0:
            length = power + random.choice((-1, 0, 0, 1))
        case 1:
            length = power + random.randint(1, min(power, 64))
        case 2:
            block = 2 ** random.randint(max(int(exponent) - 5, 0), int(exponent))
            length = near // block * block + random.choice((0, 0, 0, 1, -1))
        case 3:
            known = (*size.checked, *(GRID_LIMIT * 2**shift + 1 for shift in range(11)))
            close = [each for each in known if near / 4 <= each <= 2 * near]
            length = min(close, default=near, key=lambda each: abs(each - near))
        case 4:
            length = near | 1
        case _:
            length = near
    return max(-(-min(length, size.most) // multiple) * multiple, 1)


def _layouts(subject: Subject, point: Point, random: Random) -> dict[str, str]:
    shapes = shapes_to_lay_out(subject.op, subject.outline(point), subject.direction)
    slots = random.sample(list(shapes), random.choice((1, 1, random.randint(1, len(shapes)))))
    fitting = {slot: [each for each in layouts_for(subject.op, slot) if fits(each, shapes[slot])] for slot in slots}
    return {slot: random.choice(layouts) for slot, layouts in fitting.items() if layouts}
