"""Values for the ops on narrow floats. Neighbouring blocks differ in size, so that a misplaced scale shows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...floats.formats import E4M3FN, E8M0, FLOAT16, FORMATS, Array, FloatFormat
from ...floats.scaling import NVFP4_RANGE
from ...tensors.specs import Shape
from ..recipes.generators import Draw
from .space import Design, Make
from .values import between

_RUN = 16
"""The narrowest block."""
PROMOTION = 128
"""After so many terms, careful kernels for Hopper move a sum to float32."""


def powers_of_two(draw: Draw, low: int, high: int, height: int = 1, width: int = 1) -> Array:
    """Gives a matrix with one power of two in each block of this size."""
    rows, columns = draw.shape
    exponents = draw.of((-(-rows // height), -(-columns // width))).integers(low, high).astype(np.int32)
    return np.asarray(np.ldexp(1.0, exponents.repeat(height, 0).repeat(width, 1)[:rows, :columns]))


def magnitudes_of(narrow: FloatFormat) -> Array:
    """Gives the finite ones in order."""
    return narrow.decode(np.arange(narrow.largest_code + 1))


def around_ties(narrow: FloatFormat, wide: FloatFormat) -> Array:
    """Gives each magnitude of a narrow format, each tie, and the two values of the wide format beside that."""
    values = magnitudes_of(narrow)
    ties = values + narrow.spacing(values) / 2
    step = wide.spacing(ties)
    return np.stack([values, ties - step, ties, ties + step], 1).ravel()


def uneven(draw: Draw) -> Array:
    """Gives a matrix to quantise. The last element is the largest of all, and the last of every second row of its."""
    values = draw.normal() * powers_of_two(draw, -2, 1, 1, _RUN) * powers_of_two(draw, -2, 1, 1, draw.shape[1])
    values *= powers_of_two(draw, -1, 1, 128, 128)
    values[1::2, -1] = np.abs(values[1::2]).max(1) * 1.3 * draw.of(values[1::2, -1].shape).signs()
    values[-1, -1] = -1.3 * np.abs(values).max()
    return np.asarray(values)


def _on_ties(shapes: Mapping[str, Shape], attrs: Any) -> dict[str, Make]:
    """Every scale comes out as a power of two, so that the quotients lie on and beside the format's ties."""
    elements = FORMATS[attrs.out_dtype]

    def make(draw: Draw) -> Array:
        choices = around_ties(elements, draw.format)[:-3]
        values = choices[draw.integers(0, choices.size - 1).astype(np.int64)]
        values[:, ::_RUN] = elements.largest
        if attrs.scaling == "nvfp4":
            values[0, 0] = NVFP4_RANGE
        return np.asarray(values * draw.signs() / 2)

    return {"X": make}


def _changed(change: Callable[[Array, Draw], Array]) -> Design:
    return lambda *_: {"X": lambda draw: change(uneven(draw), draw)}


def _with_zero_blocks(values: Array, _: Draw) -> Array:
    if len(values) > 1:
        values[: min(128, len(values) - 1), :128] = 0
        values[:-1:3] = 0
    return values / 256  # As small as weights are, so that a stand-in of 1 for a zero is out of all proportion.


def _with_an_outlier(values: Array, _: Draw) -> Array:
    values /= np.abs(values).max()
    values[::2, 0] = -(2.0**13)
    return values


def _large(values: Array, draw: Draw) -> Array:
    return np.asarray(values / np.abs(values).max() * draw.format.largest)


def _small(values: Array, draw: Draw) -> Array:
    return np.asarray(values * 2.0 ** (-12 if draw.format is FLOAT16 else -100))


QUANTIZE_DESIGNS: dict[str, Design] = {
    "uneven": _changed(lambda values, _: values),
    "ties": _on_ties,
    "zero_blocks": _changed(_with_zero_blocks),
    "outliers": _changed(_with_an_outlier),
    "large": _changed(_large),
    "small": _changed(_small),
}


def any_element(draw: Draw) -> Array:
    """Gives finite values of the tensor's own format, each as often as any other."""
    values = magnitudes_of(FORMATS[draw.dtype])
    return np.asarray(values[draw.integers(0, values.size - 1).astype(np.int64)] * draw.signs())


def bell_elements(draw: Draw) -> Array:
    """Gives what a bell-shaped tensor is quantised to."""
    return draw.normal(FORMATS[draw.dtype].largest / 3.01)


def scales(size: float, are_powers: bool = False, spread: int = 2) -> Make:
    """Gives scales from about `size` down. They use all of their bits, unless they `are_powers` of two."""

    def make(draw: Draw) -> Array:
        exponents = draw.integers(-spread, 0).astype(np.int32)
        fractions = np.ones(draw.shape) if are_powers or draw.dtype == E8M0.name else draw.uniform(1, 1.9)
        # An NVFP4 scale keeps to its format's normal range, and the global one gives the size.
        return np.asarray(np.ldexp(fractions, exponents) * (64 if draw.dtype == E4M3FN.name else size))

    return make


def scaled(elements: Mapping[str, Make], size: float, are_powers: bool = False, spread: int = 2) -> Design:
    """Gives a design with these elements by slot, whose scales are about `size`."""

    def design(shapes: Mapping[str, Shape], _: Any) -> dict[str, Make]:
        outer = {slot: scales(size / 64, are_powers, 1) for slot in shapes if slot.startswith("GlobalScale")}
        others = {"Bias": between(-2, 2), **elements}
        return dict.fromkeys(shapes, scales(size, are_powers, spread)) | outer | others

    return design


DEQUANTIZE_DESIGNS = {
    "every_element": scaled({"X": any_element}, 2.0**-2, spread=6),
    "powers_of_two": scaled({"X": any_element}, 2.0**-2, are_powers=True, spread=6),
    "small_scales": scaled({"X": bell_elements}, 2.0**-22, spread=6),
}


def _marked(draw: Draw) -> Array:
    """Gives small integers, whose sums are exact. The last term is large, and so shows in a long sum."""
    values = draw.integers(1, 4)
    values[:, -1] = min(FORMATS[draw.dtype].largest, 16) if draw.shape[1] > _RUN else values[:, -1]
    return np.asarray(values * draw.signs())


def _moderate(make: Make) -> Make:
    """Keeps the values of a format with a long range within that of e4m3, so that one size of scales suits all."""
    return lambda draw: make(draw) / (128 if FORMATS[draw.dtype].max_exponent > E4M3FN.max_exponent else 1)


def _positive(draw: Draw) -> Array:
    return np.abs(bell_elements(draw))


def swallowed(small: float, cancels: bool, period: int | None) -> Make:
    """Gives terms of 128 × 128 with others between them, which 13 fraction bits lose if they are below 2.

    All float32 sums of them are exact.
    """

    def make(draw: Draw) -> Array:
        values = draw.integers(10, 11) / 8 * small
        values[:, :: period or draw.shape[1]] = 128
        if period:
            values[:, period - 1 :: period] = -64 if cancels else 128
        return values

    return make


def both(make: Make) -> dict[str, Make]:
    return dict.fromkeys("XY", make)


PRODUCT_DESIGNS = {
    "marked": scaled(both(_marked), 2.0**-1, are_powers=True),
    "normal": scaled(both(_moderate(bell_elements)), 2.0**-7),
    "positive": scaled(both(_moderate(_positive)), 2.0**-9),
}
