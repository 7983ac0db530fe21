"""Grades, statuses and special values."""

import math

import numpy as np
import pytest

from bf16check.engine.cases.catalog import find_check
from bf16check.engine.floats.formats import BFLOAT16
from bf16check.engine.floats.rounding import round_toward_zero
from bf16check.engine.intervals import tiles
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy
from tests.cases import NUMPY, case_of, kinds, reference_of, stored, verdict

INF, NAN = math.inf, math.nan
RANDOM = np.random.default_rng


def narrow(values):
    return stored(values).astype(np.float32)


def test_each_grade_is_reached_by_a_kernel_of_its_kind():
    case = case_of("softmax", {"X": stored(RANDOM(0).normal(size=(2048, 200)))})
    x = case.tensors["X"].astype(np.float32)
    terms = np.exp(x - x.max(1, keepdims=True))
    kernels = {
        "exact": reference_of(case),
        "single": terms * (1 / np.cumsum(terms, 1)[:, -1:]),
        "staged": narrow(terms) / narrow(narrow(terms).sum(1, keepdims=True)),
        "loose": terms / np.add.accumulate(stored(terms), 1)[:, -1:].astype(np.float32),
        "wrong": np.zeros(x.shape),
    }
    for required in ("exact", "single", "staged", "loose"):
        for grade, output in kernels.items():
            result = verdict(case, output, require=required)
            reaches = list(kernels).index(grade) <= list(kernels).index(required)
            assert (result.grade, result.status) == (grade, "passed" if reaches else "failed")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize("op", ["elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_max"])
def test_a_lone_operation_must_be_correctly_rounded(op, dtype):
    x, y = stored(RANDOM(1).normal(size=(2, 500)), dtype)
    case = case_of(op, {"X": x, "Y": y})
    right = stored(reference_of(case), dtype)
    one_step_off = (right.view(f"u{right.itemsize}") + 1).view(right.dtype)
    assert verdict(case, one_step_off, require="loose").outputs[0].outside == 500


def test_the_report_describes_the_worst_elements():
    case = case_of("elementwise_add", {"X": [[1, 2], [3, 4]], "Y": [[0, 0], [0, 2**-10]]})
    result = verdict(case, [[1, 2 + 2**-6], [3.5, 4]])
    report = result.outputs[0]
    assert result.reason == "Out: 2 of 4 elements lie outside the staged interval"
    assert (report.outside, report.correctly_rounded, report.max_ulp) == (2, 0.5, 32)
    assert report.ulp_histogram == {"0": 2, "1": 1, "2": 0, "3-4": 0, "5-16": 0, "17+": 1}
    assert [each.index for each in report.worst] == [[1, 0], [0, 1]]
    assert report.worst[0].model_dump() == {
        "index": [1, 0], "got": 3.5, "got_hex": "0x4060", "expected": 3, "low": 3, "high": 3, "interval": "staged",
    }  # fmt: skip


@pytest.mark.parametrize("name", ["softmax.rounding", "layer_norm.no_weights.grad", "conv2d.residual", "gelu.curve"])
def test_the_verdict_does_not_depend_on_the_size_of_a_block(name, monkeypatch):
    case = find_check(name).case()
    outputs = {slot: stored(reference_of(case, slot) * 1.02) for slot in list(case.outputs)[:1]}
    whole = verdict(case, outputs).outputs
    monkeypatch.setattr(tiles, "BLOCK_ELEMENTS", 100)
    monkeypatch.setattr(tiles, "REFERENCE_BLOCK", 200)
    assert verdict(case, outputs).outputs == whole
    assert whole[0].outside or whole[0].grade == "staged"


def test_a_long_signed_float32_sum_never_passes_for_zero():
    case = case_of("reduce_sum", {"X": stored(RANDOM(2).normal(size=(3, 400_000)), "float32")}, dim=[1])
    assert verdict(case, [0, 0, 0]).status == "failed"
    assert verdict(case, np.cumsum(case.tensors["X"], 1)[:, -1]).status == "passed"


def test_the_flat_ends_of_a_curve_do_not_outvote_the_rest():
    x = stored(np.linspace(-10, 10, 1001))
    case = case_of("tanh", {"X": x, "Out@GRAD": stored(np.ones(1001))})
    saved = narrow(np.tanh(x.astype(np.float32)))
    assert verdict(case, 1 - saved * saved).status == "passed"
    assert verdict(case, np.zeros(1001)).status == "failed"


def test_a_variance_whose_staged_interval_crosses_zero_fails_no_correct_kernel():
    case = case_of("layer_norm", {"X": stored(100 + RANDOM(3).normal(size=(8, 64)))})
    x = case.tensors["X"].astype(np.float32)
    centred = narrow(x - narrow(x.mean(1, keepdims=True)))
    y = centred * narrow(1 / np.sqrt(narrow((centred * centred).mean(1, keepdims=True)) + 1e-5))
    assert verdict(case, y).grade == "staged"


@pytest.mark.parametrize(
    ("op", "inputs", "right", "wrong"),
    [
        ("relu", {"X": [NAN]}, [[NAN]], [[0], [INF]]),
        ("elementwise_max", {"X": [NAN], "Y": [1]}, [[NAN]], [[1]]),
        ("elementwise_add", {"X": [INF, INF], "Y": [1, -INF]}, [[INF, NAN]], [[NAN, NAN], [INF, INF], [3.39e38, NAN]]),
        ("elementwise_mul", {"X": [3e38], "Y": [2]}, [[INF]], [[BFLOAT16.largest], [NAN]]),
        ("swish", {"X": [-89]}, [[-0.0], [-89 * math.exp(-89)]], [[NAN], [-1e-30]]),
        ("sigmoid", {"X": [-1000, 1000]}, [[0, 1]], [[NAN, 1], [0, NAN]]),
        ("gelu", {"X": [-INF]}, [[NAN], [0]], [[-INF], [1]]),
        ("gelu", {"X": [-20]}, [[0]], [[-0.01], [NAN]]),
        ("layer_norm", {"X": [[1e20, -1e20]]}, [[[1, -1]], [[NAN, NAN]], [[0, 0]]], [[[-1, 1]]]),
        ("layer_norm", {"X": [[1e10, -1e10]]}, [[[1, -1]]], [[[NAN, NAN]], [[0, 0]]]),
        ("softmax", {"X": [[-INF, -INF]]}, [[[NAN, NAN]], [[0, 0]]], [[[0.5, 0.5]]]),
        ("softmax", {"X": [[-INF, 0]]}, [[[0, 1]]], [[[1e-30, 1]], [[NAN, 1]]]),
        ("softmax", {"X": [[INF, 0]]}, [[[NAN, NAN]], [[1, 0]]], [[[0, 1]]]),
        ("cast", {"X": [-0.0, 0.0]}, [[-0.0, 0.0]], [[0.0, 0.0], [-0.0, -0.0]]),
        ("concat", {"X.0": [-0.0]}, [[-0.0]], [[0.0]]),
        ("relu", {"X": [-0.0]}, [[-0.0], [0.0]], []),
        ("relu", {"X": [0], "Out@GRAD": [2]}, [[0], [1], [2]], [[-1], [3]]),
        ("abs", {"X": [0], "Out@GRAD": [2]}, [[-2], [0], [2]], [[3]]),
        ("reduce_max", {"X": [3, 3, 1], "Out@GRAD": 2}, [[2, 0, 0], [1, 1, 0]], [[2, 0, 2], [2, 2, 0]]),
        ("reduce_max", {"X": [3, 2, 1], "Out@GRAD": 2}, [[2, 0, 0]], [[1, 0, 0], [0, 0, 0]]),
        ("tanh", {"X": [NAN, INF, 0], "Out@GRAD": [1, 1, 1]}, [[NAN, 0, 1]], [[NAN, 0, 0], [5, 0, 1], [NAN, 5, 1]]),
        ("relu", {"X": [NAN, -1], "Out@GRAD": [2, NAN]}, [[0, 0], [2, NAN], [NAN, 0]], [[3, 0], [0, 1]]),
    ],
)
def test_special_values(op, inputs, right, wrong):
    case = case_of(op, inputs)
    assert [verdict(case, output).status != "failed" for output in right] == [True] * len(right)
    assert [verdict(case, output).status for output in wrong] == ["failed"] * len(wrong)


@pytest.mark.parametrize("op", ["conv2d", "conv2d_transpose"])
def test_an_infinite_weight_excuses_nan_in_its_own_channel_alone(op):
    weights = np.ones((2, 2, 2, 2))
    weights[(0, 1, 0, 0) if op == "conv2d_transpose" else (1, 0, 0, 0)] = INF
    case = case_of(op, {"Input": stored(np.ones((1, 2, 3, 3))), "Filter": stored(weights)}, paddings=[1, 1])
    for channel, status in ((1, "passed"), (0, "failed")):
        output = reference_of(case).copy()
        output[:, channel] = NAN
        assert verdict(case, output).status == status


@pytest.mark.parametrize("bad", [NAN, INF])
def test_a_clipped_upstream_that_is_not_finite_may_reach_the_padding_of_its_own_filter(bad):
    upstream = [[[[-0.5, bad]], [[-0.5, 1]]]]
    inputs = {"Input": [[[[1, -0.5]]]], "Filter": np.ones((2, 1, 1, 2)).tolist(), "Output@GRAD": upstream}
    case = case_of("conv2d", inputs, paddings=[0, 0, 0, 1], fuse_activation="clip", fuse_alpha=0.25, fuse_beta=2)
    selected, multiplied = [[[-0.5, 0.25]]], [[[NAN, NAN]]]
    outputs = [selected, selected], [multiplied, selected], [selected, multiplied]
    assert [verdict(case, {"Filter@GRAD": each}).status for each in outputs] == ["passed", "passed", "failed"]


def test_a_mean_may_divide_first():
    case = case_of("reduce_mean", {"X": stored(RANDOM(4).normal(size=(64, 33)))}, dim=[1])
    assert verdict(case, narrow(case.tensors["X"].astype(np.float32) / 33).sum(1)).grade == "staged"


def test_a_norm_that_spoils_constant_rows_fails():
    case = find_check("layer_norm.constant_rows").case()
    is_constant = np.ptp(case.tensors["X"].astype(np.float32), axis=1, keepdims=True) == 0
    assert verdict(case, reference_of(case) + 0.1 * is_constant).status == "failed"


def test_nan_is_compared_by_class():
    case = case_of("cast", {"X": [NAN] * 3})
    patterns = np.array([0x7FC0, 0x7FFF, 0xFFFF], np.uint16).view(BFLOAT16.dtype)
    assert judge(case, {"Out": patterns}, Policy()).grade == "exact"


def test_an_integer_cast_is_judged_to_the_last_bit_but_not_out_of_range():
    case = case_of("cast", {"X": [2.0**60, -2.5, NAN, 1e30]}, out_dtype="int64")
    assert judge(case, {"Out": np.array([2**60, -2, 7, 7])}, Policy()).outputs[0].unjudged == 2
    assert judge(case, {"Out": np.array([2**60, -2, 7, 7])}, Policy()).status == "passed"
    assert judge(case, {"Out": np.array([2**60 + 1, -3, 0, 0])}, Policy()).outputs[0].outside == 2


@pytest.mark.parametrize(
    ("inputs", "flushed"), [({"X": [2.0**-100], "Y": [2.0**-30]}, [0]), ({"X": [2.0**-130], "Y": [2.0**100]}, [0])]
)
def test_flushing_is_reported_and_fails_only_when_subnormals_must_be_preserved(inputs, flushed):
    case = case_of("elementwise_mul", inputs)
    either, preserve = verdict(case, flushed), verdict(case, flushed, subnormals="preserve")
    assert (either.status, kinds(either), either.findings[0].fails) == ("passed", ["flush_to_zero"], False)
    assert (preserve.status, kinds(preserve), preserve.findings[0].fails) == ("failed", ["flush_to_zero"], True)
    assert verdict(case, reference_of(case) / 2).status == "failed"


def test_flushed_float16_always_fails():
    result = verdict(case_of("softmax", {"X": [[0] * 32768]}, "float16"), [[0] * 32768])
    assert (result.status, kinds(result)) == ("failed", ["flush_to_zero"])


@pytest.mark.parametrize("name", ["cast.ties", "matmul.exact_integers", "softmax.rounding"])
def test_truncation_passes_only_where_it_is_by_design(name):
    case = find_check(name).case()
    truncated = {"Out": round_toward_zero(reference_of(case), BFLOAT16)}
    assert judge(case, truncated, Policy(rounding="toward_zero")).grade == "exact"
    result = judge(case, truncated, Policy())
    assert (result.status, kinds(result)) == ("failed", ["truncation"])


def test_changed_guard_bytes_fail_a_correct_output():
    case = find_check("relu.basic").case()
    result = judge(case, NUMPY.run(case, "cpu").outputs, Policy(), overrun=["Out"])
    assert (result.status, result.grade, kinds(result)) == ("failed", "exact", ["out_of_bounds_write"])


@pytest.mark.parametrize("op", ["cast", "elementwise_max", "softmax", "gelu", "layer_norm", "matmul", "conv2d"])
def test_one_planted_element_fails_every_output_of_a_check(op):
    for name in [f"{op}.basic"] + [f"{op}.basic.grad"] * (op != "cast"):
        case = find_check(name).case()
        for slot in case.outputs:
            planted = reference_of(case, slot).copy()
            planted.flat[np.argmax(np.abs(planted))] *= 2
            result = verdict(case, {slot: planted})
            assert (result.status, [(o.name, o.outside) for o in result.outputs if o.outside]) == (
                "failed",
                [(slot, 1)],
            )
