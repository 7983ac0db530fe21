"""Sorts a checkpoint's tensors into quantised weights, those that are kept, and plain ones.

No scale is silently rounded as if it were a weight. It is multiplied in or left as it is, or the checkpoint is refused.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..engine.floats.formats import E8M0
from ..engine.tensors.lazy import LazyTensor, PackedTensor
from ..errors import InvalidInput, quote
from ..globs import matches
from .dequantising import Block
from .layouts import Tensors, is_narrow, weight_at

COMFY_UI = "ComfyUI"
_LIBRARIES = {
    r"qweight|qzeros|g_idx": "GPTQ or AWQ",
    r"absmax|quant_map|bitsandbytes__\w+|SCB": "bitsandbytes",
    r"_\w+_qdata": "torchao",
    r"weight_zero_point|weight_shape|weight_g_idx": "compressed-tensors' integers",
    r"pre_quant_scale": "AWQ",
    r"comfy_quant|scale_weight": COMFY_UI,
}
"""By the last part of a tensor's name, those whose layouts are not read."""
_INTEGER_WEIGHTS = re.compile(r"q?weight|W_q|codes|\w*(_packed|_qdata|blocks|_proj)")
_OF_INPUTS = re.compile(r"(\w+_)?(input|activation)(_global)?_scale(_ub)?|qscale_act")
_OF_ATTENTION = re.compile(r"(output|[qkv]|kv|prob)_scale")
"""These are scales of activations if they are single numbers. Otherwise they may be a model's own parameters."""
_OF_WEIGHTS = re.compile(r"weight(_global)?_scale(_inv|_2)?|q?scale_weight|\w+_proj_(scales?|scale_inv)")
_IF_SHARDED = "If the model has shards, convert its folder."


@dataclass(frozen=True)
class Stated:
    """What a config, or a file's metadata, says of the weights."""

    method: str | None = None
    """None unless they are quantised."""
    blocks: Sequence[Block] = ()


@dataclass
class Sorted:
    """A checkpoint's tensors, in which each dequantised weight stands in the place of its parts."""

    tensors: dict[str, LazyTensor | PackedTensor]
    sources: dict[str, str] = field(default_factory=dict)
    """By dequantised weight, the tensor that held its elements."""
    kept: set[str] = field(default_factory=set)
    """Those to leave as they are: what the caller's globs name, with its scales."""
    still_quantised: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def sort_tensors(tensors: Tensors, keep: Sequence[str] = (), stated: Stated | None = None) -> Sorted:
    """Takes a checkpoint's tensors and the globs of those to keep. Refuses a quantised one of an unknown layout."""
    return _Sorter(tensors, keep, stated or Stated()).sorted()


def _module(name: str) -> str:
    return name.rpartition(".")[0]


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]


def _library_of(name: str) -> str | None:
    return next((title for pattern, title in _LIBRARIES.items() if re.fullmatch(pattern, _leaf(name))), None)


def _holds_elements(name: str, tensor: LazyTensor | PackedTensor) -> bool:
    """Says whether a tensor is evidence of quantisation. Integers are that only under a weight's name."""
    if isinstance(tensor, PackedTensor):
        return True
    if is_narrow(tensor):
        return tensor.dtype != E8M0.dtype and "scale" not in _leaf(name)
    is_short = tensor.dtype.kind in "iu" and tensor.dtype.itemsize <= 4
    return is_short and len(tensor.shape) > 1 and _INTEGER_WEIGHTS.fullmatch(_leaf(name)) is not None


def _unknown(name: str, layout: str, weight: str) -> InvalidInput:
    return InvalidInput(
        f"{quote(name)} belongs to {layout} that is not read, so nothing was converted. "
        f"To leave it as it is, keep {quote(weight)}. {_IF_SHARDED}"
    )


class _Sorter:
    def __init__(self, tensors: Tensors, keep: Sequence[str], stated: Stated) -> None:
        self._tensors, self._keep, self._stated = tensors, keep, stated
        self._result = Sorted({}, kept={name for name in tensors if matches(name, keep)})
        self._known = {name: found for name in tensors if (found := weight_at(name, tensors))}
        claimed = {part for _, parts in self._known.values() for part in parts}
        self._rest = {name: tensor for name, tensor in tensors.items() if name not in claimed}
        self._unknown = [name for name, tensor in self._rest.items() if _holds_elements(name, tensor)]
        self._by_module: dict[str, list[str]] = defaultdict(list)
        for name in self._rest:
            # A scale may lie one level down, as in `layer.weight.absmax`.
            for module in {_module(name), _module(_module(name)) or _module(name)}:
                self._by_module[module].append(name)

    def sorted(self) -> Sorted:
        result, dequantised = self._result, self._dequantise_known_layouts()
        for name in self._unknown:
            self._keep_or_refuse(name)
        dropped = self._sort_loose_scales()
        for name, tensor in self._tensors.items():
            if name in dequantised:
                result.tensors.update([dequantised[name]])
            elif name in result.kept or (name in self._rest and name not in dropped):
                result.tensors[name] = tensor
        named = [*self._tensors, *result.sources, *result.still_quantised]
        unmatched = [glob for glob in self._keep if not any(matches(name, [glob]) for name in named)]
        result.warnings += [f"No tensor's name matches {quote(glob)}, which was to be kept." for glob in unmatched]
        return result

    def _is_of_activations(self, name: str) -> bool:
        leaf, is_one_number = _leaf(name), set(self._tensors[name].shape) <= {1}
        return bool(_OF_INPUTS.fullmatch(leaf) or (is_one_number and _OF_ATTENTION.fullmatch(leaf)))

    def _scales_beside(self, name: str) -> list[str]:
        """Gives the tensors of no known layout that may be needed to read a weight, those of a known library first."""
        others = [each for each in self._by_module[_module(name)] if each != name and not self._is_of_activations(each)]
        scales = [each for each in others if _library_of(each) or "scale" in _leaf(each).lower()]
        return sorted(scales, key=lambda each: not _library_of(each))

    def _dequantise_known_layouts(self) -> dict[str, tuple[str, LazyTensor]]:
        """Gives the name and the values of each weight that is not kept, by the tensor that holds its elements."""
        result, dequantised = self._result, {}
        for name, (weight, parts) in self._known.items():
            further = [each for each in self._scales_beside(name) if _library_of(each) or each.startswith(weight.name)]
            if matches(weight.name, self._keep) or not result.kept.isdisjoint(parts):
                result.kept.update(parts, further)
                result.still_quantised.append(weight.name)
            elif further or self._stated.method == COMFY_UI:
                library = _library_of(further[0]) if further else COMFY_UI
                raise _unknown((further or parts)[0], f"a layout of {library}" if library else "a layout", weight.name)
            elif weight.name in result.sources or weight.name in self._tensors.keys() - parts:
                raise InvalidInput(f"The checkpoint holds {quote(weight.name)} twice, and once quantised.")
            else:
                result.sources[weight.name] = name
                dequantised[name] = weight.name, weight.dequantised(self._stated.blocks)
        return dequantised

    def _keep_or_refuse(self, name: str) -> None:
        """Takes elements of no known layout. Without any sign of a scale they are plain numbers."""
        result, scales, is_float = self._result, self._scales_beside(name), is_narrow(self._tensors[name])
        lacks_scale = is_float and bool(self._known or self._stated.method)
        if name in result.kept or (not is_float and scales and result.kept.issuperset(scales)):
            result.kept.update(scales)
            result.still_quantised += [name] if scales or lacks_scale else []
        elif library := _library_of(name) or (scales and _library_of(scales[0])):
            raise _unknown(name if _library_of(name) else scales[0], f"a layout of {library}", name)
        elif scales:
            raise _unknown(scales[0], f"a layout of {quote(name)}", name)
        elif lacks_scale:
            raise InvalidInput(f"{quote(name)} is quantised, and its scale is missing. {_IF_SHARDED}")

    def _sort_loose_scales(self) -> set[str]:
        """Sees to the scales that multiply no stored weight, and gives those that are of no use after dequantising."""
        result = self._result
        loose = [name for name in self._rest if name not in result.kept]
        scales = [name for name in loose if self._is_of_activations(name) or _OF_WEIGHTS.fullmatch(_leaf(name))]
        bare = [name for name in loose if is_narrow(self._tensors[name])]
        if not (self._known or result.still_quantised or self._stated.method):
            self._warn(
                "Converted {} tensors that may be scales, such as {}. To leave them as they are, keep them", scales
            )
            self._warn("Found no scale for {} narrow tensors, such as {}", bare)
            return set()
        for name in scales:
            if not self._is_of_activations(name) and f"{_module(name)}.weight".lstrip(".") not in self._tensors:
                raise InvalidInput(f"{quote(name)} is a scale whose weight is missing. {_IF_SHARDED}")
        is_all_dequantised = bool(result.sources) and not result.still_quantised
        dropped = [name for name in scales if is_all_dequantised and self._is_of_activations(name)]
        kept = sorted({*scales, *bare} - set(dropped))
        result.kept.update(kept)
        self._warn("Left out {} scales of activations, such as {}", dropped)
        self._warn("Left {} scales as they are, such as {}", kept)
        return set(dropped)

    def _warn(self, sentence: str, names: list[str]) -> None:
        if names:
            self._result.warnings.append(sentence.format(len(names), quote(names[0])) + ".")
