"""batch_norm and group_norm."""

import math

from ...ops.geometry.axes import kept_shape
from ...ops.geometry.channels import Channels, in_groups
from ..cuda.program import Program
from ..cuda.tensor import Argument, Tensor
from .basics import reduction
from .launch import launch


def batch_norm(program: Program) -> None:
    attrs, x = program.case.attrs, program.inputs["X"]
    channels = in_groups(x.shape, attrs.data_format)
    count = math.prod(channels.of_weights)
    if attrs.training:
        mean, variance = program.scratch([count]), program.scratch([count])
        _find_moments(program, channels, channels.of_a_channel, mean, variance)
        terms = x.size // max(count, 1)
        _update_running(program, "RunningMean", mean, 1)
        _update_running(program, "RunningVar", variance, terms / (terms - 1))
    else:
        mean, variance = program.inputs["RunningMean"], program.inputs["RunningVar"]
    _invert_deviation(program, variance, inverse_deviation := program.scratch([count]))
    norm = mean, inverse_deviation, count, _channel_stride(channels), 1, x.size
    _normalise(program, channels, norm, channels.of_a_channel if attrs.training else None)


def group_norm(program: Program) -> None:
    attrs, x = program.case.attrs, program.inputs["X"]
    channels = in_groups(x.shape, attrs.data_format, attrs.num_groups)
    count, statistics = math.prod(channels.of_weights), (x.shape[0], attrs.num_groups)
    mean, inverse_deviation = (program.outputs.get(slot) or program.scratch(statistics) for slot in ("Mean", "Rstd"))
    _find_moments(program, channels, channels.of_a_group, mean, variance := program.scratch(statistics))
    _invert_deviation(program, variance, inverse_deviation)
    norm = mean, inverse_deviation, count, _channel_stride(channels), count // attrs.num_groups, math.prod(x.shape[1:])
    _normalise(program, channels, norm, channels.of_a_group)


def _invert_deviation(program: Program, variance: Tensor, out: Tensor) -> None:
    launch(program, "channel_norm.invert_deviation", variance, float(program.case.attrs.eps), out, count=out.size)


def _channel_stride(channels: Channels) -> int:
    return math.prod(channels.shape[channels.groups_axis + 2 :])


def _find_moments(program: Program, channels: Channels, axes: tuple[int, ...], mean: Tensor, variance: Tensor) -> None:
    arguments, teams = reduction(program.inputs["X"].reshape(channels.shape), axes)
    launch(program, "channel_norm.channel_moments", *arguments, mean, variance, count=mean.size, teams=teams)


def _update_running(program: Program, slot: str, of_batch: Tensor, correction: float) -> None:
    if out := program.outputs.get(f"{slot}Out"):
        momentum = float(program.case.attrs.momentum)
        terms = program.inputs[slot], 1 - momentum, of_batch, momentum * correction
        launch(program, "channel_norm.update_running", *terms, out, count=out.size)


def _normalise(program: Program, channels: Channels, norm: Argument, axes: tuple[int, ...] | None) -> None:
    """Adds the steps after the statistics, which were taken over `axes`, or else are given."""
    x, weight = program.inputs["X"].reshape(channels.shape), program.inputs.get("Weight")
    if not program.is_gradient:
        tensors = weight, program.inputs.get("Bias"), program.outputs["Out"]
        launch(program, "channel_norm.channel_norm_forward", x, norm, *tensors, count=x.size)
        return
    upstream = program.inputs["Out@GRAD"]

    def add_sums(over: tuple[int, ...], weight: Tensor | None, divisor: int, *sums: Tensor | None) -> None:
        if wanted := next(filter(None, sums), None):
            arguments, teams = reduction(x, over)
            arguments += norm, upstream, weight, float(divisor), *sums
            launch(program, "channel_norm.channel_gradient_sums", *arguments, count=wanted.size, teams=teams)

    add_sums(channels.of_a_channel, None, 1, program.gradient("Bias"), program.gradient("Weight"))
    if by_x := program.gradient("X"):
        paths: list[Tensor | None] = [None, None]
        if axes:
            paths = [program.scratch(kept_shape(x.shape, axes)) for _ in paths]
            add_sums(axes, weight, x.select(axes).size, *paths)
        launch(program, "channel_norm.channel_input_gradient", x, norm, upstream, weight, *paths, by_x, count=x.size)
