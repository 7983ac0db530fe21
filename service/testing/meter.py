"""Watches a plain run of the reference: how much it computes, and whether float16 overflows on the way."""

import math
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def widened(tensor: Any) -> Any:
    """PyTorch computes next to nothing with 8-bit floats."""
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() == 1 else tensor


def is_finite(tree: Any) -> bool:
    """Says whether no tensor and no number among some nested values is NaN or infinite."""
    return all(
        bool(widened(leaf).isfinite().all()) if isinstance(leaf, torch.Tensor) else math.isfinite(leaf)
        for leaf in tree_leaves(tree)
        if isinstance(leaf, torch.Tensor | float)
    )


class Meter(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.elements = 0
        self.has_overflowed = False

    def __torch_dispatch__(self, op: Any, _: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        for made in tree_leaves(result):
            if isinstance(made, torch.Tensor):
                self.elements += made.numel()
                if made.dtype == torch.float16 and "empty" not in op.name() and made.isinf().any():
                    self.has_overflowed |= is_finite((args, kwargs))
        return result
