"""Spoil any one element of a correct output grossly, and it does not pass, unless it has no single right value."""

import math
from dataclasses import replace

import numpy as np
import pytest

from bf16check.engine.cases.reference import formula_of, roles_of
from bf16check.engine.floats.formats import FORMATS, format_of
from bf16check.engine.intervals.precision import IDEAL
from bf16check.engine.ops import OPS
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy
from bf16check.errors import InvalidInput
from tests.cases import reference_of, stored
from tests.checks import written_checks
from tests.engine.ops.random_cases import describe, random_cases

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# What made elements pass unseen: masks, NaN, and values that cancel or overflow.
AWKWARD = [[], [-math.inf], [math.inf, -math.inf], [math.nan], [0], [1e4, -1e4], [1e20, -1e20], [3e38, 1e-38]]
EXCUSES_NAN = 1e19
"""From here on a square overflows float32."""


def with_awkward_values(case, random):
    values, tensors = AWKWARD[random.integers(len(AWKWARD))], dict(case.tensors)
    for slot, array in case.tensors.items():
        if values and format_of(array) and random.random() < 0.6:
            is_replaced = random.random(array.shape) < random.choice([0.1, 0.5, 1])
            tensors[slot] = np.where(is_replaced, stored(random.choice(values, array.shape), array.dtype.name), array)
    try:
        if case.op == "narrow_cast":
            OPS[case.op].check_values(tensors, case.attrs)
    except InvalidInput:  # A NaN, for a format that has none.
        return case
    return replace(case, tensors=tensors)


def finite_sizes(values):
    values = np.abs(np.asarray(values, np.float64))
    return values[np.isfinite(values)]


def gross_error(case, reference):
    """Larger than the output, and than all that a tie or a kink could send to one element."""
    error = 4 * finite_sizes(reference).max(initial=1)
    if case.direction == "grad":
        error += 4 * math.prod(finite_sizes(array).sum() + 1 for array in case.tensors.values() if format_of(array))
    return error


def spoilings(case, slot, reference, random):
    """Gives places and wrong values: at the element with the widest interval, and at any other."""
    bounds = formula_of(case, slot).bounds(Policy().precision("staged", roles_of(case)))
    widest = np.argmax(np.nan_to_num(bounds.high - bounds.low, nan=-1))
    for place in {widest, random.integers(reference.size)}:
        base = reference[place] if np.isfinite(reference[place]) else 0
        error = gross_error(case, reference)
        yield place, random.choice([base + error, base - error])
        yield place, random.choice([math.nan, math.inf, -math.inf])


def has_no_single_value(case, result):
    """The list in docs/verdict.md: beside a NaN or an infinity, or past an overflow, those are right too."""
    floats = [array.astype(np.float64) for array in case.tensors.values() if format_of(array)]
    is_ordinary = all(
        (((size > 1 / EXCUSES_NAN) & (size < EXCUSES_NAN)) | (size == 0)).all() for size in map(abs, floats)
    )
    return any(output.unjudged for output in result.outputs) and not (is_ordinary and np.all(floats[-1]))


def has_infinite_x(case):
    return np.isinf(case.tensors["X"]).any()


def is_tie_under_infinity(case, slot, place):
    """Any share of an infinite upstream gradient is right."""
    if case.direction == "forward" or not np.isinf(list(case.tensors.values())[-1]).any():
        return False
    true = formula_of(case, slot).interval(IDEAL)
    return true.high[place] - true.low[place] == math.inf


def is_other_side_of_a_tie(case, got, due, reference):
    """A gross error saturates, perhaps to the next value. Two roundings to 16 bits can send a near tie there."""
    return case.op == "quantize" and abs((got + due) / 2 - reference) <= 2**-7 * abs(reference)


def has_many_right_answers(case, slot, due, result):
    """The list in docs/fp8.md: beside a NaN or an infinity, and for the scale of zeros or of what rounds to them."""
    if case.op != "quantize":
        return False
    is_lost = case.attrs.scaling == "nvfp4" and due <= 2.0**-6
    return bool(result.warnings) or (slot != "Out" and (is_lost or not case.tensors["X"].astype(np.float32).all()))


def scales_that_divide(case, slot):
    """No output of quantize is judged without them."""
    if case.op != "quantize":
        return {}
    names, answers = list(case.outputs), OPS[case.op].answers(case.tensors, case.attrs, {})
    return {name: answers[name] for name in names[names.index(slot) + 1 :]}


def passing_spoils(case, random):
    slot = random.choice(list(case.outputs))
    spec = case.outputs[slot]
    if spec.dtype not in FORMATS or not spec.size:
        return
    reference, scales = reference_of(case, slot).ravel(), scales_that_divide(case, slot)
    case = replace(case, outputs={name: case.outputs[name] for name in (slot, *scales)})

    def judged(values, **policy):
        return judge(case, {slot: values.reshape(spec.shape), **scales}, Policy(**policy))

    correct = stored(reference, spec.dtype)
    assert judged(correct).status == "passed", describe(case)
    for place, value in spoilings(case, slot, reference, random):
        spoilt = correct.copy()
        spoilt[place] = stored(value, spec.dtype)
        got, due = float(spoilt[place]), float(correct[place])
        is_same = got == due or (math.isnan(got) and math.isnan(due))
        is_next_to_infinity = abs(due) >= FORMATS[spec.dtype].largest / 2 and math.isinf(got) and got * due > 0
        is_limit = case.op == "log_softmax" and (got, math.isnan(due)) == (-math.inf, True) and has_infinite_x(case)
        if is_same or is_next_to_infinity or is_limit or is_tie_under_infinity(case, slot, place):
            continue
        if is_other_side_of_a_tie(case, got, due, reference[place]):
            continue
        result = judged(spoilt)
        if math.isinf(got) and [finding.cause for finding in result.findings] == ["flush_to_zero"]:
            # A flushed divisor does give infinity, which only the default policy allows.
            result = judged(spoilt, subnormals="preserve")
        if has_many_right_answers(case, slot, due, result):
            continue
        if result.status == "passed" and not (not math.isfinite(got) and has_no_single_value(case, result)):
            yield f"{slot}[{place}] = {got} for {reference[place]} in {describe(case)}"


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 9), marks=pytest.mark.extras)], ids=["one", "more"])
@pytest.mark.parametrize("op", OPS)
def test_on_random_cases_with_masks_and_extremes(op, seeds):
    for seed in seeds:
        random = np.random.default_rng([seed, *op.encode()])
        cases = random_cases(op, ("bfloat16", "float16", "float32")[seed % 3])
        for number in random.choice(len(cases), 6, replace=False):
            assert list(passing_spoils(with_awkward_values(cases[number], random), random)) == []


@pytest.mark.extras
@pytest.mark.parametrize("op", OPS)
def test_on_the_named_checks(op):
    random = np.random.default_rng(list(op.encode()))
    for check in written_checks(op, "standard", "bfloat16")[:: 3 if op == "scaled_matmul" else 1]:
        if "length" not in check.name and sum(spec.size for spec in check.signature.inputs.values()) <= 2**17:
            assert list(passing_spoils(check.case(), random)) == [], check.name
