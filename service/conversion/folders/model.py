"""What a model's folder holds."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...engine.tensors.file_types import NO_PICKLES
from ...engine.tensors.json import parse_json
from ...engine.tensors.lazy import Checkpoint
from ...errors import Bf16CheckError, InvalidInput, quote
from ...settings import Settings
from ..inputs import read_binary, require_within
from ..options import Options

CONFIG = "config.json"
_SUFFIX = ".safetensors"
_USUAL_NAME = f"model{_SUFFIX}"
_INDEX_SUFFIX = f"{_SUFFIX}.index.json"
_PICKLES = (".bin", ".pt", ".pth", ".ckpt")
_WEIGHTS = (_SUFFIX, *_PICKLES, ".gguf", ".onnx", ".h5", ".msgpack")
_CACHES = (".git", ".cache")
"""They hold the old weights again, or their checksums."""


@dataclass(frozen=True)
class Model:
    shards: dict[str, Checkpoint]
    """By file name. Their tensors have not been read."""
    documents: dict[str, dict[str, Any]]
    """The index and the config, as far as it has them."""
    index_name: str | None
    other_files: list[Path]
    """Relative to the folder."""
    warnings: list[str]


@contextmanager
def open_model(folder: Path, options: Options, settings: Settings) -> Iterator[Model]:
    """Gives the model, whose tensors can be read within the block."""
    files, caches = _list_files(folder)
    top = [path.name for path in files if len(path.parts) == 1]
    index_name = _main_one([name for name in top if name.endswith(_INDEX_SUFFIX)], _USUAL_NAME in top)
    documents = {name: _read_object(folder / name, settings) for name in (index_name, CONFIG) if name and name in top}
    names = _indexed_shards(documents[index_name], index_name, top) if index_name else _unindexed_shards(files, top)
    others = [path for path in files if str(path) not in (*names, *documents)]
    warnings = [f"Left out the folder {quote(name)}." for name in caches]
    if weights := [path for path in others if path.suffix in _WEIGHTS]:
        warnings.append(
            f"{len(weights)} other files may hold weights, and are not converted, such as {quote(weights[0])}."
        )
    # A shard is read block by block, so no limit on a file's size has anything to protect.
    unlimited = settings.model_copy(update={"max_file_bytes": 2**62})
    with ExitStack() as streams:
        shards = {name: _read_shard(folder / name, streams, options, unlimited, warnings) for name in names}
        _require_each_tensor_once(shards, documents[index_name]["weight_map"] if index_name else {})
        yield Model(shards, documents, index_name, others, warnings)


def _list_files(folder: Path) -> tuple[list[Path], list[str]]:
    """Gives the files below a folder, and the caches that are passed over. It follows links, for a hub's cache."""
    files, caches = [], []
    for root, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        place = Path(root).relative_to(folder)
        caches += [str(place / name) for name in folders if name in _CACHES]
        folders[:] = sorted(name for name in folders if name not in _CACHES)
        for name in folders:
            if Path(root).resolve().is_relative_to((Path(root) / name).resolve()):
                raise InvalidInput(f"The link {quote(place / name)} leads back to a folder above it.")
        files += [place / name for name in sorted(names)]
    if missing := next((path for path in files if not (folder / path).is_file()), None):
        raise InvalidInput(f"{quote(missing)} is no regular file. If it is a link, what it leads to is missing.")
    return files, caches


def _raise(error: OSError) -> None:
    raise error


def _main_one(indexes: list[str], has_usual_file: bool) -> str | None:
    usual = f"{_USUAL_NAME}.index.json"
    if has_usual_file:  # transformers prefers it to an index too.
        return None
    if len(indexes) > 1 and usual not in indexes:
        raise InvalidInput(f"The folder has several indexes, such as {quote(indexes[0])} and {quote(indexes[1])}.")
    return usual if usual in indexes else next(iter(indexes), None)


def _read_object(path: Path, settings: Settings) -> dict[str, Any]:
    require_within(path.stat().st_size, settings, "max_json_bytes", path.name)
    with _named(path):
        content = parse_json(path.read_bytes())
        if not isinstance(content, dict):
            raise InvalidInput("It holds no JSON object.")
    return content


@contextmanager
def _named(path: Path) -> Iterator[None]:
    try:
        yield
    except Bf16CheckError as error:
        raise type(error)(f"{quote(path.name)}: {error}") from None


def _indexed_shards(index: dict[str, Any], index_name: str, top: list[str]) -> list[str]:
    places = index.get("weight_map")
    if not isinstance(places, dict) or not places or not all(isinstance(each, str) for each in places.values()):
        raise InvalidInput(f"{quote(index_name)} has no weight_map from tensors to files.")
    if missing := sorted(set(places.values()) - set(top)):
        raise InvalidInput(f"The index names {quote(missing[0])}, which is not in the folder. Download it again.")
    return sorted(set(places.values()))


def _unindexed_shards(files: list[Path], top: list[str]) -> list[str]:
    # Names that begin with `._` are what macOS adds to each file on other file systems.
    names = [name for name in top if name.endswith(_SUFFIX) and not name.startswith("._")]
    # A variant, such as `unet.fp16.safetensors` beside `unet.safetensors`, holds the same tensors again.
    names = [name for name in names if _without_variant(name) not in names]
    if names:
        return [_USUAL_NAME] if _USUAL_NAME in names else names
    if below := next((path.parent for path in files if path.suffix == _SUFFIX and len(path.parts) > 1), None):
        raise InvalidInput(
            f"The folder has no safetensors file of its own. Convert one below it, such as {quote(below)}."
        )
    has_pickles = any(name.endswith(_PICKLES) for name in top)
    raise InvalidInput(f"The folder has no safetensors file.{f' {NO_PICKLES}' if has_pickles else ''}")


def _without_variant(name: str) -> str:
    return name.removesuffix(_SUFFIX).rpartition(".")[0] + _SUFFIX


def _read_shard(
    path: Path, streams: ExitStack, options: Options, settings: Settings, warnings: list[str]
) -> Checkpoint:
    with _named(path):
        stream = streams.enter_context(path.open("rb"))
        parsed = read_binary(stream, path, options.model_copy(update={"format": "safetensors"}), settings, None)
    assert parsed is not None
    warnings += parsed.warnings
    return parsed.content


def _require_each_tensor_once(shards: dict[str, Checkpoint], indexed: dict[str, str]) -> None:
    places: dict[str, str] = {}
    for file, shard in shards.items():
        for name in shard.tensors:
            if places.setdefault(name, file) != file:
                raise InvalidInput(f"{quote(name)} is in both {quote(places[name])} and {quote(file)}.")
    if missing := next((name for name in indexed if name not in places), None):
        raise InvalidInput(f"The index names the tensor {quote(missing)}, which {quote(indexed[missing])} lacks.")
