"""The named cases of batch_norm and group_norm."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...floats.formats import FLOAT32, Array
from ...tensors.specs import Shape
from ..attributes import Attributes
from ..spaces.channel_norms import DESIGNS
from .designed import designed, with_inputs
from .generators import NON_FINITE, Data, Draw, constant, integers, magnitudes, normal, stalling, uniform
from .recipe import FORWARD, GRADIENT, HALVES, WIDE_RANGE, Recipe

_IMAGES = (3, 6, 5, 7)
_WEIGHTS, _RUNNING = ("Weight", "Bias"), ("RunningMean", "RunningVar")
_Case = Callable[..., Recipe]


def _maker(attributes: type[Attributes], vectors: tuple[str, ...], **usual: Any) -> _Case:
    def case(name: str, description: str, shape: Shape = _IMAGES, vectors: Any = vectors, **attrs: Any) -> Recipe:
        channels = shape[-1 if attrs.get("data_format") == "NHWC" else 1]
        shapes = {"X": shape} | dict.fromkeys(vectors, (channels,))
        return designed(name, description, DESIGNS["normal"], shapes, attributes(**usual | attrs))

    return case


def _in_float32(recipe: Recipe) -> Recipe:
    vectors = {slot: data.stored_as("float32") for slot, data in recipe.inputs.items() if slot != "X"}
    return with_inputs(recipe, **vectors)


def _far_from_zero(draw: Draw) -> Array:
    # As far as a staged kernel, which rounds its mean to the case's dtype, can still be told from a wrong one.
    return draw.normal() + (2**12 if draw.format is FLOAT32 else 2 ** (draw.format.precision - 6))


def _nearly_constant(draw: Draw) -> Array:
    """Gives values of 1,000, of which so few stand out by two steps that the mean rounds to the others."""
    step = 2.0 ** (10 - draw.format.precision)
    return np.where(draw.uniform() < 2**-10, 1000 + 2 * step, 1000)


def _shared(case: _Case) -> Iterator[Recipe]:
    def with_x(name: str, description: str, x: Data, **fields: Any) -> Recipe:
        return replace(with_inputs(case(name, description, x.shape), X=x), **fields)

    yield replace(_in_float32(case("basic", "Three images of six channels, with float32 weights.")), suite="smoke")
    yield case("nhwc", "The channels come last.", (3, 5, 7, 6), data_format="NHWC")
    yield case("square_nhwc", "The channels come last, among equal sizes.", (6, 6, 6, 6), data_format="NHWC")
    yield replace(case("channels_last", "NCHW, whose memory runs as NHWC."), layouts={"X": "channels_last"})
    yield case("vectors", "No axis of cells.", (9, 24))
    yield case("volumes", "Three axes of cells.", (2, 6, 3, 4, 5))
    yield case("no_weights", "No weights: a biased rounding or a scale error shows.", (8, 24, 5, 7), vectors=())
    yield case("bias_alone", "A bias without a weight.", vectors=("Bias",))
    yield with_inputs(case("eps", "A large eps, which belongs inside the root.", eps=0.5), X=normal(_IMAGES, 0.5))
    yield with_x("few_values", "The variance divides by n, not n - 1.", normal((5, 6, 1, 1)).changed(_wider))
    yield with_x("tiny_variance", "Variances near eps.", normal(_IMAGES, 2.0**-8))
    yield with_x("far_from_zero", "A large mean: E[x^2] - E[x]^2 cancels.", Data((4, 6, 4, 4), _far_from_zero))
    yield with_x("large_squares", "Squares that float16 cannot add up.", normal((2, 6, 16, 16), 100))
    yield with_x("large_image", "16,384 cells: a 16-bit sum stalls.", normal((2, 6, 128, 128), mean=1))
    forward: dict[str, Any] = {"directions": FORWARD}
    description = "Values near 1,000 that vary by two steps: E[x^2] - E[x]^2 cancels even in float32."
    yield with_x("nearly_constant", description, Data((2, 6, 64, 64), _nearly_constant), dtypes=HALVES, **forward)
    yield with_x("zeros", "Only eps keeps zeros finite.", constant(_IMAGES, 0), **forward)
    spoilt = normal((3, 24, 5, 7)).with_values(NON_FINITE, 1201)
    yield with_x("non_finite", "NaN and infinities spoil what shares their statistics alone.", spoilt, **forward)
    yield with_x("wide_range", "Values beyond float16's range.", magnitudes(_IMAGES, 17, 20), dtypes=WIDE_RANGE)
    description = "A NaN or an infinity upstream must arrive: loss scaling looks for it."
    upstream = uniform((), -1, 1).with_values(NON_FINITE, 1201)
    yield replace(case("non_finite_upstream", description, (3, 24, 5, 7)), directions=GRADIENT, upstream=upstream)
    description = "The weights' gradients sum 1,031 images: a 16-bit accumulator stalls."
    x = normal((1031, 6, 4), 0.25).changed(lambda values, _: values + np.array([3, -1, -1, -1]))
    upstream = integers((), 0, 2).changed(lambda values, _: values + np.array([3, 0, 0, 0]))
    yield with_x("many_images", description, x, directions=GRADIENT, upstream=upstream)
    description = "The bias's gradient loses small terms in any 16-bit sum of a few cells."
    short = {"directions": GRADIENT, "upstream": stalling((), axis=-1), "grad": ("Bias",)}
    yield with_x("short_sums", description, normal((2, 6, 64)), **short)
    yield replace(_in_float32(case("large", "Eight images of 96 channels.", (8, 96, 28, 28))), suite="full")


def _wider(values: Array, _: Draw) -> Array:
    """Spreads the few values that share their statistics, so that none of their variances is small by chance."""
    return np.asarray(values / 4 + np.add.outer(np.arange(5) % 3, np.arange(6) % 3)[..., None, None])


def batch_norm_recipes(attributes: type[Attributes]) -> Iterator[Recipe]:
    yield from _shared(_maker(attributes, _WEIGHTS, training=True))
    case = _maker(attributes, (*_RUNNING, *_WEIGHTS))
    yield case("inference", "The running statistics are used, and are constants for the gradient.")
    yield case("inference_nhwc", "The same with the channels last.", (3, 5, 7, 6), data_format="NHWC")
    tiny = with_inputs(case("inference_eps", "Running variances near eps."), RunningVar=uniform((6,), 0, 2e-5))
    yield _in_float32(tiny)
    for name, description, shape, momentum in [
        ("running", "The running statistics take a tenth of the batch's.", _IMAGES, 0.1),
        ("unbiased", "The running variance divides by n - 1.", (4, 24), 0.75),
        ("slow", "A momentum of 0.001 moves a float32 statistic, though no 16-bit one.", (9, 24, 5), 0.001),
    ]:
        updated = replace(case(name, description, shape, training=True, momentum=momentum), directions=FORWARD)
        yield updated
        yield replace(_in_float32(updated), name=f"{name}_float32", dtypes=HALVES)
    yield case("training_gradient", "Training ignores the running statistics.", training=True)


def group_norm_recipes(attributes: type[Attributes]) -> Iterator[Recipe]:
    case = _maker(attributes, _WEIGHTS, num_groups=2)
    yield from _shared(case)
    yield case("one_group", "One group: a layer_norm with weights by channel.", num_groups=1)
    yield case("instance", "A group for each channel: an instance norm.", num_groups=6)
    yield case("diffusion", "32 groups of ten channels.", (2, 320, 8, 8), num_groups=32)
    yield case("diffusion_nhwc", "The same with the channels last.", (2, 8, 8, 320), num_groups=32, data_format="NHWC")
