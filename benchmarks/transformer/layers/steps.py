"""The base of every kernel, and the float32 arithmetic that the kernels share."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from benchmarks.tiled.arrays import Array, ceil_div, f32
from benchmarks.transformer.specimen import Tensors


class Steps:
    """One call of a kernel, split into small steps that a fault or a style overrides.

    A subclass has `forward` and, if the op has gradients, `backward`. Both give their results by slot.
    """

    op: ClassVar[str]
    case_slot: ClassVar[str] = "X"

    def __init__(self, tensors: Tensors, attrs: Mapping[str, Any]) -> None:
        self.tensors = {slot: tensor for slot, tensor in tensors.items() if tensor is not None}
        self.attrs = attrs
        self.dtype = self.tensors[self.case_slot].dtype

    def read(self, slot: str) -> Array:
        """Gives an input as the kernel addresses it."""
        return self.tensors[slot]

    def load(self, slot: str) -> Array:
        return f32(self.read(slot))

    def load_or(self, slot: str, size: int, fill: float) -> Array:
        """Gives an optional vector, or `size` times `fill` where it is absent."""
        return self.load(slot) if slot in self.tensors else np.full(size, fill, np.float32)

    def store(self, values: Array, like: str) -> Array:
        """Rounds a result to the dtype of the input `like`."""
        return np.asarray(values).astype(self.tensors[like].dtype, order="C")

    def store_gradients(self, **gradients: Array) -> Tensors:
        """Gives the gradients of those inputs that are present."""
        return {
            f"{slot}@GRAD": self.store(gradient, slot).reshape(self.tensors[slot].shape)
            for slot, gradient in gradients.items()
            if slot in self.tensors
        }

    def narrowed(self, values: Array) -> Array:
        """Rounds an intermediate to the case's dtype, unless it would overflow, which a correct kernel must not."""
        result = rounded(values, self.dtype)
        return np.where(np.isinf(result), values, result)


def rounded(values: Array | float, dtype: np.dtype) -> Array:
    return np.asarray(values, np.float32).astype(dtype).astype(np.float32)


def truncated(values: Array | float) -> Array:
    """Drops the bits of a float32 that bfloat16 lacks."""
    return (np.array(values, np.float32).view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)


def row_sum(rows: Array) -> Array:
    """Sums along the last axis and keeps it. NumPy adds pairwise only where that axis is contiguous."""
    return np.ascontiguousarray(rows).sum(-1, keepdims=True)


def row_mean(rows: Array) -> Array:
    return row_sum(rows) / rows.shape[-1]


def running_sum(rows: Array, dtype: np.dtype) -> Array:
    """Gives the partial sums along the last axis, as an accumulator of `dtype` holds them."""
    return f32(np.add.accumulate(rows.astype(dtype), axis=-1, dtype=dtype))


def padded(rows: Array, multiple: int, fill: float = 0) -> Array:
    """Fills the last axis up to a multiple of `multiple`."""
    missing = -rows.shape[-1] % multiple
    return np.concatenate([rows, np.full((*rows.shape[:-1], missing), fill, rows.dtype)], -1) if missing else rows


def tiles(rows: Array, size: int, fill: float = 0) -> Array:
    """Splits the last axis into tiles of `size`, or into one tile if it is shorter."""
    size = min(size, rows.shape[-1])
    return padded(rows, size, fill).reshape(*rows.shape[:-1], ceil_div(rows.shape[-1], size), size)
