"""Ops on sparse rows. Paddle takes SelectedRows only through its operators, which work on variables in a scope."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from ..frameworks import Tensor, Tensors
from .loading import load_paddle


def run_on_rows(op: str, t: Tensors, output: tuple[str, str], attrs: Mapping[str, Any]) -> Tensor:
    """Runs one of Paddle's ops on inputs with sparse rows, and gives its output.

    `output` is the slot and its variable, which is an input's where the op works in place.
    """
    paddle = load_paddle()
    scope, place = paddle.base.core.Scope(), paddle.framework._current_expected_place()
    slots = {slot: slot for slot in t if not slot.endswith(".rows")}
    height = _height(t)
    for slot in slots:
        if f"{slot}.rows" in t:
            rows = scope.var(slot).get_selected_rows()
            rows.set_height(height)
            rows.set_rows(t[f"{slot}.rows"].numpy().tolist())
            rows.sync_index()
        _values(scope, slot, t).set(np.ascontiguousarray(t[slot].numpy()), place)
    slot, variable = output
    result = _values(scope, variable, t)
    _operator(op, slots, {slot: variable}, attrs).run(scope, place)
    return paddle.to_tensor(np.array(result))


def _values(scope: Any, name: str, t: Tensors) -> Any:
    variable = scope.var(name)
    return (variable.get_selected_rows() if f"{name}.rows" in t else variable).get_tensor()


def _height(t: Tensors) -> int:
    """Gives the height of the dense table that the rows are taken from."""
    if "Param" in t and "Param.rows" not in t:
        return int(t["Param"].shape[0])
    return 1 + max(int(t[slot].numpy().max(initial=0)) for slot in t if slot.endswith(".rows"))


def _operator(op: str, inputs: Mapping[str, str], outputs: Mapping[str, str], attrs: Mapping[str, int]) -> Any:
    messages = import_module("paddle.base.proto.framework_pb2")
    description = messages.OpDesc(type=op)
    for variables, slots in ((description.inputs, inputs), (description.outputs, outputs)):
        for slot, name in slots.items():
            variables.add(parameter=slot, arguments=[name])
    for name, value in attrs.items():
        description.attrs.add(name=name, type=messages.LONG, l=value)
    return load_paddle().base.core.Operator.create(description.SerializeToString())
