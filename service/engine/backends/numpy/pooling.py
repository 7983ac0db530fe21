"""Pooling, one window at a time over all planes."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from ...floats.formats import Array
from ...ops.geometry.pooling import Pooling, PoolingAttributes, Windows, plan_pooling
from .kernel import Kernel, Tensors


def _along(windows: Windows) -> list[tuple[int, slice, int]]:
    spans = map(slice, windows.starts.tolist(), windows.ends.tolist())
    return list(zip(range(windows.positions), spans, windows.divisors.tolist(), strict=True))


def _windows(plan: Pooling) -> Iterator[tuple[tuple[Any, int, int], tuple[Any, slice, slice], int]]:
    """Each window's place in the output, its cells, and the divisor of its average."""
    for (row, rows, height), (column, columns, width) in product(_along(plan.height), _along(plan.width)):
        yield (..., row, column), (..., rows, columns), height * width


def _forward(t: Tensors, attrs: PoolingAttributes) -> Tensors:
    plan, x = plan_pooling(t["X"].shape, attrs), t["X"].transpose(attrs.nchw_axes)
    pooled = np.empty(plan.output_shape, np.float32)
    for place, cells, divisor in _windows(plan):
        pooled[place] = x[cells].max((2, 3)) if attrs.pooling_type == "max" else x[cells].sum((2, 3)) / divisor
    return {"Out": pooled.transpose(attrs.native_axes)}


def _backward(t: Tensors, attrs: PoolingAttributes, upstream: Array) -> Tensors:
    plan, x = plan_pooling(t["X"].shape, attrs), t["X"].transpose(attrs.nchw_axes)
    upstream, gradient = upstream.transpose(attrs.nchw_axes), np.zeros(x.shape, np.float32)
    for place, cells, divisor in _windows(plan):
        if attrs.pooling_type == "avg":
            gradient[cells] += (upstream[place] / divisor)[..., None, None]
        else:
            window = x[cells]
            height, width = window.shape[2:]
            first_largest = window.reshape(plan.batch, plan.channels, 1, 1, height * width).argmax(-1)
            is_chosen = np.arange(height * width).reshape(height, width) == first_largest
            gradient[cells] += upstream[place][..., None, None] * is_chosen
    return {"X": gradient.transpose(attrs.native_axes)}


KERNELS = {"pool2d": Kernel(_forward, _backward)}
