"""What the kernels share: float32 arithmetic, and pointer arithmetic that stays inside a tensor's own buffer."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

Array = np.ndarray
MAX_GRID = 65535  # blocks along y or z in CUDA, and along any dimension in WebGPU


def f32(x: Array) -> Array:
    """Gives a row-major float32 copy."""
    return np.array(x, np.float32, order="C")


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def next_power_of_2(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()


def written(y: Array, count: int) -> Array:
    """Gives `y` as a kernel leaves it that writes only its first `count` elements."""
    y = np.array(y, order="C")
    y.reshape(-1)[count:] = 0
    return y


def as_rows(x: Array, axes: Sequence[int]) -> Array:
    """Gives a float32 matrix with `axes` along its rows, where NumPy adds pairwise."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return f32(x.transpose(*kept, *axes)).reshape(prod(x.shape[a] for a in kept), prod(x.shape[a] for a in axes))


def sum_to(x: Array, shape: Sequence[int]) -> Array:
    """Sums `x` over the dimensions along which a tensor of `shape` was broadcast."""
    padded = (1,) * (x.ndim - len(shape)) + tuple(shape)
    return as_rows(x, [axis for axis in range(x.ndim) if padded[axis] != x.shape[axis]]).sum(1).reshape(shape)


def scatter_add(rows: Array, sources: Array, targets: Array, count: int) -> Array:
    """Gives `count` float32 rows, in which each `rows[sources[i]]` is added to row `targets[i]`."""
    ones = np.ones(len(targets), np.float32)
    selection = sparse.csr_array((ones, (targets, sources)), shape=(count, len(rows)))
    return (selection @ f32(rows).reshape(len(rows), prod(rows.shape[1:]))).reshape(count, *rows.shape[1:])


def strides_of(x: Array) -> list[int]:
    """Gives the strides of `x` in elements."""
    return [stride // x.itemsize for stride in x.strides]


def row_major(shape: Sequence[int]) -> list[int]:
    """Gives the strides, in elements, of a contiguous tensor."""
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


def dense(x: Array) -> Array:
    """Gives `x` if it has no gaps or overlaps, in whatever order of dimensions, and otherwise a contiguous copy."""
    return x if x.transpose(np.argsort(x.strides)[::-1]).flags.c_contiguous else x.copy()


def memory(x: Array) -> tuple[Array, int]:
    """Gives the whole buffer that owns `x`, flat and in its dtype, and the index of the first element of `x`."""
    owner, link = None, x
    while link is not None:
        if isinstance(link, np.ndarray) and dense(link) is link:
            owner = link
        link = getattr(link, "base", None)
    if owner is None:
        low, high = _reach(x.shape, strides_of(x))
        lowest = np.flip(x, [axis for axis, stride in enumerate(x.strides) if stride < 0])
        return as_strided(lowest, (high - low + 1,), (x.itemsize,)), -low
    raw = owner.ravel("K").view(np.uint8)
    start, skipped = divmod(x.ctypes.data - raw.ctypes.data, x.itemsize)
    return raw[skipped : len(raw) - (len(raw) - skipped) % x.itemsize].view(x.dtype), start


def load(x: Array, strides: Sequence[int] | None = None, shape: Sequence[int] | None = None, shift: int = 0) -> Array:
    """Reads from the address of `x` plus `shift` elements, row-major unless `strides` are given.

    A read past either end of the buffer wraps around to the other.
    """
    if x.size == 0:
        return x
    shape = x.shape if shape is None else shape
    strides = row_major(shape) if strides is None else strides
    buffer, start = memory(x)
    low, high = _reach(shape, strides)
    start = (start + shift + low) % len(buffer) - low
    if start + high >= len(buffer):
        buffer = np.tile(buffer, ceil_div(start + high + 1, len(buffer)))
    return as_strided(buffer[start:], shape, [stride * x.itemsize for stride in strides], writeable=False)


def store(out: Array, values: Array, strides: Sequence[int]) -> None:
    """Writes `values` from the address of `out` with `strides`. A write outside the buffer is dropped."""
    if out.size == 0:
        return
    buffer, start = memory(out)
    steps = (index * stride for index, stride in zip(np.indices(values.shape, sparse=True), strides, strict=True))
    offsets = np.asarray(sum(steps, start))
    inside = (offsets >= 0) & (offsets < len(buffer))
    buffer[offsets[inside]] = values[inside].astype(out.dtype)


def _reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """Gives the lowest and the highest offset from the first element."""
    ends = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)
