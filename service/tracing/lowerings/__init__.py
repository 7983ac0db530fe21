"""Lowerings: how an ATen op is written in a graph's ops. One that has none is traced through PyTorch's definition."""

from . import attention, indexing, layers, losses, moves, norms, pointwise, reductions, resampling, scaled
from .base import Call, Lowering

__all__ = ["LOWERINGS", "Call"]

LOWERINGS: dict[str, Lowering] = {
    name: lowering
    for module in (pointwise, moves, indexing, reductions, norms, layers, losses, attention, resampling, scaled)
    for names, lowering in module.LOWERINGS.items()
    for name in names.split()
}
