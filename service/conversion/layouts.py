"""The layouts in which libraries store a quantised weight, told by the names and dtypes of its parts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..engine.floats.formats import E8M0, NARROW_FORMATS
from ..engine.tensors.lazy import LazyTensor, PackedTensor
from .dequantising import QuantisedWeight

Tensors = Mapping[str, LazyTensor | PackedTensor]

_OF_MX = ("uint8", E8M0.name)
_OF_NVFP4 = ("float8_e4m3fn",)
_MX_BYTES = 16


@dataclass(frozen=True)
class _Layout:
    """The endings that the names of a weight's parts have after a common stem."""

    elements: str
    scales: str
    packed_with: tuple[str, ...] = ()
    """If the elements are bytes that hold two each: the dtypes that the scales may have."""
    global_scale: str | None = None
    global_divides: bool = False
    dequantised: str = ""


_LAYOUTS = (
    _Layout("_packed", "_scale", _OF_NVFP4, "_global_scale", global_divides=True),  # compressed-tensors
    _Layout("_packed", "_scale", _OF_MX),  # compressed-tensors
    _Layout("", "_scale", _OF_NVFP4, "_scale_2"),  # ModelOpt
    _Layout("", "_scale"),  # compressed-tensors, ModelOpt and FBGEMM
    _Layout("", "_scale_inv"),  # DeepSeek and transformers. In spite of its name, it multiplies.
    _Layout(".weight", ".scale", dequantised=".weight"),  # DeepSeek's own code
    _Layout(".weight", ".qscale_weight", dequantised=".weight"),  # Mistral
    _Layout("_blocks", "_scales", _OF_MX),  # gpt-oss in transformers
    _Layout(".blocks", ".scales", _OF_MX),  # gpt-oss
)


def is_narrow(tensor: LazyTensor | PackedTensor) -> bool:
    return isinstance(tensor, LazyTensor) and tensor.dtype.name in NARROW_FORMATS


def weight_at(name: str, tensors: Tensors) -> tuple[QuantisedWeight, list[str]] | None:
    """Gives the weight whose elements a tensor holds, with the names of all its parts."""
    elements = tensors[name]
    if not isinstance(elements, LazyTensor) or not (is_narrow(elements) or elements.dtype == np.uint8):
        return None
    for layout in _LAYOUTS:
        stem = name.removesuffix(layout.elements)
        names = [stem + ending for ending in (layout.scales, layout.global_scale) if ending]
        parts = [part for each in names if isinstance(part := tensors.get(each), LazyTensor)]
        if not name.endswith(layout.elements) or len(parts) < len(names):
            continue
        scales, outer = parts[0], parts[1] if layout.global_scale else None
        is_packed = elements.dtype == np.uint8
        if is_packed != bool(layout.packed_with) or (is_packed and scales.dtype.name not in layout.packed_with):
            continue
        weight = QuantisedWeight(stem + layout.dequantised, elements, scales, outer, layout.global_divides)
        if as_matrices := _as_matrices(weight, layout):
            return as_matrices, [name, *names]
    return None


def _as_matrices(weight: QuantisedWeight, layout: _Layout) -> QuantisedWeight | None:
    """Gives the weight with its scales in a grid over its last two axes, where its library stores them otherwise."""
    elements, scales = weight.elements, weight.scales
    if layout.elements.endswith("blocks"):
        if len(elements.shape) < 3 or elements.shape != (*scales.shape, _MX_BYTES):
            return None
        rows = replace(elements, shape=(*scales.shape[:-1], scales.shape[-1] * _MX_BYTES))
        return replace(weight, elements=rows, is_transposed=layout.elements == "_blocks")
    # FBGEMM's experts have a scale for each column, and this one alone is stored as if for each row.
    is_of_experts = weight.name.endswith(".down_proj") and layout.scales == "_scale" and len(elements.shape) == 3
    if is_of_experts and scales.shape == (*elements.shape[::2], 1):
        return replace(weight, scales=replace(scales, shape=(scales.shape[0], 1, scales.shape[1])))
    return weight
