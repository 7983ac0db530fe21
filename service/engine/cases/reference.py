"""Hands an op's formula to the judge: one output at a time, and split into parts where the op allows it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..floats.formats import FORMATS
from ..intervals.formula import Formula, Operands
from ..intervals.interval import Interval
from ..intervals.roles import FormatRoles
from ..intervals.tiles import Cuts, Grid
from ..ops import OPS
from ..ops.base import Op, Tiles
from ..tensors.specs import GRAD, Shape
from .case import Case, Signature
from .signatures import forward_shapes, upstream_slots

LARGE_TENSOR = 2**16
"""A case is cut into tiles if one of its rows needs a tensor with more elements."""


def split_into_rows(signature: Signature, output: str) -> tuple[Mapping[str, Shape], Any]:
    """Takes one output of a case, and gives the new shapes of the inputs that are split, and attributes to match.

    With no shapes, the output is judged whole.
    """
    op = OPS[signature.op]
    rows = op.rows(forward_shapes(signature), signature.attrs)
    if rows is None or output in op.shared_outputs(signature.attrs):
        return {}, signature.attrs
    if output.endswith(GRAD) and output.removesuffix(GRAD) not in rows.shapes:  # It is a sum over all rows.
        return {}, signature.attrs
    shapes = {**rows.shapes, **{name: rows.shapes[name.removesuffix(GRAD)] for name in upstream_slots(op)}}
    return {name: shape for name, shape in shapes.items() if name in signature.inputs}, rows.attrs


class Split(NamedTuple):
    """One output of a case, cut into parts."""

    grid: Grid
    attrs: Any
    tiles: Tiles[Any] | None = None
    """None where it is cut into the op's rows, or not at all."""


def split(signature: Signature, output: str, may_tile: bool = True) -> Split:
    """Takes one output of a case, and gives it cut into rows, or into tiles where a row would need too much."""
    shapes, attrs = split_into_rows(signature, output)
    grid = _grid(signature, output, shapes, Cuts(dict.fromkeys(shapes, 0)))
    is_large = may_tile and grid.least_widened > LARGE_TENSOR
    if is_large and (tiles := OPS[signature.op].tiles(forward_shapes(signature), signature.attrs, output)):
        return Split(_grid(signature, output, tiles.shapes, tiles.cuts), tiles.attrs, tiles)
    return Split(grid, attrs)


def _grid(signature: Signature, output: str, reshaped: Mapping[str, Shape], cuts: Cuts) -> Grid:
    shapes = {slot: reshaped.get(slot, spec.shape) for slot, spec in signature.inputs.items()}
    rows = next((shapes[slot][axis] for slot, axis in cuts.row_axes.items() if slot in shapes), 1)
    return Grid(rows, math.prod(signature.outputs[output].shape) // max(rows, 1), shapes, cuts)


def roles_of(signature: Signature) -> FormatRoles:
    return OPS[signature.op].format_roles(signature.inputs, signature.attrs, signature.dtype)


def formula_of(case: Case, output: str, may_tile: bool = True, op: Op[Any] | None = None) -> Formula:
    """Gives one output of a case as a function of its inputs. Without `may_tile`, they split on their first axis.

    `op` computes it in place of the case's own, as a mistaken kernel does.
    """
    op, spec, is_gradient = op or OPS[case.op], case.outputs[output], case.direction == "grad"
    grid, attrs, tiles = split(case, output, may_tile)
    inputs = {name: array.reshape(grid.inputs[name]) for name, array in case.tensors.items()}
    if tiles and tiles.row_ids:
        inputs.setdefault(tiles.row_ids, np.arange(grid.rows))
    if tiles and tiles.column_ids:
        inputs[tiles.column_ids] = np.arange(grid.columns)
    given = dict(op.answers(case.tensors, case.attrs, case.answers))
    shared = {name: given.pop(name) for name in op.shared_outputs(case.attrs) if name in given}
    answers = {name: array.reshape(grid.rows, -1) for name, array in given.items() if array.size}

    def evaluate(x: Operands) -> Interval:
        if not is_gradient:
            return op.forward(x, attrs, output)
        gradient = op.backward(x, attrs, output.removesuffix(GRAD))
        # A kernel that rounds a float32 weight to the case's dtype gets its gradient in that dtype too.
        return gradient.rounded if spec.dtype != case.dtype and x.precision.stage else gradient

    return Formula(
        evaluate,
        inputs | answers | shared,
        roles_of(case),
        FORMATS.get(spec.dtype),
        spec.shape,
        rows=grid.rows,
        row_slots=frozenset(grid.cuts.row_axes.keys() & inputs.keys()).union(answers if grid.cuts.row_axes else ()),
        keeps_sign_of_zero=op.only_moves_data and not is_gradient and spec.dtype in FORMATS,
        multiplies=op.multiplies,
        multiplies_narrow=op.name == "scaled_matmul",
        shares_sums=op.normalises and bool(grid.cuts.row_axes),
        exponentiates=op.exponentiates,
        natural_size=lambda x: op.natural_size(x, attrs, output),
        lossy_form=op.lossy_form(case.attrs),
        cuts=tiles.cuts if tiles else None,
    )
