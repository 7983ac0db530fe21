"""attention and its gradient, as cuDNN's fused graphs."""

import math
from typing import Any

import numpy as np

from ...floats.formats import numpy_dtype
from ...ops.geometry.attention import Sizes, scale_of, sizes_of
from ..base import Unsupported
from ..cuda.program import Program
from ..cuda.tensor import Tensor
from ..cupy.basics import copy
from .graph import Graph
from .session import Session


def attention(program: Program, session: Session) -> None:
    inputs, dtype = program.inputs, program.case.dtype
    sizes = sizes_of({slot: tensor.shape for slot, tensor in inputs.items()})
    _require_support(program, sizes)
    bias = _bias(program, sizes)

    def arguments(graph: Graph) -> dict[str, Any]:
        attrs, alignments = program.case.attrs, graph.cudnn.diagonal_alignment
        return {
            **{slot.lower(): graph.input(inputs[slot]) for slot in "QKV"},
            "bias": graph.input(bias) if bias else None,
            "attn_scale": scale_of(attrs, sizes.width),
            "diagonal_alignment": alignments.BOTTOM_RIGHT if attrs.causal == "bottom_right" else alignments.TOP_LEFT,
            "diagonal_band_right_bound": None if attrs.causal == "none" else 0,
            # It counts the diagonal, as `window` does. cuDNN adds it to an int32, which a needless length overflows.
            "diagonal_band_left_bound": min(attrs.window, sizes.queries + sizes.keys) or None,
        }

    out = program.outputs.get("Out") or program.scratch(inputs["Out@GRAD"].shape, dtype)
    lse = (program.outputs.get("LSE") or program.scratch(sizes.scores[:3])).reshape((*sizes.scores[:3], 1))
    graph = Graph(program, session)
    for node, tensor in zip(graph.nodes.sdpa(**arguments(graph), generate_stats=True), (out, lse), strict=True):
        graph.output(node, tensor)
    graph.add_to_program("sdpa", dtype)
    if not program.is_gradient:
        return

    graph = Graph(program, session)
    saved = {"o": graph.input(out), "dO": graph.input(inputs["Out@GRAD"]), "stats": graph.input(lse)}
    for node, slot in zip(graph.nodes.sdpa_backward(**arguments(graph), **saved), "QKV", strict=True):
        graph.output(node, program.gradient(slot) or program.scratch(inputs[slot].shape, dtype))
    graph.add_to_program("sdpa_backward", dtype)


def _require_support(program: Program, sizes: Sizes) -> None:
    """Refuses what no card has. Other limits vary with the card and the version, so cuDNN states them itself."""
    if program.case.dtype == "float32":
        raise Unsupported("cuDNN's attention takes bfloat16 and float16, and no float32.")
    if program.case.attrs.softcap:
        raise Unsupported("cuDNN's attention has no softcap option.")
    if sizes.width % 8 or sizes.value_width % 8:
        raise Unsupported(
            f"cuDNN's attention takes widths in multiples of 8, and Q has {sizes.width} and V {sizes.value_width}."
        )


def _bias(program: Program, sizes: Sizes) -> Tensor | None:
    """Gives the mask as cuDNN takes it: additive, and broadcast over batches and heads alone."""
    if not (mask := program.inputs.get("Mask")):
        return None
    if mask.dtype == "bool":
        mask = program.upload(
            np.where(program.case.tensors["Mask"], 0, -np.inf).astype(numpy_dtype(program.case.dtype))
        )
    shape = (*(1, 1, 1, 1, *mask.shape)[-4:-2], sizes.queries, sizes.keys)
    if math.prod(shape) == mask.size:
        return mask.reshape(shape)
    copy(program, mask.broadcast_to(shape), bias := program.scratch(shape, mask.dtype))
    return bias
