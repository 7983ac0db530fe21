"""Mistakes in add_rms_norm, batch_norm and group_norm."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ....floats.formats import Array
from ....intervals.formula import Operands
from ....intervals.interval import Interval
from ....ops.add_rms_norm import AddRmsNorm
from ....ops.base import Op
from ....ops.channel_norms import BatchNorm, GroupNorm, RunningMoments
from ....ops.geometry.channels import in_groups
from ....ops.norms import Moments
from ....tensors.specs import GRAD
from ..evidence import Evidence
from .mistake import Mistake, padded_lengths, whole_tiles

Terms = Callable[[Array], Array]
"""Takes x, and gives what enters its statistics instead."""


def _first(x: Array, axis: int, count: int) -> Array:
    return x.take(np.arange(count), axis)


def _padded(x: Array, axis: int, count: int) -> Array:
    return np.pad(x, [(0, count - length if each == axis else 0) for each, length in enumerate(x.shape)])


def _of_other_terms(op: type[Op[Any]], terms: Terms, counts_them: bool = False) -> Op[Any]:
    """Gives the op with statistics that are summed over other terms, and divided by their number or the right one."""

    class Mistaken(op):  # type: ignore[valid-type, misc]
        def moments(self, x: Operands, attrs: Any) -> Moments:
            right: Moments = super().moments(x, attrs)
            taken, axes = terms(right.x.low), right.axes
            count = math.prod((taken if counts_them else right.x).shape[axis] for axis in axes)
            mean = taken.sum(axes, keepdims=True) / count * right.centres
            variance = np.square(taken - mean).sum(axes, keepdims=True) / count
            given = {"given_mean": right.x.lift(mean), "given_variance": right.x.lift(variance)}
            return RunningMoments(right.x, right.epsilon, right.centres, axes, **given)

    return Mistaken()


def _of_tails(op: type[Op[Any]], axis: int, length: int, what: str) -> Iterator[Mistake]:
    for kept in whole_tiles(length):
        phrase = f"statistics without the last {length - kept} of {length} {what}"
        yield Mistake(phrase, "tail", op=_of_other_terms(op, partial(_first, axis=axis, count=kept)))
    for lanes in padded_lengths(length):
        phrase, terms = (
            f"statistics of {length} {what} padded to {lanes} lanes",
            partial(_padded, axis=axis, count=lanes),
        )
        for counts_them in (True, False):
            yield Mistake(phrase, "tail", "padding_lanes", op=_of_other_terms(op, terms, counts_them))


def of_add_rms_norm(e: Evidence) -> Iterator[Mistake]:
    tensors, direct = e.case.tensors, "ResidualOut" + GRAD
    if e.output == "Out":
        yield Mistake("the norm of X without Residual", tensors={"Residual": np.zeros_like(tensors["Residual"])})
        yield from _of_tails(AddRmsNorm, 1, tensors["X"].shape[-1], "columns")
    if direct in tensors:
        without = {direct: np.zeros_like(tensors[direct])}
        yield Mistake(f"a gradient without {direct}", tensors=without)
        both = tensors["Out" + GRAD].astype(np.float32) + tensors[direct].astype(np.float32)
        yield Mistake(f"{direct} sent through the norm, and not added after it", tensors=without | {"Out" + GRAD: both})


class _Biased(BatchNorm):
    def unbiased(self, moments: Moments) -> Interval:
        return moments.saved_variance


@dataclass(frozen=True, kw_only=True)
class _DifferentiatedMoments(RunningMoments):
    gradient = Moments.gradient


class _AlwaysTraining(BatchNorm):
    def moments(self, x: Operands, attrs: Any) -> Moments:
        return _DifferentiatedMoments(**vars(super().moments(x, attrs)))


def of_batch_norm(e: Evidence) -> Iterator[Mistake]:
    channels = in_groups(e.case.tensors["X"].shape, e.case.attrs.data_format)
    if e.output == "RunningVarOut":
        yield Mistake("a batch's variance that is divided by n, and not by n - 1", op=_Biased())
    elif e.output == "Out" and e.case.attrs.training:
        yield from _of_tails(BatchNorm, channels.cells_axis, channels.shape[channels.cells_axis], "cells")
        yield from _of_tails(BatchNorm, 0, channels.shape[0], "images")
    elif e.output == "X" + GRAD and not e.case.attrs.training:
        yield Mistake("the gradient of training, though the running statistics are constants", op=_AlwaysTraining())


def of_group_norm(e: Evidence) -> Iterator[Mistake]:
    attrs = e.case.attrs
    channels = in_groups(e.case.tensors["X"].shape, attrs.data_format, attrs.num_groups)
    if e.case.direction == "forward":
        size = channels.shape[channels.groups_axis + 1]
        yield from _of_tails(GroupNorm, channels.cells_axis, channels.shape[channels.cells_axis], "cells")
        yield from _of_tails(GroupNorm, channels.groups_axis + 1, size, "channels of a group")
