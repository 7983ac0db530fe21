"""Finds the quantised weights of a checkpoint by the names that libraries give their parts.

No scale is ever rounded as if it were a weight: it is multiplied in, left as it is, or the checkpoint is refused.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..engine.floats.formats import NARROW_FORMATS, WIDE_FORMATS
from ..engine.tensors.lazy import LazyTensor, PackedTensor
from ..errors import InvalidInput, quote
from ..globs import matches
from .dequantising import Block, QuantisedWeight

Tensors = Mapping[str, LazyTensor | PackedTensor]


@dataclass(frozen=True)
class _Layout:
    """What follows a weight's own name in the names of its parts."""

    elements: str
    scales: str
    is_packed: bool = False
    global_scale: str | None = None
    global_divides: bool = False


# Those with more parts come first.
_LAYOUTS = (
    _Layout("_packed", "_scale", True, "_global_scale", global_divides=True),  # compressed-tensors: NVFP4
    _Layout("", "_scale", True, "_scale_2"),  # ModelOpt: NVFP4
    _Layout("_packed", "_scale", True),  # compressed-tensors: MXFP4
    _Layout("", "_scale"),  # compressed-tensors, ModelOpt and FBGEMM: fp8 and MXFP8
    _Layout("", "_scale_inv"),  # DeepSeek and transformers: fp8. In spite of its name, it multiplies.
    _Layout("_blocks", "_scales", True),  # gpt-oss in transformers
    _Layout(".blocks", ".scales", True),  # gpt-oss
)
_OTHER_LIBRARIES = {
    r"qweight|qzeros|g_idx": "GPTQ or AWQ",
    r"absmax|quant_map|bitsandbytes__\w+|SCB": "bitsandbytes",
    r"_\w+_qdata": "torchao",
    r"weight_zero_point|weight_shape|weight_g_idx": "compressed-tensors' integers",
}
_OF_ACTIVATIONS = re.compile(r"(input|output|activation|[qkv]|kv|prob)(_global)?_scale(_ub)?")
_OF_WEIGHTS = re.compile(r"weight(_global)?_scale(_inv|_2)?|\w+_proj_(scales|scale_inv)")
_MX_BYTES = 16


def _module(name: str) -> str:
    return name.rpartition(".")[0]


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]


def _is_wide(tensor: LazyTensor | PackedTensor) -> bool:
    return isinstance(tensor, LazyTensor) and tensor.dtype.name in WIDE_FORMATS


def _is_narrow(tensor: LazyTensor | PackedTensor) -> bool:
    return isinstance(tensor, LazyTensor) and tensor.dtype.name in NARROW_FORMATS


@dataclass
class Dequantised:
    """A checkpoint's tensors, in which each quantised weight stands in the place of its parts."""

    tensors: dict[str, LazyTensor | PackedTensor]
    sources: dict[str, str] = field(default_factory=dict)
    """By dequantised weight, the tensor that held its elements."""
    kept: set[str] = field(default_factory=set)
    """Those to leave as they are: what the caller's globs name, with its scales."""
    still_quantised: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def dequantised(tensors: Tensors, keep: Sequence[str], stated_blocks: Sequence[Block] = ()) -> Dequantised:
    """Takes a checkpoint's tensors and the globs of those to keep. Refuses a quantised one of an unknown layout."""
    result, claimed, in_place_of = Dequantised({}), set[str](), dict[str, tuple[str, LazyTensor]]()
    result.kept = {name for name in tensors if matches(name, keep)}
    for name in tensors:
        if found := _weight_at(name, tensors):
            weight, parts = found
            claimed.update(parts)
            if matches(weight.name, keep) or not result.kept.isdisjoint(parts):
                result.kept.update(parts)
                result.still_quantised.append(weight.name)
            elif weight.name in result.sources or weight.name in tensors.keys() - parts:
                raise InvalidInput(f"The checkpoint holds {quote(weight.name)} twice, and once quantised.")
            else:
                result.sources[weight.name] = name
                in_place_of[name] = weight.name, weight.dequantised(stated_blocks)
    rest = {name: tensor for name, tensor in tensors.items() if name not in claimed}
    _refuse_unknown_layouts(rest, tensors, result.kept, has_scaled_weights=bool(claimed))
    dropped = _sort_other_scales(rest, result)
    for name, tensor in tensors.items():
        if name in in_place_of:
            result.tensors.update([in_place_of[name]])
        elif name in result.kept or (name in rest and name not in dropped):
            result.tensors[name] = tensor
    named = [*tensors, *result.sources, *result.still_quantised]
    unmatched = [glob for glob in keep if not any(matches(name, [glob]) for name in named)]
    result.warnings += [f"No tensor's name matches {quote(glob)}, which was to be kept." for glob in unmatched]
    return result


def _weight_at(name: str, tensors: Tensors) -> tuple[QuantisedWeight, list[str]] | None:
    """Gives the weight whose elements a tensor holds, with the names of all its parts."""
    elements = tensors[name]
    if not isinstance(elements, LazyTensor):
        return None
    for layout in _LAYOUTS:
        stem = name.removesuffix(layout.elements)
        names = [stem + ending for ending in (layout.scales, layout.global_scale) if ending]
        parts = [part for each in names if isinstance(part := tensors.get(each), LazyTensor)]
        is_of_its_type = elements.dtype == np.uint8 if layout.is_packed else _is_narrow(elements)
        if not name.endswith(layout.elements) or not is_of_its_type or len(parts) < len(names):
            continue
        scales, *outer = parts
        if layout.is_packed and scales.dtype.itemsize > 1:  # Such scales belong to integers of 4 bits.
            continue
        weight = QuantisedWeight(stem, elements, scales, outer[0] if outer else None, layout.global_divides)
        if layout.elements.endswith("blocks"):
            if len(elements.shape) < 3 or elements.shape != (*scales.shape, _MX_BYTES):
                continue
            rows = replace(elements, shape=(*scales.shape[:-1], scales.shape[-1] * _MX_BYTES))
            weight = replace(weight, elements=rows, is_transposed=layout.elements == "_blocks")
        return weight, [name, *names]
    return None


def _refuse_unknown_layouts(rest: Tensors, tensors: Tensors, kept: set[str], has_scaled_weights: bool) -> None:
    """Takes the tensors that belong to no known layout. Whatever would be rounded must be a plain float."""
    quantised = {_module(name): name for name, each in tensors.items() if _may_be_quantised(each) and name not in kept}
    as_they_are = {_module(name) for name in kept}
    for name, tensor in rest.items():
        leaf, module = _leaf(name), _module(name)
        library = next((title for pattern, title in _OTHER_LIBRARIES.items() if re.fullmatch(pattern, leaf)), None)
        is_scale = "scale" in leaf.lower() and not _OF_ACTIVATIONS.fullmatch(leaf)
        if name in kept or (module in as_they_are and not _is_wide(tensor) and not _is_narrow(tensor)):
            continue
        if library:
            raise _unknown(f"{quote(name)} belongs to a layout of {library}", module)
        if is_scale and quantised.get(module, name) != name:
            raise _unknown(f"{quote(name)} scales {quote(quantised[module])} in a layout", module)
        if _OF_WEIGHTS.fullmatch(leaf) and f"{module}.weight".lstrip(".") not in tensors:
            raise InvalidInput(f"{quote(name)} is a scale whose weight is missing. If the model has shards, {_FOLDER}")
        if has_scaled_weights and _is_narrow(tensor):
            raise InvalidInput(f"{quote(name)} is quantised, and its scale is missing. If it has shards, {_FOLDER}")


_FOLDER = "convert its folder."


def _may_be_quantised(tensor: LazyTensor | PackedTensor) -> bool:
    if isinstance(tensor, PackedTensor) or _is_narrow(tensor):
        return True
    return tensor.dtype.name in ("int8", "uint8", "int32", "uint32") and len(tensor.shape) > 1


def _unknown(subject: str, module: str) -> InvalidInput:
    glob = quote(f"{module}.*".lstrip("."))
    return InvalidInput(f"{subject} that is not read, so nothing was converted. To leave it as it is, keep {glob}.")


def _sort_other_scales(rest: Tensors, result: Dequantised) -> set[str]:
    """Keeps the scales that multiply no stored weight, and gives those that are of no use after dequantising."""
    loose = [name for name in rest if name not in result.kept]
    scales = [name for name in loose if _OF_ACTIVATIONS.fullmatch(_leaf(name)) or _OF_WEIGHTS.fullmatch(_leaf(name))]
    is_all_dequantised = bool(result.sources) and not result.still_quantised
    dropped = [name for name in scales if is_all_dequantised and _OF_ACTIVATIONS.fullmatch(_leaf(name))]
    kept = sorted(set(scales) - set(dropped))
    result.kept.update(kept)
    if dropped:
        result.warnings.append(f"Left out {len(dropped)} scales of activations, such as {quote(dropped[0])}.")
    if kept:
        result.warnings.append(f"Left {len(kept)} scales as they are, such as {quote(kept[0])}.")
    if bare := [name for name in loose if _is_narrow(rest[name]) and name not in result.kept]:
        result.warnings.append(f"Found no scale for {len(bare)} narrow tensors, such as {quote(bare[0])}.")
    return set(dropped)
