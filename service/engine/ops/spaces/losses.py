"""The space of cross_entropy."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...floats.formats import Array
from ...tensors.specs import Shape
from ..recipes.generators import Draw
from .lengths import HUGE_COLUMNS, HUGE_ROWS
from .space import BOTH, UPSTREAM, Design, Make, Outline, Point, Size, Space, in_float32, without_ones
from .values import bell, between, by_rows, signed, times, with_peaks

_CLASSES = (2, 3, 8, 32, 33, 128, 129, 1024, 1025, 2049, 4096, 4097, 8193, 16385, 32000, 32768, 32769, 50257)
_VOCABULARIES = (65536, 65537, 128256, 131073, 151936, 262144)
_TOKENS = (1, 2, 16, 17, 33, 129, 257, 1025, 2049, 8193, 65537)
_LN_2 = 0.6875


def _outline(point: Point) -> Outline:
    tokens, classes, lanes = point["tokens"], point["classes"], without_ones(point["lanes"])
    shapes = {"X": (tokens, classes, *lanes), "Target": (tokens, *lanes)}
    shapes |= {"Weight": (classes,)} if point["Weight"] else {}
    attrs = {name: point[name] for name in ("reduction", "label_smoothing", "force_fp32_output")}
    dtypes = in_float32(point, *shapes.keys() & {"Weight"}) | ({"Target": "int32"} if point["int32_ids"] else {})
    return Outline(shapes, attrs | {"ignore_index": point["ignore_index"]}, dtypes)


def _targets(classes: int, ignore_index: int) -> Make:
    """Gives the last class, the first, others, and at every fourth token from the third last `ignore_index`."""

    def make(draw: Draw) -> Array:
        turn = np.arange(math.prod(draw.shape))[::-1].reshape(draw.shape) % 8
        others = draw.integers(0, classes - 1)
        chosen = np.select([turn == 0, turn == 3, turn == 5], [classes - 1, 0, max(classes - 2, 0)], others)
        chosen = np.where(chosen == ignore_index, (ignore_index + 1) % classes, chosen)
        return np.where(turn % 4 == 2, ignore_index, chosen)

    return make


def _marked_logits(draw: Draw) -> Array:
    """Gives negative logits. In the last row, and every third before it, the last has about half the probability."""
    values = draw.normal() - 4
    values[::-3, -1] = _LN_2 * draw.shape[1].bit_length() - 4
    values[1::3] = with_peaks(values[1::3], draw.of(values[1::3].shape), between(0, 8))
    return values


def _confident_logits(draw: Draw) -> Array:
    """Gives rows that are nearly sure of their last class, so that some losses are small beside the logits."""
    values = draw.normal() + 20
    values[:, -1] = 21 + _LN_2 * draw.shape[1].bit_length()
    return values


def _weights(draw: Draw) -> Array:
    return draw.magnitudes(-2, 1)


def design(logits: Make, upstream: Make = signed(2.25, 3.5)) -> Design:  # noqa: B008
    def by_slot(shapes: Mapping[str, Shape], attrs: Any) -> dict[str, Make]:
        axis = min(len(shapes["X"]) - 1, 1)
        targets = _targets(shapes["X"][axis], attrs.ignore_index)
        return {"X": by_rows([axis], logits), "Target": targets, "Weight": _weights, UPSTREAM: upstream}

    return by_slot


def _scaled_by_tokens(logits: Make) -> Design:
    """The mean of many tokens has gradients that float16 cannot hold, unless the loss is scaled as in training."""

    def by_slot(shapes: Mapping[str, Shape], attrs: Any) -> Mapping[str, Make]:
        tokens = math.prod(shapes["Target"]) if attrs.reduction == "mean" else 1
        return design(logits, times(signed(2.25, 3.5), 1, min(max(tokens // 8, 1), 4096)))(shapes, attrs)

    return by_slot


_LOGITS: dict[str, Callable[[Draw], Array]] = {
    "marked": _marked_logits,
    "normal": bell(2),
    "confident": _confident_logits,
    "large": bell(2, mean=200),
    "small": bell(2, mean=-200),
}
DESIGNS = {name: _scaled_by_tokens(logits) for name, logits in _LOGITS.items()}


def loss_space() -> Space:
    sizes = (
        Size("classes", 67, _CLASSES + _VOCABULARIES, aligned=64, few=5, long=4104),
        Size("tokens", 9, _TOKENS, aligned=8, few=4, long=1031, paired=(1,)),
        Size("lanes", 1, (8, 33, 1025), paired=(3,)),
    )
    options = {
        "reduction": ("mean", "none", "sum"),
        "label_smoothing": (0, 0.25),
        "Weight": BOTH,
        "ignore_index": (-100, 0),
        "force_fp32_output": BOTH,
        "float32_weights": BOTH,
        "int32_ids": BOTH,
    }
    every_option = {"reduction": "none", "label_smoothing": 0.25, "Weight": True}
    return Space(
        sizes,
        options,
        _outline,
        DESIGNS,
        rare=("force_fp32_output", "float32_weights", "int32_ids"),
        scenes={
            **{
                f"each_of_{classes}": {"reduction": "none", "tokens": 4, "classes": classes}
                for classes in (32769, 131073)
            },
            "smoothed_50257": {"label_smoothing": 0.25, "tokens": 4, "classes": 50257},
            "weighted_65537": every_option | {"tokens": 4, "classes": 65537},
        },
        stacked=({"classes": 40}, {"classes": 40, "reduction": "none", "Weight": True}, {"classes": 24, "lanes": 8}),
        batched={"tokens": 320, "classes": 4096, "reduction": "none"},
        huge={"tokens": HUGE_ROWS, "classes": HUGE_COLUMNS, "reduction": "none"},
    )
