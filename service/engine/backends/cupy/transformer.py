"""The ops of a transformer besides attention: its loss, RoPE, gates, residual norm and optimiser."""

import math

import numpy as np

from ...ops.cross_entropy import around_classes
from ...ops.gated import activation_of, halves
from ...ops.geometry.axes import as_matrix
from ..cuda.program import Program
from ..cuda.tensor import Argument, Tensor, layout, view
from .basics import add_up, combine, copy, sum_over
from .launch import launch, teams_for, teams_for_rows


def cross_entropy(program: Program) -> None:
    attrs, x = program.case.attrs, program.inputs["X"]
    outer, classes, inner = around_classes(x.shape)
    tokens, teams, smoothing = outer * inner, teams_for(classes, inner), float(attrs.label_smoothing)
    tensors = x, program.inputs["Target"], program.inputs.get("Weight")
    loss = *tensors, classes, inner, attrs.ignore_index, 1 - smoothing, smoothing / classes
    divisor = None
    if attrs.reduction == "mean":
        launch(program, "cross_entropy.token_weights", loss, weights := program.scratch([tokens]), count=tokens)
        sum_over(program, weights, [0], divisor := program.scratch([]))
    if program.is_gradient:
        upstream = program.inputs["Out@GRAD"]
        arguments = view(upstream.reshape([upstream.size]).broadcast_to((tokens,))), divisor, program.outputs["X@GRAD"]
        launch(program, "cross_entropy.logit_gradient", loss, *arguments, count=tokens, teams=teams)
        return
    out = program.outputs["Out"]
    losses = out if attrs.reduction == "none" else program.scratch([tokens])
    launch(program, "cross_entropy.token_losses", loss, losses, count=tokens, teams=teams)
    if divisor:
        sum_over(program, losses, [0], total := program.scratch([]))
        combine(program, "elementwise_div", total, divisor, out)
    elif attrs.reduction == "sum":
        sum_over(program, losses, [0], out)


def rope(program: Program) -> None:
    attrs, inputs = program.case.attrs, program.inputs
    batches, heads, length, width = inputs["X"].shape
    pairs = (attrs.rotary_embedding_dim or width) // 2
    cosines, frequencies, positions = inputs.get("Cos"), inputs.get("Frequencies"), inputs.get("Positions")
    if not (cosines or frequencies):
        frequencies = program.upload((float(attrs.base) ** (-np.arange(pairs) / pairs)).astype(np.float32))
    tokens = positions.shape if positions else cosines.shape[:-1] if cosines else ()
    batch_stride = length if len(tokens) == 2 and tokens[0] > 1 else 0
    angles = cosines, inputs.get("Sin"), frequencies, positions, pairs, batch_stride
    source, sign, target = ("Out@GRAD", -1.0, "X@GRAD") if program.is_gradient else ("X", 1.0, "Out")
    arguments = inputs[source], heads, length, width, angles, attrs.interleaved, sign, program.outputs[target]
    launch(program, "rope.rope", *arguments, count=batches * heads * length * (width - pairs))


def gated(program: Program) -> None:
    attrs, x = program.case.attrs, program.inputs["X"]
    kernel = f"gated.gated_{activation_of(attrs)[0]}"

    def gate_and_up(first: Tensor | None, second: Tensor | None) -> list[Argument]:
        """Takes X and Up, or their gradients, and gives a view of each half."""
        if first and "Up" not in program.inputs:
            width = x.shape[-1]
            return [view(first.narrow(len(x.shape) - 1, half.start or 0, width // 2)) for half in halves(width, attrs)]
        return [(each, layout(x)) for each in (first, second)]

    operands = gate_and_up(x, program.inputs.get("Up"))
    if program.is_gradient:
        upstream, gradients = program.inputs["Out@GRAD"], gate_and_up(program.gradient("X"), program.gradient("Up"))
        launch(program, f"{kernel}_backward", *operands, upstream, *gradients, count=upstream.size)
    else:
        launch(program, kernel, *operands, program.outputs["Out"], count=program.outputs["Out"].size)


def add_rms_norm(program: Program) -> None:
    """rms_norm's kernels, on a sum that stays in float32. That is right for both casting modes."""
    attrs, x, scale = program.case.attrs, program.inputs["X"], program.inputs.get("Weight")
    rows, length = as_matrix(x.shape, -1)
    combine(program, "elementwise_add", x, program.inputs["Residual"], added := program.scratch(x.shape))
    if scale and attrs.offset:
        offset = program.upload(np.array(attrs.offset, np.float32))
        combine(program, "elementwise_add", scale, offset, scale := program.scratch([length]))
    moments = (None, program.scratch([rows]), float(attrs.eps), 0.0)
    forward = added, scale, None, length, moments, program.outputs.get("Out")
    launch(program, "norm.norm_forward", *forward, count=rows, teams=teams_for_rows(length))
    if not program.is_gradient:
        copy(program, added, program.outputs["ResidualOut"])
        return
    upstream = program.inputs["Out@GRAD"]
    if gradients := [each for slot in ("X", "Residual") if (each := program.gradient(slot))]:
        arguments = added, scale, upstream, length, moments, (through_norm := program.scratch(x.shape))
        launch(program, "norm.norm_input_gradient", *arguments, count=rows, teams=teams_for(length))
        direct = program.inputs.get("ResidualOut@GRAD")
        for gradient in gradients:
            add_up(program, [through_norm, direct] if direct else [through_norm], gradient)
    if by_scale := program.gradient("Weight"):
        teams = teams_for(rows, adjacent_items=length)
        launch(program, "norm.norm_scale_gradient", added, upstream, rows, moments, by_scale, count=length, teams=teams)


def adamw(program: Program) -> None:
    attrs, grad, slots = program.case.attrs, program.inputs["Grad"], ("Param", "ExpAvg", "ExpAvgSq")
    old, new = tuple(program.inputs[slot] for slot in slots), tuple(program.outputs[f"{slot}Out"] for slot in slots)
    first, second = map(float, attrs.betas)
    blends = (first, 1 - first), (second, 1 - second)
    corrections = attrs.lr / (1 - first**attrs.step), math.sqrt(1 - second**attrs.step)
    settings = *blends, *corrections, float(attrs.eps), 1.0 - attrs.lr * attrs.weight_decay
    launch(program, "adamw.adamw", old, grad, -1.0 if attrs.maximize else 1.0, *settings, new, count=grad.size)
