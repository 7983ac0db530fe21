"""Tensors in a card's memory, and their bytes as a kernel's arguments. cupy/kernels/tensor.cuh is the other side."""

import ctypes
import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from ...floats.formats import NARROW_FORMATS, numpy_dtype
from ...tensors.specs import MAX_RANK, Shape

_DTYPE_CODES = ("bfloat16", "float16", "float32", "float64", "int32", "int64", "bool", *NARROW_FORMATS)


@dataclass(frozen=True)
class Tensor:
    address: int
    dtype: str
    shape: Shape
    strides: Shape
    """In elements."""

    @classmethod
    def dense(cls, address: int, dtype: str, shape: Sequence[int]) -> Self:
        strides = tuple(math.prod(max(length, 1) for length in shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(address, dtype, tuple(shape), strides)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return numpy_dtype(self.dtype).itemsize

    @property
    def is_dense(self) -> bool:
        return self.size == 0 or _runs(self) in ([], [(self.size, 1)])

    def reshape(self, shape: Sequence[int]) -> Self:
        assert self.is_dense and math.prod(shape) == self.size
        return self.dense(self.address, self.dtype, shape)

    def select(self, axes: Iterable[int]) -> Self:
        """Gives a view of these axes, in this order. Any other axis stays at index 0."""
        axes = list(axes)
        return replace(self, shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def broadcast_to(self, shape: Shape) -> Self:
        strides = tuple(0 if length == 1 else stride for length, stride in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(strides)) + strides)

    def narrow(self, axis: int, start: int, length: int) -> Self:
        shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        return replace(self, address=self.address + start * self.strides[axis] * self.itemsize, shape=shape)


Argument = Tensor | None | int | float | tuple["Argument", ...]
"""None is an absent tensor, an int is an i64, a float is a float32, and a tuple is a struct."""


def pack(argument: Argument) -> bytes:
    match argument:
        case Tensor():
            return struct.pack("Qq", argument.address, _DTYPE_CODES.index(argument.dtype))
        case None:
            return bytes(16)
        case tuple():
            return b"".join(pack(field) for field in argument)
        case float():
            return bytes(ctypes.c_float(argument))
    return struct.pack("q", argument)


def layout(tensor: Tensor) -> Argument:
    runs = (_runs(tensor) if tensor.size else []) or [(1, 0)]
    shape, strides = zip(*runs, *[(1, 0)] * (MAX_RANK - len(runs)), strict=True)
    return len(runs), shape, strides


def view(tensor: Tensor) -> Argument:
    return tensor, layout(tensor)


def image(tensor: Tensor) -> Argument:
    """Takes a tensor with the axes N, C, H, W, in any order in memory, and gives it as a kernel's argument."""
    return tensor, tensor.shape, tensor.strides


def _runs(tensor: Tensor) -> list[tuple[int, int]]:
    """Length and stride of each dimension, innermost first, with neighbours that step as one merged."""
    runs: list[tuple[int, int]] = []
    for length, stride in zip(reversed(tensor.shape), reversed(tensor.strides), strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * length, runs[-1][1]
        elif length != 1:
            runs.append((length, stride))
    return runs
