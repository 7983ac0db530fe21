"""conv2d and conv2d_transpose, with their fused bias, residual and activation."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from ..floats.formats import Array
from ..intervals.choices import forms
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.sums import dot, total_or_product_with_ones
from .base import WEIGHT, Op, Rows, Shapes, Slot, require_shape
from .curves import Curve, curve
from .geometry.convolution import Convolution, ConvolutionAttributes, TransposedAttributes, plan_convolution
from .recipes.convolution import conv2d_recipes, transposed_recipes
from .recipes.recipe import Recipe
from .spaces.space import Space
from .spaces.windows import convolution_space

# Each tap costs a few NumPy calls however small its tensors are, about as long as this many steps.
STEPS_PER_TAP = 10**6
Cells = tuple[Any, ...]


def _product(left: Array, right: Array) -> Array:
    """Multiplies stacks of matrices. With one channel in a group nothing is summed, and NumPy's matmul is slow."""
    return np.asarray(left * right if left.shape[-1] == 1 else left @ right)


@dataclass(frozen=True)
class ConvolutionMaps:
    """The three bilinear maps between image, filter and map, in NCHW. Padding is skipped, never multiplied."""

    plan: Convolution

    def _taps(self) -> Iterator[tuple[Cells, Cells, Cells]]:
        """Yields each tap, the places of the map at which it meets the image, and the cells that it meets there."""
        for reaches in product(*(enumerate(map(slide.reach, range(slide.taps))) for slide in self.plan.slides)):
            tap, met = zip(*reaches, strict=True)
            places, cells = zip(*met, strict=True)
            if all(each.stop > each.start for each in places):
                yield (..., *tap), (..., *places), (..., *cells)

    def _by_group(self, tensor: Array) -> Array:
        """Takes [N, C, h, w], and gives it as [N, groups, C / groups, h * w]."""
        batch, channels, *sizes = tensor.shape
        return tensor.reshape(batch, self.plan.groups, channels // self.plan.groups, math.prod(sizes))

    def _across_batch(self, tensor: Array) -> Array:
        """Takes [N, C, h, w], and gives it as [groups, C / groups, N * h * w]."""
        batch, channels, *sizes = tensor.shape
        return tensor.swapaxes(0, 1).reshape(self.plan.groups, channels // self.plan.groups, batch * math.prod(sizes))

    def _matrices(self, tap: Array) -> Array:
        return np.ascontiguousarray(tap).reshape(self.plan.groups, -1, tap.shape[1])

    def to_map(self, image: Array, weights: Array) -> Array:
        result = np.zeros(self.plan.map_shape)
        for tap, places, cells in self._taps():
            result[places] += _product(self._matrices(weights[tap]), self._by_group(image[cells])).reshape(
                result[places].shape
            )
        return result

    def to_image(self, feature_map: Array, weights: Array) -> Array:
        result = np.zeros(self.plan.image_shape)
        for tap, places, cells in self._taps():
            spread = _product(self._matrices(weights[tap]).swapaxes(1, 2), self._by_group(feature_map[places]))
            result[cells] += spread.reshape(result[cells].shape)
        return result

    def to_filter(self, image: Array, feature_map: Array) -> Array:
        result = np.zeros(self.plan.filter_shape)
        for tap, places, cells in self._taps():
            cells_read, mapped = self._across_batch(image[cells]), self._across_batch(feature_map[places])
            result[tap] = (mapped @ cells_read.swapaxes(1, 2)).reshape(result.shape[:2])
        return result

    def affine(self, x: Interval, weights: Interval, to_map: bool, addends: list[Interval]) -> Interval:
        """Gives the map of an image, or the image of a map, plus a bias and a residual if there are any."""
        map_channels, channels_per_group, *taps = self.plan.filter_shape
        channels = channels_per_group if to_map else map_channels // self.plan.groups
        value = dot(x, weights, self.to_map if to_map else self.to_image, channels * math.prod(taps), addends)
        return _plus(value.or_nan(_spoilt_channels(weights, self.plan.groups, to_map)), addends)

    def filter_gradient(self, image: Interval, feature_map: Interval) -> Interval:
        terms = math.prod(self.plan.map_shape) // self.plan.map_channels
        return dot(image, feature_map, self.to_filter, terms).or_nan(_spoilt_taps(image, feature_map, self.plan.groups))


@forms
def _plus(value: Interval, addends: list[Interval]) -> Iterator[Interval]:
    yield reduce(operator.add, addends, value)
    if len(addends) == 2:
        yield value + addends[1] + addends[0]
        yield value + (addends[0] + addends[1])


def _spoilt_channels(weights: Interval, groups: int, of_map: bool) -> Array:
    """Gives the channels of the map, or of the image, that a weight reaches which is not finite.

    A kernel that multiplies its padding, or the gaps between strides, makes NaN of such a weight anywhere in them.
    """
    sliding = tuple(range(2, len(weights.shape)))
    is_spoilt = ~np.isfinite(weights.low).all(sliding)
    by_channel = is_spoilt.reshape(groups, -1, is_spoilt.shape[1]).any(2 if of_map else 1)
    return np.asarray(by_channel.reshape(-1, *(1 for _ in sliding)))


def _spoilt_taps(image: Interval, feature_map: Interval, groups: int) -> Array:
    """Gives the part of a filter's gradient that such a kernel may spoil, where a factor may not be finite."""
    sliding = range(2, len(image.shape))
    in_image, in_map = (
        (each.allows_nan | ~np.isfinite(each.high - each.low)).any((0, *sliding)) for each in (image, feature_map)
    )
    by_group = in_map.reshape(groups, -1, 1) | in_image.reshape(groups, 1, -1)
    return np.asarray(by_group.reshape(in_map.size, -1, *(1 for _ in sliding)))


@dataclass(frozen=True)
class Conv(Op[ConvolutionAttributes]):
    name: str
    summary: str
    attributes: type[ConvolutionAttributes]
    is_transposed: bool
    inputs: tuple[Slot, ...]

    outputs = (Slot("Output"),)
    multiplies = True

    def output_shapes(self, shapes: Shapes, attrs: ConvolutionAttributes) -> Shapes:
        plan = plan_convolution(shapes["Input"], shapes["Filter"], attrs)
        nchw = plan.image_shape if self.is_transposed else plan.map_shape
        require_shape(shapes, "Bias", [nchw[1:2]], "for the output's channels")
        require_shape(shapes, "ResidualData", [attrs.from_nchw(nchw)], "like the output")
        return {"Output": attrs.from_nchw(nchw)}

    def rows(self, shapes: Shapes, attrs: ConvolutionAttributes) -> Rows[ConvolutionAttributes]:
        samples = {slot: shapes[slot] for slot in ("Input", "ResidualData") if slot in shapes}
        return Rows({**samples, **self.output_shapes(shapes, attrs)}, attrs)

    def steps(self, shapes: Shapes, attrs: ConvolutionAttributes) -> int:
        plan = plan_convolution(shapes["Input"], shapes["Filter"], attrs)
        products = math.prod(plan.map_shape) * math.prod(plan.filter_shape[1:])
        return 2 * products + STEPS_PER_TAP * plan.height.taps * plan.width.taps

    def _maps(self, x: Operands, attrs: ConvolutionAttributes) -> ConvolutionMaps:
        return ConvolutionMaps(plan_convolution(x.arrays["Input"].shape, x.arrays["Filter"].shape, attrs))

    def _activation(self, attrs: ConvolutionAttributes) -> Curve:
        return curve(attrs.fuse_activation, attrs.fuse_alpha, attrs.fuse_beta)

    def _affine(self, x: Operands, attrs: ConvolutionAttributes) -> Interval:
        addends = [x["Bias"].reshape((-1, 1, 1))] if "Bias" in x else []
        addends += [x["ResidualData"].transposed(attrs.nchw_axes)] if "ResidualData" in x else []
        image, weights = x["Input"].transposed(attrs.nchw_axes), x["Filter"]
        return self._maps(x, attrs).affine(image, weights, not self.is_transposed, addends)

    def forward(self, x: Operands, attrs: ConvolutionAttributes, slot: str) -> Interval:
        value = self._affine(x, attrs)
        return (self._activation(attrs).value(value) if attrs.fuse_activation else value).transposed(attrs.native_axes)

    def backward(self, x: Operands, attrs: ConvolutionAttributes, slot: str) -> Interval:
        upstream, maps = x.upstream.transposed(attrs.nchw_axes), self._maps(x, attrs)
        if attrs.fuse_activation:
            upstream = self._activation(attrs).gradient(self._affine(x, attrs), upstream)
        if slot == "Bias":
            return total_or_product_with_ones(upstream, (0, 2, 3))
        if slot == "ResidualData":
            return upstream.transposed(attrs.native_axes)
        if slot == "Input":
            return maps.affine(upstream, x["Filter"], self.is_transposed, []).transposed(attrs.native_axes)
        pair = (upstream, x["Input"].transposed(attrs.nchw_axes))
        feature_map, image = pair[::-1] if self.is_transposed else pair
        return maps.filter_gradient(image, feature_map)

    def lossy_form(self, attrs: ConvolutionAttributes) -> str | None:
        return self._activation(attrs).lossy_form if attrs.fuse_activation else None

    def variants(self, shapes: Shapes, attrs: ConvolutionAttributes) -> Iterable[Mapping[str, Any]]:
        other_gelu = {"gelu": "gelu_tanh", "gelu_tanh": "gelu"}.get(attrs.fuse_activation, "")
        for activation in sorted({"", other_gelu} - {attrs.fuse_activation}):
            yield {"fuse_activation": activation}
        yield {"data_format": "NHWC" if attrs.data_format == "NCHW" else "NCHW"}
        if len(attrs.paddings) == 4:
            top, bottom, left, right = attrs.paddings
            yield {"paddings": [bottom, top, right, left]}

    def space(self) -> Space:
        return convolution_space(self.is_transposed)

    def recipes(self) -> Iterator[Recipe]:
        return transposed_recipes() if self.is_transposed else conv2d_recipes()


_SLOTS = (Slot("Input"), Slot("Filter", dtypes=WEIGHT), Slot("Bias", optional=True, dtypes=WEIGHT))

OPS = [
    Conv(
        "conv2d",
        "activation(convolution + Bias + ResidualData). Filter is [out, in / groups, h, w].",
        ConvolutionAttributes,
        is_transposed=False,
        inputs=(*_SLOTS, Slot("ResidualData", optional=True, dtypes=WEIGHT)),
    ),
    Conv(
        "conv2d_transpose",
        "activation(transposed convolution + Bias). Filter is [in, out / groups, h, w].",
        TransposedAttributes,
        is_transposed=True,
        inputs=_SLOTS,
    ),
]
