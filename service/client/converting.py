"""The conversions of the Python client, made of the interface's one `convert`."""

import io
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..conversion.folders import convert as folders
from ..conversion.inputs import ARRAY_NAME
from ..conversion.options import Options, format_of_suffix
from ..conversion.report import LossReport
from ..conversion.responses import Reports
from ..conversion.sorting import sort_tensors
from ..engine.floats.formats import FORMATS, Array, numpy_dtype
from ..engine.tensors.lazy import LazyTensor
from ..engine.tensors.npy import write_npy
from ..engine.tensors.safetensors import read_safetensors
from ..errors import Bf16CheckError, InvalidInput, NotFound, quote, unknown
from ..settings import load_settings
from .arrays import arrays_by_slot
from .files import require_another_file, scratch_beside, written_atomically
from .interface import OnProgress, Service
from .reading import read_response

_ARRAY_KEYWORDS = ("to", "source_dtype", "rounding", "seed", "saturate", "scale_rule")
_FOLDER_KEYWORDS = (*_ARRAY_KEYWORDS, "keep")
_FILE_KEYWORDS = (*_FOLDER_KEYWORDS, "format", "shape")


@dataclass(frozen=True)
class Converted:
    """A converted array, and what the rounding did to its values."""

    array: Array
    """In a block format: the float32 values that the elements and scales stand for."""
    report: LossReport
    tensors: Mapping[str, Array] = field(default_factory=dict)
    """In a block format: the elements and the scales, as a checkpoint holds them for the name `tensor`."""


def convert_array(service: Service, values: Any, keywords: Mapping[str, Any]) -> Converted:
    """Takes an array, a tensor or Python numbers, and gives them rounded."""
    array, options = _as_array(values), _options(keywords, _ARRAY_KEYWORDS)
    if array.dtype.name in FORMATS and options.source_dtype is None:
        options = options.model_copy(update={"source_dtype": array.dtype.name})  # An .npy file may hold just its bits.
    with _saved(array) as path:
        report = _reports(service, path, options).report
        if not options.quantiser:
            raw = _converted(service, path, options, "raw")
            return Converted(np.frombuffer(raw.getbuffer(), numpy_dtype(options.to)).reshape(array.shape), report)
    rows = np.atleast_1d(array)
    width = rows.shape[-1]
    # 4-bit elements are stored in pairs. A zero at the end of each row changes no scale.
    padding = width % 2 if options.quantiser.elements.bits == 4 else 0
    with _saved(np.concatenate([rows, np.zeros_like(rows[..., :padding])], -1)) as path:
        body = _converted(service, path, options, "safetensors")
    stored = read_safetensors(body.getvalue(), body).unpacked()
    values = sort_tensors(stored).tensors[ARRAY_NAME]
    assert isinstance(values, LazyTensor)
    tensors = {name: tensor.load() for name, tensor in stored.items()}
    return Converted(values.load()[..., :width].reshape(array.shape), report, tensors)


@contextmanager
def _saved(array: Array) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile(prefix="bf16check-") as file:
        file.writelines(write_npy(LazyTensor.of(array)))
        file.flush()
        yield Path(file.name)


def _converted(service: Service, path: Path, options: Options, output: str) -> io.BytesIO:
    body = io.BytesIO()
    service.convert(path, options.model_copy(update={"output": output}), body)
    return body


def convert_folder(
    folder: Path, out: Path | None, options: Options | Mapping[str, Any], on_progress: OnProgress | None = None
) -> Reports:
    """Converts a model's folder on this machine, whatever the service: a server sees one file at a time."""
    if not isinstance(options, Options):
        options = _options(options, _FOLDER_KEYWORDS)
    if not folder.is_dir():
        raise NotFound(f"{quote(folder)} is no folder.")
    try:
        show = partial(on_progress, "Converting") if on_progress else None
        return folders.convert_folder(folder, out, options, load_settings(), show)
    except OSError as error:
        raise Bf16CheckError(f"Nothing was converted: {error}") from None


def convert_file(service: Service, path: Path, out: Path, keywords: Mapping[str, Any]) -> list[str]:
    """Converts the file `path` to the file `out`, and gives the warnings."""
    options = _options(keywords, (*_FILE_KEYWORDS, "output"))
    options = options.model_copy(update={"output": options.output or format_of_suffix(out)})
    _require_file(path)
    require_another_file(path, out)
    try:
        with written_atomically(out) as target:
            return service.convert(path, options, target, scratch=scratch_beside(out))
    except OSError as error:
        raise Bf16CheckError(f"Nothing was converted: {error}") from None


def conversion_report(service: Service, path: Path, keywords: Mapping[str, Any]) -> Reports:
    """Gives what a conversion would do to each tensor of a file or a model's folder."""
    if path.is_dir():
        return convert_folder(path, None, keywords)
    options = _options(keywords, _FILE_KEYWORDS)
    _require_file(path)
    try:
        return _reports(service, path, options)
    except OSError as error:
        raise Bf16CheckError(f"Nothing was converted: {error}") from None


def _reports(service: Service, path: Path, options: Options) -> Reports:
    body = _converted(service, path, options, "report")
    try:
        return read_response(Reports, body.getvalue())
    except ValueError:
        raise Bf16CheckError("The response is no conversion. Is that a bf16check server?") from None


def _options(keywords: Mapping[str, Any], allowed: tuple[str, ...]) -> Options:
    """`from` is reserved in Python, so its keyword is `source_dtype`."""
    for name in keywords:
        if name not in allowed:
            raise InvalidInput(unknown("keyword", name, allowed))
    fields = dict(keywords)
    fields["from"] = fields.pop("source_dtype", None)
    return Options.parse(fields, "keyword")


def _as_array(values: Any) -> Array:
    if isinstance(values, int | float | list | tuple):
        try:
            values = np.asarray(values)
        except ValueError:
            raise InvalidInput("The rows of the list differ in length.") from None
    [array] = arrays_by_slot({"The input": values}).values()
    if array.dtype.name not in FORMATS and array.dtype.kind not in "iuf":
        raise InvalidInput(
            f"The array's dtype is {quote(array.dtype)}. Only integers and floats of up to 64 bits are converted."
        )
    return array


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise NotFound(f"{quote(path)} is no file." + (" Use convert_folder." if path.is_dir() else ""))
