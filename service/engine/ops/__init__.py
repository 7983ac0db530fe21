"""The table of ops. Listing a file here puts its `OPS` in the API, in uploads and in the generic tests."""

from difflib import get_close_matches
from importlib import import_module
from typing import Any

from ...errors import NotFound, quote
from ..plugins.registry import Registry
from .base import Op
from .pytorch_names import OPS_BY_PYTORCH_NAME

_MODULES = [
    "cast",
    "elementwise",
    "scale",
    "sum",
    "concat",
    "reduce",
    "softmax",
    "activations",
    "norms",
    "matmul",
    "convolution",
    "pool2d",
    "lookup",
    "sgd",
    "attention",
    "cross_entropy",
    "rope",
    "gated",
    "add_rms_norm",
    "adamw",
    "cumsum",
    "topk",
    "channel_norms",
    "quantize",
    "dequantize",
    "scaled_matmul",
]
_BUILT_IN = [op for module in _MODULES for op in import_module(f".{module}", __name__).OPS]


def _vet(op: Op[Any]) -> None:
    from ..cases.vetting import vet_op  # Only the catalogue, which is built on this table, can try out a recipe.

    vet_op(op)


OPS: Registry[Op[Any]] = Registry("op", Op, _BUILT_IN, _vet)

_OWN_REFERENCE = "Any other kernel is judged against its own PyTorch reference: see bf16check.testing.check_kernel."
_LIKE_A_TYPO = 0.6


def find_op(name: str) -> Op[Any]:
    """Gives the op of this name. Raises NotFound, with the cause where its plugin failed to load."""
    if name not in OPS:
        raise NotFound(OPS.failure(name) or f"Unknown op {quote(name)}. {_hint(name)}")
    return OPS[name]


def _hint(name: str) -> str:
    if name in OPS_BY_PYTORCH_NAME:
        return f"Here it is called '{OPS_BY_PYTORCH_NAME[name]}'."
    names = {each: each for each in OPS} | OPS_BY_PYTORCH_NAME
    if nearest := get_close_matches(name[:100].lower(), names, n=1, cutoff=_LIKE_A_TYPO):
        return f"Did you mean '{names[nearest[0]]}'? {_OWN_REFERENCE}"
    return f"The ops are {', '.join(OPS)}. {_OWN_REFERENCE}"
