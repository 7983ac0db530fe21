"""Rounding into and out of the narrow formats, against a search through ml_dtypes' list of each one's values."""

import numpy as np
import pytest

from bf16check.engine.floats.formats import E2M1, E4M3FN, FORMATS, NARROW_FORMATS, WIDE_FORMATS
from bf16check.engine.floats.nibbles import pack_nibbles, unpack_nibbles
from bf16check.engine.floats.rounding import Rounder
from bf16check.errors import InvalidInput

each_narrow = pytest.mark.parametrize("narrow", NARROW_FORMATS.values(), ids=NARROW_FORMATS)


@pytest.fixture(autouse=True)
def _silent():
    with np.errstate(all="ignore"):
        yield


def every_value(each):
    return np.arange(2**each.bits, dtype=each.bits_dtype).view(each.dtype)


def grid_of(narrow):
    """Gives the magnitudes in order, and after them the next one that an unlimited exponent would give."""
    values = every_value(narrow).astype(np.float64)
    finite = np.unique(np.abs(values[np.isfinite(values)]))
    return np.append(finite, 2 * finite[-1] - (finite[-2] if narrow.precision > 1 else 0))


def exactly_rounded(values, narrow, mode, saturate):
    """Every comparison here is exact in float64. `mode` may be "outward", where stochastic rounding may go too."""
    grid, patterns, sizes = grid_of(narrow), every_value(narrow).astype(np.float64), np.abs(values)
    inner = (np.searchsorted(grid, sizes, "right") - 1).clip(0, len(grid) - 2)
    tie = (grid[inner] + grid[inner + 1]) / 2
    # With no fraction bits, the even neighbour of 1.5 is 2.
    is_odd = (inner % 2 == 1) | (narrow.precision == 1)
    goes_out = {
        "toward_zero": np.isinf(sizes),
        "outward": sizes > grid[inner],
        "nearest_away": sizes >= tie,
        "nearest_even": (sizes > tie) | ((sizes == tie) & is_odd),
    }[mode]
    result = grid[inner + goes_out]
    overflow = np.inf if np.isinf(patterns).any() else np.nan if np.isnan(patterns).any() else grid[-2]
    result = np.copysign(np.where(result == grid[-1], grid[-2] if saturate else overflow, result), values)
    if not (patterns < 0).any():
        result = np.where(values > 0, result, np.nan)
    has_negative_zero = np.signbit(patterns[patterns == 0]).any()
    return np.where(np.isnan(values), np.nan, result if has_negative_zero else result + 0.0)


def same(first, second):
    first, second = first.astype(np.float64), second.astype(np.float64)
    return ((first == second) & (np.signbit(first) == np.signbit(second))) | (np.isnan(first) & np.isnan(second))


def probes(source, narrow):
    """Gives every pattern of a short source, and of a long one each value and tie with its two neighbours."""
    if source.bits <= 16:
        values = every_value(source)
    else:
        grid = grid_of(narrow)
        points = np.concatenate([grid, (grid[:-1] + grid[1:]) / 2, [0, np.inf, np.nan]]).astype(source.dtype)
        around = np.concatenate([points, *(np.nextafter(points, end) for end in np.array([0, np.inf], source.dtype))])
        values = np.concatenate([around, -around])
    return values[~np.isnan(values.astype(np.float64))] if narrow.nans == "none" else values


@each_narrow
@pytest.mark.parametrize("saturate", [False, True])
def test_every_pattern_and_boundary_rounds_as_the_oracle_does_in_each_mode(narrow, saturate):
    for source in FORMATS.values():
        values = probes(source, narrow)
        wide = values.astype(np.float64)
        for mode in ("nearest_even", "nearest_away", "toward_zero"):
            got = Rounder(narrow, mode, saturate=saturate).round(values)
            is_right = same(got, exactly_rounded(wide, narrow, mode, saturate))
            assert is_right.all(), (source.name, mode, wide[~is_right][:4])
        got = Rounder(narrow, "stochastic", saturate=saturate).round(values)
        inner, outer = (exactly_rounded(wide, narrow, mode, saturate) for mode in ("toward_zero", "outward"))
        is_beyond = np.abs(wide) >= grid_of(narrow)[-1]
        assert (same(got, outer) | (same(got, inner) & ~is_beyond)).all(), source.name


@each_narrow
@pytest.mark.parametrize("wide", WIDE_FORMATS.values(), ids=WIDE_FORMATS)
def test_every_pattern_widens_to_its_value_in_a_short_array_and_in_a_long_one(narrow, wide):
    for values in (every_value(narrow), np.resize(every_value(narrow), 2**16 + 1)):
        assert same(Rounder(wide, "nearest_even").round(values), values.astype(np.float64).astype(wide.dtype)).all()


def test_two_threads_give_the_bits_of_one(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    values = np.resize(every_value(FORMATS["bfloat16"]), 2**20 + 3)
    whole = Rounder(E4M3FN, "nearest_even").round(values)
    assert whole.tobytes() == np.resize(Rounder(E4M3FN, "nearest_even").round(values[: 2**16]), whole.size).tobytes()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_a_format_without_nan_refuses_one(dtype):
    with pytest.raises(InvalidInput, match="has no NaN"):
        Rounder(E2M1, "nearest_even").round(np.array([1, np.nan], FORMATS[dtype].dtype))


def test_a_wide_format_can_saturate_too():
    rounded = Rounder(FORMATS["float16"], "nearest_even", saturate=True).round(np.float32([7e4, -np.inf, np.nan, 1]))
    assert same(rounded, np.array([65504, -65504, np.nan, 1])).all()


def test_the_first_element_is_in_the_low_nibble():
    elements = np.array([[0.5, 6, -1, 0]], E2M1.dtype)
    assert pack_nibbles(elements).tolist() == [[0x71, 0x0A]]
    assert unpack_nibbles(pack_nibbles(elements)).tobytes() == elements.tobytes()
