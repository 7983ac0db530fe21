import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from bf16check import InvalidInput
from bf16check.conversion.responses import ConvertedArray, ConvertedCheckpoint
from bf16check.engine.floats.formats import BFLOAT16, WIDE_FORMATS
from bf16check.engine.tensors import fortran, lazy
from tests.conversion.files import (
    answer,
    checkpoint,
    converted,
    entry,
    forged_checkpoint,
    forged_npy,
    loaded,
    npy,
    npz,
    tensors_of,
    zipped,
)

VALUES = np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)


def bits_of(array):
    return np.asarray(array, np.float64).astype(BFLOAT16.dtype).view(np.uint16)


@pytest.mark.parametrize(
    "array",
    [
        VALUES,
        np.asfortranarray(VALUES),
        VALUES.transpose(0, 2, 1),
        VALUES.astype(">f8"),
        np.asfortranarray(VALUES.astype(">f2")),
        VALUES.astype(BFLOAT16.dtype),
        np.asfortranarray(VALUES.astype(BFLOAT16.dtype)),
        np.array(3.14),
        np.zeros((3, 0, 2), order="F"),
        np.array([259, -1], ">i4"),
        np.uint8([255]),
    ],
    ids=["C", "Fortran", "view", "big-endian", "both", "V2", "Fortran V2", "0-d", "empty", "int32", "uint8"],
)
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_an_array_converts_in_logical_order_however_it_was_saved(array, version):
    result = loaded(converted(npy(array, version))[0])
    assert (result.dtype, result.shape, result.tolist()) == (np.uint16, array.shape, bits_of(array).tolist())


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_a_file_from_python_2_is_read():
    old = forged_npy("{'descr': '<f4', 'fortran_order': False, 'shape': (1L,), }", np.float32(1).tobytes())
    assert answer(old)["hex"] == ["0x3f80"]


def test_uint16_is_what_the_caller_says():
    assert answer(npy(np.uint16([16256])), from_="bfloat16")["values"] == [1]
    assert answer(npy(np.array([16256], ">u2")), from_="bf16")["values"] == [1]
    assert answer(npy(np.int16([-16512])), from_="bfloat16")["values"] == [-1]
    assert answer(npy(np.uint16([16256])), from_="uint16")["values"] == [16256]


@given(array_shapes(min_dims=2, max_dims=5, max_side=7), st.sampled_from([4, 64, 1000]))
def test_tiles_put_any_shape_into_c_order(shape, tile_bytes):
    array = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    target = io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fortran, "TILE_BYTES", tile_bytes)
        fortran.reorder(io.BytesIO(array.tobytes("F")), target, shape, array.dtype)
    assert target.getvalue() == array.tobytes("C")


def test_stochastic_bits_depend_on_neither_blocks_nor_memory_order_nor_format(monkeypatch):
    options = {"rounding": "stochastic", "seed": 5, "output": "raw"}
    expected, _ = converted(npy(VALUES), **options)
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 20)
    monkeypatch.setattr(fortran, "TILE_BYTES", 32)
    big_fortran = np.asfortranarray(VALUES.astype(">f4"))

    for data in (npy(VALUES), npy(big_fortran), npz(np.savez_compressed, tensor=big_fortran)):
        assert converted(data, **options)[0] == expected
    assert converted(json.dumps(VALUES.tolist()).encode(), **options)[0] == expected
    assert converted(npy(VALUES), **options | {"seed": 6})[0] != expected


@settings(max_examples=30)
@given(data=st.data(), shape=array_shapes(min_dims=0), target=st.sampled_from(list(WIDE_FORMATS.values())))
@pytest.mark.parametrize("format", ["json", "text", "npy", "npz", "safetensors", "raw"])
def test_every_format_round_trips(format, data, shape, target):
    size = int(np.prod(shape)) * target.dtype.itemsize
    original = data.draw(st.binary(min_size=size, max_size=size))
    dtypes = {"from_": target.name, "to": target.name}

    written, _ = converted(original, format="raw", shape=shape, output=format, **dtypes)
    if format == "json":
        written = json.dumps({key: json.loads(written)[key] for key in ("dtype", "shape", "values")}).encode()
    read = answer(written, format="raw" if format == "raw" else None, **dtypes)
    read = read["tensors"]["tensor"] if "tensors" in read else read

    back, expected = np.array(read["bits"], target.bits_dtype), np.frombuffer(original, target.bits_dtype)
    if format in ("json", "text"):  # NaNs are all spelled alike.
        back, expected = back.view(target.dtype), expected.view(target.dtype)
    assert repr(back.tolist()) == repr(expected.tolist())
    assert format in ("text", "raw") or read["shape"] == list(shape)


def test_a_large_answer_is_the_same_json_as_a_small_one():
    values = np.tile(np.float32([0.33333, np.nan, -np.inf]), 12_000)
    large, small = (ConvertedArray.model_validate(answer(npy(each))) for each in (values, values[:3]))
    assert (large.hex, large.bits) == (small.hex * 12_000, small.bits * 12_000)
    assert repr(large.values) == repr(small.values * 12_000)
    assert (large.shape, large.report.inexact, large.report.nan) == ([36_000], 12_000, 12_000)


MIXED = {
    "weight": VALUES,
    "half": np.float16([0.1, 65504, 1]),
    "double": np.array(1e30),
    "empty": np.zeros((0, 2), np.float32),
    "steps": np.array([2**40 + 1]),
    "mask": np.array([True, False, True]),
    "phase": np.complex64([1j]),
}
FLOATS = ["weight", "half", "double", "empty"]


def test_a_checkpoint_keeps_its_other_tensors_names_and_metadata():
    source = checkpoint({"format": "pt", "é": "\n"}, **MIXED)
    result, warnings = converted(source)
    header = json.loads(result[8 : 8 + int.from_bytes(result[:8], "little")])

    floats = {
        name: {"dtype": "BF16", "shape": list(MIXED[name].shape), "data": MIXED[name].astype(BFLOAT16.dtype).tobytes()}
        for name in FLOATS
    }
    assert tensors_of(result) == tensors_of(source) | floats
    assert (header["__metadata__"], warnings) == ({"format": "pt", "é": "\n"}, [])
    assert header["steps"]["data_offsets"][0] % 8 == header["weight"]["data_offsets"][0] % 2 == 0


def test_floats_whose_packing_is_not_known_pass_through():
    source = forged_checkpoint({"packed": entry("F6_E3M2", [2, 2], 0, 3)}, b"\x12\x34\x56")
    assert tensors_of(converted(source)[0]) == tensors_of(source)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_keeps_its_other_arrays_and_its_order(save):
    others = {"names": np.array(["a", "é"]), "day": np.array(["2024-05-01"], "M8[D]"), "row": np.ones(2, "<i4,>f4")}
    arrays = MIXED | others | {"layer/0": np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3))}
    result = loaded(converted(npz(save, **arrays), to="float64")[0])

    assert result.files == list(arrays)
    for name, array in arrays.items():
        assert result[name].tolist() == array.tolist()
        assert result[name].dtype.name == ("float64" if name in FLOATS else array.dtype.name)


def test_a_folder_of_arrays_zipped_by_a_file_manager_is_an_npz():
    source = zipped({"w/": "", "w/a.npy": npy(np.ones(1)), "w/.DS_Store": "x", "__MACOSX/w/._a.npy": "x"})
    assert {name: array.tolist() for name, array in loaded(converted(source)[0]).items()} == {"w/a": [0x3F80]}


def test_uint16_in_an_npz_is_not_guessed_in_silence():
    source = npz(w=np.uint16([16256]))
    kept, [warning] = converted(source, to="float32")
    assert (loaded(kept)["w"].tolist(), "from=bfloat16" in warning) == ([16256], True)
    assert loaded(converted(source, to="float32", from_="bfloat16")[0])["w"].tolist() == [1]


def test_the_report_tells_each_tensor_apart():
    source = checkpoint(big=np.float32([1e5, 1]), tiny=np.float32([1e-10, 0, np.nan]), ids=np.arange(3))
    reports = answer(source, "report", to="float16")
    counts = {name: (r["overflowed"], r["underflowed"], r["nan"]) for name, r in reports["tensors"].items()}
    assert counts == {"big": (1, 0, 0), "tiny": (0, 1, 1)}
    assert (reports["passed_through"], reports["report"]["elements"], reports["report"]["inexact"]) == (["ids"], 5, 2)


def test_what_an_output_cannot_hold_is_told():
    read = ConvertedCheckpoint.model_validate(answer(checkpoint({"k": "v"}, w=np.ones(1), ids=np.arange(3))))
    assert {name: array.hex for name, array in read.tensors.items()} == {"w": ["0x3f80"]}
    assert ["'ids'" in read.warnings[0], "metadata" in read.warnings[1]] == [True, True]


def test_values_that_overflow_their_source_dtype_are_told():
    read = answer(b"1e39 1", from_="float32")
    assert read["values"] == ["Infinity", 1]
    assert "1 of the values are infinite as float32" in read["warnings"][0]


@pytest.mark.extras
def test_pytorch_loads_a_converted_checkpoint_and_has_the_same_bits():
    import torch
    from safetensors.torch import load, save

    bits = np.random.default_rng(0).integers(0, 2**32, 1_000_000, np.uint32).view(np.float32)
    tensors = {
        "any": torch.from_numpy(bits[~np.isnan(bits)]),
        "half": torch.tensor([[0.1, 65504, 6e-8]], dtype=torch.float16),
        "flags": torch.tensor([True]),
        "ids": torch.arange(3),
    }
    result = load(converted(save(tensors))[0])

    for name, tensor in tensors.items():
        expected = tensor.to(torch.bfloat16) if tensor.is_floating_point() else tensor
        assert result[name].dtype == expected.dtype
        assert torch.equal(result[name].view(torch.uint8), expected.view(torch.uint8))


@pytest.mark.extras
def test_pytorchs_own_printout_and_pickle():
    import torch

    tensor = torch.tensor([[0.334, -2], [1e-3, 512]], dtype=torch.bfloat16)
    assert answer(repr(torch.nn.Parameter(tensor)).encode())["bits"] == tensor.view(torch.uint16).ravel().tolist()
    with pytest.raises(InvalidInput, match="left out"):
        answer(repr(torch.zeros(1001)).encode())
    torch.save(tensor, saved := io.BytesIO())
    with pytest.raises(InvalidInput, match=r"PyTorch \.pt file.*safetensors"):
        answer(saved.getvalue())
