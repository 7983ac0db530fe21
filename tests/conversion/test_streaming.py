import io

import numpy as np
import pytest

from bf16check.conversion import streaming
from bf16check.conversion.options import Options
from bf16check.conversion.streaming import StreamingConversion, UploadStream
from bf16check.engine.tensors import lazy
from bf16check.settings import Settings
from tests.conversion.files import checkpoint, converted, npy

VALUES = np.random.default_rng(0).standard_normal(4000, np.float32)
HEAD_BYTES = 10_001


def start(data, format, folder, **options):
    file = UploadStream(data[:HEAD_BYTES], len(data))
    return StreamingConversion.start(file, Options.model_validate({"format": format} | options), Settings(), folder)


@pytest.mark.parametrize("chunk_bytes", [1, 7, 100, 5000])
@pytest.mark.parametrize(
    ("format", "data"),
    [
        ("npy", npy(VALUES.astype(">f4"))),
        ("raw", VALUES.tobytes()),
        ("safetensors", checkpoint(a=VALUES, b=VALUES[:0], c=VALUES[:33], ids=np.arange(3), z=np.int8([1]))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_chunks_give_what_the_whole_file_gives(format, data, chunk_bytes, tmp_path, monkeypatch):
    options = {"from": "float32", "rounding": "stochastic"}
    expected, _ = converted(data, format=format, **options)
    for module in (lazy, streaming):
        monkeypatch.setattr(module, "BLOCK_BYTES", 100)

    pending, result = start(data, format, tmp_path, **options), io.BytesIO()
    for offset in range(HEAD_BYTES, len(data), chunk_bytes):
        pending.advance(result, [data[offset : offset + chunk_bytes]])
    assert (pending.size, result.getvalue()) == (len(expected), expected)


def test_what_needs_the_whole_file_is_declined(tmp_path):
    misaligning = checkpoint(a=VALUES[:3], ids=np.arange(3, dtype=np.int32))
    assert start(misaligning, "safetensors", tmp_path) is None
    assert start(npy(VALUES.reshape(40, 100).T), "npy", tmp_path) is None
    assert start(npy(VALUES), "npy", tmp_path, output="report") is None
