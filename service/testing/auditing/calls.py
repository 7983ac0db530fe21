"""One call of an ATen op: what went in, and what came out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from ...tracing.aten import by_name, by_place, short_name, written_by

_FOREACH = "_foreach_"
_COMPUTE_NOTHING = ("_unsafe_view", "record_stream", "unsafe_split", "unsafe_split_with_sizes", "_pin_memory")


@dataclass(frozen=True)
class OpCall:
    op: Any
    arguments: Mapping[str, Any]
    """By name. Those that the op writes to have their earlier values."""
    results: Mapping[int, Any]
    """The float tensors that it gave or wrote to, by their place among its results."""

    @property
    def positional(self) -> tuple[list[Any], dict[str, Any]]:
        return by_place(self.op, dict(self.arguments))


@cache
def computes(op: Any) -> bool:
    """Says whether an op makes values. A view makes none, and neither does an allocation."""
    name = short_name(op)
    if op.namespace != "aten":
        return not op.is_view
    return not (op.is_view or torch.Tag.inplace_view in op.tags or "empty" in name or name in _COMPUTE_NOTHING)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]


def tensors_among(arguments: Mapping[str, Any]) -> list[Any]:
    return [each for value in arguments.values() for each in listed(value) if isinstance(each, torch.Tensor)]


def is_dense(tensor: Any) -> bool:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta


def float_results(op: Any, arguments: Mapping[str, Any], returned: Any) -> dict[int, Any]:
    """Gives the float tensors that a call returned, and then the others that it wrote to. Each has its place."""
    results = [] if returned is None else listed(returned)
    for name in written_by(op):
        results += [each for each in listed(arguments[name]) if not any(each is result for result in results)]
    return {place: each for place, each in enumerate(results) if _holds_floats(each)}


def result_name(place: int) -> str:
    """Gives out, out1, out2 and so on. known_faults.toml has these names too."""
    return f"out{place or ''}"


def _holds_floats(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex()) and value.numel() > 0


def signature(op: Any, arguments: Mapping[str, Any]) -> tuple[Any, ...]:
    """Gives what may make PyTorch choose another kernel. Floats, such as a learning rate, are left out."""
    return op, *map(_signature, arguments.values())


def _signature(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return (value.shape, value.stride(), value.dtype, value.device) if is_dense(value) else value.dtype
    if isinstance(value, list | tuple):
        return tuple(map(_signature, value))
    return value if isinstance(value, int | str | torch.dtype | torch.device) else None


def before_writes(op: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the arguments, with a copy of each tensor whose memory the call is about to write to."""
    written = tensors_among({name: arguments[name] for name in written_by(op)})

    def kept(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [kept(each) for each in value]
        is_written = isinstance(value, torch.Tensor) and any(torch._C._is_alias_of(value, each) for each in written)
        return value.detach().clone() if is_written else value

    return {name: kept(value) for name, value in arguments.items()}


def is_foreach(op: Any) -> bool:
    return short_name(op).startswith(_FOREACH) and _for_one_tensor(op) is not None


@cache
def _for_one_tensor(op: Any) -> Any:
    """Gives the op that a `_foreach_` op applies to each tensor of its lists, or None."""
    name, overload = short_name(op).removeprefix(_FOREACH), op._overloadname
    packet = getattr(torch.ops.aten, {"norm": "linalg_vector_norm"}.get(name, name), None)
    if packet is None or "out" in overload or (name.startswith("addc") and overload == "Tensor"):
        return None
    kind = "Scalar" if overload.startswith("Scalar") else "Tensor"
    # pow.Scalar has a number as its base.
    choices = [kind] if overload == "ScalarAndTensor" else [f"Tensor_{kind}", kind, "default"]
    return next((getattr(packet, each) for each in choices if each in packet.overloads()), None)


def each_of_foreach(op: Any, arguments: Mapping[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yields the op and the arguments of each call that a `_foreach_` call stands for."""
    single = _for_one_tensor(op)
    names = list(by_name(single, (), {}))
    for item in range(max(len(listed(value)) for value in arguments.values())):
        own = {name: value[item] if isinstance(value, list | tuple) else value for name, value in arguments.items()}
        # The first arguments have other names in the two schemas, but the same order.
        given = {name if name in names else names[place]: value for place, (name, value) in enumerate(own.items())}
        yield single, by_name(single, (), given)
