"""Conversion through the client, on this machine and on a server."""

import ml_dtypes
import numpy as np
import pytest

from bf16check import InvalidInput, NotFound
from tests.conversion.files import checkpoint, converted

MODEL = checkpoint({"format": "pt"}, w=np.float32([0.1, 1e-45]), ids=np.arange(2))


def test_numbers_come_back_rounded_with_their_loss(client):
    result = client.convert([[0.33333, 1], [1e39, 1e-50]])
    assert (result.array.dtype, result.array.flags.writeable) == (ml_dtypes.bfloat16, True)
    assert result.array.tolist() == [[0.333984375, 1], [np.inf, 0]]
    assert (result.report.inexact, result.report.overflowed, result.report.underflowed) == (3, 1, 1)
    assert client.convert(0.33333, rounding="toward_zero").array.tolist() == 0.33203125


@pytest.mark.parametrize(
    "array",
    [
        np.linspace(-3, 3, 6, dtype=">f4").reshape(2, 3).T,
        np.array([0.5, 3e38], ml_dtypes.bfloat16),
        np.array([2**40 + 1, -7]),
        np.zeros((0, 2)),
    ],
    ids=["swapped and transposed", "bfloat16", "integers", "empty"],
)
def test_any_layout_and_dtype_keeps_its_shape(client, array):
    np.testing.assert_array_equal(client.convert(array, "fp32").array, array.astype(np.float32), strict=True)


def test_the_report_is_of_the_very_values_that_stochastic_rounding_gave(client):
    values = np.linspace(1, 2, 100)
    result, other = (client.convert(values, rounding="stochastic", seed=seed) for seed in (1, 2))
    assert result.report.max_abs_error == np.abs(result.array.astype(float) - values).max()
    assert result.array.tolist() != other.array.tolist()


def test_uint16_has_to_be_named_as_bits_or_as_integers(client):
    bits = np.uint16([0x3F80])
    with pytest.raises(InvalidInput, match="bit patterns or integers"):
        client.convert(bits)
    assert client.convert(bits, "float32", source_dtype="bfloat16").array.tolist() == [1]


def test_a_file_is_converted_or_only_reported_on(client, tmp_path):
    (path := tmp_path / "model.safetensors").write_bytes(MODEL)
    assert client.convert_file(path, tmp_path / "half.safetensors", "float16") == []
    assert (tmp_path / "half.safetensors").read_bytes() == converted(MODEL, to="float16")[0]
    [warning] = client.convert_file(str(path), str(tmp_path / "model.npz"))
    assert "metadata" in warning
    assert np.load(tmp_path / "model.npz")["w"].tolist() == [0x3DCD, 0]
    reports = client.conversion_report(path)
    assert (reports.tensors["w"].underflowed, reports.passed_through) == (1, ["ids"])


def test_a_refusal_leaves_the_files_as_they_were(client, tmp_path):
    (path := tmp_path / "model.safetensors").write_bytes(MODEL)
    (out := tmp_path / "out.npy").write_bytes(b"earlier")
    for call, words in (
        (lambda: client.convert_file(path, out), "holds one float array"),
        (lambda: client.convert_file(path, path), "would replace its source"),
        (lambda: client.convert_file(path, None), "by its path"),
        (lambda: client.convert([1], roundng="toward_zero"), "Did you mean 'rounding'"),
        (lambda: client.convert([1], "float7"), "'bfloat16'"),
        (lambda: client.convert([[1], [2, 3]]), "differ in length"),
        (lambda: client.convert([None]), "dtype is 'object'"),
        (lambda: client.convert("model.npy"), "is str"),
    ):
        with pytest.raises(InvalidInput, match=words):
            call()
    with pytest.raises(NotFound, match="is no file"):
        client.conversion_report(tmp_path / "gone.npy")
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {path.name: MODEL, out.name: b"earlier"}
