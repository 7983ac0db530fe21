"""A few choices of options that between them hold every pair of values."""

from collections.abc import Collection, Mapping
from itertools import combinations

Choice = dict[str, int]
"""For each option, the number of its value. 0 is the plainest."""
_Pair = frozenset[tuple[str, int]]


def covering(counts: Mapping[str, int], rare: Collection[str] = ()) -> list[Choice]:
    """Takes the number of values of each option, and gives choices in which every two values meet.

    The pairs of the options that are not `rare` all meet in choices that leave the rare ones at 0. Checks are numbered
    by this list, so its order must never change.
    """
    choices = [dict.fromkeys(counts, 0)]
    for names in ([name for name in counts if name not in rare], list(counts)):
        values = [(name, value) for name in names for value in range(counts[name])]
        wanted = [*((each,) for each in values), *((a, b) for a, b in combinations(values, 2) if a[0] != b[0])]
        covered = {pair for choice in choices for pair in _pairs_in(choice)}
        for pair in sorted(wanted, key=lambda pair: -len(pair)):
            if frozenset(pair) not in covered:
                choice = _completed(dict(pair), {name: counts[name] for name in names}, covered)
                choices.append(choices[0] | choice)
                covered |= _pairs_in(choices[-1])
    return choices[1:]


def _pairs_in(choice: Choice) -> set[_Pair]:
    return {frozenset((first, second)) for first in choice.items() for second in choice.items()}


def _completed(choice: Choice, counts: Mapping[str, int], covered: set[_Pair]) -> Choice:
    """Gives each open option the plainest of the values that make the most new pairs."""
    for name, count in counts.items():
        if name not in choice:
            known = [sum(frozenset((other, (name, n))) in covered for other in choice.items()) for n in range(count)]
            choice[name] = known.index(min(known))
    return choice
