"""The spaces of batch_norm and group_norm. The elements that share their statistics get a row of the norms' designs."""

import math
from collections.abc import Mapping
from typing import Any

from ...floats.formats import Array
from ...tensors.specs import Shape
from ..geometry.channels import in_groups
from ..recipes.generators import Draw
from .norms import NORM_VALUES, NormValues
from .space import BOTH, UPSTREAM, Design, Make, Outline, Point, Size, Space, in_float32, without_ones
from .values import between, by_rows, signed

_CELLS = (8, 16, 33, 64, 65, 257, 1024, 1025, 4096, 4097, 16385, 65537)
_CHANNELS = (1, 2, 4, 8, 16, 17, 32, 33, 64, 65, 129, 257, 1025, 2049)
_OPTIONS = {"data_format": ("NCHW", "NHWC"), "Weight": (True, False), "Bias": (True, False), "eps": (1e-5, 0.25)}


def _design(values: NormValues) -> Design:
    def by_slot(shapes: Mapping[str, Shape], attrs: Any) -> dict[str, Make]:
        channels = in_groups(shapes["X"], attrs.data_format, getattr(attrs, "num_groups", 1))
        axes = channels.of_a_group if hasattr(attrs, "num_groups") else channels.of_a_channel

        def together(make: Make) -> Make:
            return lambda draw: by_rows(axes, make)(draw.of(channels.shape)).reshape(draw.shape)

        def typical(draw: Draw) -> float:
            """Gives a power of two of the size of X's elements."""
            return 2.0 ** math.frexp(abs(values.x(draw.of((1, 4)))).max())[1] / 4

        def running_mean(draw: Draw) -> Array:
            return signed(0.25, 1)(draw) * typical(draw)

        def running_variance(draw: Draw) -> Array:
            return between(0.25, 1)(draw) * min(typical(draw) ** 2, draw.format.largest / 2)

        vectors = {"Weight": values.scale, "Bias": signed(0.25, 1), "RunningMean": running_mean}
        return vectors | {"X": together(values.x), UPSTREAM: together(values.upstream), "RunningVar": running_variance}

    return by_slot


DESIGNS = {name: _design(values) for name, values in NORM_VALUES.items()}


def _outline(point: Point, channels: int, vectors: list[str], attrs: Mapping[str, Any]) -> Outline:
    cells = without_ones(point["planes"], point["cells"])
    shape = (point["images"], *((channels, *cells) if point["data_format"] == "NCHW" else (*cells, channels)))
    vectors = [*vectors, *(slot for slot in ("Weight", "Bias") if point[slot])]
    attrs = {**attrs, "eps": point["eps"], "data_format": point["data_format"]}
    return Outline({"X": shape} | dict.fromkeys(vectors, (channels,)), attrs, in_float32(point, *vectors))


def _batch_norm_outline(point: Point) -> Outline:
    running = ["RunningMean", "RunningVar"] if point["running"] or not point["training"] else []
    attrs = {"training": point["training"], "momentum": point["momentum"] if point["training"] and running else 0.1}
    # Fewer values have the same output whatever they are, and no gradient that can be judged.
    images = max(point["images"], -(-4 // (point["cells"] * point["planes"])))
    return _outline({**point, "images": images}, point["channels"], running, attrs)


def batch_norm_space() -> Space:
    sizes = (
        Size("cells", 13, (1, *_CELLS), aligned=16, few=4, long=1031, paired=(1,)),
        Size("channels", 5, _CHANNELS, aligned=8, few=3, long=259),
        Size("images", 3, (1, 17, 64, 257, 1025, 65537), aligned=4, few=2, long=131),
        Size("planes", 1, paired=(3,), most=2**12),
    )
    options = {"training": (True, False), "running": (True, False), "momentum": (0.1, 0.75), "float32_weights": BOTH}
    return Space(
        sizes,
        _OPTIONS | options,
        _batch_norm_outline,
        DESIGNS,
        stacked=({"channels": 8, "planes": 3, "cells": 8},),
        huge={"images": 2**23 + 4099, "channels": 16, "cells": 16, "training": False},
        variants={"": {}, "nhwc_": {"data_format": "NHWC"}},
    )


def _group_norm_outline(point: Point) -> Outline:
    cells = max(point["cells"], -(-4 // (point["channels"] * point["planes"])))
    return _outline({**point, "cells": cells}, point["groups"] * point["channels"], [], {"num_groups": point["groups"]})


def group_norm_space() -> Space:
    sizes = (
        Size("cells", 13, (1, *_CELLS), aligned=16, few=4, long=1031, paired=(1,)),
        Size("channels", 5, (1, 2, 4, 8, 10, 16, 17, 33, 40, 129, 1025), aligned=8, few=2, long=67),
        Size("groups", 3, (1, 8, 32, 33, 257), aligned=4, few=2, paired=(1,)),
        Size("images", 2, (1, 17, 257, 65537), few=1, long=131),
        Size("planes", 1, paired=(3,), most=2**12),
    )
    return Space(
        sizes,
        _OPTIONS | {"float32_weights": BOTH},
        _group_norm_outline,
        DESIGNS,
        stacked=({"channels": 4, "groups": 2, "planes": 3, "cells": 8},),
        batched={"images": 130, "groups": 4, "channels": 8, "cells": 64},
        huge={"images": 2**23 + 4099, "groups": 4, "channels": 4, "cells": 16},
        variants={"": {}, "nhwc_": {"data_format": "NHWC"}},
    )
