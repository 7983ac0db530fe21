"""pool2d. The host lists each axis's windows in tables, so one kernel serves the adaptive ones too."""

import numpy as np

from ...ops.geometry.pooling import plan_pooling
from ..cuda.program import Program
from ..cuda.tensor import Argument, Tensor, image
from .launch import launch, teams_for


def pool(program: Program) -> None:
    attrs = program.case.attrs
    plan, is_max = plan_pooling(program.inputs["X"].shape, attrs), attrs.pooling_type == "max"

    def as_image(tensor: Tensor) -> Argument:
        return image(tensor.select(attrs.nchw_axes))

    def table(*columns: object) -> Tensor:
        return program.upload(np.array(columns, np.int64).T)

    x, axes = as_image(program.inputs["X"]), (plan.height, plan.width)
    windows = [(table(axis.starts, axis.ends), table(axis.divisors)) for axis in axes]
    if not program.is_gradient:
        out = program.outputs["Out"]
        teams = teams_for(plan.height.kernel * plan.width.kernel, adjacent_items=out.shape[-1])
        launch(program, "pooling.pool", x, *windows, is_max, as_image(out), count=out.size, teams=teams)
        return
    upstream, dx = program.inputs["Out@GRAD"], program.outputs["X@GRAD"]
    winners = program.scratch(upstream.shape, "int64") if is_max else None
    if winners:
        launch(program, "pooling.pool_winners", x, *windows, as_image(winners), count=winners.size)
    arguments = as_image(upstream), winners, *windows, *(table(*axis.holding_cells) for axis in axes), as_image(dx)
    launch(program, "pooling.pool_backward", *arguments, count=dx.size)
