"""Ops that pick rows: concat, the lookups and sgd."""

import numpy as np

from ...floats.formats import Array
from ...ops.attributes import Attributes
from ...ops.concat import ConcatAttributes
from ...ops.lookup import LookupAttributes, find_rows
from ...ops.sgd import find_targets
from ...tensors.specs import list_slot
from .kernel import Kernel, Tensors


def _concat(t: Tensors, attrs: ConcatAttributes) -> Tensors:
    return {"Out": np.concatenate([t[slot] for slot in list_slot(t, "X")], attrs.axis)}


def _concat_backward(t: Tensors, attrs: ConcatAttributes, upstream: Array) -> Tensors:
    members = list_slot(t, "X")
    ends = np.cumsum([t[slot].shape[attrs.axis] for slot in members])
    return dict(zip(members, np.split(upstream, ends[:-1], attrs.axis), strict=True))


def _lookup(t: Tensors, attrs: LookupAttributes) -> Tensors:
    is_real, rows = find_rows(t, attrs)
    found = np.zeros((is_real.size, t["W"].shape[1]), np.float32)
    found[is_real] = t["W"][rows]
    return {"Out": found}


def _lookup_backward(t: Tensors, attrs: LookupAttributes, upstream: Array) -> Tensors:
    is_real, rows = find_rows(t, attrs)
    gradient = np.zeros(t["W"].shape, np.float32)
    np.add.at(gradient, rows, upstream.reshape(is_real.size, t["W"].shape[1])[is_real])
    return {"W": gradient}


def _sgd(t: Tensors, _: Attributes) -> Tensors:
    gradient = t["Grad"]
    if "Grad.rows" in t:
        gradient = np.zeros(t["Param"].shape, np.float32)
        np.add.at(gradient, find_targets(t), t["Grad"])
    return {"ParamOut": t["Param"] - t["LearningRate"].reshape(()) * gradient}


KERNELS = {
    "concat": Kernel(_concat, _concat_backward),
    "lookup_table": Kernel(_lookup, _lookup_backward),
    "lookup_table_v2": Kernel(_lookup, _lookup_backward),
    "sgd": Kernel(_sgd),
}
