"""A weight or a state that should change, and does not."""

from collections.abc import Iterator, Mapping

import numpy as np

from ...cases.case import Case
from ...cases.reference import formula_of
from ...floats.distances import widen
from ...floats.formats import FLOAT32, Array, format_of
from ...intervals.tiles import SAMPLE_ELEMENTS
from ...ops import OPS
from .evidence import BEYOND_CHANCE, NEARLY_ALL, Cause, Evidence, share

_OPTIMISERS = ("adamw",)
_WORTH_A_WARNING = 0.5
"""The share of the updates."""


def _updated_input(case: Case, output: str) -> str | None:
    return next((slot.updates for slot in OPS[case.op].outputs if slot.name == output), None)


def lost_update(e: Evidence) -> Cause | None:
    slot = _updated_input(e.case, e.output)
    if not e.has_failed or slot is None or e.case.op not in (*_OPTIMISERS, "batch_norm"):
        return None
    is_unchanged = e.equals(widen(e.case.tensors[slot].flat[e.index]))
    # Where only the last few are unchanged, a loop ends too early.
    is_a_tail = e.is_outside.any() and np.argmax(e.grading.is_outside) > e.grading.got.size / 2
    if share(is_unchanged, e.is_outside) < NEARLY_ALL or is_a_tail:
        return None
    message = (
        f"{e.grading.outside} elements of {slot} should have changed, and have their old values "
        f"({e.example(e.is_outside)}). A factor near 1, a step or a state that is rounded to 16 bits does this."
    )
    return Cause("unwritten", message, "lost_update")


def updates_lost_to_rounding(case: Case, outputs: Mapping[str, Array]) -> Iterator[str]:
    """Yields a warning for each 16-bit tensor of an optimiser whose updates are mostly below half a step of it."""
    for name, output in outputs.items() if case.op in _OPTIMISERS else ():
        slot = _updated_input(case, name)
        if slot and format_of(output) is not FLOAT32 and output.size >= BEYOND_CHANCE:
            index = np.unique(np.linspace(0, output.size - 1, SAMPLE_ELEMENTS).astype(np.int64))
            old, new = widen(case.tensors[slot].flat[index]), widen(output.flat[index])
            if np.mean(old == new) > _WORTH_A_WARNING:
                lost = np.mean((old == new) & (formula_of(case, name).around(index)[0].reference() != old))
                if lost > _WORTH_A_WARNING:
                    yield (
                        f"Right, and yet {lost:.0%} of the updates of {slot} are lost: they are below half a step of "
                        f"{output.dtype.name}. Keep it in float32, or round it stochastically."
                    )
