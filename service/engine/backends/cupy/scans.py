"""Ops that depend on the order along an axis: cumsum and topk."""

from ...ops.geometry.axes import around_axis, resolve_axis
from ..cuda.program import Program
from ..cuda.tensor import Tensor
from .launch import launch, teams_for


def _around_dim(program: Program) -> tuple[int, int, int]:
    shape = program.inputs["X"].shape
    return around_axis(shape, resolve_axis(program.case.attrs.dim, shape, "dim"))


def cumsum(program: Program) -> None:
    outer, length, inner = _around_dim(program)
    source, target = ("Out@GRAD", "X@GRAD") if program.is_gradient else ("X", "Out")
    arguments = program.inputs[source], length, inner, program.is_gradient, program.outputs[target]
    launch(program, "cumsum.cumsum", *arguments, count=outer * inner, teams=teams_for(length, inner))


def topk(program: Program) -> None:
    """The result is always sorted, which is right for `sorted=false` too."""
    attrs, x = program.case.attrs, program.inputs["X"]
    outer, length, inner = _around_dim(program)
    buffers = [program.scratch(x.shape, "int64") for _ in range(2)]
    best: tuple[Tensor | None, int, int, int] = (None, length, attrs.k, 1)
    for number in range(max(length - 1, 0).bit_length()):
        span = 2**number
        runs, merged = -(-length // span), (buffers[number % 2], length, attrs.k, 2 * span)
        count = outer * inner * runs * min(span, attrs.k)
        launch(program, "topk.merge_runs", x, inner, attrs.largest, best, runs, merged, count=count)
        best = merged
    if program.is_gradient:
        upstream, dx = program.inputs["Out@GRAD"], program.outputs["X@GRAD"]
        program.zero(dx)
        launch(program, "topk.scatter_chosen", upstream, best, inner, dx, count=upstream.size)
    else:
        out = program.outputs["Out"]
        launch(program, "topk.gather_chosen", x, best, inner, out, program.outputs["Indices"], count=out.size)
