"""matmul, mul and fc."""

import numpy as np

from bf16check.engine.ops.geometry.axes import as_matrix
from bf16check.engine.ops.geometry.products import plan_matmul

from .curves import fuse


def matmul(m, t, attrs, g):
    plan = plan_matmul(t["X"].shape, t["Y"].shape, attrs.transpose_X, attrs.transpose_Y)
    x, y = t["X"].reshape(plan.x_shape), m.stage(t["Y"]).reshape(plan.y_shape)
    x, y = x.mT if plan.transpose_x else x, y.mT if plan.transpose_y else y

    def scaled(product):
        return product if attrs.alpha == 1 else m.stage(attrs.alpha) * m.stage(product)

    if g is None:
        return {"Out": scaled(m.dot(x, y))}
    g = g.reshape((*plan.batch, plan.m, plan.n))
    by_x, by_y = scaled(m.unbroadcast(m.dot(g, y.mT), x.shape)), scaled(m.unbroadcast(m.dot(x.mT, g), y.shape))
    return {"X": by_x.mT if plan.transpose_x else by_x, "Y": by_y.mT if plan.transpose_y else by_y}


def _matrix(tensor, first_column_axis):
    return tensor.reshape(as_matrix(tensor.shape, first_column_axis))


def mul(m, t, attrs, g):
    x, y = _matrix(t["X"], attrs.x_num_col_dims), _matrix(m.stage(t["Y"]), attrs.y_num_col_dims)
    if g is None:
        return {"Out": m.dot(x, y)}
    g = _matrix(g, attrs.x_num_col_dims)
    return {"X": m.dot(g, y.T), "Y": m.dot(x.T, g)}


def bias_last(m, x, weights, bias):
    return m.stage(m.dot(x, weights)) + bias


def bias_first(m, x, weights, bias):
    """The accumulator starts at the bias."""
    return m.dot(np.hstack([np.ones((len(x), 1), np.float32), x]), np.vstack([bias, weights]))


def fc(m, t, attrs, g, affine=bias_last):
    x, weights = _matrix(t["Input"], attrs.in_num_col_dims), m.stage(t["W"])
    linear = affine(m, x, weights, m.stage(t["Bias"])) if "Bias" in t else m.dot(x, weights)
    value, slope = fuse(m, linear, attrs.activation_type)
    if g is None:
        return {"Out": value}
    g = _matrix(g, attrs.in_num_col_dims)
    g = m.stage(g * m.stage(slope)) if attrs.activation_type else g
    return {"Input": m.dot(g, weights.T), "W": m.dot(x.T, g), "Bias": m.total(g, 0)}


FORMS = {"matmul": matmul, "mul": mul, "fc": fc}
