"""Pooling. oneDNN's windows have one size and one stride."""

import numpy as np

from ...ops.geometry.pooling import Windows, plan_pooling
from ...tensors.specs import GRAD
from ..base import Unsupported
from .api import ALGORITHMS, Arg, Dims
from .program import OnednnProgram


def _geometry(windows: Windows, is_average: bool) -> tuple[int, int, int, int, int]:
    """One axis's stride, kernel, dilation, and padding before and after."""
    if windows.stride is None:
        if windows.cells % windows.positions:
            raise Unsupported("oneDNN has no adaptive pooling whose windows differ in size or overlap.")
        return windows.cells // windows.positions, windows.cells // windows.positions, 0, 0, 0
    # A ceil_mode overhang is further padding.
    after = (windows.positions - 1) * windows.stride + windows.kernel - windows.before - windows.cells
    if after > windows.after and is_average and windows.counts_padding:
        raise Unsupported("oneDNN cannot count the padding of an average and leave out a ceil_mode overhang.")
    return windows.stride, windows.kernel, 0, windows.before, max(after, windows.after)


def pool(program: OnednnProgram) -> None:
    attrs, shape = program.case.attrs, program.inputs["X"].shape
    plan, x = plan_pooling(shape, attrs), program.inputs["X"].transpose(attrs.nchw_axes)
    is_average = attrs.pooling_type == "avg"
    average = f"pooling_avg_{'exclude' if attrs.exclusive else 'include'}_padding"
    algorithm = ALGORITHMS[average if is_average else "pooling_max"]
    axes = (_geometry(windows, is_average) for windows in (plan.height, plan.width))
    geometry = [Dims(*pair) for pair in zip(*axes, strict=True)]
    out = program.output("Out", attrs.from_nchw(plan.output_shape)).transpose(attrs.nchw_axes)
    layouts = program.layout(x), program.any_layout(out)
    forward = program.plan("pooling_forward", program.propagation, algorithm, *layouts, *geometry)
    workspace = None if is_average or program.upstream is None else program.workspace(forward)
    program.run(forward, {Arg.SRC: x}, {Arg.DST: out, Arg.WORKSPACE: workspace})
    if program.upstream is not None:
        # The gradient has the input's order of axes, without its gaps.
        layouts = program.layout(np.empty_like(x)), layouts[1]
        backward = program.plan("pooling_backward", algorithm, *layouts, *geometry, forward.descriptor)
        upstream = program.upstream.transpose(attrs.nchw_axes)
        gradient = program.output("X" + GRAD, shape).transpose(attrs.nchw_axes)
        program.run(backward, {Arg.DIFF_DST: upstream, Arg.WORKSPACE: workspace}, {Arg.DIFF_SRC: gradient})
