"""A model's config.json: what it says about quantisation, and what it must say after a conversion."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from ...engine.floats.formats import E2M1, E8M0
from ...engine.floats.scaling import Quantiser
from ...errors import InvalidInput, quote
from ..sorting import Stated

Config = dict[str, Any]

QUANTISATION = "quantization_config"
_QUANTISATION_KEYS = (QUANTISATION, "compression_config")
MODELOPT_CONFIG = "hf_quant_config.json"
"""ModelOpt says in a file of its own that the model is quantised."""
_KNOWN_METHODS = ("fp8", "compressed-tensors", "mxfp4", "mxfp8", "modelopt", "fbgemm_fp8")
_WITHOUT_LINEAR_LAYERS = ("gpt2", "openai-gpt", "imagegpt")
"""Their matrices belong to Conv1D modules, into which no library loads a quantised weight."""
_DTYPE_KEYS = ("dtype", "torch_dtype")


def _parts(config: Config) -> Iterator[Config]:
    """Yields a config, and those that it holds of the model's parts, such as `text_config`."""
    yield config
    for key, value in config.items():
        if key.endswith("_config") and key not in _QUANTISATION_KEYS and isinstance(value, dict):
            yield from _parts(value)


def _quantisations(config: Config) -> list[Config]:
    return [part[key] for part in _parts(config) for key in _QUANTISATION_KEYS if isinstance(part.get(key), dict)]


def require_linear_layers(config: Config) -> None:
    for kind in (part.get("model_type") for part in _parts(config)):
        if kind in _WITHOUT_LINEAR_LAYERS:
            raise InvalidInput(f"A model of the type {kind} has no linear layers, so it would not load if quantised.")


def stated_quantisation(config: Config) -> Stated:
    """Refuses a model whose weights are more than elements times scales."""
    blocks: list[Any] = []
    method = None
    for stated in _quantisations(config):
        method = stated.get("quant_method", "modelopt" if "quant_algo" in stated else None)
        if method not in _KNOWN_METHODS:
            known = ", ".join(_KNOWN_METHODS)
            raise InvalidInput(
                f"The model is quantised with {quote(method)}, whose layout is not read. Known: {known}."
            )
        sparsity = stated.get("sparsity_config")
        if stated.get("transform_config") or (
            isinstance(sparsity, dict) and sparsity.get("format", "dense") != "dense"
        ):
            raise InvalidInput("The model's weights are rotated or sparse as well, and that layout is not read.")
        blocks.append(stated.get("weight_block_size"))
        groups = stated.get("config_groups")
        for group in groups.values() if isinstance(groups, dict) else ():
            if isinstance(group, dict) and isinstance(weights := group.get("weights"), dict):
                blocks += [weights.get("block_structure"), [1, weights.get("group_size")]]
    pairs = [block for block in blocks if isinstance(block, list) and len(block) == 2]
    return Stated(method, [tuple(pair) for pair in pairs if all(type(side) is int and side > 0 for side in pair)])


def set_dtype(config: Config, dtype: str) -> None:
    if config.keys().isdisjoint(_DTYPE_KEYS):
        config["dtype"] = dtype
    for part in _parts(config):
        part.update({key: dtype for key in _DTYPE_KEYS if key in part})


def drop_quantisation(config: Config) -> None:
    for part in list(_parts(config)):
        for key in _QUANTISATION_KEYS:
            part.pop(key, None)


def _targets(quantised: Collection[str], others: Collection[str]) -> list[str]:
    """Gives patterns for the modules of the quantised weights: the shortest endings that no other weight has.

    Whole names would not do, since `transformers` changes their beginnings as it loads some models.
    """

    def endings(name: str) -> list[str]:
        parts = name.removesuffix(".weight").split(".")
        return [".".join(parts[start:]) for start in reversed(range(len(parts)))]

    taken = {ending for name in others for ending in endings(name)}
    own = {name: next((each for each in endings(name) if each not in taken), None) for name in quantised}
    targets = (rf"re:(.*\.)?{re.escape(ending)}$" if ending else endings(name)[-1] for name, ending in own.items())
    return sorted(set(targets))


def set_quantisation(config: Config, quantiser: Quantiser, quantised: Collection[str], others: Collection[str]) -> None:
    """Describes the weights that are `quantised`, and no `others`, as compressed-tensors does."""
    scaling = quantiser.scaling
    described: Config = {"num_bits": quantiser.elements.bits, "type": "float", "symmetric": True, "dynamic": False}
    format = "float-quantized"
    if scaling.has_global_scale:
        format = "nvfp4-pack-quantized"
        described |= {"strategy": "tensor_group", "group_size": scaling.width, "scale_dtype": "torch.float8_e4m3fn"}
    elif scaling.scale_format is E8M0:
        format = "mxfp4-pack-quantized" if quantiser.elements is E2M1 else "mxfp8-quantized"
        described |= {"strategy": "group", "group_size": scaling.width, "scale_dtype": "torch.uint8"}
    elif scaling.width:
        described |= {"strategy": "block", "block_structure": [scaling.height, scaling.width]}
    else:
        described |= {"strategy": "channel" if scaling.height else "tensor"}
    group = {"targets": _targets(quantised, others), "weights": described, "format": format}
    config[QUANTISATION] = {
        "quant_method": "compressed-tensors",
        "format": format,
        "quantization_status": "compressed",
        "config_groups": {"group_0": group},
        "ignore": [],
    }
