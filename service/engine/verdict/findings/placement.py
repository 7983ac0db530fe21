"""Values in the wrong places, missing at the edges, or never written."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ...floats.distances import widen
from ...floats.formats import Array, format_of
from ...intervals.formula import Formula
from .evidence import BEYOND_CHANCE, MOST, NEARLY_ALL, Cause, Evidence, share

_WIDTHS = (256, 128, 64, 32, 16, 8, 4)
"""Of vectors, warps and tiles."""
_NARROWEST = _WIDTHS[-1]
_LONG_ROW = 64
_MOST_PERMUTED_AXES = 4
_FEW = 3
_REACHED = 0.25
_MOST_SORTED = 2**17


def _remainders(length: int) -> list[tuple[int, int]]:
    """Gives each length that a tail can have, with the widest vector that leaves it. The shortest comes first."""
    widths_by_rest = {length % width: width for width in reversed(_WIDTHS) if length > width and length % width}
    return sorted(widths_by_rest.items())


def tail(e: Evidence) -> Cause | None:
    """Gives a cause if only the elements past the last whole vector are wrong, or only those are right."""
    if not e.has_failed:
        return None
    for along, outside, is_innermost in _ways_through(e):
        for rest, width in _remainders(len(outside)):
            last = f"the last {rest} of {len(outside)}{along}"
            if _only_tail_is_wrong(e, outside, rest, is_innermost):
                verdict = f"Only {last}, past the last whole {width}, are wrong"
            elif _only_tail_is_right(outside, rest, is_innermost):
                verdict = f"Only {last} are right: the whole vectors before them are wrong"
            else:
                continue
            if _looks_unwritten(e):
                verdict += ", and look unwritten"
            return Cause("tail", f"{verdict} ({e.example(e.is_outside)}).")
    return None


def _ways_through(e: Evidence) -> Iterator[tuple[str, Array, bool]]:
    """Gives each axis that a kernel may loop over: in words, the wrong elements along it, and if it is innermost."""
    shape, is_outside = e.grading.formula.shape, e.grading.is_outside
    # The elements of a row that shares its sums go wrong together, so a flat tail of them shows nothing.
    if len(shape) < 2 or not e.formula.shares_sums:
        yield "", is_outside, True
    if len(shape) >= 2:
        for axis in reversed(range(len(shape))):
            yield f" along axis {axis}", np.moveaxis(is_outside.reshape(shape), axis, 0), axis == len(shape) - 1


def _only_tail_is_wrong(e: Evidence, outside: Array, rest: int, is_innermost: bool) -> bool:
    count = e.grading.outside
    # A tail of zeros is right by luck in half of a relu's elements.
    least_share = 0.9 if e.got[e.is_outside].any() else 0.3
    if np.count_nonzero(outside[-rest:]) < count or outside[-rest:].mean() < least_share:
        return False
    independent = count if is_innermost or not e.formula.shares_sums else rest
    chance = (rest / len(outside)) ** independent
    return chance <= 0.01 or (_looks_unwritten(e) and _are_ordinary(e))


def _only_tail_is_right(outside: Array, rest: int, is_innermost: bool) -> bool:
    body, last = outside[:-rest], outside[-rest:]
    if last.any() or last.size <= _NARROWEST:
        return False
    reaches_the_tail = body.mean() >= MOST and body[-_NARROWEST:].mean() >= MOST
    right_by_chance = 1 - body.sum() / (body.size + 1)
    independent = last.size if is_innermost else rest
    return bool(reaches_the_tail and right_by_chance**independent < 1e-6)


def _looks_unwritten(e: Evidence) -> bool:
    wrong = e.got[e.is_outside]
    return bool(np.isnan(wrong).all() or not wrong.any())


def dropped_terms(e: Evidence) -> Cause | None:
    """Gives a cause if terms were left out of each sum.

    Terms that are left out of a sum spoil every element, and show when those inputs are taken for zero.
    """
    formula = e.formula
    if not e.has_failed or not e.got[e.is_outside].any() or formula.keeps_sign_of_zero:
        return None
    if formula.exponentiates and e.got.size == 1:
        return None  # Among so many omissions, one comes near a lone loss by chance.
    for slot, axis in _axes_within_a_row(e):
        length = formula.inputs[slot].shape[axis]
        omissions = list(_omissions(slot, length, formula.multiplies))
        if len(omissions) > _FEW and not _reaches_the_errors(
            e, _without(formula, slot, axis, *(dropped for dropped, _ in omissions))
        ):
            continue
        for dropped, phrase in omissions:
            if _is_output_of(e, _without(formula, slot, axis, dropped)):
                return Cause("tail", f"{phrase} left out ({e.example(e.is_outside)}).")
    return None


def _without(formula: Formula, slot: str, axis: int, *dropped: slice) -> Formula:
    cut = formula.inputs[slot].copy()
    for each in dropped:
        np.moveaxis(cut, axis, 0)[each] = 0
    return formula.with_inputs({slot: cut})


def _reaches_the_errors(e: Evidence, formula: Formula) -> bool:
    """Says whether leaving out terms moves the wrong elements. Along an axis that is not summed, it moves few."""
    return share(formula.reference() != e.reference, e.is_outside) >= _REACHED


def _axes_within_a_row(e: Evidence) -> Iterator[tuple[str, int]]:
    """Gives the inputs and axes from which terms may be missing."""
    floats = {slot: array for slot, array in e.formula.inputs.items() if format_of(array)}
    # Each trial costs as much as a list is long, so its members (X.0, X.1, ...) are first ruled out together.
    members = {slot: np.zeros_like(array) for slot, array in floats.items() if "." in slot}
    if members and not _reaches_the_errors(e, e.formula.with_inputs(members)):
        floats = {slot: array for slot, array in floats.items() if slot not in members}
    for slot in floats:
        yield from ((slot, axis) for axis in e.formula.uncut_axes(slot))


def _omissions(slot: str, length: int, multiplies: bool) -> Iterator[tuple[slice, str]]:
    """Gives the terms that a loop with wrong bounds misses, and the start of a sentence that names them."""
    for rest, width in _remainders(length):
        yield slice(-rest, None), f"The last {rest} of {slot}'s {length} terms, past the last whole {width}, are"
    # In a short row that may be no sum at all, one element taken for zero explains too many other faults.
    if length > (_NARROWEST if multiplies else _LONG_ROW):
        yield slice(-1, None), f"The last of {slot}'s {length} terms is"
        yield slice(1), f"The first of {slot}'s {length} terms is"
    for width in _WIDTHS:
        # A sum of equal terms that stalls halfway has left out half of them too.
        if length >= 8 * width and length % width == 0:
            yield slice(-width, None), f"The last whole {width} of {slot}'s {length} terms are"


def _is_output_of(e: Evidence, formula: Formula) -> bool:
    # The reference is cheap beside the bounds, and the bounds of a long sum hold many a wrong guess.
    if share(e.is_far_nearer(e.rounded(formula.reference())), e.is_outside) < 0.5:
        return False
    return e.is_explained_by(e.fits(formula.bounds(e.single))) or e.is_explained_by(e.fits(formula.bounds(e.allowed)))


def layout(e: Evidence) -> Cause | None:
    """Gives a cause if the values are right, but stand in the wrong places."""
    if e.distinct(e.is_outside) < BEYOND_CHANCE / 3:
        return None
    if order := _order_of_axes(e):
        return Cause("layout", f"The values are right, but stored with their axes in the order {list(order)}.")
    # Any other order shows only on the whole output, and only if nearly every value is the correctly rounded one.
    if share(e.is_outside, e.is_judged) <= 0.25 or (due := _all_due(e)) is None:
        return None
    if np.mean(np.sort(widen(e.grading.got)) == np.sort(due)) < NEARLY_ALL:
        return None
    return Cause("layout", f"The values are right, but in another order ({e.example(e.is_outside)}).")


def _all_due(e: Evidence) -> Array | None:
    """Gives the rounded reference of the whole output, if the sample is that or the output is a smallish product."""
    whole, size = e.grading.formula, e.grading.got.size
    if e.index.size == size:
        return e.due
    if not whole.grid.cuts.column_axes or size > _MOST_SORTED:
        return None
    return e.rounded(np.concatenate([reference for *_, reference in whole.references()]))


def _order_of_axes(e: Evidence) -> tuple[int, ...] | None:
    shape = e.grading.formula.shape
    if len(shape) > _MOST_PERMUTED_AXES:
        return None
    coordinates = np.unravel_index(e.index, shape)
    for order in permutations(range(len(shape))):
        places = np.ravel_multi_index([coordinates[axis] for axis in order], [shape[axis] for axis in order])
        if np.array_equal(places, e.index):
            continue  # It moves nothing.
        if e.is_explained_by(e.allowed_bounds.accepts(e.grading.got[places].astype(np.float64))):
            return order
    return None


def unwritten(e: Evidence) -> Cause | None:
    """Gives a cause if the kernel left part of the output unwritten.

    Buffers start as NaN or zero. Arithmetic gives those too, but not from ordinary inputs, nor in long runs.
    """
    if not e.has_failed or not _are_ordinary(e) or not np.isfinite(e.due).all():
        return None
    is_zero: Array = e.got == 0
    # What belongs there may have been written over a few others.
    value = "zero" if share(is_zero, e.is_outside) >= MOST else "NaN"
    if value == "NaN" and not _looks_unwritten(e):
        return None
    if value == "zero" and (e.reference[e.is_outside] < 0).all():
        return None  # A maximum that takes a stray zero gives the same.
    runs = np.count_nonzero(is_zero[1:] & ~is_zero[:-1]) + 1
    if value == "zero" and (e.distinct(e.is_outside) < BEYOND_CHANCE or np.count_nonzero(is_zero) < 4 * runs):
        return None
    is_blank = e.is_outside & (is_zero | (value == "NaN"))
    count = e.grading.outside if _looks_unwritten(e) else f"Most of {e.grading.outside} wrong"
    return Cause("unwritten", f"{count} elements are {value}, as if never written ({e.example(is_blank)}).")


def _are_ordinary(e: Evidence) -> bool:
    sizes = (np.abs(array.astype(np.float64)) for array in e.formula.inputs.values() if format_of(array))
    return all(size.max(initial=0) <= 10 for size in sizes) and (e.formula.row_length > 1 or not e.formula.shares_sums)
