"""Changes to what any kernel loads, is told, or stores. Each gives a new kernel."""

from dataclasses import replace

import numpy as np

from bf16check.engine.cases.signatures import forward_shapes
from bf16check.engine.floats.formats import FORMATS, numpy_dtype
from bf16check.engine.ops import OPS
from bf16check.errors import InvalidInput

from . import PLAIN, Run


def _is_chosen(slot, dtype_name, only):
    return slot == only if only else dtype_name in FORMATS


def loading(change, only=None, run=PLAIN) -> Run:
    """`change(array)` alters the input `only`, or every float input."""

    def changed(case):
        chosen = {slot: change(x) for slot, x in case.tensors.items() if _is_chosen(slot, x.dtype.name, only)}
        return run(replace(case, tensors={**case.tensors, **chosen}))

    return changed


def storing(change, only=None, run=PLAIN) -> Run:
    """`change(values, dtype)` alters the output `only`, or every float output."""

    def changed(case):
        outputs = run(case)
        for slot, spec in case.outputs.items():
            if _is_chosen(slot, spec.dtype, only) and spec.size:
                outputs[slot] = np.reshape(change(outputs[slot], numpy_dtype(spec.dtype)), spec.shape)
        return outputs

    return changed


def misreading(run=PLAIN, **changes) -> Run:
    """Takes attributes for other values, or for functions of themselves, wherever the shapes allow it."""

    def changed(case):
        update = {name: new(getattr(case.attrs, name)) if callable(new) else new for name, new in changes.items()}
        attrs, op, shapes = case.attrs.model_copy(update=update), OPS[case.op], forward_shapes(case)
        try:
            misread, due = op.output_shapes(shapes, attrs), op.output_shapes(shapes, case.attrs)
            fits = all(misread[slot.name] == due[slot.name] for slot in op.outputs)
        except InvalidInput:
            fits = False
        return run(replace(case, attrs=attrs) if fits else case)

    return changed


def without(slot, run=PLAIN) -> Run:
    return lambda case: run(replace(case, tensors={name: x for name, x in case.tensors.items() if name != slot}))


def when(condition, run, otherwise=PLAIN) -> Run:
    """One code path of a kernel."""
    return lambda case: run(case) if condition(case) else otherwise(case)
