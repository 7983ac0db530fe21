"""Hands an op's formula to the judge: one output at a time, and split into rows where the op allows it."""

from collections.abc import Mapping
from typing import Any

from ..floats.formats import FORMATS
from ..intervals.formula import Formula, Operands
from ..intervals.interval import Interval
from ..intervals.roles import FormatRoles
from ..ops import OPS
from ..tensors.specs import GRAD, Shape
from .case import Case, Signature
from .signatures import forward_shapes, upstream_slot


def split_into_rows(signature: Signature, output: str) -> tuple[Mapping[str, Shape], Any]:
    """Takes one output of a case, and gives the new shapes of the inputs that are split, and attributes to match.

    With no shapes, the output is judged whole.
    """
    op = OPS[signature.op]
    upstream = upstream_slot(op)
    rows = op.rows(forward_shapes(signature), signature.attrs)
    # The gradient of a shared input is a sum over all rows.
    if rows is None or (output.endswith(GRAD) and output.removesuffix(GRAD) not in rows.shapes):
        return {}, signature.attrs
    shapes = {**rows.shapes, upstream: rows.shapes[op.outputs[0].name]}
    return {name: shape for name, shape in shapes.items() if name in signature.inputs}, rows.attrs


def roles_of(signature: Signature) -> FormatRoles:
    return OPS[signature.op].format_roles(signature.inputs, signature.attrs, signature.dtype)


def formula_of(case: Case, output: str) -> Formula:
    """Gives one output of a case as a function of its inputs."""
    op, spec, is_gradient = OPS[case.op], case.outputs[output], case.direction == "grad"
    shapes, attrs = split_into_rows(case, output)

    def evaluate(x: Operands) -> Interval:
        if not is_gradient:
            return op.forward(x, attrs, output)
        gradient = op.backward(x, attrs, output.removesuffix(GRAD))
        # A kernel that rounds a float32 weight to the case's dtype gets its gradient in that dtype too.
        return gradient.rounded if spec.dtype != case.dtype and x.precision.stage else gradient

    return Formula(
        evaluate,
        {name: array.reshape(shapes.get(name, array.shape)) for name, array in case.tensors.items()},
        roles_of(case),
        FORMATS.get(spec.dtype),
        spec.shape,
        rows=next(iter(shapes.values()))[0] if shapes else 1,
        row_slots=frozenset(shapes),
        keeps_sign_of_zero=op.only_moves_data and not is_gradient and spec.dtype in FORMATS,
        multiplies=op.multiplies,
        shares_sums=op.normalises and bool(shapes),
        exponentiates=op.exponentiates,
        natural_size=lambda x: op.natural_size(x, attrs, output),
        lossy_form=op.lossy_form(case.attrs),
    )
