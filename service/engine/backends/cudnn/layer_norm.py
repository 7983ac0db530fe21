"""layer_norm and its gradient, as cuDNN graphs."""

from functools import partial

import numpy as np

from ...floats.formats import numpy_dtype
from ...ops.geometry.axes import as_matrix
from ..cuda.program import Program
from ..cuda.tensor import Tensor
from ..cupy.basics import as_dtype, copy
from .graph import Graph
from .session import Session


def layer_norm(program: Program, session: Session) -> None:
    case, x = program.case, program.inputs["X"]
    rows, length = as_matrix(x.shape, case.attrs.begin_norm_axis)
    # cuDNN gives the inverse deviation, from which the variance cannot be had back exactly.
    program.outputs.pop("Variance", None)
    # It also needs both weights, in one dtype.
    given: dict[str, Tensor] = {slot: program.inputs[slot] for slot in ("Scale", "Bias") if slot in program.inputs}
    dtype = "float32" if any(each.dtype == "float32" for each in given.values()) else x.dtype
    scale, bias = (
        as_dtype(program, given.get(slot) or program.upload(np.full(length, neutral, numpy_dtype(dtype))), dtype)
        for slot, neutral in (("Scale", 1), ("Bias", 0))
    )
    mean, inverse_deviation = program.outputs.get("Mean") or program.scratch([rows]), program.scratch([rows])

    def as_4d(tensor: Tensor, count: int, size: int) -> Tensor:
        return Tensor(tensor.address, tensor.dtype, (count, size, 1, 1), (size, 1, size, size))

    matrix, weight, statistic = (partial(as_4d, count=n, size=c) for n, c in ((rows, length), (1, length), (rows, 1)))
    graph = Graph(program, session)
    nodes = graph.nodes.layernorm(
        norm_forward_phase=graph.cudnn.norm_forward_phase.TRAINING,
        input=graph.input(matrix(x)),
        scale=graph.input(weight(scale)),
        bias=graph.input(weight(bias)),
        epsilon=graph.constant(case.attrs.epsilon),
    )
    y = program.outputs.get("Y") or program.scratch(x.shape, x.dtype)
    for node, tensor in zip(nodes, (matrix(y), statistic(mean), statistic(inverse_deviation)), strict=True):
        graph.output(node, tensor)
    graph.add_to_program("layernorm", x.dtype)
    if not program.is_gradient:
        return

    graph = Graph(program, session)
    by_x, *by_weights = graph.nodes.layernorm_backward(
        grad=graph.input(matrix(program.inputs["Y@GRAD"])),
        input=graph.input(matrix(x)),
        scale=graph.input(weight(scale)),
        mean=graph.input(statistic(mean)),
        inv_variance=graph.input(statistic(inverse_deviation)),
    )
    graph.output(by_x, matrix(program.gradient("X") or program.scratch(x.shape, x.dtype)))
    sums = {slot: program.scratch([length], dtype) for slot in ("Scale", "Bias")}
    for node, tensor in zip(by_weights, sums.values(), strict=True):
        graph.output(node, weight(tensor))
    graph.add_to_program("layernorm_backward", x.dtype)
    for slot, tensor in sums.items():
        if gradient := program.gradient(slot):
            copy(program, tensor, gradient.reshape([length]))
