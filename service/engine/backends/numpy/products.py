"""Matrix products, through float32 BLAS."""

from ...floats.formats import Array
from ...ops.geometry.axes import as_matrix
from ...ops.geometry.products import plan_matmul
from ...ops.matmul import FcAttributes, MatmulAttributes, MulAttributes
from .activations import activate
from .kernel import Kernel, Tensors, unbroadcast


def _operands(t: Tensors, attrs: MatmulAttributes) -> tuple[Array, Array]:
    plan = plan_matmul(t["X"].shape, t["Y"].shape, attrs.transpose_X, attrs.transpose_Y)
    x, y = t["X"].reshape(plan.x_shape), t["Y"].reshape(plan.y_shape)
    return x.mT if plan.transpose_x else x, y.mT if plan.transpose_y else y


def _matmul(t: Tensors, attrs: MatmulAttributes) -> Tensors:
    x, y = _operands(t, attrs)
    return {"Out": attrs.alpha * (x @ y)}


def _matmul_backward(t: Tensors, attrs: MatmulAttributes, upstream: Array) -> Tensors:
    plan = plan_matmul(t["X"].shape, t["Y"].shape, attrs.transpose_X, attrs.transpose_Y)
    (x, y), upstream = _operands(t, attrs), upstream.reshape((*plan.batch, plan.m, plan.n))
    by_x = attrs.alpha * unbroadcast(upstream @ y.mT, x.shape)
    by_y = attrs.alpha * unbroadcast(x.mT @ upstream, y.shape)
    return {"X": by_x.mT if plan.transpose_x else by_x, "Y": by_y.mT if plan.transpose_y else by_y}


def _flattened(tensor: Array, first_column_axis: int) -> Array:
    return tensor.reshape(as_matrix(tensor.shape, first_column_axis))


def _mul(t: Tensors, attrs: MulAttributes) -> Tensors:
    return {"Out": _flattened(t["X"], attrs.x_num_col_dims) @ _flattened(t["Y"], attrs.y_num_col_dims)}


def _mul_backward(t: Tensors, attrs: MulAttributes, upstream: Array) -> Tensors:
    x, y = _flattened(t["X"], attrs.x_num_col_dims), _flattened(t["Y"], attrs.y_num_col_dims)
    upstream = _flattened(upstream, attrs.x_num_col_dims)
    return {"X": upstream @ y.T, "Y": x.T @ upstream}


def _fc_value_and_slope(t: Tensors, attrs: FcAttributes) -> tuple[Array, Array]:
    return activate(_flattened(t["Input"], attrs.in_num_col_dims) @ t["W"] + t.get("Bias", 0), attrs.activation_type)


def _fc_backward(t: Tensors, attrs: FcAttributes, upstream: Array) -> Tensors:
    upstream = _flattened(upstream, attrs.in_num_col_dims) * _fc_value_and_slope(t, attrs)[1]
    x = _flattened(t["Input"], attrs.in_num_col_dims)
    return {"Input": upstream @ t["W"].T, "W": x.T @ upstream, "Bias": upstream.sum(0)}


KERNELS = {
    "matmul": Kernel(_matmul, _matmul_backward),
    "mul": Kernel(_mul, _mul_backward),
    "fc": Kernel(lambda t, attrs: {"Out": _fc_value_and_slope(t, attrs)[0]}, _fc_backward),
}
