"""Casts, activations, binary ops, sum and concat."""

from ctypes import c_float

from ...floats.formats import Array
from ...ops.activations import curve_arguments
from ...ops.geometry.axes import align
from ...tensors.specs import GRAD, list_slot
from ..base import Unsupported
from .api import ALGORITHMS, DATA_TYPES, Arg, Handle
from .program import Eltwise, OnednnProgram, Primitive


def eltwise_of(activation: str, alpha: float = 0, beta: float = 0) -> Eltwise | None:
    return {
        "": None,
        **{name: Eltwise(name) for name in ("relu", "tanh", "exp", "sqrt", "abs", "mish", "gelu_tanh")},
        "relu6": Eltwise("clip_v2", 0, 6),
        "clip": Eltwise("clip_v2", alpha, beta),
        "sigmoid": Eltwise("logistic"),
        "hard_swish": Eltwise("hardswish", 1 / 6, 0.5),
        "gelu": Eltwise("gelu_erf"),
        "leaky_relu": Eltwise("relu", alpha),
        "elu": Eltwise("elu", alpha),
        "swish": Eltwise("swish", alpha),
    }[activation]


def _plan_eltwise(program: OnednnProgram, step: Eltwise, x: Array) -> Primitive:
    layouts = program.layout(x), program.any_layout(x)
    return program.plan(
        "eltwise_forward", program.propagation, step.code, *layouts, float(step.alpha), float(step.beta)
    )


def eltwise_gradient(program: OnednnProgram, step: Eltwise, x: Array, upstream: Array, gradient: Array) -> None:
    forward, layout = _plan_eltwise(program, step, x), program.layout(x)
    arguments = step.code, layout, layout, layout, float(step.alpha), float(step.beta), forward.descriptor
    backward = program.plan("eltwise_backward", *arguments)
    program.run(backward, {Arg.SRC: x, Arg.DIFF_DST: upstream}, {Arg.DIFF_SRC: gradient})


def _eltwise(program: OnednnProgram, step: Eltwise) -> None:
    x = program.inputs["X"]
    if program.upstream is None:
        program.run(_plan_eltwise(program, step, x), {Arg.SRC: x}, {Arg.DST: program.output("Out", x.shape)})
    else:
        eltwise_gradient(program, step, x, program.upstream, program.output("X" + GRAD, x.shape))


def activation(program: OnednnProgram) -> None:
    step = eltwise_of(*curve_arguments(program.case.op, program.case.attrs))
    assert step is not None
    _eltwise(program, step)


def scale(program: OnednnProgram) -> None:
    if program.wants("ScaleTensor"):
        raise Unsupported("oneDNN has no gradient for the factor of its linear function.")
    attrs = program.case.attrs
    factor = float(program.inputs["ScaleTensor"].item()) if "ScaleTensor" in program.inputs else attrs.scale
    _eltwise(program, Eltwise("linear", factor, attrs.bias if attrs.bias_after_scale else attrs.bias * factor))


def cast(program: OnednnProgram) -> None:
    x, target = program.inputs["X"], program.case.attrs.out_dtype
    if missing := [dtype for dtype in (x.dtype.name, target) if dtype not in DATA_TYPES]:
        raise Unsupported(f"oneDNN has no {missing[0]} on the CPU.")
    if target == "int32":
        raise Unsupported("oneDNN rounds to the nearest integer, and has no cast that truncates.")
    program.copy(x, program.output("Out", x.shape))


def binary(program: OnednnProgram) -> None:
    x_shape, y_shape, shape = align(program.inputs["X"].shape, program.inputs["Y"].shape, program.case.attrs.axis)
    x, y, out = program.inputs["X"].reshape(x_shape), program.inputs["Y"].reshape(y_shape), program.output("Out", shape)
    algorithm = ALGORITHMS[program.case.op.replace("elementwise", "binary")]
    primitive = program.plan("binary", algorithm, *map(program.layout, (x, y, out)))
    program.run(primitive, {Arg.SRC: x, Arg.SRC_1: y}, {Arg.DST: out})


def join(program: OnednnProgram) -> None:
    """Runs a case of sum or concat."""
    members = [program.inputs[slot] for slot in list_slot(program.inputs, "X")]
    out, count = program.output("Out", program.case.outputs["Out"].shape), len(members)
    is_sum = program.case.op == "sum"
    scales_or_axis = (c_float * count)(*[1] * count) if is_sum else program.case.attrs.axis % out.ndim
    layouts = (Handle * count)(*map(program.layout, members))
    primitive = program.plan(program.case.op, program.layout(out), count, scales_or_axis, layouts)
    program.run(primitive, dict(enumerate(members, Arg.MULTIPLE_SRC)), {Arg.DST: out})
