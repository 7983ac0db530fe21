"""Formats that are not IEEE's, described as data and held against ml_dtypes."""

import math
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from bf16check.engine.floats.formats import BFLOAT16, E5M2, FLOAT16, FLOAT32, FORMATS, NARROW_FORMATS, numpy_dtype
from bf16check.engine.floats.rounding import Rounder, round_nearest_even, round_toward_zero
from bf16check.errors import InvalidInput
from tests.conversion import oracle

NARROW = list(NARROW_FORMATS.values())


def each_of(formats):
    return pytest.mark.parametrize("target", formats, ids=lambda target: target.name)


def spelled(values):
    """Tells the zeros apart, and makes NaNs equal."""
    with np.errstate(invalid="ignore"):
        return [repr(number) for number in np.asarray(values).astype(np.float64).tolist()]


def every_value(target):
    return np.arange(2**target.bits, dtype=target.bits_dtype).view(target.dtype)


def magnitudes(target):
    """The finite ones in order, as ml_dtypes reads them."""
    values = every_value(target).astype(np.float64)
    return np.unique(np.abs(values[np.isfinite(values)]))


@each_of(FORMATS.values())
def test_derived_values_agree_with_finfo(target):
    info = ml_dtypes.finfo(target.dtype)
    assert (target.bits, target.min_exponent, target.max_exponent + 1) == (info.bits, info.minexp, info.maxexp)
    ours = [target.largest, target.smallest_normal, target.smallest_subnormal, 2 * target.unit_roundoff]
    assert ours == [float(each) for each in (info.max, info.smallest_normal, info.smallest_subnormal, info.eps)]


@each_of([*NARROW, BFLOAT16, FLOAT16])
def test_every_pattern_decodes_to_its_value(target):
    values = spelled(every_value(target))
    assert spelled(target.decode(np.arange(2**target.bits))) == values
    assert (target.has_negative_zero, target.has_infinity) == ("-0.0" in values, "inf" in values)


@each_of(NARROW)
def test_spacing_is_the_gap_to_the_next_value(target):
    values = magnitudes(target)
    assert target.spacing(values[:-1]).tolist() == np.diff(values).tolist()


@each_of(NARROW)
def test_rounding_to_nearest_agrees_with_ml_dtypes_around_every_value_and_tie(target):
    values = magnitudes(target)
    values = np.append(values, values[-1] + target.spacing(values[-1:]))
    ties = (values[:-1] + values[1:]) / 2
    probes = np.concatenate([values, ties, ties * (1 - 2**-20), ties * (1 + 2**-20), [0, 1e-300, 1e300, np.inf]])
    probes = np.concatenate([probes, -probes])
    with np.errstate(all="ignore"):
        expected = spelled(probes.astype(target.dtype))
    assert spelled(round_nearest_even(probes, target)) == expected
    assert spelled(Rounder(target, "nearest_even").round(probes)) == expected
    assert spelled([target.overflow]) == spelled(round_nearest_even(np.array([1e300]), target))


@each_of(NARROW)
def test_the_other_modes_choose_the_right_neighbour(target):
    values = magnitudes(target)
    inner, outer = values[:-1], values[1:]
    for share, nearest in ((0.25, inner), (0.5, outer), (0.75, outer)):
        between = inner + share * (outer - inner)
        assert spelled(round_toward_zero(between, target)) == spelled(inner)
        assert spelled(Rounder(target, "nearest_away").round(between)) == spelled(nearest)
    drawn = Rounder(target, "stochastic").round(np.tile(between, 500)).astype(np.float64).reshape(500, -1)
    assert ((drawn == inner) | (drawn == outer)).all()
    assert np.mean(drawn == outer) == pytest.approx(0.75, abs=0.03)
    assert spelled(round_toward_zero(np.array([1e300, np.inf]), target)) == spelled([target.largest, target.overflow])


@each_of(NARROW)
def test_a_nan_stays_one_or_is_refused(target):
    if target.nans == "none":
        with pytest.raises(InvalidInput, match="has no NaN"):
            round_nearest_even(np.array([1, np.nan]), target)
    else:
        assert math.isnan(round_nearest_even(np.array(np.nan), target))


@each_of([BFLOAT16, FLOAT16, FLOAT32])
@pytest.mark.parametrize("source", ["float64", "float32", "int64", "uint64"])
def test_a_description_alone_rounds_as_the_ieee_casts_do(target, source):
    """With an integer dtype, nothing but the description is left to go by."""
    bare = replace(target, dtype=target.bits_dtype)
    values = oracle.hard_values(numpy_dtype(source), target, count=60)
    for mode in ("nearest_even", "toward_zero", "nearest_away", "stochastic"):
        assert spelled(bare.decode(Rounder(bare, mode).round(values))) == spelled(Rounder(target, mode).round(values))


def test_another_bias_moves_the_range():
    shifted = replace(E5M2, dtype=np.dtype(np.uint8), bias=20)
    assert (shifted.largest, shifted.smallest_subnormal) == (E5M2.largest / 32, E5M2.smallest_subnormal / 32)
    rounded = round_nearest_even(np.array([-1.3, 2000, 2**-21]), shifted)
    assert shifted.decode(rounded).tolist() == [-1.25, math.inf, 2**-21]
