"""Memory that is handed to a kernel, and tells afterwards where the kernel wrote."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..floats.formats import Array, numpy_dtype
from .layouts import Layout, aligned_storage, dense_strides, poison, view_of
from .specs import Shape, TensorSpec

GUARD_BYTES = 1024
"""On each side of a buffer that a kernel writes. A multiple of 256, so that the buffer stays aligned."""
GUARD_BYTE = 0xA5
NAN_BYTE = 0xFF
"""A NaN in every float format."""
_COMPARED_AT_ONCE = 2**20


def bits_of(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


class Change(NamedTuple):
    elements: int
    first: tuple[int, ...]


def change_between(before: Array, after: Array) -> Change | None:
    """Compares the bits of two tensors of one shape and dtype. All NaNs are alike, since JSON keeps no payload."""
    old, new = np.atleast_1d(before), np.atleast_1d(after)
    count, first, step = 0, 0, max(_COMPARED_AT_ONCE // max(old[:1].size, 1), 1)
    for start in range(0, len(old), step):
        these, those = old[start : start + step], new[start : start + step]
        differs = bits_of(these) != bits_of(those)
        if differs.any():
            with np.errstate(invalid="ignore"):
                differs &= (these == these) | (those == those)
            first = first if count else start * old[:1].size + int(differs.argmax())
            count += int(np.count_nonzero(differs))
    return Change(count, tuple(map(int, np.unravel_index(first, before.shape)))) if count else None


class Buffer:
    """A tensor in its storage. `filler` is in the storage's gaps, and in a margin on each side of it."""

    def __init__(self, shape: Shape, layout: Layout, filler: Array) -> None:
        self.layout, self._filler = layout, filler
        self._margin = GUARD_BYTES // filler.itemsize
        self.memory = aligned_storage(layout.storage_size + 2 * self._margin, filler)
        """The storage with its margins."""
        # Through a memoryview, so that the tensor's `base` is the storage without them.
        self.storage = np.frombuffer(self.memory.view(np.uint8).data[GUARD_BYTES:-GUARD_BYTES], filler.dtype)
        self.tensor = view_of(self.storage, shape, layout.offset, layout.strides)

    @classmethod
    def holding(cls, values: Array, layout: Layout, gaps: float | None = None) -> Self:
        """Gives an input, with poison or `gaps` around it. Where a stride is 0, the values must be equal."""
        buffer = cls(values.shape, layout, poison(values.dtype) if gaps is None else np.array(gaps, values.dtype))
        buffer.tensor[...] = values
        return buffer

    @classmethod
    def for_output(cls, spec: TensorSpec, layout: Layout) -> Self:
        """Gives NaNs between guard bytes. Those are no NaN, which is what a kernel computes from rows past the end."""
        dtype = numpy_dtype(spec.dtype)
        buffer = cls(spec.shape, layout, _repeated(GUARD_BYTE, dtype))
        buffer.tensor[...] = _unwritten(dtype)
        return buffer

    def view(self) -> Array:
        """Gives the tensor as an array of its own, whose shape or flags a kernel may change."""
        return self.tensor.view()

    @property
    def is_unwritten(self) -> bool:
        return bool((bits_of(self.tensor) == bits_of(_unwritten(self.tensor.dtype))).all())

    def stray_writes(self) -> Array:
        """Gives the places outside the tensor that have changed, in elements from its first."""
        first, shape = self._margin + self.layout.offset, self.tensor.shape
        memory, filler = bits_of(self.memory), bits_of(self._filler)
        if self.layout.strides == dense_strides(shape):  # Only the ends are read, since a dense tensor may be huge.
            size = self.tensor.size
            before, after = np.flatnonzero(memory[:first] != filler), np.flatnonzero(memory[first + size :] != filler)
            return np.concatenate([before - first, after + size])
        has_changed = memory != filler
        view_of(has_changed, shape, first, self.layout.strides)[...] = False
        return np.flatnonzero(has_changed) - first


def _repeated(byte: int, dtype: np.dtype[Any]) -> Array:
    return np.full(dtype.itemsize, byte, np.uint8).view(dtype).reshape(())


def _unwritten(dtype: np.dtype[Any]) -> Array:
    return np.array(True) if dtype == np.bool_ else _repeated(NAN_BYTE, dtype)
