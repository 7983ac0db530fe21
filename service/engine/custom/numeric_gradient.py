"""Central differences of the reference."""

import numpy as np

from ..cases.case import Case, Signature
from ..cases.cost import flops
from ..cases.reference import formula_of, split_into_rows
from ..floats.formats import Array
from ..intervals.formula import Formula
from ..tensors.specs import GRAD


def _forward(signature: Signature) -> Signature:
    """Gives the case whose outputs are those that have an upstream gradient."""
    inputs = {name: spec for name, spec in signature.inputs.items() if not name.endswith(GRAD)}
    outputs = {name.removesuffix(GRAD): spec for name, spec in signature.inputs.items() if name not in inputs}
    return Signature(signature.op, signature.dtype, signature.attrs, inputs, outputs)


def numeric_flops(signature: Signature) -> float:
    """Gives the operations that central differences of a gradient case take.

    Each element needs two evaluations: of its own row where the op has rows, else of the whole case.
    """
    forward = _forward(signature)
    split, _ = split_into_rows(forward, next(iter(forward.outputs)))
    rows = {slot: max(shape[0], 1) for slot, shape in split.items()}
    evaluations = sum(2 * spec.size / rows.get(name.removesuffix(GRAD), 1) for name, spec in signature.outputs.items())
    return evaluations * flops(forward)


def central_differences(case: Case, slot: str, delta: float) -> Array:
    """Gives the derivative of sum(upstream * output) with respect to one input, in steps of `delta`."""
    signature = _forward(case)
    forward = Case(**vars(signature), tensors={name: case.tensors[name] for name in signature.inputs})
    through = [_through(forward, output, case.tensors[output + GRAD], slot, delta) for output in forward.outputs]
    return np.asarray(np.sum(through, 0))


def _through(case: Case, output: str, upstream: Array, slot: str, delta: float) -> Array:
    formula = formula_of(case, output, may_tile=False).with_floats(lambda array: array.astype(np.float64))
    upstream = upstream.astype(np.float64).reshape(formula.rows, formula.row_length)
    size = case.tensors[slot].size
    gradient = np.empty(size)
    if slot not in formula.row_slots:
        for element in range(size):
            gradient[element] = _change(formula, slot, np.array([element]), delta) @ upstream.ravel()
    else:
        # Rows do not affect each other, so one evaluation takes a block of copies, each with another element moved.
        row_size = size // max(formula.rows, 1)
        for start in range(0, size, formula.rows_per_block):
            row, column = np.divmod(np.arange(start, min(start + formula.rows_per_block, size)), row_size)
            change = _change(formula.restricted(row), slot, np.arange(row.size) * row_size + column, delta)
            gradient[start : start + row.size] = (change.reshape(upstream[row].shape) * upstream[row]).sum(1)
    return gradient.reshape(case.tensors[slot].shape) / (2 * delta)


def _change(formula: Formula, slot: str, elements: Array, delta: float) -> Array:
    def moved_by(step: float) -> Array:
        moved = formula.inputs[slot].copy()
        moved.flat[elements] += step
        return formula.with_inputs({slot: moved}).reference()

    return np.asarray(moved_by(delta) - moved_by(-delta))
