"""Memory for a primitive to write: filled with NaN, between guard bytes."""

import math

import numpy as np

from ...floats.formats import Array, numpy_dtype
from ...tensors.specs import Shape
from ..base import GUARD_BYTE, GUARD_BYTES, NAN_BYTE

_ALIGNMENT = 64


class Guarded:
    def __init__(self, shape: Shape, dtype: str) -> None:
        nbytes = math.prod(shape) * numpy_dtype(dtype).itemsize
        memory = np.full(nbytes + 2 * GUARD_BYTES + _ALIGNMENT, GUARD_BYTE, np.uint8)
        start = GUARD_BYTES + -memory.ctypes.data % _ALIGNMENT
        memory[start : start + nbytes] = NAN_BYTE
        self._guards = memory[:start], memory[start + nbytes :]
        self.array: Array = memory[start : start + nbytes].view(numpy_dtype(dtype)).reshape(shape)

    @property
    def is_overrun(self) -> bool:
        return any((guard != GUARD_BYTE).any() for guard in self._guards)
