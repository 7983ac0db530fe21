"""Binary ops, scale and sum."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from ...floats.formats import Array
from ...ops.elementwise import ElementwiseAttributes
from ...ops.geometry.axes import align
from ...ops.scale import ScaleAttributes
from ...tensors.specs import list_slot
from .kernel import Kernel, Tensors, unbroadcast


def _binary(step: np.ufunc, gradients: Callable[[Array, Array, Array], tuple[Array, Array]]) -> Kernel:
    def operands(t: Tensors, attrs: ElementwiseAttributes) -> tuple[Array, Array]:
        x_shape, y_shape, _ = align(t["X"].shape, t["Y"].shape, attrs.axis)
        return t["X"].reshape(x_shape), t["Y"].reshape(y_shape)

    def backward(t: Tensors, attrs: ElementwiseAttributes, upstream: Array) -> Tensors:
        x, y = operands(t, attrs)
        by_x, by_y = gradients(x, y, upstream)
        return {"X": unbroadcast(by_x, x.shape), "Y": unbroadcast(by_y, y.shape)}

    return Kernel(lambda t, attrs: {"Out": step(*operands(t, attrs))}, backward)


def _factor(t: Tensors, attrs: ScaleAttributes) -> Array:
    return np.asarray(t.get("ScaleTensor", attrs.scale), np.float32).reshape(())


def _scale(t: Tensors, attrs: ScaleAttributes) -> Tensors:
    x, factor = t["X"], _factor(t, attrs)
    return {"Out": x * factor + attrs.bias if attrs.bias_after_scale else (x + attrs.bias) * factor}


def _scale_backward(t: Tensors, attrs: ScaleAttributes, upstream: Array) -> Tensors:
    scaled = t["X"] if attrs.bias_after_scale else t["X"] + attrs.bias
    return {"X": upstream * _factor(t, attrs), "ScaleTensor": unbroadcast(upstream * scaled, ())}


KERNELS = {
    "elementwise_add": _binary(np.add, lambda x, y, g: (g, g)),
    "elementwise_sub": _binary(np.subtract, lambda x, y, g: (g, -g)),
    "elementwise_mul": _binary(np.multiply, lambda x, y, g: (g * y, g * x)),
    "elementwise_div": _binary(np.divide, lambda x, y, g: (g / y, -g * (x / y / y))),
    "elementwise_max": _binary(np.maximum, lambda x, y, g: (g * (x > y), g * (x <= y))),
    "elementwise_min": _binary(np.minimum, lambda x, y, g: (g * (x < y), g * (x >= y))),
    "scale": Kernel(_scale, _scale_backward),
    "sum": Kernel(
        lambda t, _: {"Out": reduce(np.add, (t[slot] for slot in list_slot(t, "X")))},
        lambda t, _, upstream: dict.fromkeys(list_slot(t, "X"), upstream),
    ),
}
