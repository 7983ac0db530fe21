"""What a kernel of the `numpy` backend is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...floats.formats import Array
from ...tensors.specs import Shape

Tensors = Mapping[str, Array]


@dataclass(frozen=True)
class Kernel:
    """Float32 arrays in and out. Outputs may have any shape that holds their elements in C order."""

    forward: Callable[[Tensors, Any], Tensors]
    backward: Callable[[Tensors, Any, Array], Tensors] | None = None
    """From the inputs, the attributes and the upstream gradient, the gradient of each float input."""


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    summed: Array = gradient.sum(tuple(axis for axis, length in enumerate(padded) if length == 1), keepdims=True)
    return summed
