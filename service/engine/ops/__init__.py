"""The table of ops. Listing a file here puts its `OPS` in the API, in uploads and in the generic tests."""

from importlib import import_module
from typing import Any

from ...errors import NotFound, unknown
from ..plugins.registry import Registry
from .base import Op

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
]
_BUILT_IN = [op for module in _MODULES for op in import_module(f".{module}", __name__).OPS]


def _vet(op: Op[Any]) -> None:
    from ..cases.vetting import vet_op  # Only the catalogue, which is built on this table, can try out a recipe.

    vet_op(op)


OPS: Registry[Op[Any]] = Registry("op", Op, _BUILT_IN, _vet)

# PyTorch's names, where the nearest spelling would be another op.
_ELSEWHERE = {"silu": "swish", "linear": "fc", "embedding": "lookup_table_v2", "cat": "concat", "mean": "reduce_mean"}
_ELSEWHERE |= {name: f"elementwise_{name[:3]}" for name in ("add", "sub", "div", "maximum", "minimum")}


def find_op(name: str) -> Op[Any]:
    """Gives the op of this name. Raises NotFound, with the cause where its plugin failed to load."""
    if name not in OPS:
        hint = f"Unknown op '{name}'. Here it is called '{_ELSEWHERE[name]}'." if name in _ELSEWHERE else None
        raise NotFound(OPS.failure(name) or hint or unknown("op", name, OPS))
    return OPS[name]
