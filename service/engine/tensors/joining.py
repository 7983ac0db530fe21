"""One array from numbers that are read piece by piece. As Python objects, all of them would take gigabytes."""

from typing import Any

import numpy as np

from ..floats.formats import Array


class ArrayBuilder:
    """Joins flat pieces without holding them twice.

    Where no dtype is named, pieces may differ in theirs: float64, or 64-bit integers where only those are exact.
    """

    def __init__(self) -> None:
        self._data = bytearray()
        self._pieces: list[tuple[np.dtype[Any], int, int]] = []
        """The dtype, the size and the offset of each."""
        self._are_integers = True

    def add(self, piece: Array, are_integers: bool = False) -> None:
        """`are_integers` says that each number was written as one."""
        self._pieces.append((piece.dtype, piece.size, len(self._data)))
        self._data += piece.view(np.uint8).data
        self._are_integers &= are_integers

    def finish(self) -> Array:
        dtypes = {dtype for dtype, _, _ in self._pieces}
        if len(dtypes) == 1:
            return np.frombuffer(self._data, dtypes.pop())
        pieces = [np.frombuffer(self._data, *piece) for piece in self._pieces]
        dtype = self._common_dtype(pieces)
        for piece in pieces:
            piece.view(dtype)[:] = piece.astype(dtype)
        return np.frombuffer(self._data, dtype)

    def _common_dtype(self, pieces: list[Array]) -> np.dtype[Any]:
        if self._are_integers:
            low = min(piece.min(initial=0).item() for piece in pieces)
            high = max(piece.max(initial=0).item() for piece in pieces)
            for dtype in (np.int64, np.uint64):
                if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                    return np.dtype(dtype)
        return np.dtype(np.float64)
