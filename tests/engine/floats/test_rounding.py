import numpy as np
import pytest

from bf16check.engine.floats.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, WIDE_FORMATS, numpy_dtype
from bf16check.engine.floats.rounding import Rounder, round_nearest_even, round_toward_zero
from tests.conversion import oracle

MODES = ["nearest_even", "toward_zero", "nearest_away", "stochastic"]
SOURCES = [*WIDE_FORMATS, "int8", "int32", "uint32", "int64", "uint64"]
each_target = pytest.mark.parametrize("target", WIDE_FORMATS.values(), ids=WIDE_FORMATS)


def spelled(numbers):
    """Tells the zeros apart, and makes NaNs equal."""
    return [repr(float(number)) for number in numbers]


@each_target
@pytest.mark.parametrize("source", SOURCES)
def test_every_mode_agrees_with_exact_fractions(source, target):
    values = oracle.hard_values(numpy_dtype(source), target, count=60)
    expected = {
        mode: spelled(oracle.rounded(number, target, mode) for number in values.tolist())
        for mode in ("nearest_even", "toward_zero", "nearest_away", "outward")
    }
    got = {mode: spelled(Rounder(target, mode).round(values).tolist()) for mode in MODES}

    for mode in MODES[:3]:
        assert got[mode] == expected[mode], mode
    assert spelled(round_nearest_even(values, target).tolist()) == expected["nearest_even"]
    assert spelled(round_toward_zero(values, target).tolist()) == expected["toward_zero"]
    for result, inner, outer in zip(got["stochastic"], expected["toward_zero"], expected["outward"], strict=True):
        assert result in (inner, outer)


@pytest.mark.parametrize("target", [BFLOAT16, FLOAT16], ids=["bfloat16", "float16"])
def test_a_long_array_takes_a_quicker_way_to_the_same_values(target):
    hard = oracle.hard_values(np.dtype(np.float64), target, count=60)
    ties = np.arange(-40, 41) / 2 * target.smallest_subnormal
    values = np.concatenate([hard, ties, ties * (1 + 2**-40), ties * (1 - 2**-40)])
    expected = spelled(oracle.rounded(number, target, "nearest_even") for number in values.tolist())
    assert spelled(round_nearest_even(np.tile(values, 20), target).tolist()) == 20 * expected


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("wide", [FLOAT32, FLOAT64], ids=["float32", "float64"])
@pytest.mark.parametrize("narrow", [BFLOAT16, FLOAT16], ids=["bfloat16", "float16"])
def test_all_patterns_survive_a_round_trip_with_their_nan_payloads(narrow, wide, mode):
    patterns = np.arange(2**16, dtype=np.uint16)
    widened = Rounder(wide, mode).round(patterns.view(narrow.dtype))
    assert np.array_equal(Rounder(narrow, mode).round(widened).view(np.uint16), patterns)


@pytest.mark.parametrize("mode", MODES)
def test_a_nan_whose_payload_is_cut_off_stays_a_nan(mode):
    nans = np.uint32([0x7F800001, 0xFF800001, 0x7FFFFFFF, 0xFFFFFFFF]).view(np.float32)
    assert Rounder(BFLOAT16, mode).round(nans).view(np.uint16).tolist() == [0x7FC0, 0xFFC0, 0x7FFF, 0xFFFF]
    assert Rounder(FLOAT16, mode).round(nans).view(np.uint16).tolist() == [0x7E00, 0xFE00, 0x7FFF, 0xFFFF]


def test_truncating_float32_keeps_its_high_half_as_paddle_does():
    bits = np.random.default_rng(0).integers(0, 2**32, 100_000, np.uint32)
    bits = bits[np.isfinite(bits.view(np.float32))]
    assert np.array_equal(Rounder(BFLOAT16, "toward_zero").round(bits.view(np.float32)).view(np.uint16), bits >> 16)


@pytest.mark.parametrize(("dtype", "value"), [("float32", 257.5), ("float64", -257.5), ("int64", 2**60 + 3 * 2**51)])
def test_stochastic_rounding_is_unbiased(dtype, value):
    """Each value lies three quarters across its gap."""
    rounded = Rounder(BFLOAT16, "stochastic", seed=1).round(np.full(100_000, value, dtype))
    share_outward = np.mean(np.abs(rounded.astype(float)) > abs(value))
    assert share_outward == pytest.approx(0.75, abs=4 * (0.75 * 0.25 / 100_000) ** 0.5)


def test_stochastic_rounding_depends_on_seed_and_name_but_not_on_blocks_or_source_type():
    values = np.random.default_rng(0).standard_normal(600_005, np.float32)

    def rounded(blocks, seed=7, name="w"):
        rounder = Rounder(BFLOAT16, "stochastic", seed, name)
        return b"".join(rounder.round(block).tobytes() for block in blocks)

    whole = rounded([values])
    assert rounded(np.split(values, [1, 8, 70_001])) == whole
    assert rounded([values.astype(np.float64)]) == whole
    assert rounded([values], seed=8) != whole
    assert rounded([values], name="v") != whole


@pytest.mark.parametrize(("round", "expected"), [(round_nearest_even, 3.140625), (round_toward_zero, 3.125)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_plain_functions_take_any_array(round, expected, dtype):
    for values in (np.array(3.14, dtype), np.full((4, 6), 3.14, dtype).T[::2], np.zeros((0, 2), dtype)):
        rounded = round(values, BFLOAT16)
        assert isinstance(rounded, np.ndarray)
        assert (rounded.dtype, rounded.tolist()) == (BFLOAT16.dtype, np.full(values.shape, expected).tolist())
