"""Narrow and block formats in single files. tests/narrow/ holds them against other libraries."""

import json

import ml_dtypes
import numpy as np
import pytest

from bf16check import Client
from bf16check.conversion.options import BLOCK_FORMATS
from bf16check.engine.floats.formats import BFLOAT16, E2M1, E4M3FN, NARROW_FORMATS
from bf16check.engine.tensors.bundle import read_bundle, write_bundle
from bf16check.errors import InvalidInput
from tests.conversion.files import answer, arrays_of, converted, forged_npy, loaded, npy, npz, stored

WEIGHT = np.random.default_rng(0).standard_normal((130, 160)).astype(BFLOAT16.dtype)
FP8 = np.array([[1, 2, 4, 8], [-1, -2, -4, 448]], E4M3FN.dtype)
NIBBLES = np.resize(np.uint8([0x21, 0xF7]), (2, 16))
UNPACKED = np.resize([0.5, 1, 6, -6], (2, 32))


def test_overflow_is_a_choice_and_a_caller_who_has_not_made_it_is_told(http):
    def ask(**query):
        return http.get("/v1/convert", params={"values": "500,-1e9,0.3", "to": "e4m3", **query}).json()

    assert ask(saturate=True)["values"] == [448, -448, 0.3125]
    assert (ask(saturate=False)["values"], ask(saturate=False)["warnings"]) == (["NaN", "NaN", 0.3125], [])
    assert ask()["report"] == ask(saturate=False)["report"]
    assert (ask()["report"]["overflowed"], "saturate=true" in ask()["warnings"][0]) == (2, True)
    assert "always saturates" in ask(to="mxfp4", saturate=False)["detail"]
    assert "is for mxfp8 and mxfp4" in ask(scale_rule="ceil")["detail"]


def test_a_value_is_rounded_once_from_its_source():
    assert answer(npy(np.array([1.0625 + 2.0**-40])), to="float8_e4m3fn")["values"] == [1.125]


@pytest.mark.parametrize("name", NARROW_FORMATS)
def test_each_format_survives_each_kind_of_file(name):
    patterns = np.arange(2 ** NARROW_FORMATS[name].bits, dtype=np.uint8)
    values = patterns.view(name)[np.isfinite(patterns.view(name).astype(np.float32))]
    expected, source = values.astype(np.float64).tolist(), npy(values.astype(np.float32))
    for output, stated in (("npy", name), ("npz", name), ("raw", name), ("safetensors", None)):
        file, _ = converted(source, to=name, output=output)
        back, _ = converted(file, to="float64", from_=stated, format=output, output="npy")
        assert loaded(back).tolist() == expected, output
    for array in (values, values[:3]):
        for format in ("safetensors", "npz", "json"):
            bundle = write_bundle({"X": array}, format)
            assert read_bundle(bundle, lambda _: name, 2**20)["X"].tobytes() == array.tobytes()


def test_an_npy_names_its_format_or_is_asked_for_it():
    def forged(descr, data):
        return forged_npy(f"{{'descr': '{descr}', 'fortran_order': False, 'shape': (1,), }}", data)

    assert answer(forged("bfloat16", b"\x80\x3f"))["values"] == [1]
    assert answer(forged("<f1", b"\x3c"))["values"] == [1]
    assert answer(npy(np.array([1.5], ml_dtypes.float8_e5m2)))["values"] == [1.5]
    assert answer(npy(FP8), from_="e4m3fn")["values"][-1] == 448
    with pytest.raises(InvalidInput, match="from=float8_e4m3fn"):
        converted(npy(FP8))
    assert "from=float8_e4m3fn" in converted(npz(w=FP8))[1][0]
    with pytest.raises(InvalidInput, match="unpack them"):
        converted(npy(NIBBLES), from_="e2m1")


@pytest.mark.parametrize("save", [npy, lambda bits: npz(tensor=bits)], ids=["npy", "npz"])
def test_int16_may_be_bfloat16_bits_and_is_not_guessed_in_silence(save):
    file = save(np.array([1.5, -2], BFLOAT16.dtype).view(np.int16))
    assert "from=bfloat16" in converted(file)[1][0]
    assert loaded(converted(file, from_="bf16", to="fp32", output="npy")[0]).tolist() == [1.5, -2]


@pytest.mark.parametrize("target", BLOCK_FORMATS)
def test_a_block_format_reads_back_as_what_its_report_measured(target, server):
    source = stored(**{"layer.weight": WEIGHT, "layer.bias": WEIGHT[0], "embed.weight": WEIGHT})
    quantised, _ = converted(source, to=target)
    back = arrays_of(converted(quantised, to="float32")[0])
    error = np.abs(back["layer.weight"].astype(np.float64) - WEIGHT.astype(np.float64))
    reports = answer(source, "report", to=target)

    assert list(back) == ["layer.weight", "layer.bias", "embed.weight"]
    assert (reports["passed_through"], reports["report"]["max_abs_error"]) == (list(back)[1:], error.max())
    norm = np.linalg.norm(error) / np.linalg.norm(WEIGHT.astype(np.float64))
    assert reports["worst"][0]["relative_error"] == pytest.approx(norm)
    assert norm < (0.13 if "fp4" in target else 0.035)
    with Client(server.url) as client:
        assert np.array_equal(client.convert(WEIGHT, target).array, back["layer.weight"])


def test_a_tensor_of_many_bands_is_quantised_as_a_small_one_is():
    tall = np.tile(WEIGHT[:128], (40, 1))
    with Client() as client:
        for target in BLOCK_FORMATS:
            whole, one = client.convert(tall, target).array, client.convert(WEIGHT[:128], target).array
            assert np.array_equal(whole, np.tile(one, (40, 1))), target


@pytest.mark.parametrize(
    ("rule", "scales"),
    [("floor", [1, 1, 1, 1]), ("ceil", [1, 2, 2, 2]), ("rceil", [1, 1, 2, 2]), ("even", [1, 1, 1, 2])],
)
def test_the_scale_rules(rule, scales):
    assert answer(b"[[4], [5], [6.5], [7.5]]", to="mxfp4", scale_rule=rule)["scales"]["values"] == scales


def e8m0(*exponents):
    return np.uint8(exponents)[:, None] + np.uint8(127)


LAYOUTS = {
    "by tensor": ({"a.weight": FP8, "a.weight_scale": np.float32(0.5)}, FP8.astype(float) / 2),
    "by row": ({"a.weight": FP8, "a.weight_scale": np.float32([1, 4])}, FP8.astype(float) * [[1], [4]]),
    "DeepSeek": (
        {"a.weight": np.ones((192, 130), E4M3FN.dtype), "a.weight_scale_inv": np.float32([[1, 2], [3, 4]])},
        np.float32([[1, 2], [3, 4]]).repeat(128, 0).repeat(128, 1)[:192, :130],
    ),
    "DeepSeek's own": ({"a.weight": FP8, "a.scale": np.array([[0.5]], "float8_e8m0fnu")}, FP8.astype(float) / 2),
    "Mistral": ({"a.weight": FP8, "a.qscale_weight": np.float32(0.5)}, FP8.astype(float) / 2),
    "experts": (
        {"a.weight": np.stack([FP8, FP8]), "a.weight_scale": np.float32([1, 2])},
        np.stack([FP8.astype(float), 2 * FP8.astype(float)]),
    ),
    "MXFP4": ({"a.weight_packed": NIBBLES, "a.weight_scale": e8m0(0, 3)}, UNPACKED * [[1], [8]]),
    "NVFP4 that divides": (
        {"a.weight_packed": NIBBLES, "a.weight_scale": FP8[:, :2], "a.weight_global_scale": np.float32([4])},
        UNPACKED * FP8[:, :2].astype(float).repeat(16, 1) / 4,
    ),
    "NVFP4 that multiplies": (
        {"a.weight": NIBBLES, "a.weight_scale": FP8[:, :2], "a.weight_scale_2": np.float32(4)},
        UNPACKED * FP8[:, :2].astype(float).repeat(16, 1) * 4,
    ),
    "gpt-oss": ({"a.weight.blocks": NIBBLES[:, None], "a.weight.scales": e8m0(0, 3)}, UNPACKED * [[1], [8]]),
    "gpt-oss in transformers": (
        {"a.weight_blocks": NIBBLES[None, :, None], "a.weight_scales": e8m0(0, 3)[None]},
        (UNPACKED * [[1], [8]]).T[None],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_quantised_checkpoint_is_dequantised_or_kept_whole(layout, http):
    tensors, values = LAYOUTS[layout]
    source = stored(**tensors, **{"a.input_scale": np.float32(0.1)})
    response = http.post("/v1/convert?to=float32", content=source)
    assert {name: array.tolist() for name, array in arrays_of(response.content).items()} == {
        "a.weight": values.tolist()
    }
    assert "Left out 1 scales of activations" in json.loads(response.headers["bf16check-warnings"])[0]
    assert converted(source, keep="a.weight")[0] == source


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"a.qweight": np.zeros((2, 2), np.int32), "a.scales": np.float16([[0.1]])}, "'a.qweight'.*GPTQ or AWQ"),
        ({"a.weight": NIBBLES, "a.weight.absmax": np.float32([0.1])}, "'a.weight.absmax'.*bitsandbytes"),
        ({"a._weight_qdata": FP8, "a._weight_scale": np.float32([0.1])}, "torchao"),
        (
            {"a.weight": np.int8([[1, 2]]), "a.weight_scale": np.float32([0.1])},
            "'a.weight_scale'.*layout of 'a.weight'",
        ),
        ({"a.codes": np.int16([[1, 2]]), "a.scales": np.float32([0.1])}, "'a.scales'.*layout of 'a.codes'"),
        ({"a.weight": FP8, "a.weight.scale": np.float32([0.1])}, "'a.weight.scale'"),
        ({"a.weight_packed": NIBBLES, "a.weight_scale": FP8[:, :2]}, "convert its folder"),
        ({**LAYOUTS["NVFP4 that multiplies"][0], "a.comfy_quant": NIBBLES[0]}, "ComfyUI"),
        ({"a.weight": FP8, "a.scale_weight": np.float32([0.1])}, "'a.scale_weight'.*ComfyUI"),
        ({"a.weight": FP8, "a.weight_scale": np.float32(1), "a.pre_quant_scale": np.ones(4)}, "'a.pre_quant_scale'"),
        ({"a.weight": FP8, "a.weight_scale": np.ones((3, 3), np.float32)}, "no known layout"),
        ({"a.weight_scale_inv": np.float32([[0.1]]), "b.weight": FP8, "b.weight_scale": np.float32(1)}, "is missing"),
        ({"a.weight": FP8, "b.weight": FP8, "b.weight_scale": np.float32(1)}, "'a.weight' is quantised"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unknown_layout_is_refused_by_name_unless_it_is_kept(tensors, cause):
    source = stored(**tensors)
    with pytest.raises(InvalidInput, match=cause):
        converted(source)
    assert converted(source, keep="a.*,b.*")[0] == source


def test_a_kept_weight_of_an_unknown_layout_keeps_its_scale():
    source = stored(**{"a.weight": FP8, "a.scale_weight": np.float32([0.1])})
    assert converted(source, keep="a.weight") == (source, [])


def test_without_a_quantised_weight_a_name_alone_refuses_nothing():
    tenth = np.float32([0.1])
    floats = dict.fromkeys(("scale", "absmax", "logit_scale", "a.k_scale", "a.weight_scale"), tenth)
    result, warnings = converted(stored(images=NIBBLES, position_ids=np.int32([[1]]), **floats), keep="nothing*")
    assert {name for name, array in arrays_of(result).items() if array.dtype == BFLOAT16.dtype} == floats.keys()
    assert ("2 tensors that may be scales" in warnings[0], "'nothing*'" in warnings[1]) == (True, True)


def test_a_models_own_scales_survive_quantising_and_the_way_back():
    own = dict.fromkeys(("a.q_scale", "a.layer_scale"), WEIGHT[0])
    back = arrays_of(converted(converted(stored(**{"a.proj": WEIGHT}, **own), to="fp8_row")[0])[0])
    assert {name: back[name].tobytes() for name in own} == dict.fromkeys(own, WEIGHT[0].tobytes())


def test_experts_with_a_scale_for_each_column_are_read_in_bands():
    scales, ones = np.float32(np.arange(2 * 1024).reshape(2, 1024) % 7), np.ones((2, 2048, 1024), E4M3FN.dtype)
    for name, grid in (("a.gate_up_proj", scales[:, None, :]), ("a.down_proj", scales[:, :, None])):
        result = arrays_of(converted(stored(**{name: ones, f"{name}_scale": grid}), to="float32")[0])
        assert (result[name] == scales[:, None, :]).all()


def test_python_takes_rows_of_odd_length_and_a_nan_is_not_silent():
    with Client() as client:
        assert client.convert([0.3, -1, 13], "mxfp4").array.tolist() == [0, -1, 12]
    assert "NaN or infinity" in converted(npy(np.float32([1, np.inf])), to="fp8_tensor")[1][0]


def test_narrow_tensors_without_scales_are_converted_with_a_warning():
    result, [warning] = converted(stored(fp8=FP8, fp4=UNPACKED.astype(E2M1.dtype)))
    assert [array.tolist() for array in arrays_of(result).values()] == [FP8.tolist(), UNPACKED.tolist()]
    assert "no scale for 2" in warning


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (npy(np.ones(4)), {"to": "mxfp8", "output": "npy"}, "no place for the scales"),
        (npy(np.ones(3)), {"to": "mxfp4"}, "odd length"),
        (npy(np.ones(4)), {"to": "fp8_block"}, "needs a matrix"),
        (npy(np.ones(0)), {"to": "fp8_row"}, "at least one value"),
        (npy(np.ones(4)), {"keep": "*"}, "one array"),
        (stored(bias=np.ones(4)), {"to": "nvfp4"}, "none to convert"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_block_format_cannot_take_is_refused(source, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        converted(source, **options)
