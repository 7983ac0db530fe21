"""Ops that reduce along axes or rows: the reductions themselves, softmax and the norms."""

import math

from ...ops.geometry.axes import around_axis, as_matrix, kept_shape, reduced_axes, resolve_axis
from ..cuda.program import Program
from ..cuda.tensor import Tensor, view
from .basics import reduction, sum_over
from .launch import launch, teams_for, teams_for_rows


def reduce(program: Program) -> None:
    op, attrs, x = program.case.op, program.case.attrs, program.inputs["X"]
    axes = reduced_axes(x.shape, attrs.dim, attrs.reduce_all)
    kept = kept_shape(x.shape, axes)
    divisor = math.prod(x.shape[axis] for axis in axes) if op == "reduce_mean" else 1

    def find_largest(out: Tensor) -> None:
        arguments, teams = reduction(x, axes)
        launch(program, "reduce.reduce_max", *arguments, out, count=out.size, teams=teams)

    if not program.is_gradient:
        if op == "reduce_max":
            find_largest(program.outputs["Out"])
        else:
            sum_over(program, x, axes, program.outputs["Out"], divisor)
        return
    upstream, dx = program.inputs["Out@GRAD"].reshape(kept).broadcast_to(x.shape), program.outputs["X@GRAD"]
    if op == "reduce_max":
        find_largest(top := program.scratch(kept))
        arguments, teams = reduction(x, axes)
        launch(
            program, "reduce.count_ties", *arguments, top, ties := program.scratch(kept), count=top.size, teams=teams
        )
        by_element = (view(each.broadcast_to(x.shape)) for each in (top, ties))
        launch(program, "reduce.reduce_max_backward", x, *by_element, view(upstream), dx, count=x.size)
    else:
        sum_over(program, upstream, (), dx, divisor)  # Over no axis, so it only spreads and divides.


def softmax(program: Program) -> None:
    x = program.inputs["X"]
    if x.size == 0:
        return
    outer, length, inner = around_axis(x.shape, resolve_axis(program.case.attrs.axis, x.shape, "axis"))
    rows, options = outer * inner, (length, inner, program.case.op == "log_softmax")
    y = program.scratch(x.shape) if program.is_gradient else program.outputs["Out"]
    launch(program, "softmax.softmax", x, *options, y, count=rows, teams=teams_for_rows(length, inner))
    if program.is_gradient:
        upstream, dx = program.inputs["Out@GRAD"], program.outputs["X@GRAD"]
        launch(
            program, "softmax.softmax_backward", y, upstream, *options, dx, count=rows, teams=teams_for(length, inner)
        )


def norm(program: Program) -> None:
    attrs, x, scale = program.case.attrs, program.inputs["X"], program.inputs.get("Scale")
    rows, length = as_matrix(x.shape, attrs.begin_norm_axis)
    mean = (program.outputs.get("Mean") or program.scratch([rows])) if program.case.op == "layer_norm" else None
    moments = (mean, program.outputs.get("Variance") or program.scratch([rows]), float(attrs.epsilon), 0.0)
    forward = x, scale, program.inputs.get("Bias"), length, moments, program.outputs.get("Y")
    launch(program, "norm.norm_forward", *forward, count=rows, teams=teams_for_rows(length))
    if not program.is_gradient:
        return
    upstream = program.inputs["Y@GRAD"].reshape((rows, length))
    if by_x := program.gradient("X"):
        arguments = x, scale, upstream, length, moments, by_x
        launch(program, "norm.norm_input_gradient", *arguments, count=rows, teams=teams_for(length))
    if by_scale := program.gradient("Scale"):
        teams = teams_for(rows, adjacent_items=length)
        launch(program, "norm.norm_scale_gradient", x, upstream, rows, moments, by_scale, count=length, teams=teams)
    if by_bias := program.gradient("Bias"):
        sum_over(program, upstream, [0], by_bias)
