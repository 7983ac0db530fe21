"""batch_norm and its gradient, as cuDNN graphs in training. cuDNN takes every vector in float32."""

import numpy as np

from ...ops.geometry.channels import count_channels
from ..base import Unsupported
from ..cuda.program import Program
from ..cuda.tensor import Tensor
from ..cupy.basics import as_dtype, copy
from .descriptors import add_batch_norm_inference
from .graph import Graph
from .session import Session


def batch_norm(program: Program, session: Session) -> None:
    attrs, x = program.case.attrs, program.inputs["X"]
    if program.is_gradient and not attrs.training:
        raise Unsupported("cuDNN's gradient of batch_norm is for the batch's statistics, so it needs training=true.")
    channels = count_channels(x.shape, attrs.data_format)
    cells = x.size // (x.shape[0] * channels)

    def image(tensor: Tensor) -> Tensor:
        if attrs.data_format == "NCHW":
            return tensor.reshape((x.shape[0], channels, cells, 1))
        return tensor.reshape((x.shape[0], cells, 1, channels)).select((0, 3, 1, 2))

    def vector(tensor: Tensor | None = None) -> Tensor:
        address = (tensor or program.scratch([channels])).address
        return Tensor(address, "float32", (1, channels, 1, 1), (channels, 1, channels, channels))

    def given(slot: str, neutral: float) -> Tensor:
        tensor = program.inputs.get(slot) or program.upload(np.full(channels, neutral, np.float32))
        return vector(as_dtype(program, tensor, "float32"))

    def hand_over(results: dict[str, Tensor]) -> None:
        for slot, result in results.items():
            if out := program.outputs.get(slot):
                copy(program, result.reshape([channels]), out)

    scale, bias = given("Weight", 1), given("Bias", 0)
    running_mean, running_variance = given("RunningMean", 0), given("RunningVar", 1)
    out = image(program.outputs.get("Out") or program.scratch(x.shape, x.dtype))
    if not attrs.training:
        add_batch_norm_inference(program, session, image(x), out, scale, bias, running_mean, running_variance)
        return

    graph = Graph(program, session)
    nodes = graph.nodes.batchnorm(
        input=graph.input(image(x)),
        scale=graph.input(scale),
        bias=graph.input(bias),
        in_running_mean=graph.input(running_mean),
        in_running_var=graph.input(running_variance),
        epsilon=graph.constant(attrs.eps),
        momentum=graph.constant(attrs.momentum),
    )
    mean, inverse_deviation = vector(), vector()
    updated = {"RunningMeanOut": vector(), "RunningVarOut": vector()}
    for node, tensor in zip(nodes, (out, mean, inverse_deviation, *updated.values()), strict=True):
        graph.output(node, tensor)
    graph.add_to_program("batchnorm", x.dtype)
    hand_over(updated)
    if not program.is_gradient:
        return

    graph = Graph(program, session)
    nodes = graph.nodes.batchnorm_backward(
        grad=graph.input(image(program.inputs["Out@GRAD"])),
        input=graph.input(image(x)),
        scale=graph.input(scale),
        mean=graph.input(mean),
        inv_variance=graph.input(inverse_deviation),
    )
    by_x = image(program.gradient("X") or program.scratch(x.shape, x.dtype))
    sums = {"Weight@GRAD": vector(), "Bias@GRAD": vector()}
    for node, tensor in zip(nodes, (by_x, *sums.values()), strict=True):
        graph.output(node, tensor)
    graph.add_to_program("batchnorm_backward", x.dtype)
    hand_over(sums)
