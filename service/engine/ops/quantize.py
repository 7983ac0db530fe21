"""quantize: a matrix to narrow elements and their scales.

The scales are held against their rule, and the elements against the scales that the kernel gave.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from ...errors import InvalidInput
from ..floats.distances import widen
from ..floats.formats import E2M1, E4M3FN, E8M0, FLOAT32, FORMATS, Array, ElementNames, canonical_name
from ..floats.scaling import NVFP4_RANGE, SCALINGS, Quantiser, ScaleRule, ScalingName, mx_scales
from ..intervals.choices import where
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from ..intervals.tiles import REFERENCE_BLOCK, Cuts
from .attributes import Attributes
from .base import Op, Rows, Shapes, Slot, Tiles
from .geometry.scales import require_matrix, scales_of_part
from .recipes.quantize import quantize_recipes
from .recipes.recipe import Recipe
from .spaces.narrow import quantize_space
from .spaces.space import Space

ROW_IDS = "X.rows"
_HIGHEST_FLOOR = 2.0**-9
"""Kernels keep a block's largest magnitude above some floor, to spare a division by zero. vLLM's is the highest."""
_DIVISION_ROUNDOFFS = 6


class QuantizeAttributes(Attributes):
    out_dtype: Annotated[ElementNames, BeforeValidator(canonical_name)] = "float8_e4m3fn"
    scaling: ScalingName = "row"
    scale_rule: ScaleRule = "floor"


class Quantize(Op[QuantizeAttributes]):
    name = "quantize"
    summary = "Out = X / Scale, saturated and rounded. Each block's scale follows from its largest magnitude."
    attributes = QuantizeAttributes
    outputs = (
        Slot("Out"),
        Slot("Scale", dtypes=("float32", E8M0.name, E4M3FN.name)),
        Slot("GlobalScale", optional=True, dtypes=("float32",)),
    )
    has_gradient = False
    open_outputs = ("Out", "Scale", "GlobalScale")

    def output_shapes(self, shapes: Shapes, attrs: QuantizeAttributes) -> Shapes:
        require_matrix("X", shapes["X"])
        scaling = SCALINGS[attrs.scaling]
        if scaling.has_global_scale and attrs.out_dtype != E2M1.name:
            raise InvalidInput(f"The scaling nvfp4 has elements of {E2M1.name}, and out_dtype is {attrs.out_dtype}.")
        if attrs.scale_rule != "floor" and attrs.scaling != "mx":
            raise InvalidInput(f"scale_rule is for the scaling mx, and the scaling is {attrs.scaling}.")
        outputs = {"Out": shapes["X"], "Scale": scaling.scale_shape(shapes["X"])}
        return outputs | ({"GlobalScale": (1, 1)} if scaling.has_global_scale else {})

    def output_dtype(self, attrs: QuantizeAttributes, case_dtype: str) -> str:
        return attrs.out_dtype

    def slot_dtype(self, slot: Slot, attrs: QuantizeAttributes, case_dtype: str) -> str:
        if slot.name == "Scale":
            return SCALINGS[attrs.scaling].scale_format.name
        return super().slot_dtype(slot, attrs, case_dtype)

    def shared_outputs(self, attrs: QuantizeAttributes) -> tuple[str, ...]:
        if SCALINGS[attrs.scaling].has_global_scale:
            return ("GlobalScale",)
        return () if SCALINGS[attrs.scaling].height == 1 else ("Scale",)

    def rows(self, shapes: Shapes, attrs: QuantizeAttributes) -> Rows[QuantizeAttributes] | None:
        return None if attrs.scaling == "block" else Rows(dict.fromkeys(("X", "Out"), shapes["X"]), attrs)

    def tiles(self, shapes: Shapes, attrs: QuantizeAttributes, slot: str) -> Tiles[QuantizeAttributes] | None:
        if attrs.scaling != "block" or slot != "Out":
            return None
        return Tiles({}, attrs, Cuts(dict.fromkeys(("X", "Out", ROW_IDS), 0)), ROW_IDS)

    def block(self, shapes: Shapes, attrs: QuantizeAttributes) -> int:
        # A shared scale reads all of X, but needs no interval of it.
        return max(math.prod(shapes["X"]) // 8, 2 * shapes["X"][1], 2 * REFERENCE_BLOCK)

    def answers(
        self, tensors: Mapping[str, Array], attrs: QuantizeAttributes, given: Mapping[str, Array]
    ) -> Mapping[str, Array]:
        if len(given) == 2 + SCALINGS[attrs.scaling].has_global_scale:
            return given
        due = list(self.output_shapes({"X": tensors["X"].shape}, attrs))
        if given and (missing := [name for name in due[min(map(due.index, given)) :] if name not in given]):
            raise InvalidInput(f"The output {missing[0]} is missing. What is divided by it cannot be judged alone.")
        quantiser = Quantiser(FORMATS[attrs.out_dtype], SCALINGS[attrs.scaling], attrs.scale_rule)
        x, answers = np.ascontiguousarray(tensors["X"]), dict(given)
        amax = quantiser.amax(x)
        if quantiser.scaling.has_global_scale:
            answers.setdefault("GlobalScale", quantiser.global_scale(amax.max(keepdims=True)))
        answers.setdefault("Scale", quantiser.scales(amax, answers.get("GlobalScale")))
        return {"Out": quantiser.quantise(x, answers["Scale"], answers.get("GlobalScale")), **answers}

    def remarks(self, tensors: Mapping[str, Array], attrs: QuantizeAttributes) -> list[str]:
        x, scaling, remarks = tensors["X"].astype(np.float32), SCALINGS[attrs.scaling], []
        if count := np.count_nonzero(~np.isfinite(x)):
            remarks.append(
                f"{count} elements of X are NaN or infinite. Where that makes a scale so, the elements that share it "
                "are not judged, and neither is the scale of a block with an infinity."
            )
        if "Scale" in tensors and scaling.scale_format is FLOAT32:
            due = scaling.largest_in_blocks(np.abs(x)) / np.float64(FORMATS[attrs.out_dtype].largest)
            if count := np.count_nonzero((due >= FLOAT32.smallest_normal) & (tensors["Scale"] / 2 > due)):
                remarks.append(f"{count} scales are over twice what their rule gives, and pass only as a floor.")
        if "GlobalScale" in tensors:
            due = np.abs(x).max(initial=0) / np.float64(NVFP4_RANGE)
            if FLOAT32.smallest_normal <= due < tensors["GlobalScale"].item() / 2:
                remarks.append("The global scale is over twice what its rule gives, and passes only as a floor.")
        return remarks

    def forward(self, x: Operands, attrs: QuantizeAttributes, slot: str) -> Interval:
        if slot == "Out":
            return _elements(x, attrs)
        amax, own = _amax_and_own_scale(x, attrs, slot)
        if slot == "GlobalScale":
            scale = _float32_scale(x, amax, own, NVFP4_RANGE)
        elif attrs.scaling == "mx":
            scale = _mx_scale(x, amax, attrs)
        elif attrs.scaling == "nvfp4":
            scale = _nvfp4_scale(x, amax, own)
        else:
            scale = _float32_scale(x, amax, own, FORMATS[attrs.out_dtype].largest)
        # Zeros are right under any finite scale, and libraries agree on nothing beside an infinity.
        return _or_own(scale, own, ((amax == 0) & np.isfinite(own) & (own >= 0)) | np.isinf(amax))

    def variants(self, shapes: Shapes, attrs: QuantizeAttributes) -> Iterable[Mapping[str, Any]]:
        return []  # Other rules have a finding of their own.

    def space(self) -> Space:
        return quantize_space()

    def recipes(self) -> Iterator[Recipe]:
        return quantize_recipes()


def _point(x: Operands, values: Array) -> Interval:
    return Interval(values, values, x.precision)


def _or_own(due: Interval, own: Array, is_right: Array) -> Interval:
    """Gives the interval, with the kernel's own answer wherever that is one of many right ones."""
    if not is_right.any():
        return due
    low = np.where(is_right, own, due.low)
    return replace(due, low=low, high=low if due.is_point else np.where(is_right, own, due.high))


def _amax_and_own_scale(x: Operands, attrs: QuantizeAttributes, slot: str) -> tuple[Array, Array]:
    """Gives each block's largest magnitude, and the kernel's scale for it.

    A NaN must show in the block's scale only where it cannot show in its element.
    """
    scaling, sizes = SCALINGS["tensor" if slot == "GlobalScale" else attrs.scaling], np.abs(x.arrays["X"], dtype="f4")
    amax = scaling.largest_in_blocks(sizes)
    own = widen(x.arrays[slot]).reshape(amax.shape)
    if np.isnan(amax).any() and (slot == "GlobalScale" or FORMATS[attrs.out_dtype].nans != "none"):
        amax = np.where(np.isnan(own), amax, np.fmax(scaling.largest_in_blocks(sizes, np.fmax), 0))
    return amax.astype(np.float64), own


def _float32_scale(x: Operands, amax: Array, own: Array, largest: float) -> Interval:
    highest_floor = _HIGHEST_FLOOR / largest * (1 + _DIVISION_ROUNDOFFS * FLOAT32.unit_roundoff)
    return _or_own((_point(x, amax) / largest).rounded, own, (amax / largest < own) & (own <= highest_floor))


def _mx_scale(x: Operands, amax: Array, attrs: QuantizeAttributes) -> Interval:
    elements = FORMATS[attrs.out_dtype]
    if attrs.scale_rule != "rceil" or x.precision.is_reference:
        return _point(x, mx_scales(amax, elements, attrs.scale_rule))
    # This rule divides first, which is inexact unless the quotient is a power of two.
    error = np.where(np.frexp(amax / elements.largest)[0] == 0.5, 0, _DIVISION_ROUNDOFFS * x.precision.roundoff(None))
    low, high = (mx_scales(amax * (1 + each), elements, "rceil") for each in (-error, error))
    return Interval(low, high, x.precision)


def _nvfp4_scale(x: Operands, amax: Array, own: Array) -> Interval:
    outer = widen(x.arrays["GlobalScale"]).reshape(())
    if not np.isfinite(outer):
        return _point(x, own)
    scale = (_point(x, amax) / E2M1.largest / _point(x, outer if outer > 0 else np.ones(()))).rounded
    # Some libraries keep it normal. Others let it be subnormal, and put another number in place of a zero.
    true = amax / E2M1.largest / outer
    is_kept_normal = (true < E4M3FN.smallest_normal) & (own == E4M3FN.smallest_normal)
    replaces_zero = (true <= E4M3FN.smallest_subnormal / 2) & np.isfinite(own) & (own > 0)
    saturated = scale.moved_in_order(lambda values: np.minimum(values, E4M3FN.largest))
    return _or_own(saturated, own, is_kept_normal | replaces_zero)


def _elements(x: Operands, attrs: QuantizeAttributes) -> Interval:
    values, elements = x["X"], FORMATS[attrs.out_dtype]
    scales = scales_of_part(widen(x.arrays["Scale"]), values.shape, attrs.scaling, x.arrays.get(ROW_IDS))
    outer = widen(x.arrays["GlobalScale"]).reshape(()) if "GlobalScale" in x else None
    scale = scales if outer is None else scales * outer
    is_usable = np.isfinite(scale) & (scale != 0)
    divisor = np.where(is_usable, scale, 1)

    is_exact = np.frexp(divisor)[0] == 0.5  # A power of two, whose reciprocal every kernel gets right.
    quotient = replace(values.moved(lambda each: each / divisor), unrounded=True).rounded
    if not is_exact.all() and not x.precision.is_reference:
        divided = values / Interval(divisor, divisor, x.precision, unrounded=outer is not None)
        quotient = where(is_exact, quotient, divided.rounded)
    saturated = quotient.moved_in_order(lambda each: each.clip(-elements.largest, elements.largest))

    own, is_nan = widen(x.arrays["Out"]).reshape(values.shape), np.isnan(values.low)
    is_lost_anyway = ~np.isfinite(scale) | ((scale == 0) & np.isfinite(own) & ~is_nan)
    return _or_own(saturated, own, is_lost_anyway | np.isinf(values.low) | (is_nan & (elements.nans == "none")))


OPS = [Quantize()]
