"""Tensors with an axis of channels, which follows the batch or comes last."""

import math
from typing import NamedTuple

from ....errors import InvalidInput
from ...tensors.specs import Shape


class Channels(NamedTuple):
    """X as four axes: the batch, the groups, a group's channels and the cells, with the last first in NHWC."""

    shape: Shape
    of_weights: Shape
    """That of a vector with one entry for each channel."""
    groups_axis: int

    @property
    def cells_axis(self) -> int:
        return 3 if self.groups_axis == 1 else 1

    @property
    def of_a_channel(self) -> tuple[int, ...]:
        """Gives the axes that the elements of one channel lie along."""
        return 0, self.cells_axis

    @property
    def of_a_group(self) -> tuple[int, ...]:
        """Gives the axes that the elements of one group of one image lie along."""
        return tuple(sorted((self.groups_axis + 1, self.cells_axis)))


def count_channels(shape: Shape, data_format: str) -> int:
    if len(shape) < 2:
        raise InvalidInput(f"X needs an axis for the batch and one for the channels, but is {list(shape)}.")
    return shape[1 if data_format == "NCHW" else -1]


def in_groups(shape: Shape, data_format: str, groups: int = 1) -> Channels:
    channels = count_channels(shape, data_format)
    if channels % groups:
        raise InvalidInput(
            f"The {channels} channels of X {list(shape)}, in {data_format}, make no {groups} equal groups."
        )
    split = (groups, channels // groups)
    if data_format == "NCHW":
        return Channels((shape[0], *split, math.prod(shape[2:])), (1, *split, 1), 1)
    return Channels((shape[0], math.prod(shape[1:-1]), *split), (1, 1, *split), 2)
