"""Facts about ATen ops, which are what PyTorch's functions come down to."""

from functools import cache
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

# Attention is marked as random, for the dropout that it may have. With dropout it reaches an op that really is.
_IS_NOT_RANDOM = "_scaled_dot_product"


def tensors_in(*trees: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def short_name(op: Any) -> str:
    """Gives `add_` for aten.add_.Tensor."""
    return str(op.overloadpacket.__name__)


def is_random(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags and not short_name(op).startswith(_IS_NOT_RANDOM)


@cache
def is_composite(op: Any) -> bool:
    """Says whether PyTorch itself only ever runs the op as other ops."""
    if not torch._C._dispatch_has_kernel(op.name()):
        return False
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return bool(has_kernel(op.name(), "CompositeImplicitAutograd") and not has_kernel(op.name(), "CPU"))


@cache
def written_by(op: Any) -> tuple[str, ...]:
    """Gives the names of the arguments that an op writes to."""
    return tuple(each.name for each in op._schema.arguments if each.alias_info and each.alias_info.is_write)


@cache
def _defaults(op: Any) -> dict[str, Any]:
    return {each.name: each.default_value for each in op._schema.arguments}


def by_name(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Gives all of an op's arguments in the order of its schema, defaults included."""
    return _defaults(op) | dict(zip(_defaults(op), args, strict=False)) | kwargs


def by_place(op: Any, named: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Undoes `by_name`."""
    keywords = {each.name: named[each.name] for each in op._schema.arguments if each.kwarg_only}
    return [value for name, value in named.items() if name not in keywords], keywords
