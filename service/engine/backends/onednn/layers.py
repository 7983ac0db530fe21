"""Products and convolutions. Bias, residual and activation are fused into the forward primitive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...floats.formats import Array
from ...ops.geometry.convolution import plan_convolution
from ...ops.geometry.products import plan_flattened, plan_matmul
from ...tensors.specs import GRAD, Shape
from ..base import Unsupported
from .api import ALGORITHMS, Arg, Dims
from .pointwise import eltwise_gradient, eltwise_of
from .program import Arguments, Eltwise, OnednnProgram

View = Callable[[Array], Array]


@dataclass(frozen=True)
class _Layer:
    """An inner product or a convolution. Each view shows one of the case's tensors as oneDNN takes it."""

    primitive: str
    slots: tuple[str, str, str]
    """Of the input, the weights and the output."""
    output_shape: Shape
    views: tuple[View, View, View]
    activation: Eltwise | None
    algorithm: Sequence[int] = ()
    geometry: Sequence[Any] = ()


def _run_layer(program: OnednnProgram, layer: _Layer) -> None:
    t, free, dtype = program.inputs, program.any_layout, program.case.dtype
    (x_slot, weights_slot, out_slot), (x_view, weights_view, out_view) = layer.slots, layer.views
    x, weights = x_view(t[x_slot]), weights_view(t[weights_slot])
    bias = t["Bias"].reshape(-1) if "Bias" in t else None
    residual = out_view(t["ResidualData"]) if "ResidualData" in t else None
    out = out_view(program.output(out_slot, layer.output_shape))
    # Float32 weights are reordered to the case's dtype. A float32 bias is taken as it is.
    layouts = free(x), free(weights, dtype), free(bias), free(out)
    forward = program.plan(
        f"{layer.primitive}_forward",
        *(program.propagation, *layer.algorithm, *layouts, *layer.geometry),
        adds_output=residual is not None,
        then=layer.activation if program.upstream is None else None,
    )
    if program.upstream is None or layer.activation:
        program.run(forward, {Arg.SRC: x, Arg.WEIGHTS: weights, Arg.BIAS: bias}, {Arg.DST: out}, initial=residual)
    if program.upstream is None:
        return

    def gradient(slot: str) -> Array:
        return program.output(slot + GRAD, t[slot].shape)

    upstream = out_view(program.upstream)
    if layer.activation:
        activated, upstream = upstream, out_view(program.scratch(layer.output_shape, dtype))
        eltwise_gradient(program, layer.activation, out, activated, upstream)
    if program.wants("ResidualData"):
        program.copy(upstream, out_view(gradient("ResidualData")))
    rest = free(upstream, dtype), *layer.geometry, forward.descriptor
    if program.wants(x_slot):
        by_x = program.plan(f"{layer.primitive}_backward_data", *layer.algorithm, free(x), free(weights, dtype), *rest)
        program.run(by_x, {Arg.WEIGHTS: weights, Arg.DIFF_DST: upstream}, {Arg.DIFF_SRC: x_view(gradient(x_slot))})
    if program.wants(weights_slot, "Bias"):
        by_weights = weights_view(gradient(weights_slot))
        by_bias = None if bias is None else gradient("Bias").reshape(-1)
        layouts = free(x), free(by_weights), free(by_bias), rest[0]
        backward = program.plan(f"{layer.primitive}_backward_weights", *layer.algorithm, *layouts, *rest[1:])
        outputs: Arguments = {Arg.DIFF_WEIGHTS: by_weights, Arg.DIFF_BIAS: by_bias}
        program.run(backward, {Arg.SRC: x, Arg.DIFF_DST: upstream}, outputs)


def inner_product(program: OnednnProgram) -> None:
    """Runs a case of fc or mul."""
    t, attrs = program.inputs, program.case.attrs
    if program.case.op == "fc":
        slots, splits, activation = ("Input", "W"), (attrs.in_num_col_dims, 1), eltwise_of(attrs.activation_type)
    else:
        slots, splits, activation = ("X", "Y"), (attrs.x_num_col_dims, attrs.y_num_col_dims), None
    plan = plan_flattened(t[slots[0]].shape, t[slots[1]].shape, *splits, slots)
    views: tuple[View, View, View] = (
        lambda x: x.reshape(plan.x_shape),
        lambda weights: weights.reshape(plan.y_shape).T,
        lambda out: out.reshape(plan.m, plan.n),
    )
    _run_layer(program, _Layer("inner_product", (*slots, "Out"), plan.output_shape, views, activation))


def convolution(program: OnednnProgram) -> None:
    t, attrs, is_transposed = program.inputs, program.case.attrs, program.case.op == "conv2d_transpose"
    plan = plan_convolution(t["Input"].shape, t["Filter"].shape, attrs)
    slides, name = (plan.height, plan.width), "deconvolution" if is_transposed else "convolution"

    def as_nchw(array: Array) -> Array:
        return array.transpose(attrs.nchw_axes)

    def by_group(weights: Array) -> Array:
        """Gives a filter as [groups, outputs, inputs, h, w], without the first axis for one group."""
        grouped = weights.reshape(plan.groups, -1, *weights.shape[1:])
        grouped = grouped.swapaxes(1, 2) if is_transposed else grouped
        return grouped if plan.groups > 1 else grouped[0]

    # The cells that output_padding adds are padding that is not cropped.
    after = [slide.after - slide.unreached if is_transposed else slide.after for slide in slides]
    geometry = [
        Dims(*(slide.stride for slide in slides)),
        Dims(*(slide.dilation - 1 for slide in slides)),
        Dims(*(slide.before for slide in slides)),
        Dims(*after),
    ]
    shape = attrs.from_nchw(plan.image_shape if is_transposed else plan.map_shape)
    activation = eltwise_of(attrs.fuse_activation, attrs.fuse_alpha, attrs.fuse_beta)
    # The direct algorithm, since the automatic one may be Winograd's.
    algorithm, views = [ALGORITHMS[f"{name}_direct"]], (as_nchw, by_group, as_nchw)
    _run_layer(program, _Layer(name, ("Input", "Filter", "Output"), shape, views, activation, algorithm, geometry))


def matmul(program: OnednnProgram) -> None:
    t, attrs = program.inputs, program.case.attrs
    plan = plan_matmul(t["X"].shape, t["Y"].shape, attrs.transpose_X, attrs.transpose_Y)
    shape = (*plan.batch, plan.m, plan.n)

    def operand(slot: str, array: Array) -> Array:
        stack, is_transposed = (plan.x_shape, plan.transpose_x) if slot == "X" else (plan.y_shape, plan.transpose_y)
        matrices = array.reshape((1,) * (len(shape) - len(stack)) + stack)
        return matrices.mT if is_transposed else matrices

    def multiply(left: Array, right: Array, out: Array) -> None:
        dtype = program.case.dtype
        layouts = [program.layout(a) if a.dtype.name == dtype else program.any_layout(a, dtype) for a in (left, right)]
        scaling = None if attrs.alpha == 1 else Eltwise("linear", attrs.alpha)
        primitive = program.plan("matmul", *layouts, None, program.any_layout(out), then=scaling)
        program.run(primitive, {Arg.SRC: left, Arg.WEIGHTS: right}, {Arg.DST: out})

    x, y = operand("X", t["X"]), operand("Y", t["Y"])
    if program.upstream is None:
        multiply(x, y, program.output("Out", shape))
        return
    upstream = program.upstream.reshape(shape)
    for slot, left, right in (("X", upstream, y.mT), ("Y", x.mT, upstream)):
        if program.wants(slot):
            gradient = operand(slot, program.output(slot + GRAD, t[slot].shape))
            if gradient.shape[:-2] != plan.batch:
                raise Unsupported(f"oneDNN's matmul cannot sum the gradient of {slot} over the batches that share it.")
            multiply(left, right, gradient)
