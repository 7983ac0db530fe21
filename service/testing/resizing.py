"""The example's own tensors at other sizes. Indices and masks stay valid."""

from collections.abc import Mapping

import numpy as np

from ..engine.floats.formats import Array
from ..engine.tensors.specs import Shape

Lengths = Mapping[int, int]
"""For each length of the example that varies, the one that takes its place."""


def shape_at(shape: Shape, lengths: Lengths) -> Shape:
    return tuple(lengths.get(length, length) for length in shape)


def resized(array: Array, lengths: Lengths) -> Array:
    """Gives the array stretched or thinned along each axis. That keeps what is sorted so, and a causal mask causal."""
    result = array
    for axis, (old, new) in enumerate(zip(array.shape, shape_at(array.shape, lengths), strict=True)):
        if new != old:
            result = result.take(np.arange(new) * old // new, axis)
    if not _may_index(array):
        return result
    if _is_permutation(array):
        return result.argsort(kind="stable").argsort().astype(array.dtype)
    # Which axis it indexes is not known, so it stays within every one that it could.
    top = int(array.max())
    limits = [new - (old > top) for old, new in lengths.items() if old >= top and new < old]
    return np.asarray(np.minimum(result, min(limits, default=top)), array.dtype)


def _may_index(array: Array) -> bool:
    return array.dtype.name in ("int32", "int64") and array.size > 0


def _is_permutation(array: Array) -> bool:
    """Says whether each row holds all numbers from 0 on once, as positions do."""
    return array.shape[-1:] > (2,) and bool((np.sort(array) == np.arange(array.shape[-1])).all())


def lengths_tied_by(array: Array) -> set[int]:
    """Gives the lengths that must stay because the array holds offsets, such as `cu_seqlens`."""
    if not _may_index(array) or array.ndim != 1 or array.size < 2 or _is_permutation(array):
        return set()
    is_offsets = array[0] == 0 < array[-1] and (np.diff(array) >= 0).all()
    return {array.size, array.size - 1, int(array[-1])} if is_offsets else set()
