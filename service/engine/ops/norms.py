"""layer_norm and rms_norm."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...errors import InvalidInput
from ..floats.formats import FLOAT32, Array
from ..intervals.choices import forms
from ..intervals.formula import Operands
from ..intervals.functions import sqrt
from ..intervals.interval import Interval
from ..intervals.sums import mean, total
from ..tensors.specs import GRAD
from .attributes import Attributes, Integer, Real
from .base import WEIGHT, Op, Rows, Shapes, Slot, require_shape
from .geometry.axes import as_matrix, resolve_axis
from .recipes.generators import EDGE_LENGTHS, NON_FINITE, Data, Draw, integers, magnitudes, normal, uniform
from .recipes.recipe import FORWARD, GRADIENT, HALVES, WIDE_RANGE, Recipe, non_finite_upstream
from .spaces.norms import norm_space
from .spaces.space import Space

ALONG_ROWS, DOWN_COLUMNS = (1,), (0,)
Epsilon = Annotated[Real, Field(ge=0, description="Added inside the root")]


class LayerNormAttributes(Attributes):
    begin_norm_axis: Integer = 1
    epsilon: Epsilon = 1e-5


class RmsNormAttributes(LayerNormAttributes):
    epsilon: Epsilon = 1e-6


@dataclass(frozen=True)
class Moments:
    """The statistics over some axes, by default those of a matrix's rows. rms_norm is layer_norm without the mean."""

    x: Interval
    epsilon: float
    centres: bool
    axes: tuple[int, ...] = ALONG_ROWS

    @cached_property
    def mean(self) -> Interval:
        return mean(self.x, self.axes)

    @cached_property
    def centred(self) -> Interval:
        return self.x - self.mean if self.centres else self.x

    @cached_property
    def variance(self) -> Interval:
        return mean(self.centred.square(), self.axes).at_least(0)

    @cached_property
    def inverse_deviation(self) -> Interval:
        return 1 / sqrt(self.variance + self.epsilon).at_least(0)

    @property
    def saved_variance(self) -> Interval:
        return _saved_variance(self)

    @cached_property
    def distributed(self) -> Interval:
        """Gives x - mean for a kernel that computes x * factor - mean * factor, and folds the bias into the latter."""
        return self.x.blurred() - self.mean.blurred().blurred() if self.centres else self.x

    @cached_property
    def normalised(self) -> Interval:
        # With no variance and no epsilon, x * factor - mean * factor is a difference of infinities.
        may_be_nan = np.isinf(self.inverse_deviation.high) & self.centres
        return (self.distributed * self.inverse_deviation).or_nan(np.broadcast_to(may_be_nan, self.x.shape))

    def output(self, scale: Interval | None = None, bias: Interval | None = None) -> Interval:
        y = self.normalised if scale is None else self.normalised * scale
        return y if bias is None else y + bias.blurred()

    def gradient(self, weighted: Interval) -> Interval:
        """Takes the upstream gradient times the scale, and gives the gradient of x."""
        # An infinite term reaches its whole row, where the forms differ in which infinities cancel.
        is_spoilt = np.asarray(np.isinf(weighted.high).any(self.axes, keepdims=True))
        return _input_gradient(self, weighted).or_nan(is_spoilt)


@forms
def _input_gradient(moments: Moments, weighted: Interval) -> Iterator[Interval]:
    normalised, inverse = moments.normalised, moments.inverse_deviation
    rest = weighted.blurred() - mean(weighted, moments.axes).blurred() if moments.centres else weighted.blurred()
    yield inverse * (rest - normalised * mean(weighted * normalised, moments.axes))
    # Automatic differentiation goes through the cube of the inverse deviation.
    cubed = inverse.square() * inverse
    yield inverse * rest - moments.distributed * (cubed * mean(weighted * moments.distributed, moments.axes))


@dataclass(frozen=True)
class Norm(Op[LayerNormAttributes]):
    name: str
    summary: str
    attributes: type[LayerNormAttributes]
    centres: bool
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]

    normalises = True

    def output_shapes(self, shapes: Shapes, attrs: LayerNormAttributes) -> Shapes:
        shape = shapes["X"]
        axis = resolve_axis(attrs.begin_norm_axis, shape, "begin_norm_axis")
        _, width = as_matrix(shape, axis)
        if width == 0:
            raise InvalidInput(f"X {list(shape)} is empty from axis {axis} on, so there is nothing to normalise.")
        for weight in ("Scale", "Bias"):
            require_shape(shapes, weight, [(width,)], f"for X {list(shape)} and begin_norm_axis {axis}")
        return {"Y": shape, "Mean": shape[:axis], "Variance": shape[:axis]}

    def rows(self, shapes: Shapes, attrs: LayerNormAttributes) -> Rows[LayerNormAttributes]:
        matrix = as_matrix(shapes["X"], attrs.begin_norm_axis)
        return Rows({"X": matrix, "Y": matrix}, attrs.model_copy(update={"begin_norm_axis": 1}))

    def _moments(self, x: Operands, attrs: LayerNormAttributes) -> Moments:
        return Moments(
            x["X"].reshape(as_matrix(x.arrays["X"].shape, attrs.begin_norm_axis)), attrs.epsilon, self.centres
        )

    def forward(self, x: Operands, attrs: LayerNormAttributes, slot: str) -> Interval:
        moments = self._moments(x, attrs)
        # The statistics are saved for the backward pass, which a staged kernel does in the case's dtype.
        if slot == "Mean":
            return moments.mean.rounded
        if slot == "Variance":
            return moments.saved_variance
        weights = {weight.lower(): x[weight] for weight in ("Scale", "Bias") if weight in x}
        return moments.output(**weights)

    def backward(self, x: Operands, attrs: LayerNormAttributes, slot: str) -> Interval:
        upstream = x.upstream.reshape(as_matrix(x.arrays["X"].shape, attrs.begin_norm_axis))
        if slot == "Bias":
            return total(upstream, DOWN_COLUMNS)
        moments = self._moments(x, attrs)
        if slot == "Scale":
            return total(upstream * moments.normalised, DOWN_COLUMNS)
        return moments.gradient(upstream * x["Scale"] if "Scale" in x else upstream)

    def natural_size(self, x: Operands, attrs: LayerNormAttributes, slot: str) -> Array | float:
        moments, scale = self._moments(x, attrs), np.abs(x["Scale"].low) if "Scale" in x else 1
        if slot == "Y":
            return np.broadcast_to(scale, moments.x.shape)
        if slot in ("Mean", "Variance"):
            variance = moments.variance.low + attrs.epsilon
            return np.sqrt(variance) if slot == "Mean" else variance
        upstream = np.abs(x.upstream.low).reshape(moments.x.shape)
        if slot != "X" + GRAD:
            return np.asarray(np.linalg.norm(upstream, axis=0))
        by_row = (upstream * scale).max(ALONG_ROWS, keepdims=True) * moments.inverse_deviation.low
        return np.broadcast_to(by_row, moments.x.shape)

    def variants(self, shapes: Shapes, attrs: LayerNormAttributes) -> Iterable[Mapping[str, Any]]:
        return [{"epsilon": usual} for usual in (0, 1e-12, 1e-6, 1e-5, 1e-3) if usual != attrs.epsilon]

    def space(self) -> Space:
        return norm_space([slot.name for slot in self.inputs[1:]], self.attributes().epsilon)

    def recipes(self) -> Iterator[Recipe]:
        def weighted(x: Data, dtype: str | None = None, axis: int = 1) -> dict[str, Data]:
            width = as_matrix(x.shape, axis)[1:]
            weights = {"Scale": uniform(width, 0.5, 1.5), "Bias": uniform(width)}
            return {"X": x} | {
                slot.name: weights[slot.name].stored_as(dtype) if dtype else weights[slot.name]
                for slot in self.inputs[1:]
            }

        yield Recipe(
            "basic", "Ten rows of twenty, with float32 weights.", weighted(uniform((10, 20)), "float32"), suite="smoke"
        )
        yield Recipe("no_weights", "No weights: a biased rounding or a scale error shows.", {"X": normal((64, 67))})
        yield Recipe("x_only", "The gradient of X alone.", weighted(normal((7, 24))), directions=GRADIENT, grad=("X",))
        yield Recipe(
            "last_axes", "The last two axes of four.", weighted(normal((2, 3, 4, 5)), axis=2), {"begin_norm_axis": 2}
        )
        yield Recipe(
            "epsilon",
            "A large epsilon, which belongs inside the root.",
            weighted(_of_many_sizes(-3, 2)),
            {"epsilon": 0.5},
        )
        for name, description, x in [
            ("short_rows", "Rows of five: the variance divides by n, not n - 1.", normal((33, 5))),
            ("tiny_variance", "Variances on both sides of epsilon.", _of_many_sizes(-14, -6)),
            ("constant_rows", "Some rows have no variance at all.", normal((16, 48)).changed(_some_constant_rows)),
            ("far_from_zero", "A large mean: E[x^2] - E[x]^2 cancels.", Data((16, 32), _far_from_zero)),
            ("last_term", "A large last element, past the last whole vector.", normal((5, 1027)).with_last(40)),
            ("large_squares", "Values whose squares add up to more than float16 holds.", normal((5, 1024), 40)),
            ("strided", "A transposed input.", normal((19, 19)).strided()),
            ("hidden_4096", "Rows of a 4,096-wide model.", normal((8, 4096), mean=0.5)),
            *((f"length_{n}", "Terms past the last whole vector.", normal((9, n))) for n in EDGE_LENGTHS[1:]),
        ]:
            yield Recipe(name, description, weighted(x))
        yield Recipe(
            "last_axes_alone",
            "The last two axes, with no weights.",
            {"X": normal((2, 3, 4, 5))},
            {"begin_norm_axis": 2},
        )
        tiny = weighted(_of_many_sizes(-12, -8))
        yield Recipe(
            "tiny_epsilon",
            "BERT's epsilon leaves small variances as they are.",
            tiny,
            {"epsilon": 1e-12},
            dtypes=WIDE_RANGE,
        )
        flat = weighted(
            normal((16, 48)).changed(lambda values, draw: np.where(draw.row_numbers() % 4, values, 9 * values[:, :1]))
        )
        yield Recipe("large_constant_rows", "A variance of zero must not come out negative.", flat, directions=FORWARD)
        yield Recipe("length_1", "Rows of one element.", weighted(normal((9, 1))), directions=FORWARD)
        spoilt = weighted(normal((24, 37)).with_values(NON_FINITE, 211))
        yield Recipe("non_finite", "NaN and infinities spoil their own rows alone.", spoilt, directions=FORWARD)
        yield non_finite_upstream(weighted(normal((24, 37))), every=211)
        if self.centres:
            description = "Rows near 1,000 that vary by two steps: E[x^2] - E[x]^2 cancels even in float32."
            yield Recipe(
                "nearly_constant_rows",
                description,
                weighted(Data((8, 4096), _nearly_constant)),
                dtypes=HALVES,
                directions=FORWARD,
            )
        wide = weighted(magnitudes((8, 48), 17, 20))
        yield Recipe("wide_range", "Values beyond float16's range.", wide, dtypes=WIDE_RANGE)
        tall = weighted(normal((4099, 16), 0.25).changed(lambda values, _: values + np.arange(16) % 2 * 4 - 2))
        description = "The weights' gradients sum 4,099 rows: a 16-bit accumulator stalls."
        yield Recipe("many_rows", description, tall, directions=GRADIENT, upstream=integers((), -1, 4))
        yield Recipe(
            "large", "128 tokens of a 4,096-wide model.", weighted(normal((128, 4096)), "float32"), suite="full"
        )


@forms
def _saved_variance(moments: Moments) -> Iterator[Interval]:
    yield moments.variance.rounded
    # Most libraries keep the inverse deviation, and the variance has to be had back from it.
    yield 1 / moments.inverse_deviation.square() - moments.epsilon


def _of_many_sizes(low: int, high: int) -> Data:
    """Gives rows whose deviations are the powers of two from `low` to `high`."""
    return Data(
        (18, 48), lambda draw: np.ldexp(draw.normal(), (low + draw.row_numbers() % (high - low + 1)).astype(np.int32))
    )


def _some_constant_rows(values: Array, draw: Draw) -> Array:
    # Small constants: a staged kernel's rounded mean leaves a large one almost anything to give.
    row = draw.row_numbers()
    return np.where(row % 4 == 1, np.ldexp(values[:, :1], -4 - row.astype(np.int32)), values)


def _far_from_zero(draw: Draw) -> Array:
    # As far as a staged kernel, which rounds its mean to the case's dtype, can still be told from a wrong one.
    return draw.normal() + (2**12 if draw.format is FLOAT32 else 2 ** (draw.format.precision - 6))


def _nearly_constant(draw: Draw) -> Array:
    """Gives rows near 1,000 in which three values stand out by two steps.

    They are so few that the mean rounds to the others, which leaves a staged kernel near the reference.
    """
    step = 2.0 ** (10 - draw.format.precision)
    rows = 1000 - 4.0 * draw.row_numbers() + np.zeros(draw.shape)
    places = draw.uniform().argsort(kind="stable")[:, :3]
    np.put_along_axis(rows, places, rows[:, :1] + 2 * step, axis=1)
    return rows


_X, _SCALE, _BIAS = Slot("X"), Slot("Scale", optional=True, dtypes=WEIGHT), Slot("Bias", optional=True, dtypes=WEIGHT)
_STATISTICS = tuple(Slot(name, optional=True, dtypes=("float32",)) for name in ("Mean", "Variance"))

OPS = [
    Norm(
        "layer_norm",
        "(X - mean) / sqrt(variance + epsilon) * Scale + Bias, over the axes from `begin_norm_axis` on.",
        LayerNormAttributes,
        centres=True,
        inputs=(_X, _SCALE, _BIAS),
        outputs=(Slot("Y"), *_STATISTICS),
    ),
    Norm(
        "rms_norm",
        "X / sqrt(mean(X^2) + epsilon) * Scale, over the axes from `begin_norm_axis` on.",
        RmsNormAttributes,
        centres=False,
        inputs=(_X, _SCALE),
        outputs=(Slot("Y"),),
    ),
]
