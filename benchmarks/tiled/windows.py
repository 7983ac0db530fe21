"""The data formats and paddings that convolutions and pooling share."""

from collections.abc import Mapping, Sequence
from typing import Any

from .arrays import Array, ceil_div, f32

Attrs = Mapping[str, Any]


def channels_last(attrs: Attrs) -> bool:
    return attrs.get("data_format") == "NHWC"


def image_size(shape: Sequence[int], attrs: Attrs) -> Sequence[int]:
    """Gives the height and width."""
    return shape[1:3] if channels_last(attrs) else shape[2:]


def to_nchw(x: Array, attrs: Attrs) -> Array:
    """Gives `x` in float32 with its channels second."""
    return f32(x.transpose(0, 3, 1, 2) if channels_last(attrs) else x)


def from_nchw(y: Array, like: Array, attrs: Attrs) -> Array:
    """Gives `y` in the op's data format and the dtype of `like`."""
    return (y.transpose(0, 2, 3, 1) if channels_last(attrs) else y).astype(like.dtype, order="C")


def paddings(size: Sequence[int], window: Sequence[int], attrs: Attrs) -> list[tuple[int, int]]:
    """Gives the padding before and after the height, and then the width."""
    algorithm, cells = attrs.get("padding_algorithm"), attrs.get("paddings", (0, 0))
    if algorithm == "VALID":
        return [(0, 0), (0, 0)]
    if algorithm == "SAME":
        axes = zip(size, window, attrs.get("strides", (1, 1)), strict=True)
        totals = [max((ceil_div(n, s) - 1) * s + k - n, 0) for n, k, s in axes]
        return [(total // 2, total - total // 2) for total in totals]
    return [(cell, cell) for cell in cells] if len(cells) == 2 else [(cells[0], cells[1]), (cells[2], cells[3])]
