"""Verdicts and findings on the narrow ops."""

import numpy as np
import pytest

from benchmarks.narrow.kernels import FAULTS
from benchmarks.transformer.trials import checks_of, outputs_of
from bf16check import Client
from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases import cost
from bf16check.engine.cases.catalog import find_check, select_checks
from bf16check.engine.check import run_case
from bf16check.engine.floats.formats import E2M1, E4M3FN, E4M3FNUZ, NARROW_FORMATS
from bf16check.engine.floats.nibbles import pack_nibbles
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy
from bf16check.errors import InvalidInput
from bf16check.settings import Settings
from tests.cases import NUMPY, case_of, kinds
from tests.checks import size_of


def on_numpy(case, tensors=(), **attrs):
    changed = {"tensors": {**case.tensors, **dict(tensors)}, "attrs": case.attrs.model_copy(update=attrs)}
    return dict(NUMPY.run(type(case)(**vars(case) | changed), "cpu").outputs)


def changing(slot, change):
    """Gives a kernel that gets an input, or gives an output, changed."""

    def kernel(case):
        if slot in case.tensors:
            return on_numpy(case, {slot: change(case.tensors[slot])})
        outputs = on_numpy(case)
        return outputs | {slot: change(outputs[slot]).astype(outputs[slot].dtype)}

    return kernel


def swapped(array):
    return array.reshape(-1, 2)[:, ::-1].reshape(array.shape)


def by_columns(array):
    return array.T.reshape(array.shape)


def as_fnuz(array):
    return array.view(E4M3FNUZ.dtype)


def unsaturated(case):
    outputs = on_numpy(case)
    scales = outputs["Scale"].astype(np.float32).repeat(32, 1)
    return outputs | {"Out": (case.tensors["X"].astype(np.float32) / scales).astype(E4M3FN.dtype)}


@pytest.mark.parametrize(
    ("check", "kernel", "cause"),
    [
        ("quantize.mxfp4_floor", lambda case: on_numpy(case, scale_rule="even"), "scale_rule"),
        ("quantize.mxfp8_rceil", lambda case: on_numpy(case, scale_rule="floor"), "scale_rule"),
        ("quantize.mxfp8_floor", unsaturated, "no_saturation"),
        ("quantize.nvfp4_uneven", changing("Out", swapped), "swapped_nibbles"),
        ("quantize.row_uneven", changing("Scale", np.reciprocal), "inverted_scale"),
        ("quantize.nvfp4_uneven", changing("GlobalScale", np.reciprocal), "inverted_scale"),
        ("quantize.group_uneven", changing("Scale", by_columns), "misplaced_scale"),
        (
            "quantize.row_uneven",
            changing("Out", lambda q: q.astype("f4").clip(-240, 240).astype(E4M3FNUZ.dtype).view(q.dtype)),
            "fnuz_for_fn",
        ),
        ("narrow_cast.e4m3fn_overflows", lambda case: on_numpy(case, saturate=True), "saturation"),
        ("narrow_cast.e5m2_saturates", lambda case: on_numpy(case, saturate=False), "no_saturation"),
        ("narrow_cast.e4m3fn_widen", changing("X", as_fnuz), "fnuz_for_fn"),
        ("dequantize.mxfp4_every_element", changing("X", swapped), "swapped_nibbles"),
        ("dequantize.nvfp4_powers_of_two", changing("GlobalScale", np.reciprocal), "inverted_scale"),
        ("dequantize.block_every_element", changing("Scale", by_columns), "misplaced_scale"),
        ("scaled_matmul.nvfp4_normal", changing("Y", swapped), "swapped_nibbles"),
        ("scaled_matmul.block_normal", changing("ScaleX", by_columns), "misplaced_scale"),
        ("scaled_matmul.row_normal", changing("ScaleY", np.reciprocal), "inverted_scale"),
        ("scaled_matmul.row_normal", changing("X", as_fnuz), "fnuz_for_fn"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(check, kernel, cause):
    case = find_check(check).case()
    with np.errstate(all="ignore"):
        result = judge(case, kernel(case), Policy())
    assert (result.status, kinds(result)[:1]) == ("failed", [cause])


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
@pytest.mark.extras
def test_a_faulty_kernel_fails_a_check_that_its_twin_passes(fault):
    for check in sorted(checks_of(fault.op, fault.dtype, "forward"), key=size_of):
        case = check.case()
        if (outputs := outputs_of(fault.faulty, case)) and judge(case, outputs, Policy()).status == "failed":
            assert judge(case, outputs_of(fault.correct, case), Policy()).status == "passed"
            return
    pytest.fail(fault.description)


def test_the_accumulator_is_a_policy():
    """13 fraction bits keep nothing of a product below 2 beside one of 2^14."""
    for name, passes_from in (("row_short_sums", "promoted"), ("row_unpromoted", "short")):
        case = find_check(f"scaled_matmul.{name}").case()
        x = case.tensors["X"]
        outputs = on_numpy(case, {"X": np.where(np.abs(x.astype("f4")) < 2, 0, x.astype("f4")).astype(x.dtype)})
        results = {each: judge(case, outputs, Policy(accumulator=each)) for each in ("float32", "promoted", "short")}
        assert next(each for each, result in results.items() if result.status == "passed") == passes_from
        assert (kinds(results["float32"]), results["short"].status) == (["short_accumulator"], "passed")
        assert f"accumulator={passes_from}" in results["float32"].findings[0].message


def test_zeros_may_have_any_finite_scale_and_a_nan_must_show():
    def status(x, out, scale, **attrs):
        case = case_of("quantize", {"X": [x]}, **attrs)
        outputs = {
            slot: np.array([given], case.outputs[slot].dtype) for slot, given in (("Out", out), ("Scale", [scale]))
        }
        return judge(case, outputs, Policy()).status

    assert [status([0, 0], [0, 0], scale) for scale in (0, 1e-12, 1, np.nan)] == ["passed"] * 3 + ["failed"]
    assert status([0, 0], [np.nan, np.nan], 0) == "failed"
    assert [status([np.nan, 448], *answer) for answer in (([np.nan, 448], 1), ([0, 0], np.nan))] == ["passed"] * 2
    assert status([np.nan, 448], [-448, 448], 1) == "failed"
    assert [status([np.nan, 4], [0, 4], scale, out_dtype="e2m1", scaling="mx") for scale in (np.nan, 1)] == [
        "passed",
        "failed",
    ]


def test_a_kernel_may_answer_in_bytes_over_http_too(server):
    def kernel(x, out_dtype, scaling, scale_rule):
        outputs = on_numpy(case_of("quantize", {"X": x}, out_dtype=out_dtype, scaling=scaling, scale_rule=scale_rule))
        return pack_nibbles(outputs["Out"]), outputs["Scale"].view(np.uint8)

    with Client(server.url) as client:
        report = client.check(kernel, "quantize", select="quantize.mxfp4_[cf]*", dtype="bfloat16")
        assert [result.status for result in report.results] == ["passed"] * 2
        case = find_check("scaled_matmul.mxfp6_normal").case()
        assert client.verify_op(case.op, case.tensors, on_numpy(case), case.attrs.model_dump()).status == "passed"


def test_cast_takes_narrow_formats_but_lists_no_check_or_attribute_that_a_16_bit_kernel_lacks():
    case = case_of("cast", {"X": [500, 0.3]}, out_dtype="e4m3", saturate=True)
    assert judge(case, {"Out": np.array([448, 0.3125], E4M3FN.dtype)}, Policy(require="exact")).status == "passed"
    with pytest.raises(InvalidInput, match="no right value"):
        case_of("cast", {"X": [np.nan]}, out_dtype=E2M1.name)
    for info in (check.info for check in select_checks("cast")):
        assert list(info.attrs) == ["out_dtype"]
        assert NARROW_FORMATS.keys().isdisjoint([info.inputs["X"].dtype, info.outputs["Out"].dtype])

    class OnlyWide(type(NUMPY)):
        ops = ("cast",)

    assert run_case(case, OnlyWide(), None, Policy())[0].status == "skipped"
    assert "narrow_cast" in BACKENDS["numpy"].ops


@pytest.mark.parametrize(
    "name",
    [
        "quantize.X=4096x4096~scaling=tensor",
        "quantize.X=4096x4096~scaling=block",
        "quantize.X=4096x4096~out_dtype=float4_e2m1fn~scaling=nvfp4",
        "dequantize.X=7168x2048~Scale=56x16~scaling=block",
        "scaled_matmul.X=128x2048~Y=7168x2048~ScaleX=128x16~ScaleY=56x16~scaling_X=group~scaling_Y=block",
    ],
)
def test_a_models_layer_is_within_the_default_limits(name):
    limits = cost.Limits(Settings().max_case_bytes, Settings().max_case_flops)
    signature = find_check(name).signature
    assert cost.memory(signature, runs_kernel=False) < limits.case_bytes / 2
    limits.admit(signature)


@pytest.mark.parametrize(
    "name",
    [
        "quantize.X=300x260~scaling=block",
        "dequantize.X=300x260~Scale=3x3~scaling=block",
        "scaled_matmul.X=130x260~Y=300x260~ScaleX=2x3~ScaleY=3x3~scaling_X=block~scaling_Y=block",
    ],
)
def test_a_case_that_is_judged_in_tiles_finds_each_blocks_scale(name):
    case = find_check(name).case()
    outputs = on_numpy(case)
    assert judge(case, outputs, Policy(require="single")).status == "passed"
    outputs["Out"][-1, -1] *= -1
    assert judge(case, outputs, Policy()).outputs[0].outside == 1


def by_rows(x):
    scale = (np.abs(x).max(1, keepdims=True) / 448).astype(np.float32)
    return (x / scale).astype(E4M3FN.dtype), scale


def test_a_short_accumulator_excuses_no_error_far_beyond_its_own():
    (x, x_scale), (y, y_scale) = map(by_rows, np.random.default_rng(0).normal(size=(2, 16, 4096)))
    inputs = {"X": x, "Y": y, "ScaleX": x_scale, "ScaleY": y_scale}
    true = (x.astype("f4") * x_scale) @ (y.astype("f4") * y_scale).T
    with Client() as client:
        right, wrong = (
            client.verify_op("scaled_matmul", inputs, {"Out": each.astype("bfloat16")}, accumulator="short")
            for each in (true, true * 1.04)
        )
    assert (right.status, right.accumulator, wrong.status) == ("passed", "short", "inconclusive")
    assert "times that of a short accumulator" in wrong.reason


@pytest.mark.parametrize(("out", "status"), [(np.inf, "passed"), (np.nan, "passed"), (1, "failed")])
def test_an_infinite_scale_may_be_applied_before_or_after_the_sum(out, status):
    inputs = {"X": np.array([[1, 0], [1, 1], [2, 1]], E4M3FN.dtype), "Y": np.array([[1, 2]], E4M3FN.dtype)}
    inputs |= {"ScaleX": np.array([np.inf, 1, 1], "f4"), "ScaleY": np.ones(1, "f4")}
    with Client() as client:
        assert (
            client.verify_op("scaled_matmul", inputs, {"Out": np.array([[out], [3], [4]], "bfloat16")}).status == status
        )


def test_a_scale_may_lack_axes_of_length_1_and_warns_if_it_passes_as_a_floor():
    x = np.array([[1, 2, 448], [2**-20, 0, 0]], "bfloat16")
    outputs = {"Out": np.array([[1, 2, 448], [1, 0, 0]], E4M3FN.dtype), "Scale": np.array([1, 2**-20], "f4")}
    with Client() as client:
        result = client.verify_op("quantize", {"X": x}, outputs)
        with pytest.raises(InvalidInput, match="The output Scale is missing"):
            client.verify_op("quantize", {"X": x}, {"Out": outputs["Out"]})
    assert result.status == "passed"
    assert result.warnings == ["1 scales are over twice what their rule gives, and pass only as a floor."]


@pytest.mark.parametrize(("global_scale", "scale", "warnings"), [(2**-30, 448, 0), (2**-27, 56, 1)])
def test_a_global_scale_warns_too_if_it_passes_as_a_floor(global_scale, scale, warnings):
    x = np.full((1, 16), 2688 * 2**-30, "bfloat16")
    outputs = {
        "Out": np.full(x.shape, 6, "float4_e2m1fn"),
        "Scale": np.array([[scale]], E4M3FN.dtype),
        "GlobalScale": np.float32([[global_scale]]),
    }
    with Client() as client:
        result = client.verify_op("quantize", {"X": x}, outputs, {"scaling": "nvfp4", "out_dtype": "float4_e2m1fn"})
    assert (result.status, ["only as a floor" in each for each in result.warnings]) == ("passed", [True] * warnings)
