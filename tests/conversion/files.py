"""Sample files as their own libraries write them, and a conversion in this process."""

import io
import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from bf16check.conversion.convert import convert_file
from bf16check.conversion.options import Options
from bf16check.engine.tensors.bundle import read_bundle, write_bundle
from bf16check.settings import Settings

_SETTINGS = Settings()


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def checkpoint(metadata=None, **arrays):
    return safetensors.numpy.save(arrays, metadata)


def stored(**arrays):
    """A safetensors file whose tensors may be of any float format, and keep their order where that aligns them."""
    return write_bundle({name: np.asarray(array) for name, array in arrays.items()}, "safetensors")


def arrays_of(checkpoint_bytes):
    return read_bundle(checkpoint_bytes, lambda _: "bfloat16", 2**30)


def forged_npy(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


def forged_checkpoint(entries, data=b""):
    header = (entries if isinstance(entries, str) else json.dumps(entries)).encode()
    return len(header).to_bytes(8, "little") + header + data


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def tensors_of(checkpoint_bytes):
    return dict(safetensors.deserialize(checkpoint_bytes))


def loaded(numpy_bytes):
    return np.load(io.BytesIO(numpy_bytes))


def converted(data, limits=None, **options):
    """The output and the warnings. `from_` stands for the option `from`."""
    query = Options.model_validate({name.rstrip("_"): value for name, value in options.items()})
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "source"), Path(folder, "target")
        source.write_bytes(data)
        _, warnings = convert_file(source, target, query, _SETTINGS.model_copy(update=limits), is_form=False)
        return target.read_bytes(), warnings


def answer(data, output="json", **options):
    return json.loads(converted(data, output=output, **options)[0])
