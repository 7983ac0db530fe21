"""The named cases of cross_entropy."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...floats.formats import Array
from ...tensors.specs import Shape
from ..attributes import Attributes
from ..spaces.losses import DESIGNS
from .designed import designed, with_inputs
from .generators import NON_FINITE, Data, Draw, constant, given, integers, normal, uniform
from .recipe import FORWARD, GRADIENT, WIDE_RANGE, Recipe

_EACH: dict[str, Any] = {"reduction": "none"}


def loss_recipes(attributes: type[Attributes]) -> Iterator[Recipe]:
    def case(name: str, description: str, values: str, shape: Shape, weighs: bool = False, **attrs: Any) -> Recipe:
        shapes = {"X": shape, "Target": shape[:1] + shape[2:] if len(shape) > 1 else ()}
        shapes |= {"Weight": shape[1:2]} if weighs else {}
        return designed(name, description, DESIGNS[values], shapes, attributes(**attrs))

    yield replace(case("basic", "The mean of nine tokens, two of them ignored.", "normal", (9, 37)), suite="smoke")
    for reduction in ("mean", "sum", "none"):
        for name, words, weighs, smoothing in [
            ("plain", "Ignored tokens count for nothing", False, 0),
            ("weighted", "Each token counts by the weight of its class", True, 0),
            ("smoothed", "Smoothing spreads over all classes, the target among them", False, 0.5),
            ("weighted_smoothed", "Smoothing weighs each class", True, 0.5),
        ]:
            attrs: dict[str, Any] = {"reduction": reduction, "label_smoothing": smoothing}
            yield case(f"{name}_{reduction}", f"{words}.", "marked", (24, 5), weighs, **attrs)
    yield case("one_token", "Logits without an axis of tokens.", "normal", (37,))
    yield case("image", "The classes lie along axis 1 of four.", "normal", (2, 5, 3, 7), True)
    yield case("ignored_class", "ignore_index is a real class.", "normal", (24, 5), ignore_index=2)
    yield case("rounding", "Enough tokens to show a biased rounding or a scale error.", "normal", (256, 19), **_EACH)
    yield case("confident", "Small losses beside logits of 20 need a float32 LSE.", "confident", (32, 67), **_EACH)
    yield case("large_logits", "Logits near 200 overflow exp.", "large", (32, 67), **_EACH)
    yield case("negative_logits", "Logits near -200 underflow if the maximum starts at 0.", "small", (32, 67), **_EACH)
    description = "Smoothing sums logits near 200 over 4,099 classes, which float16 cannot hold."
    yield case("large_smoothed", description, "large", (8, 4099), label_smoothing=0.1, **_EACH)
    yield case("vocabulary", "Four tokens of 128,256 words.", "marked", (4, 128256), **_EACH)
    yield case("many_tokens", "A 16-bit sum of 8,195 losses stalls, and so does their count.", "normal", (8195, 5))
    description = "The losses add up to more than float16 holds, and their mean does not."
    for name, shape in (("large_sum", (20000, 5)), ("large_sum_image", (2, 5, 100, 100))):
        yield replace(with_inputs(case(name, description, "normal", shape), X=normal(shape, 8)), directions=FORWARD)
    yield replace(case("large", "64 tokens of 262,144 words.", "marked", (64, 262144)), suite="full")

    each = case("each", "", "normal", (24, 37), **_EACH)

    def with_logits(name: str, description: str, logits: Data, **fields: Any) -> Recipe:
        targets = integers(logits.shape[:1], logits.shape[1] - 3, logits.shape[1] - 1)
        return replace(with_inputs(each, X=logits, Target=targets), name=name, description=description, **fields)

    yield with_logits("constant_rows", "32,768 equal logits: a 16-bit denominator stalls.", constant((2, 32768), 0))
    description = "Each logit is a new maximum: an online softmax rescales."
    yield with_logits("ascending", description, Data((4, 70001), lambda draw: np.sort(draw.uniform(-6, 6))))
    description = "Logits of -inf get nothing, also when they fill whole blocks."
    yield with_logits("masked", description, normal((4, 40000)).changed(_masked))
    description = "The target lies up to 200 below the maximum: its probability underflows, and its loss must not."
    yield with_logits("hopeless", description, normal((24, 37)).changed(_hopeless))
    spoilt = normal((24, 37)).with_values(NON_FINITE, 211)
    yield with_logits("non_finite", "NaN and infinities spoil their own tokens alone.", spoilt, directions=FORWARD)
    description = "A NaN or an infinity upstream must arrive: loss scaling looks for it."
    upstream = uniform((), 1, 2).with_values(NON_FINITE, 7)
    yield with_logits("non_finite_upstream", description, normal((24, 37)), directions=GRADIENT, upstream=upstream)
    description = "Each token has an upstream gradient of its own: the first is 0, and the last is 1."
    inputs = {"X": normal((3, 2)), "Target": given([0, 0, 1])}
    yield Recipe("own_upstream", description, inputs, _EACH, directions=GRADIENT, upstream=given([0, 3, 1]))
    description = "The first token's upstream gradient is 1, and the others' are not."
    yield Recipe("first_upstream_1", description, inputs, _EACH, directions=GRADIENT, upstream=given([1, 3, -2]))
    scaled = case("scaled_loss", "A loss scale of 2^15 lifts gradients that float16 would lose.", "normal", (64, 8195))
    yield replace(scaled, directions=GRADIENT, upstream=constant((), 2.0**15))
    small = case("small_upstream", "An upstream gradient below float16's range.", "normal", (9, 37))
    yield replace(small, directions=GRADIENT, upstream=constant((), 2.0**-40), dtypes=WIDE_RANGE)
    ignored = {"X": normal((5, 37)), "Target": constant((5,), -100)}
    yield Recipe("all_ignored", "With every token ignored the gradient is zero.", ignored, directions=GRADIENT)


def _masked(values: Array, draw: Draw) -> Array:
    return np.where(np.arange(draw.shape[1]) < 13000 * draw.row_numbers(), -math.inf, values)


def _hopeless(values: Array, draw: Draw) -> Array:
    values[:, :1] += 8 * draw.row_numbers() + 16
    return values
