import gzip
import json
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bf16check import InvalidInput, TooLarge
from tests.conversion.files import (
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

ONES = np.ones(4, np.float32)
GOOD = {
    "npy": npy(ONES),
    "npz": npz(a=ONES, b=np.arange(2)),
    "compressed npz": npz(np.savez_compressed, a=ONES, b=np.arange(2)),
    "safetensors": checkpoint(a=ONES, b=np.arange(2)),
}


def header(descr="'<f4'", shape="(1,)"):
    return f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"


A_TERABYTE = forged_npy(header(shape=f"({2**38},)"), b"1234")
ONE_FLOAT = json.dumps(entry("F32", [1], 0, 4))

BAD = {
    "npy that claims a terabyte": (A_TERABYTE, "cut short: its header claims 1099511627776 bytes"),
    "npy with a 4 GiB header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "header is damaged"),
    "npy of an unknown version": (b"\x93NUMPY\x04\x00", "version 4.0"),
    "npy with a negative shape": (forged_npy(header(shape="(-1, -1)"), b"1234"), "none negative"),
    "npy with an endless empty shape": (forged_npy(header(shape=f"(0, {2**62})")), "more elements"),
    "empty npy of endless strings": (forged_npy(header("'U999999'", f"(0, {2**55})")), "more elements"),
    "record with a dtype that cannot be saved": (
        zipped({"a.npy": forged_npy(header("[('b', 'float8_e5m2')]"), b"1")}),
        "header is damaged",
    ),
    "npy of no width": (forged_npy(header("'<U0'", f"({2**50},)")), "holds no numbers"),
    "two npy": (GOOD["npy"] * 2, "trailing bytes"),
    "object npy": (npy(np.array([{}])), "pickle"),
    "complex npy": (npy(np.array([1j])), "complex128"),
    "boolean npy": (npy(np.array([True])), "bool"),
    "uint16 npy": (npy(np.uint16([16256])), "from=bfloat16 for bits, from=uint16 for integers"),
    "npz that claims a terabyte": (zipped({"a.npy": A_TERABYTE}), "'a.npy': .* cut short"),
    "npz with trailing bytes": (GOOD["npz"] + b"x", "trailing bytes"),
    "two npz": (GOOD["npz"] * 2, "before the archive"),
    "npz with a flipped bit": (GOOD["npz"].replace(b"\x80\x3f", b"\x81\x3f", 1), "CRC"),
    "large npz with a flipped bit": (npz(a=np.ones(9999)).replace(b"\xf0\x3f", b"\xf1\x3f", 1), "CRC"),
    "npz with one name twice": (GOOD["npz"].replace(b"b.npy", b"a.npy"), "twice"),
    "npz with an array named like a folder": (GOOD["npz"].replace(b"b.npy", b"b.np/"), "only .npy files"),
    "npz with UTF-8 field names": (zipped({"a.npy": npy(np.ones(1, [("\u03bc", "f4")]), (3, 0))}), "not ASCII"),
    "npz with objects": (npz(a=np.array([{}])), "pickle"),
    "bzip2 npz": (zipped({"a.npy": GOOD["npy"]}, zipfile.ZIP_BZIP2), "compressed in another way"),
    "zipped CSV": (zipped({"a.csv": "1"}), "Unzip it first"),
    "xlsx": (zipped({"[Content_Types].xml": ""}), "Save the sheet as CSV"),
    "pt": (zipped({"model/data.pkl": ""}), "PyTorch .pt file.*safetensors"),
    "pickle": (pickle.dumps(ONES), "pickle.*safetensors"),
    "gzip": (gzip.compress(b"1,2"), "Unpack it first"),
    "Git LFS pointer": (b"version https://git-lfs.github.com/spec/v1\nsize 352824413\n", "git lfs pull"),
    "form upload": (b"--" + b"-" * 24 + b"abc123\r\nContent-Disposition: form-data\r\n\r\n1", "not -F"),
    "safetensors that claims a terabyte": (forged_checkpoint({"a": entry("F32", [2**38], 0, 2**40)}), "cut short"),
    "safetensors with a long header": (b"\0\0\0\1\0\0\0\0{}", "header claims more"),
    "safetensors with trailing bytes": (GOOD["safetensors"] + b"x", "trailing bytes"),
    "overlapping tensors": (forged_checkpoint(f'{{"a": {ONE_FLOAT}, "b": {ONE_FLOAT}}}', b"1234"), "overlap"),
    "one tensor twice": (forged_checkpoint(f'{{"a": {ONE_FLOAT}, "a": {ONE_FLOAT}}}', b"1234"), "twice"),
    "a shape that does not fit": (forged_checkpoint({"a": entry("F32", [2], 0, 4)}, b"1234"), "do not match"),
    "a tensor as a list": (forged_checkpoint({"a": ["F32", [1], [0, 4]]}, b"1234"), "unknown way"),
    "broken JSON": (b'{"values": [1, 2}', "not valid JSON"),
}


@pytest.mark.parametrize(("data", "cause"), BAD.values(), ids=BAD)
def test_a_bad_file_is_refused_with_its_cause_and_no_large_allocation(data, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInput, match=cause):
            converted(data)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**23


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (b"1234", {"format": "raw"}, "from=float32"),
        (b"12345", {"format": "raw", "from_": "float32"}, "no multiple of the 4"),
        (b"1,2", {"format": "npy"}, "no such signature"),
        (GOOD["npy"], {"format": "text"}, "the signature of npy"),
        (b"1,2", {"format": "json"}, "not valid JSON"),
        (GOOD["npy"], {"from_": "float16"}, "says that it is float32"),
        (GOOD["npy"], {"shape": "3"}, "holds 3 elements, but there are 4"),
        (GOOD["npz"], {"shape": "4"}, "its own shape"),
        (GOOD["npz"], {"from_": "bfloat16"}, "no such tensor"),
        (GOOD["npz"], {"output": "npy"}, "holds one float array"),
        (npz(a=np.array(["x"])), {"output": "safetensors"}, "cannot hold 'a'"),
        (forged_checkpoint({"a": entry("F6_E2M3", [4], 0, 3)}, b"123"), {"output": "npz"}, "F6_E2M3"),
        (checkpoint(**{"a\0b": ONES}), {"output": "npz"}, "cannot hold the name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_options_that_do_not_fit_the_file_are_refused(data, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        converted(data, **options)


@pytest.mark.parametrize(
    ("data", "output", "limit"),
    [
        (npz(np.savez_compressed, a=np.zeros(10**6)), None, "max_file_bytes"),
        (npy(np.zeros(2000)), None, "max_file_bytes"),
        (b"1," * 5001, None, "max_json_bytes"),
        (checkpoint({"note": "x" * 10_000}), None, "max_json_bytes"),
        (npy(np.zeros(6000)), "text", "max_json_bytes"),
    ],
    ids=["expansion", "file", "text", "header", "text output"],
)
def test_limits_are_named(data, output, limit):
    with pytest.raises(TooLarge, match=f"BF16CHECK_{limit.upper()}"):
        converted(data, {limit: 10_000}, output=output)


def test_an_archive_with_an_endless_directory_is_refused_unread():
    size = 2**24 + 1
    end_record = b"PK\x05\x06" + bytes(8) + size.to_bytes(4, "little") + bytes(6)
    with pytest.raises(TooLarge, match="too many arrays"):
        converted(b"PK\x03\x04" + bytes(size - 4) + end_record)


@pytest.mark.parametrize("data", GOOD.values(), ids=GOOD)
def test_a_file_cut_anywhere_is_refused(data):
    for length in range(len(data)):
        with pytest.raises(InvalidInput):
            converted(data[:length], format="safetensors" if data is GOOD["safetensors"] else None)


def content(data):
    if data.startswith(b"PK"):
        return {name: array.tolist() for name, array in loaded(data).items()}
    if data.startswith(b"\x93"):
        return loaded(data).tolist()
    return {name: (tensor["shape"], tensor["dtype"][0]) for name, tensor in tensors_of(data).items()}


@settings(max_examples=150)
@given(edit=st.data())
@pytest.mark.parametrize("kind", GOOD)
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
def test_a_damaged_file_is_refused_or_read_as_its_own_library_reads_it(kind, edit):
    data = bytearray(GOOD[kind])
    position = edit.draw(st.integers(0, len(data) - 1))
    data[position : position + edit.draw(st.integers(0, 2))] = edit.draw(st.binary(max_size=2))
    try:
        result, _ = converted(bytes(data), to="float64")
    except (InvalidInput, TooLarge):
        return
    # An archive has checksums, so there the damage may not even show.
    assert repr(sorted_items(content(result))) == repr(
        sorted_items(content(GOOD[kind] if "npz" in kind else bytes(data)))
    )


def sorted_items(read):
    return sorted(read.items()) if isinstance(read, dict) else [float(value) for value in read]
