"""The verdicts on a transformer's ops: right values from public reports, what is free, and the causes of faults."""

import math
import re
from functools import cache

import numpy as np
import pytest

from benchmarks.transformer import FAULTS, STYLES
from benchmarks.transformer.trials import checks_of, outputs_of
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.ops.attention.intervals import exact_sums
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy
from bf16check.errors import InvalidInput
from tests.cases import NUMPY, case_of, kinds, reference_of, stored, verdict


def heads(*rows):
    return [[list(rows)]]


def float32(values):
    return stored(values, "float32")


def test_a_key_after_512_masked_ones_is_the_output():  # executorch#10466
    inputs = {"Q": heads([0]), "K": heads(*[[0]] * 513), "V": heads(*[[1]] * 512, [3]), "Mask": np.arange(513) == 512}
    case = case_of("attention", inputs)
    assert reference_of(case).item() == 3
    assert kinds(verdict(case, heads([math.nan]))) == ["overflow"]


def test_each_token_has_its_own_upstream_gradient():  # Liger-Kernel#1298
    case = case_of(
        "cross_entropy", {"X": [[0, 0], [0, 0]], "Target": np.array([0, 0]), "Out@GRAD": [0, 1]}, reduction="none"
    )
    assert reference_of(case).tolist() == [[0, 0], [-0.5, 0.5]]
    assert verdict(case, [[0, 0], [0, 0]]).status == "failed"


def test_position_257_is_not_256():  # candle#3520
    case = case_of("rope", {"X": heads([1, 0]), "Positions": np.array([257]), "Frequencies": float32([1])})
    assert reference_of(case).ravel() == pytest.approx([0.8193, -0.5734], abs=1e-4)
    assert kinds(verdict(case, heads([-0.0398, -0.9992]))) == ["rounded_positions"]


@pytest.mark.parametrize("state", ["float32", "bfloat16"])
def test_a_second_moment_falls_by_a_thousandth(state):  # tt-metal#55935
    case = case_of("adamw", {"Param": [1], "Grad": [0], "ExpAvg": stored([0], state), "ExpAvgSq": stored([1], state)})
    assert reference_of(case, "ExpAvgSqOut").item() == 0.999
    assert kinds(verdict(case, {"ExpAvgSqOut": [0.99609375]})) == ["narrow_intermediate"]
    assert kinds(verdict(case, {"ExpAvgSqOut": [1]})) == (["lost_update"] if state == "float32" else [])


def test_512_ones_add_up_to_512():  # tensorflow#115731
    case = case_of("cumsum", {"X": [1] * 512})
    assert reference_of(case)[-1] == 512
    assert kinds(verdict(case, np.minimum(np.arange(1, 513), 256))) == ["low_precision_accumulation"]


def test_updates_that_rounding_rightly_loses_pass_with_a_warning():
    for name, count in (("adamw.below_half_a_step", 1), ("adamw.master_below_half_a_step", 0)):
        case = find_check(name).case()
        result = verdict(case, {})
        assert result.status == "passed"
        assert sum("of the updates of Param are lost" in warning for warning in result.warnings) == count


@pytest.mark.parametrize(
    ("out", "lse", "status"),
    [
        (0, -math.inf, "passed"),
        (math.nan, math.inf, "passed"),
        (0, -1e30, "passed"),
        (2, -math.inf, "failed"),
        (0, 0, "failed"),
    ],
)
def test_a_row_that_sees_no_key_is_zero_or_nan(out, lse, status):
    case = case_of(
        "attention", {"Q": heads([0], [0], [0]), "K": heads([0], [0]), "V": heads([1], [3])}, causal="bottom_right"
    )
    assert verdict(case, {"Out": heads([out], [1], [2]), "LSE": heads(lse, 0, math.log(2))}).status == status


@pytest.mark.parametrize(("second_row", "status"), [(math.nan, "passed"), (1, "failed")])
def test_a_nan_in_v_must_reach_the_rows_that_see_it(second_row, status):
    case = case_of(
        "attention", {"Q": heads([0], [0]), "K": heads([0], [0]), "V": heads([1], [math.nan])}, causal="top_left"
    )
    assert verdict(case, heads([1], [second_row])).status == status


@pytest.mark.parametrize(
    ("indices", "values", "attrs", "status"),
    [
        ([3, 0, 2], [9, 5, 5], {}, "passed"),
        ([3, 4, 0], [9, 5, 5], {}, "passed"),
        ([3, 0, 0], [9, 5, 5], {}, "failed"),
        ([3, 2, 2], [9, 5, 5], {}, "failed"),
        ([3, 0, 1], [9, 5, 5], {}, "failed"),
        ([3, 0, 7], [9, 5, 5], {}, "failed"),
        ([4, 3, 2], [5, 9, 5], {}, "failed"),
        ([4, 3, 2], [5, 9, 5], {"sorted": False}, "passed"),
        ([4, 3, 2], [9, 5, 5], {"sorted": False}, "failed"),
        ([4, 0, 2], [5, 5, 5], {"sorted": False}, "failed"),
    ],
)
def test_topk_takes_any_valid_choice_and_no_other(indices, values, attrs, status):
    result = verdict(case_of("topk", {"X": [5, 1, 5, 9, 5]}, k=3, **attrs), {"Out": values, "Indices": indices})
    assert result.status == status


@pytest.mark.parametrize(
    ("gradient", "status"),
    [
        ([2, 0, 4, 1, 0], "passed"),
        ([0, 0, 4, 1, 2], "passed"),
        ([2, 0, 4, 1, 4], "failed"),
        ([0, 2, 4, 1, 0], "failed"),
    ],
)
def test_the_gradient_of_tied_choices_goes_to_any_of_them_once(gradient, status):
    assert verdict(case_of("topk", {"X": [5, 1, 5, 9, 5], "Out@GRAD": [1, 2, 4]}, k=3), gradient).status == status


def test_gemmas_order_forbids_the_rounding_that_llamas_allows():
    for name, causes in (("gemma", ["narrow_intermediate"]), ("offset", [])):
        case = find_check(f"add_rms_norm.{name}").case()
        added = (case.tensors["X"] + case.tensors["Residual"]).astype(np.float32)
        normalised = stored(added / np.sqrt(np.square(added).mean(1, keepdims=True)))
        assert kinds(verdict(case, normalised * (1 + case.tensors["Weight"]))) == causes


def test_the_residuals_upstream_gradient_may_be_left_out():
    inputs = {"X": [[3, 0]], "Residual": [[0, 4]], "Out@GRAD": [[1, 0]]}
    alone, both = (
        reference_of(case_of("add_rms_norm", inputs | more)) for more in ({}, {"ResidualOut@GRAD": [[1, 2]]})
    )
    assert (both - alone).ravel() == pytest.approx([1, 2])


def eager_attention(case):
    q, k, v = (case.tensors[slot].astype(np.float32) for slot in "QKV")
    scores = stored(q @ k.mT / 8).astype(np.float32)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return {"Out": stored(weights / weights.sum(-1, keepdims=True) @ v)}


@pytest.mark.parametrize(("require", "fails"), [("staged", True), ("loose", False)])
def test_rounded_scores_are_loose_and_have_a_finding_of_their_own(require, fails):
    case = find_check("attention.offset").case()
    result = judge(case, eager_attention(case), Policy(require=require))
    assert (result.grade, result.status == "failed") == ("loose", fails)
    assert kinds(result) == ["rounded_scores"] * fails


def test_one_pass_over_the_scores_serves_all_gradients_and_grades():
    case = find_check("attention.plain_readout.grad").case(seed=7)
    outputs = {slot: stored(array.astype(np.float32) * 1.004) for slot, array in NUMPY.run(case, "cpu").outputs.items()}
    exact_sums.cache_clear()
    assert judge(case, outputs, Policy()).grade == "staged"
    assert len(exact_sums.cache) == 1


QKV = {slot: np.zeros((1, 2, 3, 4)).tolist() for slot in "QKV"}
X = np.zeros((1, 2, 3, 4)).tolist()


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "words"),
    [
        ("attention", QKV | {"Q": [[1]]}, {}, r"Q must be \[batch, heads, length, width\]"),
        ("attention", QKV | {"Q": np.zeros((1, 3, 2, 4)).tolist()}, {}, "3 heads of Q are no multiple of the 2"),
        ("attention", QKV | {"Mask": np.ones((2, 2), bool)}, {}, "does not broadcast"),
        ("attention", QKV, {"window": 2}, "needs causal"),
        ("attention", QKV, {"causal": True}, "top_left"),
        ("cross_entropy", {"X": [[0, 0]], "Target": np.array([2])}, {}, "neither one of the 2 classes"),
        ("rope", {"X": X, "Cos": [[1] * 4] * 3, "Sin": [[1] * 4] * 3}, {}, "give one half"),
        ("rope", {"X": X, "Cos": [[1, 1]], "Sin": [[1, 1]], "Positions": np.arange(3)}, {}, "Positions holds 1"),
        ("swiglu", {"X": [1, 2, 3]}, {}, "two halves"),
        ("topk", {"X": [1, 2]}, {"k": 3}, "'k' is 3"),
        ("batch_norm", {"X": X}, {}, "Give RunningMean and RunningVar"),
        ("group_norm", {"X": X}, {"num_groups": 4}, "make no 4 equal groups"),
    ],
)
def test_a_case_that_does_not_fit_is_refused_with_the_cause(op, inputs, attrs, words):
    with pytest.raises(InvalidInput, match=words):
        case_of(op, inputs, **attrs)


@cache
def case_named(name):
    return find_check(name).case()


def causes_on(fault, check):
    case = case_named(check)
    result = judge(case, outputs_of(fault.faulty, case), Policy())
    return {finding.cause for finding in result.findings if finding.fails}


@pytest.mark.parametrize(
    ("cause", "check"),
    [
        ("mask_off_by_one", "window_marked"),
        ("causal_alignment", "window_marked"),
        ("mask_ignored", "window_marked.grad"),
        ("wrong_head", "causal_marked"),
        ("missing_rescale", "plain_rising"),
        ("rounded_scores", "offset"),
        ("truncated_probabilities", "rounding"),
        ("truncation", "rounding.grad"),
        ("padding_lanes", "plain_uniform"),
        ("low_precision_accumulation", "stall_keys"),
    ],
)
def test_each_cause_of_attention_is_named_for_a_fault_that_has_it(cause, check):
    direction = "grad" if check.endswith(".grad") else "forward"
    faults = [each for each in FAULTS if (each.op, each.direction) == ("attention", direction) and cause in each.causes]
    assert any(cause in causes_on(fault, f"attention.{check}") for fault in faults)


@pytest.mark.parametrize(
    ("check", "bias", "words"),
    [
        ("plain_readout", lambda query, key: np.where(key == 256, -np.inf, 0), "key_dropped: .* leaves out key 256,"),
        ("plain_readout", lambda query, key: np.log(1 + (key // 64 == 3)), "key_repeated: .* keys from 192 to 255,"),
        ("decode_32768_uniform", lambda query, key: np.where(key == 8191, -np.inf, 0), "key_dropped"),
        ("causal_marked", lambda query, key: np.where(key > query + 1, -np.inf, 0), "mask_off_by_one: .* next key"),
        ("causal_uniform.grad", lambda query, key: np.where(key >= query, -np.inf, 0), "mask_off_by_one: .* own key"),
    ],
)
def test_the_wrong_keys_are_named(check, bias, words):
    case = case_named(f"attention.{check}")
    mask = float32(bias(np.arange(case.inputs["Q"].shape[2])[:, None], np.arange(case.inputs["K"].shape[2])))
    outputs = NUMPY.run(case_of("attention", {**case.tensors, "Mask": mask}), "cpu").outputs
    finding = judge(case, outputs, Policy()).findings[0]
    assert re.match(words, f"{finding.cause}: {finding.message}")


@pytest.mark.parametrize("style", STYLES, ids=lambda style: style.name)
def test_a_correct_kernel_passes_its_smoke_checks(style):
    for direction, kernel in (("forward", style.forward), ("grad", style.backward)):
        for check in checks_of(style.op, "bfloat16", direction, with_generated=False)[:1] if kernel else ():
            case = case_named(check.name)
            assert judge(case, outputs_of(kernel, case), Policy()).status == "passed", check.name


@pytest.mark.parametrize(
    ("style", "check"),
    [
        ("attention.rounded_weights", "attention.values_stall_long.grad"),
        ("attention.flash2", "attention.Q=1x9x64x64~K=1x1x8x64-transposed~V=1x1x8x64~values=stall.float16.grad"),
        ("adamw.for_loop", "adamw.Param=5x95~Grad=5x95~ExpAvg=5x95~ExpAvgSq=5x95~lr=0.125~eps=0.25~values=normal"),
    ],
)
def test_roundings_that_all_go_one_way_are_no_finding(style, check):
    [kernel] = [each.backward if check.endswith(".grad") else each.forward for each in STYLES if each.name == style]
    case = find_check(check).case(seed=1)
    assert judge(case, outputs_of(kernel, case), Policy()).status == "passed"
