"""The spaces of the convolutions and of pooling."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from ...tensors.specs import Shape
from ..geometry.convolution import ConvolutionAttributes, FusedActivation, TransposedAttributes, plan_convolution
from .lengths import BATCHES, CHANNELS, HUGE_ROWS, PIXELS
from .products import product_designs
from .space import BOTH, UPSTREAM, Design, Make, Outline, Point, Size, Space, in_float32
from .values import bell, between, by_rows, exact_terms, negative_with_peaks, positive_terms, signed, times

Shapes = Mapping[str, Shape]

_WINDOW_OPTIONS = {
    "strides": ([1, 1], [2, 2], [1, 2]),
    "paddings": ([0, 0], [1, 1], [0, 1], [1, 0, 1, 0]),
    "padding_algorithm": ("EXPLICIT", "SAME", "VALID"),
    "data_format": ("NCHW", "NHWC"),
}
_FURTHER_WINDOWS = ([5, 5], [7, 7], [1, 7], [3, 1], [3, 2], [1, 1], [9, 9])
_FURTHER = {"strides": ([3, 3], [2, 1], [4, 4]), "paddings": ([2, 2], [3, 3], [2, 0], [0, 1, 0, 1])}
_IMAGE = (
    Size("images", 2, BATCHES, few=1, most=2**17),
    Size("rows", 10, PIXELS, aligned=8, few=3, long=70),
    Size("columns", 12, PIXELS, aligned=8, few=3, long=134),
)
_PATHS: dict[str, Point] = {"nhwc": {"data_format": "NHWC", "channels": 8}}
_STACKED = ({"channels": 8},)
_HUGE = {"images": HUGE_ROWS, "channels": 4, "rows": 8, "columns": 8}


def _image(point: Point, channels: int, spans: Sequence[int] = (1, 1)) -> Shape:
    """Gives an image's shape. Its plane grows to hold one window that `spans` so many rows and columns."""
    plane = max(point["rows"], spans[0]), max(point["columns"], spans[1])
    return (
        (point["images"], channels, *plane) if point["data_format"] == "NCHW" else (point["images"], *plane, channels)
    )


def _convolution_terms(shapes: Shapes, attrs: ConvolutionAttributes) -> tuple[int, int]:
    plan = plan_convolution(shapes["Input"], shapes["Filter"], attrs)
    taps = plan.height.taps * plan.width.taps
    to_map, to_image = (taps * channels // plan.groups for channels in (plan.image_channels, plan.map_channels))
    positions = plan.batch * plan.height.positions * plan.width.positions
    return to_image if isinstance(attrs, TransposedAttributes) else to_map, max(to_map, to_image, positions)


def _convolution_outline(point: Point, is_transposed: bool) -> Outline:
    groups, channels, filters = point["groups"], point["channels"], point["filters"]
    attrs = {name: point[name] for name in (*_WINDOW_OPTIONS, "dilations", "groups", "force_fp32_output")}
    if point["fuse_activation"]:
        attrs |= {"fuse_activation": point["fuse_activation"], "fuse_alpha": 0.25, "fuse_beta": 1.5}
    per_group = (groups * channels, filters) if is_transposed else (groups * filters, channels)
    spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(point["window"], point["dilations"], strict=True)]
    image = _image(point, groups * channels, (3, 3) if is_transposed else spans)
    shapes = {"Input": image, "Filter": (*per_group, *point["window"])}
    # The square root has no slope at a window of padding alone, unless a bias lifts it.
    if point["bias"] or point["fuse_activation"] == "sqrt":
        shapes["Bias"] = (groups * filters,)
    if is_transposed and point["extra_cells"]:
        extra = [stride - 1 for stride in point["strides"]]
        plane = plan_convolution(shapes["Input"], shapes["Filter"], TransposedAttributes(**attrs)).image_shape[2:]
        size = [cells + more for cells, more in zip(plane, extra, strict=True)]
        attrs[point["extra_cells"]] = extra if point["extra_cells"] == "output_padding" else size
    if not is_transposed and point["residual"]:
        parsed = ConvolutionAttributes(**attrs)
        shapes["ResidualData"] = parsed.from_nchw(plan_convolution(shapes["Input"], shapes["Filter"], parsed).map_shape)
    return Outline(shapes, attrs, in_float32(point, *(slot for slot in shapes if slot != "Input")))


def convolution_space(is_transposed: bool) -> Space:
    sizes = (
        Size("channels", 5, CHANNELS, aligned=8, few=1, long=72, paired=(1,), most=2**17),
        Size("filters", 3, CHANNELS, aligned=8, few=1, long=67, paired=(1,), most=2**17),
        Size("groups", 1, (2, 32, 257), paired=(3,), most=2**17),
        *_IMAGE,
    )
    own = {"extra_cells": ("", "output_padding", "output_size")} if is_transposed else {"residual": BOTH}
    options = _WINDOW_OPTIONS | {
        "window": ((3, 3), (1, 1), (2, 5), (4, 4)),
        "dilations": ([1, 1], [2, 2], [1, 2]),
        "bias": (True, False),
        "fuse_activation": get_args(FusedActivation),
        "force_fp32_output": BOTH,
        "float32_weights": BOTH,
    }
    depthwise: dict[str, Any] = {"channels": 1, "filters": 1, "paddings": [1, 1]}
    scenes: dict[str, Point] = {
        "depthwise_96": depthwise | {"groups": 96, "rows": 14, "columns": 14, "window": (7, 7), "paddings": [3, 3]},
        "depthwise_65537": depthwise | {"groups": 65537, "images": 1, "rows": 3, "columns": 3},
        "pointwise_1032": {"channels": 1032, "filters": 72, "window": (1, 1), "images": 1},
        "layer": {"channels": 64, "filters": 128, "rows": 14, "columns": 14, "paddings": [1, 1]},
        "patches": {"channels": 3, "filters": 8, "rows": 32, "columns": 32, "window": (16, 16), "strides": [16, 16]}
        | ({"rows": 3, "columns": 3} if is_transposed else {}),
        "plane_259": {"images": 1, "channels": 1, "filters": 2, "rows": 259, "columns": 259},
        "nhwc_channels_264": {"data_format": "NHWC", "channels": 264, "filters": 40},
    }
    return Space(
        sizes,
        options | own,
        lambda point: _convolution_outline(point, is_transposed),
        product_designs("Input", "Filter", _convolution_terms),
        rare=(
            "padding_algorithm",
            "data_format",
            "fuse_activation",
            "force_fp32_output",
            "float32_weights",
            "residual",
        ),
        scenes=scenes,
        paths=_PATHS | {"depthwise": {"channels": 1, "filters": 1, "groups": 8}, "pointwise": {"window": (1, 1)}},
        stacked=(*_STACKED, {"channels": 8, "residual": True}),
        batched={"images": 160, "channels": 32, "filters": 8, "rows": 8, "columns": 8},
        huge=_HUGE | {"filters": 1},
        further=_FURTHER | {"window": _FURTHER_WINDOWS, "dilations": ([3, 3], [2, 1])},
    )


def _pooling_outline(point: Point) -> Outline:
    attrs = {name: point[name] for name in (*_WINDOW_OPTIONS, "pooling_type", "ksize", "exclusive", "ceil_mode")}
    shapes = {"X": _image(point, point["channels"], point["ksize"])}
    return Outline(shapes, attrs | {point["windows"]: True} if point["windows"] else attrs)


def _marked_planes(shapes: Shapes, attrs: Any) -> dict[str, Make]:
    plane = attrs.nchw_axes[2:]
    is_whole = attrs.global_pooling or attrs.adaptive
    averaged = positive_terms(plane) if is_whole else between(0.5, 4)
    x = by_rows(plane, negative_with_peaks) if attrs.pooling_type == "max" else averaged
    return {"X": x, UPSTREAM: exact_terms(8, axes=())}


def pooling_space() -> Space:
    def design(make: Make) -> Design:
        return lambda *_: {"X": make, UPSTREAM: signed(0.5, 1)}

    options = {
        "pooling_type": ("max", "avg"),
        "ksize": ([3, 3], [2, 2], [4, 5]),
        "exclusive": (True, False),
        "ceil_mode": BOTH,
        "windows": ("", "adaptive", "global_pooling"),
    }
    designs = {
        "marked": _marked_planes,
        "normal": design(bell()),
        "large": design(times(between(1, 1.75), 2.0**40, 2.0**15)),
        "small": design(times(between(1, 2), 2.0**-40, 2.0**-14)),
    }
    scenes: dict[str, Point] = {
        "channels_65537": {"images": 1, "channels": 65537, "rows": 3, "columns": 3},
        "plane_259": {"images": 1, "channels": 1, "rows": 259, "columns": 259},
        "global_259": {"images": 1, "channels": 2, "rows": 259, "columns": 259, "windows": "global_pooling"},
        "window_17": {"rows": 20, "columns": 20, "ksize": [17, 17]},
        "nhwc_channels_1032": {"data_format": "NHWC", "channels": 1032, "rows": 4, "columns": 4},
    }
    return Space(
        (Size("channels", 5, CHANNELS, aligned=8, few=1, long=72, most=2**18), *_IMAGE),
        options | _WINDOW_OPTIONS,
        _pooling_outline,
        designs,
        rare=("padding_algorithm", "data_format"),
        scenes=scenes,
        paths=_PATHS,
        stacked=_STACKED,
        batched={"images": 160, "channels": 8, "rows": 14, "columns": 14, "pooling_type": "avg"},
        huge=_HUGE,
        variants={f"{kind}_": {"pooling_type": kind} for kind in ("max", "avg")},
        further=_FURTHER | {"ksize": _FURTHER_WINDOWS},
    )
