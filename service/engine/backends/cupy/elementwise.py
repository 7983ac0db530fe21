"""Ops that take each element by itself: cast, the binary ops, scale, sum, concat and the activations."""

from dataclasses import dataclass

from ...ops.activations import curve_arguments
from ...ops.geometry.axes import align, resolve_axis
from ...tensors.specs import list_slot
from ..cuda.program import Program
from ..cuda.tensor import Tensor, view
from .basics import add_up, combine, copy, sum_over, sum_to
from .launch import launch

# Adding it changes nothing, not even the sign of a zero.
_NOTHING = -0.0


def binary(program: Program) -> None:
    op, x, y = program.case.op, program.inputs["X"], program.inputs["Y"]
    x_shape, y_shape, shape = align(x.shape, y.shape, program.case.attrs.axis)
    x, y = x.reshape(x_shape), y.reshape(y_shape)
    if not program.is_gradient:
        combine(program, op, x, y, program.outputs["Out"])
        return
    upstream, gradients = program.inputs["Out@GRAD"], [program.gradient("X"), program.gradient("Y")]
    parts = [
        gradient and (gradient if gradient.size == upstream.size else program.scratch(shape)) for gradient in gradients
    ]
    operands = view(x.broadcast_to(shape)), view(y.broadcast_to(shape))
    launch(program, f"elementwise.{op}_backward", *operands, upstream, *parts, count=upstream.size)
    for operand, part, gradient in zip((x, y), parts, gradients, strict=True):
        if part and gradient and part is not gradient:
            sum_to(program, part, operand.shape, gradient)


def scale(program: Program) -> None:
    attrs, x, factor = program.case.attrs, program.inputs["X"], program.inputs.get("ScaleTensor")
    before, after = (_NOTHING, float(attrs.bias)) if attrs.bias_after_scale else (float(attrs.bias), _NOTHING)

    def apply(source: Tensor, factor: Tensor | None, number: float, before: float, after: float, out: Tensor) -> None:
        launch(program, "elementwise.scale", source, factor, float(number), before, after, out, count=out.size)

    if not program.is_gradient:
        apply(x, factor, attrs.scale, before, after, program.outputs["Out"])
        return
    upstream = program.inputs["Out@GRAD"]
    if by_x := program.gradient("X"):
        apply(upstream, factor, attrs.scale, _NOTHING, _NOTHING, by_x)
    if by_factor := program.gradient("ScaleTensor"):
        terms = program.scratch(x.shape)
        apply(x, None, 1, before, _NOTHING, terms)
        combine(program, "elementwise_mul", terms, upstream, terms)
        sum_over(program, terms, range(len(x.shape)), by_factor)


def add_tensors(program: Program) -> None:
    if not program.is_gradient:
        add_up(program, [program.inputs[slot] for slot in list_slot(program.inputs, "X")], program.outputs["Out"])
        return
    for gradient in program.outputs.values():
        copy(program, program.inputs["Out@GRAD"], gradient)


def concat(program: Program) -> None:
    whole = program.inputs["Out@GRAD"] if program.is_gradient else program.outputs["Out"]
    axis, start = resolve_axis(program.case.attrs.axis, whole.shape, "axis"), 0
    for slot in list_slot(program.inputs, "X"):
        part = program.inputs[slot]
        place = whole.narrow(axis, start, part.shape[axis])
        start += part.shape[axis]
        if not program.is_gradient:
            copy(program, part, place)
        elif gradient := program.gradient(slot):
            copy(program, place, gradient)


@dataclass(frozen=True)
class ActivationKernel:
    name: str
    alpha: float = 0
    """The slope or multiplier, or where clip starts."""
    beta: float = 0
    """Where clip ends."""

    def forward(self, program: Program, x: Tensor, out: Tensor) -> None:
        launch(program, f"activations.apply_{self.name}", x, *self._parameters, out, count=x.size)

    def backward(self, program: Program, x: Tensor, upstream: Tensor, out: Tensor) -> None:
        launch(program, f"activations.apply_{self.name}_backward", x, upstream, *self._parameters, out, count=x.size)

    @property
    def _parameters(self) -> tuple[float, float]:
        return float(self.alpha), float(self.beta)


def activation(program: Program) -> None:
    function, x = ActivationKernel(*curve_arguments(program.case.op, program.case.attrs)), program.inputs["X"]
    if program.is_gradient:
        function.backward(program, x, program.inputs["Out@GRAD"], program.outputs["X@GRAD"])
    else:
        function.forward(program, x, program.outputs["Out"])
