"""Reductions, and the ops built on them: softmax and the norms."""

from ...ops.geometry.axes import as_matrix, kept_shape, reduced_axes
from ...tensors.specs import GRAD
from ..base import Unsupported
from . import api
from .api import ALGORITHMS, Arg
from .program import Arguments, OnednnProgram

_FIRST_WITH_RMS_NORM = (3, 9)


def reduce(program: OnednnProgram) -> None:
    x, attrs = program.inputs["X"], program.case.attrs
    axes = reduced_axes(x.shape, attrs.dim, attrs.reduce_all)
    out = program.output("Out", kept_shape(x.shape, axes))
    if out.shape == x.shape:
        raise Unsupported("oneDNN refuses a reduction over axes of length 1.")
    algorithm = ALGORITHMS[program.case.op.replace("reduce", "reduction")]
    primitive = program.plan("reduction", algorithm, program.layout(x), program.any_layout(out), 0.0, 0.0)
    program.run(primitive, {Arg.SRC: x}, {Arg.DST: out})


def softmax(program: OnednnProgram) -> None:
    x = program.inputs["X"]
    algorithm = ALGORITHMS["softmax_log" if program.case.op == "log_softmax" else "softmax_accurate"]
    layout, axis, y = program.layout(x), program.case.attrs.axis % x.ndim, program.output("Out", x.shape)
    forward = program.plan("softmax_forward", program.propagation, algorithm, layout, layout, axis)
    program.run(forward, {Arg.SRC: x}, {Arg.DST: y})
    if program.upstream is not None:
        backward = program.plan("softmax_backward", algorithm, layout, layout, layout, axis, forward.descriptor)
        gradient = program.output("X" + GRAD, x.shape)
        program.run(backward, {Arg.DST: y, Arg.DIFF_DST: program.upstream}, {Arg.DIFF_SRC: gradient})


def norm(program: OnednnProgram) -> None:
    """Runs a case of layer_norm or rms_norm.

    oneDNN's weights are float32 whatever the data, so 16-bit ones and their gradients pass through a reorder.
    """
    t, attrs, centres = program.inputs, program.case.attrs, program.case.op == "layer_norm"
    if not centres and program.library.release < _FIRST_WITH_RMS_NORM:
        raise Unsupported(f"oneDNN {program.library.version} has no rms_norm.")
    x = t["X"].reshape(as_matrix(t["X"].shape, attrs.begin_norm_axis))
    flags = 0 if centres else api.RMS_NORM
    if "Scale" in t:
        flags |= api.USE_SCALE
    if "Bias" in t:
        flags |= api.USE_SHIFT
    variance = program.output("Variance", x.shape[:1])
    statistics: Arguments = {Arg.MEAN: program.output("Mean", x.shape[:1]) if centres else None, Arg.VARIANCE: variance}
    layout, rest = program.layout(x), (program.layout(variance), float(attrs.epsilon), flags)
    # Only in training does it give its statistics.
    forward = program.plan("layer_normalization_forward", api.FORWARD_TRAINING, layout, layout, *rest)
    inputs: Arguments = {Arg.SRC: x, Arg.SCALE: t.get("Scale"), Arg.SHIFT: t.get("Bias")}
    program.run(forward, inputs, {Arg.DST: program.output("Y", x.shape), **statistics})
    if program.upstream is None:
        return
    backward = program.plan("layer_normalization_backward", api.BACKWARD, *[layout] * 3, *rest, forward.descriptor)
    gradients: Arguments = {
        arg: program.output(slot + GRAD, x.shape if slot == "X" else x.shape[1:])
        for slot, arg in (("X", Arg.DIFF_SRC), ("Scale", Arg.DIFF_SCALE), ("Bias", Arg.DIFF_SHIFT))
        if slot in t
    }
    program.run(backward, {Arg.DIFF_DST: program.upstream.reshape(x.shape), **inputs, **statistics}, gradients)
