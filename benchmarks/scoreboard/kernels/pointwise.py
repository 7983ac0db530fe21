"""Casts, binary ops, scale, and the ops that add or move whole tensors and rows."""

import numpy as np

from bf16check.engine.backends.numpy import KERNELS
from bf16check.engine.ops.geometry.axes import align
from bf16check.engine.ops.geometry.sparse_rows import locate
from bf16check.engine.tensors.specs import list_slot


def binary(value, gradients=None):
    def form(m, t, attrs, g):
        x_shape, y_shape, _ = align(t["X"].shape, t["Y"].shape, attrs.axis)
        x, y = t["X"].reshape(x_shape), t["Y"].reshape(y_shape)
        if g is None:
            return {"Out": value(m, x, y)}
        by_x, by_y = map(m.stage, gradients(m, x, y, g))
        return {"X": m.unbroadcast(by_x, x_shape), "Y": m.unbroadcast(by_y, y_shape)}

    return form


def _quotient_gradients(m, x, y, g):
    return g / y, -g * m.stage(m.saved(x / y) / y)


def choice(pick, share_of_tie):
    """max or min. X gets this share of the gradient at a tie."""

    def gradients(m, x, y, g):
        share = np.where(x == y, np.float32(share_of_tie), pick(x, y) == x)
        return g * share, g * (1 - share)

    return binary(lambda m, x, y: pick(x, y), gradients)


def scale(m, t, attrs, g):
    r, x = m.stage, t["X"]
    factor, bias = r(t.get("ScaleTensor", attrs.scale)).reshape(()), r(attrs.bias)
    scaled = x if attrs.bias_after_scale else r(x + bias)
    if g is not None:
        return {"X": g * factor, "ScaleTensor": m.total(r(g * scaled).ravel(), 0)}
    return {"Out": r(x * factor) + bias if attrs.bias_after_scale else scaled * factor}


def add_tensors(m, t, attrs, g):
    members = list_slot(t, "X")
    return {"Out": m.total(np.stack([t[slot] for slot in members]), 0)} if g is None else dict.fromkeys(members, g)


def concat(m, t, attrs, g):
    return KERNELS["concat"].forward(t, attrs) if g is None else KERNELS["concat"].backward(t, attrs, g)


def lookup(m, t, attrs, g):
    table, ids = t["W"], t["Ids"].ravel()
    is_real = ids != attrs.padding_idx
    rows = locate(ids[is_real], "Ids", len(table), t.get("W.rows"), "W")
    if g is not None:
        return {"W": m.scatter(g.reshape(ids.size, table.shape[1])[is_real], rows, len(table))}
    found = np.zeros((ids.size, table.shape[1]), np.float32)
    found[is_real] = table[rows]
    return {"Out": found}


def sgd(m, t, attrs, g, scales_first=False):
    param, gradient, rate = t["Param"], t["Grad"], m.stage(t["LearningRate"]).reshape(())
    if scales_first:
        gradient, rate = rate * gradient, 1
    if "Grad.rows" in t:
        rows = locate(t["Grad.rows"], "Grad.rows", len(param), t.get("Param.rows"), "Param")
        gradient = m.stage(m.scatter(gradient, rows, len(param)))
    return {"ParamOut": param - m.stage(rate * gradient)}


FORMS = {
    "cast": lambda m, t, attrs, g: {"Out": t["X"]},
    "elementwise_add": binary(lambda m, x, y: x + y, lambda m, x, y, g: (g, g)),
    "elementwise_sub": binary(lambda m, x, y: x - y, lambda m, x, y, g: (g, -g)),
    "elementwise_mul": binary(lambda m, x, y: x * y, lambda m, x, y, g: (g * y, g * x)),
    "elementwise_div": binary(lambda m, x, y: m.divide(x, y), _quotient_gradients),
    "elementwise_max": choice(np.maximum, 0),
    "elementwise_min": choice(np.minimum, 1),
    "scale": scale,
    "sum": add_tensors,
    "concat": concat,
    "lookup_table": lookup,
    "lookup_table_v2": lookup,
    "sgd": sgd,
}
