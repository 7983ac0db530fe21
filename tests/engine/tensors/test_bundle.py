import io

import numpy as np
import pytest
import safetensors

from bf16check import InvalidInput, TooLarge
from bf16check.engine.floats.formats import BFLOAT16
from bf16check.engine.tensors.bundle import bundle_format, read_bundle, write_bundle

TENSORS = {
    "X": np.array([[1, -0.0, np.inf], [2.5, 3, 1e-40]], BFLOAT16.dtype).T,
    "Scale": np.array(0.1, ">f4"),
    "Ids": np.array([2**62 + 1, -1]),
    "Mask": np.array([True, False, True]),
    "Out@GRAD": np.zeros((0, 3), np.float16),
}


def bfloat16_everywhere(_):
    return "bfloat16"


@pytest.mark.parametrize("format", ["safetensors", "npz", "json"])
@pytest.mark.parametrize("from_file", [False, True])
def test_a_bundle_reads_back_in_logical_and_native_order(format, from_file, tmp_path):
    data = write_bundle(TENSORS, format)
    (path := tmp_path / "bundle").write_bytes(data)
    read = read_bundle(path if from_file else data, bfloat16_everywhere, 10_000)

    assert bundle_format(data[:64]) == format
    assert data == write_bundle(TENSORS, format)
    assert read.keys() == TENSORS.keys()
    for slot, array in read.items():
        expected = TENSORS[slot].astype(TENSORS[slot].dtype.name)
        assert (array.dtype, array.shape, array.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())
        assert array.flags.writeable


def test_the_safetensors_library_reads_what_is_written():
    read = dict(safetensors.deserialize(write_bundle(TENSORS, "safetensors")))
    assert read["X"] == {"dtype": "BF16", "shape": [3, 2], "data": TENSORS["X"].tobytes()}


def test_uint16_in_an_npz_is_bits_only_in_a_bfloat16_slot():
    archive = io.BytesIO()
    np.savez(archive, X=np.uint16([16256]), Ids=np.uint16([16256]), Y=np.ones(1, BFLOAT16.dtype))
    read = read_bundle(archive.getvalue(), {"X": "bfloat16", "Ids": "int64", "Y": "float32"}.get, 10_000)
    assert {slot: (array.dtype.name, array.item()) for slot, array in read.items()} == {
        "X": ("bfloat16", 1),
        "Ids": ("uint16", 16256),
        "Y": ("bfloat16", 1),
    }


def test_an_archive_may_not_expand_past_the_limit():
    archive = io.BytesIO()
    np.savez_compressed(archive, X=np.zeros(100_000))
    with pytest.raises(TooLarge, match=r"expands to .* BF16CHECK_MAX_BUNDLE_BYTES"):
        read_bundle(archive.getvalue(), bfloat16_everywhere, 10_000)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"[1, 2]", "no bundle"),
        (b"\x93NUMPY\x01\x00", "np.savez"),
        (b"\x80\x04\x95", "pickle"),
        (b'{"X": [1, null]}', r"'X': At \[1\], null is no number"),
        (write_bundle(TENSORS, "safetensors")[:-1], "cut short"),
        (write_bundle(TENSORS, "npz")[:-1], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_bundle_is_refused_with_the_cause(data, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_bundle(data, bfloat16_everywhere, 10_000)
