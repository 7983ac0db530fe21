"""Ops on the rows of a table. The host turns ids into row numbers, and the card does all else."""

import numpy as np

from ...floats.formats import Array
from ...ops.geometry.axes import as_matrix
from ...ops.lookup import find_rows
from ...ops.sgd import find_targets
from ..cuda.program import Program
from ..cuda.tensor import Tensor
from .launch import launch, teams_for


def lookup(program: Program) -> None:
    is_real, rows = find_rows(program.case.tensors, program.case.attrs)
    if program.is_gradient:
        _sum_rows(program, program.inputs["Out@GRAD"], np.flatnonzero(is_real), rows, program.outputs["W@GRAD"])
        return
    table, out = program.inputs["W"], program.outputs["Out"]
    sources = np.full(is_real.size, -1, np.int64)
    sources[is_real] = rows
    launch(program, "rows.gather_rows", table, program.upload(sources), table.shape[1], out, count=out.size)


def sgd(program: Program) -> None:
    param, grad, out = program.inputs["Param"], program.inputs["Grad"], program.outputs["ParamOut"]
    if "Grad.rows" in program.inputs:
        sparse, grad = grad, program.scratch(param.shape)
        _sum_rows(program, sparse, np.arange(sparse.shape[0]), find_targets(program.case.tensors), grad)
    launch(program, "elementwise.sgd", param, grad, program.inputs["LearningRate"], out, count=out.size)


def _sum_rows(program: Program, table: Tensor, sources: Array, targets: Array, out: Tensor) -> None:
    """Row `sources[i]` of the table is added to row `targets[i]` of `out`, which starts at zero."""
    height, width = as_matrix(out.shape, 1)
    counts = np.bincount(targets, minlength=height)
    starts, ordered = np.append(0, np.cumsum(counts)), sources[np.argsort(targets, kind="stable")]
    indices = [program.upload(each.astype(np.int64)) for each in (starts, ordered)]
    teams = teams_for(-(-targets.size // max(height, 1)), adjacent_items=width)
    launch(program, "rows.sum_rows", table, *indices, width, out, count=out.size, teams=teams)
