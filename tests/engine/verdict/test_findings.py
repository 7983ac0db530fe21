"""What a finding says, and what is no finding. The scoreboard measures how often the cause is right."""

import numpy as np
import pytest

from bf16check.engine.cases.catalog import find_check
from bf16check.engine.floats.formats import BFLOAT16
from bf16check.engine.floats.rounding import round_toward_zero
from bf16check.engine.intervals.formula import Formula
from tests.cases import case_of, kinds, reference_of, stored, verdict


def wide(case, slot="X"):
    return case.tensors[slot].astype(np.float64)


def with_last(values, count, value):
    values = values.copy()
    values[..., -count:] = value
    return values


def tf32(values):
    return (values.astype(np.float32).view(np.uint32) & 0xFFFFE000).view(np.float32).astype(np.float64)


@pytest.mark.parametrize(
    ("check", "kernel", "kind", "words"),
    [
        ("gelu.curve", lambda c, r: round_toward_zero(r, BFLOAT16), "truncation", "truncates where it should round"),
        ("cast.ties", lambda c, r: r * (1 + 2**-40), "ties_away", "0x8000"),
        ("cast.from_float64", lambda c, r: stored(r, "float32"), "double_rounding", "float32 first"),
        (
            "matmul.wide_range",
            lambda c, r: stored(wide(c), "float16") @ wide(c, "Y"),
            "float16_intermediate",
            "overflows",
        ),
        (
            "matmul.short_products.float32",
            lambda c, r: tf32(wide(c)) @ tf32(wide(c, "Y")),
            "reduced_precision_inputs",
            "truncated to TF32",
        ),
        (
            "reduce_sum.exact_integers",
            lambda c, r: np.add.accumulate(c.tensors["X"], 1)[:, -1],
            "low_precision_accumulation",
            "bfloat16",
        ),
        (
            "softmax.large_logits",
            lambda c, r: np.exp(wide(c)) / np.exp(wide(c)).sum(1, keepdims=True),
            "overflow",
            "maximum",
        ),
        ("exp.every_pattern", lambda c, r: np.minimum(r, BFLOAT16.largest), "saturation", "largest finite"),
        ("relu.every_pattern", lambda c, r: np.fmax(wide(c), 0), "nan_lost", "fmaxf"),
        ("softmax.last_term", lambda c, r: with_last(r, 3, np.nan), "tail", "last 3 of 1027 along axis 1"),
        ("reduce_sum.last_term", lambda c, r: wide(c)[:, :1024].sum(1), "tail", "last 3 of X's 1027 terms"),
        ("matmul.basic", lambda c, r: np.zeros(r.shape), "unwritten", "144 elements are zero"),
        ("softmax.rounding", lambda c, r: r * 1.01, "scale_error", "times 1.00999"),
        (
            "gelu.curve",
            lambda c, r: reference_of(case_of("gelu", c.tensors, approximate=True)),
            "wrong_variant",
            "approximate=true",
        ),
        ("conv2d.basic", lambda c, r: r.transpose(0, 2, 3, 1).reshape(r.shape), "layout", "[0, 2, 3, 1]"),
        (
            "softmax.strided",
            lambda c, r: reference_of(case_of("softmax", {"X": c.tensors["X"].T})),
            "layout",
            "memory order",
        ),
        ("concat.every_pattern", lambda c, r: r + 0, "sign_of_zero", "lost its sign"),
    ],
)
def test_a_fault_is_named_with_its_evidence(check, kernel, kind, words):
    case = find_check(check).case()
    with np.errstate(all="ignore"):
        result = verdict(case, kernel(case, reference_of(case)))
    assert (result.status, kinds(result)) == ("failed", [kind])
    assert words in result.findings[0].message


def test_a_finding_fails_an_output_that_is_inside_its_interval():
    case = find_check("softmax.rounding").case()
    result = verdict(case, round_toward_zero(reference_of(case), BFLOAT16))
    assert (result.grade, result.outputs[0].outside, result.reason) == ("staged", 0, "Out: truncation")


@pytest.mark.parametrize("seed", range(5))
def test_a_rounded_constant_is_no_finding_whichever_way_it_pulls(seed):
    random = np.random.default_rng(seed)
    for scale in random.uniform(1, 2, 40):
        case = case_of("scale", {"X": stored(random.uniform(1, random.choice([1.3, 9]), 300))}, scale=scale)
        assert verdict(case, wide(case) * float(stored(scale))).status == "passed"


def test_a_rounded_denominator_is_no_finding():
    random = np.random.default_rng(0)
    for _ in range(150):
        case = case_of("softmax", {"X": stored(random.uniform(size=(random.integers(1, 3), 100)))})
        terms = np.exp(wide(case) - wide(case).max(1, keepdims=True))
        inverse = stored(1 / stored(terms.sum(1, keepdims=True)).astype(np.float64))
        assert verdict(case, terms * inverse.astype(np.float64)).status == "passed"


def test_noise_gets_no_cause():
    case = find_check("matmul.exact_integers").case()
    result = verdict(case, np.random.default_rng(0).normal(0, 1500, (24, 24)))
    assert (result.status, result.findings) == ("failed", [])


def test_narrow_sums_are_reported_but_pass_where_loose_is_allowed():
    case = find_check("reduce_sum.length_63").case()
    result = verdict(case, np.add.accumulate(case.tensors["X"], 1)[:, -1], require="loose")
    assert (result.status, [(f.kind, f.fails) for f in result.findings]) == (
        "passed",
        [("low_precision_accumulation", False)],
    )


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(("start", "width"), [(1.5, 0), (2, 0), (3, 0), (2.5, 0.02), (3.4, 0.1)])
def test_one_rounding_that_cancellation_blows_up_is_no_finding(start, width, dtype):
    random = np.random.default_rng(0)
    x, upstream = stored(start + width * random.random(256), dtype), stored(random.normal(size=256), dtype)
    case = case_of("tanh", {"X": x, "Out@GRAD": upstream})
    saved = stored(np.tanh(wide(case)), dtype).astype(np.float64)
    result = verdict(case, wide(case, "Out@GRAD") * (1 - saved * saved))
    assert (result.findings, result.outputs[0].outside) == ([], 0)


def test_a_fault_that_gives_zeros_is_not_called_flushing():
    case = find_check("tanh.every_pattern.float32").case()
    with np.errstate(all="ignore"):
        result = verdict(case, np.round(np.tanh(case.tensors["X"]) * 1024) / 1024)
    assert (result.status, kinds(result)) == ("failed", [])


def test_the_search_for_a_cause_does_not_try_each_member_of_a_concat(monkeypatch):
    interval, runs = Formula.interval, []
    monkeypatch.setattr(Formula, "interval", lambda *arguments: (runs.append(1), interval(*arguments))[1])
    member = np.random.default_rng(0).normal(size=(3, 37)).astype(np.float32)

    def formula_runs(members):
        inputs = {f"X.{index}": member for index in range(members)} | {"Out@GRAD": np.tile(member, (members, 1))}
        case = case_of("concat", inputs)
        runs.clear()
        verdict(case, {})
        when_right = len(runs)
        assert verdict(case, {"X.0@GRAD": member + 1}).status == "failed"
        return len(runs) - 2 * when_right

    assert formula_runs(40) - formula_runs(10) < 10  # A trial for each member would add 30.
