"""Converts a model's folder as a whole, since a weight and its scale may lie in different shards."""

import json
import shutil
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...engine.floats.formats import NARROW_FORMATS
from ...engine.tensors.lazy import Checkpoint
from ...engine.tensors.safetensors import data_bytes, write_safetensors
from ...errors import InvalidInput, quote
from ...settings import Settings
from ..options import Options
from ..report import Loss
from ..responses import Reports
from ..tensors import TensorConverter
from . import config as configs
from .model import CONFIG, Model, open_model
from .staging import new_file, require_a_new_folder, staged


def convert_folder(
    folder: Path,
    out: Path | None,
    options: Options,
    settings: Settings,
    on_progress: Callable[[int, int], None] | None = None,
) -> Reports:
    """Writes the converted model to the folder `out`, if there is one, and gives the report of all its tensors.

    `on_progress` is told how many elements are done, and their total.
    """
    if options.format or options.shape is not None or options.output not in (None, "report", "safetensors"):
        raise InvalidInput("A folder is read and written as safetensors. Leave out format, output and shape.")
    if out:
        require_a_new_folder(folder, out)
    with open_model(folder, options, settings) as model:
        config = model.documents.get(CONFIG, {})
        tensors = {name: tensor for shard in model.shards.values() for name, tensor in shard.tensors.items()}
        if options.quantiser:
            configs.require_linear_layers(config)
        converter = TensorConverter(tensors, options, is_model=True, stated=configs.stated_quantisation(config))
        _require_a_config_that_fits(converter)
        if on_progress:
            converter.on_progress = lambda done: on_progress(done, converter.elements)
        losses = _write(folder, out, model, converter, options) if out else converter.measure()
        warnings = model.warnings + converter.warnings
    if options.to in NARROW_FORMATS:
        warnings.append(f"Libraries load no model in bare {options.to}. A block format, such as fp8_row, has scales.")
    if options.to == "nvfp4" and any(".experts." in name for name in converter.quantised):
        warnings.append("transformers 5.27 loads NVFP4 experts without their global scales, and so computes wrong.")
    if CONFIG not in model.documents:
        warnings.append(f"The folder has no {CONFIG} to update.")
    return converter.reports(losses, warnings)


def _require_a_config_that_fits(converter: TensorConverter) -> None:
    found = converter.found
    if found.still_quantised and (found.sources or converter.quantised):
        raise InvalidInput(
            f"{quote(found.still_quantised[0])} would stay quantised as it is, and other weights would not, "
            "which the config cannot describe. Keep all quantised weights, or none."
        )


def _write(folder: Path, out: Path, model: Model, converter: TensorConverter, options: Options) -> dict[str, Loss]:
    losses = converter.new_losses()
    shards = _converted_shards(model, converter, losses)
    files = {name: write_safetensors(shard) for name, shard in shards.items()}
    is_dequantised = bool(converter.found.sources)
    others = [path for path in model.other_files if not (is_dequantised and str(path) == configs.MODELOPT_CONFIG)]
    needed = sum(size for size, _ in files.values()) + sum((folder / path).stat().st_size for path in others)
    if needed > (free := shutil.disk_usage(out if out.exists() else out.parent).free):
        raise InvalidInput(f"The result needs {needed} bytes, and {free} are free at {quote(out)}.")
    documents = _documents(model, shards, converter, options)
    with staged(out, last=[*documents]) as partial:
        for name, (_, chunks) in files.items():
            with new_file(partial / name) as file:
                file.writelines(chunks)
        for path in others:
            with (folder / path).open("rb") as original, new_file(partial / path) as file:
                shutil.copyfileobj(original, file)
        for name, content in documents.items():
            with new_file(partial / name) as file:
                file.write(json.dumps(content, indent=2).encode() + b"\n")
    return losses


def _converted_shards(model: Model, converter: TensorConverter, losses: Mapping[str, Loss]) -> dict[str, Checkpoint]:
    """Each tensor stays in its file, and takes its scales along. A file that held nothing but scales goes."""
    places = {name: file for file, shard in model.shards.items() for name in shard.tensors}
    shards = {file: replace(shard, tensors={}) for file, shard in model.shards.items()}
    for name, parts in converter.stored(losses).items():
        shards[places[converter.found.sources.get(name, name)]].tensors.update(parts)
    return {file: shard for file, shard in shards.items() if shard.tensors or not model.shards[file].tensors}


def _documents(
    model: Model, shards: Mapping[str, Checkpoint], converter: TensorConverter, options: Options
) -> dict[str, dict[str, Any]]:
    documents = deepcopy(model.documents)
    if model.index_name:
        index = documents[model.index_name]
        index["weight_map"] = dict(sorted((name, file) for file, shard in shards.items() for name in shard.tensors))
        stated = index.get("metadata")
        index["metadata"] = (stated if isinstance(stated, dict) else {}) | {
            "total_size": sum(map(data_bytes, shards.values()))
        }
    if (config := documents.get(CONFIG)) is not None:
        if converter.found.sources or options.quantiser:
            configs.drop_quantisation(config)
        if options.quantiser:
            others = [name for name in converter.found.tensors if name.endswith(".weight")]
            configs.set_quantisation(config, options.quantiser, converter.quantised, {*others} - {*converter.quantised})
        else:
            configs.set_dtype(config, options.to)
    return documents
