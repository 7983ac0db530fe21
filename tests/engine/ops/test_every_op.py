"""What holds for every op in the list, and for every named check. A new op needs no line here."""

import json
import re
from typing import get_args

import numpy as np
import pytest

from bf16check.engine.cases.catalog import find_check, select_checks
from bf16check.engine.cases.cost import Limits
from bf16check.engine.cases.reference import formula_of
from bf16check.engine.custom.numeric_gradient import central_differences, numeric_flops
from bf16check.engine.floats.distances import widen
from bf16check.engine.floats.formats import numpy_dtype
from bf16check.engine.ops import OPS
from bf16check.engine.tensors.digests import digest_all
from bf16check.engine.tensors.specs import GRAD
from bf16check.engine.verdict.grading import Grading
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy, Requirement
from bf16check.settings import Settings
from tests.cases import NUMPY, reference_of
from tests.checks import generated_checks, size_of, some_generated_checks, written_checks

every_op = pytest.mark.parametrize("op", OPS)
# Together they take three minutes.
LONG_GRADIENTS = [f"attention.sequence_2048{dtype}.grad" for dtype in ("", ".float16", ".float32")]


def correct_outputs(case):
    """An op that has no numpy kernel yet is held to its rounded reference."""
    if case.op in NUMPY.ops:
        return NUMPY.run(case, "cpu").outputs
    with np.errstate(all="ignore"):
        return {slot: reference_of(case, slot).astype(numpy_dtype(spec.dtype)) for slot, spec in case.outputs.items()}


def rejects_zeros(case, outputs):
    """An element outside its interval always fails, and the row of the largest one mostly settles it."""
    for slot, array in outputs.items():
        if array.size:
            sizes = np.nan_to_num(np.abs(widen(array)), posinf=0)
            row, _ = formula_of(case, slot).around(np.array([sizes.argmax()]))
            if Grading(row, np.zeros(row.shape, array.dtype), Policy()).outside:
                return True
    # Tied maxima may each get zero, but not all of them.
    zeros = {slot: np.zeros_like(array) for slot, array in outputs.items()}
    return judge(case, zeros, Policy()).status == "failed"


def assert_passes(case, outputs, label):
    result = judge(case, outputs, Policy(require="single", subnormals="preserve"))
    assert (result.status, result.findings) == ("passed", []), (label, result.reason)


def assert_rejects_zeros(case, outputs, label):
    if label.startswith("batch_norm.nearly_constant"):
        # It is there for a variance that cancels below zero. A float32 sum of it may err by more than its deviation.
        zeros = {slot: np.zeros_like(array) for slot, array in outputs.items()}
        assert judge(case, zeros, Policy()).status != "passed", label
    elif any(map(np.count_nonzero, outputs.values())):
        assert rejects_zeros(case, outputs), label


@every_op
def test_standard_checks_pass_at_single_and_smoke_checks_reject_zeros(op):
    for check in written_checks(op, "standard"):
        case = check.case(seed=0)
        outputs = correct_outputs(case)
        assert_passes(case, outputs, check.name)
        if "smoke" in check.suites:
            assert_rejects_zeros(case, outputs, check.name)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", LONG_GRADIENTS)
def test_a_long_gradient_passes_at_single_and_rejects_zeros(name):
    case = find_check(name).case()
    outputs = correct_outputs(case)
    assert_passes(case, outputs, name)
    assert_rejects_zeros(case, outputs, name)


@pytest.mark.extras
@every_op
def test_every_check_passes_at_single_and_rejects_zeros_with_three_seeds(op):
    """For the slowest ops one seed must do. The benchmarks have more, and attention.py the longest case."""
    for check in written_checks(op):
        if check.name in LONG_GRADIENTS or check.name.startswith("attention.sequence_8193."):
            continue
        seen = set()
        for seed in (0,) if op in ("attention", "cross_entropy", "scaled_matmul") else (0, 1, 2):
            case = check.case(seed)
            digest = digest_all(case.tensors)
            if digest in seen:  # Some checks have the same inputs with every seed.
                continue
            seen.add(digest)
            outputs, label = correct_outputs(case), f"{check.name}, seed {seed}"
            if seed != 0 or "standard" not in check.suites:  # The test above has judged the others.
                assert_passes(case, outputs, label)
            assert_rejects_zeros(case, outputs, label)


@pytest.mark.extras
@every_op
def test_generated_checks_are_well_formed_pass_at_single_and_reject_zeros(op):
    """Every seventh is run. benchmarks/suites.py runs them all."""
    checks, limits = generated_checks(op), Limits(Settings().max_case_bytes, Settings().max_case_flops)
    for number, check in enumerate(checks):
        assert re.fullmatch(rf"{op}\.[a-z0-9_]+(\.float16|\.float32)?(\.grad)?", check.name)
        assert find_check(check.name) is check
        limits.admit(check.signature)
        if number % 7 == 0:
            case = check.case()
            outputs = correct_outputs(case)
            assert_passes(case, outputs, check.name)
            if size_of(check) < 2**16:
                assert_rejects_zeros(case, outputs, check.name)


@every_op
def test_smoke_has_each_dtype_and_direction(op):
    directions = ["forward", "grad"] if OPS[op].has_gradient else ["forward"]
    covered = {(check.dtype, check.direction) for check in select_checks(op, "smoke")}
    assert covered == {(dtype, way) for dtype in ("bfloat16", "float16", "float32") for way in directions}


@every_op
def test_names_are_distinct_and_well_formed_and_within_the_default_limits(op):
    expected = sum(len(r.dtypes) * (len(r.directions) if OPS[op].has_gradient else 1) for r in OPS[op].recipes())
    checks, limits = written_checks(op), Limits(Settings().max_case_bytes, Settings().max_case_flops)
    assert len(checks) == expected
    for check in checks:
        assert re.fullmatch(rf"{op}\.[a-z0-9_]+(\.float16|\.float32)?(\.grad)?", check.name)
        assert re.fullmatch(r".{10,100}\.", check.info.description)
        assert check.info.dtype == check.signature.dtype
        limits.admit(check.signature)


@pytest.mark.parametrize("op", [name for name, op in OPS.items() if op.has_gradient])
def test_gradients_agree_with_central_differences(op):
    """On the small float32 checks. Their inputs lie on a grid far coarser than the step, so only ties are kinks."""
    affordable = [c for c in written_checks(op, "standard", "float32", "grad") if numeric_flops(c.signature) < 2e9]
    checks = [
        check
        for check in affordable
        if not re.search("pattern|wide_range|ties|logits|tiny|all_ignored|signed_zeros", check.name)
    ]
    for check in checks:
        case = check.case()
        if not all(np.isfinite(array).all() for array in case.tensors.values()):
            continue  # A difference quotient has no meaning there. test_proof.py has the right values.
        for output in case.outputs:
            analytic, numeric = reference_of(case, output), central_differences(case, output.removesuffix(GRAD), 1e-8)
            scale = max(np.abs(analytic).max(initial=0), 1)
            np.testing.assert_allclose(numeric, analytic, atol=1e-3 * scale, err_msg=f"{check.name} {output}")
    assert checks


def test_inputs_cannot_be_changed_by_a_kernel():
    assert not any(array.flags.writeable for array in find_check("conv2d.basic.grad").case().tensors.values())


def garbage(array, random):
    """Outputs as broken kernels leave them."""
    yield random.integers(0, 2 if array.dtype == bool else 256, array.nbytes, np.uint8).view(array.dtype)
    yield random.permutation(array.ravel())
    for value in (np.nan, np.inf, 1):
        yield np.where(random.random(array.size) < random.choice([0.1, 1]), value, array.ravel()).astype(array.dtype)


@pytest.mark.parametrize(
    ("suite", "one_in"),
    [
        ("smoke", 1),
        # Five has no factor in common with the six dtypes and directions of a recipe, so each comes round.
        pytest.param("standard", 5, marks=pytest.mark.extras),
        pytest.param("standard", 1, marks=pytest.mark.exhaustive),
    ],
)
@every_op
def test_any_output_gets_a_verdict_that_strict_json_can_hold(op, suite, one_in):
    random = np.random.default_rng(0)
    choices = {
        "require": get_args(Requirement),
        "subnormals": ("either", "preserve"),
        "rounding": ("nearest_even", "toward_zero"),
    }
    written = written_checks(op, suite)[::one_in]
    for check in written + (some_generated_checks(op, 10) if suite == "standard" else []):
        case, policy = check.case(), Policy(**{name: str(random.choice(each)) for name, each in choices.items()})
        with np.errstate(all="ignore"):
            outputs = {
                slot: list(garbage(array, random))[random.integers(5)].reshape(array.shape)
                for slot, array in correct_outputs(case).items()
            }
        result = json.loads(judge(case, outputs, policy).model_dump_json(), parse_constant=pytest.fail)
        assert result["status"] == "failed" or not any(output["outside"] for output in result["outputs"])
