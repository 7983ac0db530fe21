"""How a tensor lies in memory: the named layouts, and arrays that are laid out so.

A tensor is a view into a flat storage. Element `(i, j)` is at `offset + i * strides[0] + j * strides[1]`, counted in
elements. The rest of the storage holds poison, which spoils the result of a kernel that reads it.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from pydantic import Field

from ...errors import InvalidInput, unknown
from ...models import ResponseModel
from ..floats.formats import FORMATS, Array
from .specs import Shape

ALIGNMENT = 256
"""Every storage starts at a multiple of this many bytes, as those of CUDA's allocator do."""
_PITCH_MULTIPLE = 16
_SHAPES_KEPT = 1024
"""Thousands of named checks share a few shapes, and a listing asks for them all."""
_TAIL_ROWS, _SHORTEST_TAIL, _LONGEST_TAIL = 16, 2**10, 2**18


class Layout(ResponseModel, frozen=True):
    """Where a tensor's elements lie in its storage. All numbers count elements."""

    name: str
    offset: int
    strides: tuple[int, ...]
    storage_size: int = Field(description="The storage starts at a multiple of 256 bytes. Fill the rest with poison.")


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(max(length, 1) for length in shape[axis + 1 :]) for axis in range(len(shape)))


def in_order(shape: Shape, axes: Sequence[int]) -> Shape:
    """Gives the strides of a tensor without gaps whose `axes` run from the outermost to the innermost."""
    strides = dict(zip(axes, dense_strides(tuple(shape[axis] for axis in axes)), strict=True))
    return tuple(strides[axis] for axis in range(len(shape)))


def _with_pitch(shape: Shape, pitch: int) -> Shape:
    return dense_strides((*shape[:-1], pitch))


# By name: the lowest rank, the offset, and the strides for a shape. No layout depends on the dtype.
_RULES: dict[str, tuple[int, int, Callable[[Shape], Shape]]] = {
    "dense": (0, 0, dense_strides),
    "offset": (0, ALIGNMENT, dense_strides),
    "misaligned": (0, ALIGNMENT + 1, dense_strides),
    "padded": (2, 0, lambda s: _with_pitch(s, (s[-1] // _PITCH_MULTIPLE + 1) * _PITCH_MULTIPLE)),
    "padded_odd": (2, 0, lambda s: _with_pitch(s, s[-1] + 1 + s[-1] % 2)),
    "sliced": (3, 0, lambda s: dense_strides((s[0], s[1] + 1, *s[2:]))),
    "step": (1, 0, lambda s: tuple(2 * stride for stride in dense_strides(s))),
    "transposed": (2, 0, lambda s: in_order(s, range(len(s))[::-1])),
    "last_two_swapped": (3, 0, lambda s: in_order(s, (*range(len(s) - 2), len(s) - 1, len(s) - 2))),
    "first_two_swapped": (3, 0, lambda s: in_order(s, (1, 0, *range(2, len(s))))),
    "channels_last": (3, 0, lambda s: in_order(s, (0, *range(2, len(s)), 1))),
    "broadcast": (2, 0, lambda s: (0, *dense_strides(s[1:]))),
    "broadcast_last": (2, 0, lambda s: (*dense_strides(s[:-1]), 0)),
    "broadcast_all": (1, 0, lambda s: (0,) * len(s)),
}
LAYOUTS = tuple(_RULES)
"""The plainest comes first."""
BROADCASTS = tuple(name for name in LAYOUTS if name.startswith("broadcast"))
"""Elements share their memory in these, so nothing may be written to them."""


def require_layout(name: object) -> None:
    if name not in LAYOUTS:
        raise InvalidInput(unknown("layout", str(name), LAYOUTS))


def _addresses(name: str, shape: Shape) -> tuple[int, Shape]:
    """Gives what decides where the elements lie: the offset, and the strides of the axes that have several."""
    require_layout(name)
    rank, offset, strides = _RULES[name if math.prod(shape) else "dense"]
    if len(shape) < rank:
        return _addresses("dense", shape)
    return offset, tuple(stride for stride, length in zip(strides(shape), shape, strict=True) if length > 1)


@lru_cache(maxsize=_SHAPES_KEPT)
def fits(layout: str, shape: Shape) -> bool:
    """Says whether, for this shape, a layout differs from all those before it in LAYOUTS. So `dense` always fits."""
    addresses = _addresses(layout, shape)
    return all(addresses != _addresses(earlier, shape) for earlier in LAYOUTS[: LAYOUTS.index(layout)])


@lru_cache(maxsize=_SHAPES_KEPT)
def layout_of(name: str, shape: Shape) -> Layout:
    """Takes a layout's name and a shape, and gives its numbers. One that changes nothing there is `dense`."""
    if _addresses(name, shape) == _addresses("dense", shape):
        name = "dense"
    _, offset, strides = _RULES[name]
    return strided(name, shape, offset, strides(shape))


def strided(name: str, shape: Shape, offset: int, strides: Shape) -> Layout:
    """Gives the layout with this offset and these strides.

    Its storage is long enough that a kernel which takes it for dense, or runs some rows too far, stays inside.
    """
    tail = min(max(_TAIL_ROWS * math.prod(shape[-1:]), _SHORTEST_TAIL), _LONGEST_TAIL)
    size = offset + max(extent(shape, strides), math.prod(shape)) + tail
    return Layout(name=name, offset=offset, strides=strides, storage_size=size)


def extent(shape: Shape, strides: Shape) -> int:
    """Gives the number of elements from a view's first to its last."""
    return 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True)) if math.prod(shape) else 0


def poison(dtype: np.dtype[Any]) -> Array:
    """Gives the value of the gaps: NaN, or for integers 0, which is a valid id, so that no kernel crashes on it."""
    return np.array(np.nan if dtype.name in FORMATS or dtype.kind == "f" else 0, dtype)


def aligned_storage(size: int, filler: Array) -> Array:
    """Gives a flat array of `size` times `filler`, which starts at a multiple of ALIGNMENT bytes."""
    raw = np.empty(size * filler.itemsize + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    # Through a memoryview, so that the `base` of its views is the storage itself, and not `raw`.
    storage = np.frombuffer(raw.data[start : start + size * filler.itemsize], filler.dtype)
    storage[...] = filler
    return storage


def view_of(storage: Array, shape: Shape, offset: int, strides: Shape) -> Array:
    """Gives a view of a flat storage. Raises ValueError if it would reach outside."""
    width = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * width, tuple(stride * width for stride in strides))


def lay_out(values: Array, layout: Layout) -> Array:
    """Gives a view with these values into a new, poisoned storage, which is its `base`.

    Along an axis whose stride is 0 it repeats the first entry.
    """
    storage = aligned_storage(layout.storage_size, poison(values.dtype))
    view = view_of(storage, values.shape, layout.offset, layout.strides)
    first = (*(slice(None) if stride else slice(1) for stride in layout.strides), ...)
    view[first] = values[first]
    return view
