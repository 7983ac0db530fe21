"""Runs a reference on its arguments, and gives its graph."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, redispatch_function

from ..engine.floats.formats import Array
from ..engine.graphs.graph import Graph
from ..engine.graphs.reading import Step
from ..errors import InvalidInput
from .fused import FUSED
from .memory import Memory
from .recorder import Recorder
from .values import Builder, Unknown, Untraceable, Value, as_name

OUT = "out"
_LEAVES_PYTORCH = (torch.Tensor.numpy, torch.Tensor.__array__, torch.Tensor.tolist, torch.Tensor.__dlpack__)


def leaves(tree: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yields what nested tuples, lists, dicts and dataclasses hold, each with its path, such as `out.0.scores`."""
    if isinstance(tree, Mapping):
        members = list(tree.items())
    elif isinstance(tree, tuple | list):
        members = list(enumerate(tree))
    elif is_dataclass(tree) and not isinstance(tree, type):
        members = [(each.name, getattr(tree, each.name)) for each in fields(tree)]
    else:
        yield path, tree
        return
    for key, member in members:
        yield from leaves(member, f"{path}.{key}" if path else str(key))


def as_function(reference: Any, role: str) -> Callable[..., Any]:
    """Takes a function, a module or an `autograd.Function`, and gives what is to be called."""
    if isinstance(reference, type) and issubclass(reference, torch.autograd.Function):
        return reference.apply  # type: ignore[attr-defined, no-any-return]
    if not callable(reference) or isinstance(reference, type):
        raise InvalidInput(f"The {role} must be a function or a module, and is {type(reference).__name__}.")
    return reference  # type: ignore[no-any-return]


def named_arguments(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the arguments by the names of the function's parameters, or by their places where it has none."""
    try:
        signature = inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
        return dict(signature.bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        return {"args": args, **kwargs}


@dataclass(frozen=True)
class Trace:
    returned: Mapping[str, Any]
    """What the reference really gave, by path."""
    values: Mapping[str, Value]
    """The node of each tensor among that."""
    builder: Builder

    @property
    def steps(self) -> list[Step]:
        return self.builder.needed(self.values.values())

    def graph(self, dtypes: Mapping[str, str]) -> tuple[Graph, dict[str, Array]]:
        """Takes by path the outputs that are wanted and their dtypes, and gives their graph and its inputs."""
        self.builder.source = None
        return self.builder.finish({path: self.values[path].cast(dtype) for path, dtype in dtypes.items()})


def input_name(path: str) -> str:
    """Takes an argument's path, and gives a name that no output has."""
    return as_name(f"{path}_in" if path.partition(".")[0] == OUT else path)


def trace(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Trace:
    """Calls a function, and gives what it computes. What it writes to its arguments, or to its buffers, is undone."""
    state = function.state_dict(keep_vars=True) if isinstance(function, torch.nn.Module) else {}
    named = leaves({**state, **named_arguments(function, args, kwargs)}, "")
    inputs = {input_name(path): leaf for path, leaf in named if isinstance(leaf, torch.Tensor)}
    return trace_call(lambda: dict(leaves(function(*args, **kwargs), OUT)), inputs)


def trace_call(call: Callable[[], dict[str, Any]], inputs: Mapping[str, Any]) -> Trace:
    """Like `trace`, for a call that gives its results by name. `inputs` names the tensors that it may read."""
    builder = Builder()
    memory = Memory(builder)
    for name, tensor in inputs.items():
        memory.name(tensor, name)
    try:
        returned = _run_traced(call, builder, memory)
        tensors = {path: leaf for path, leaf in returned.items() if isinstance(leaf, torch.Tensor)}
        values = {path: _output(path, tensor, memory) for path, tensor in tensors.items()}
        if memory.has_borrowed:
            returned |= {path: tensor.detach().clone() for path, tensor in tensors.items()}
    finally:
        memory.restore()
    return Trace(returned, values, builder)


def _run_traced(call: Callable[[], dict[str, Any]], builder: Builder, memory: Memory) -> dict[str, Any]:
    recorder = Recorder(builder, memory)
    with _Functions(builder, memory, recorder), recorder:
        return call()


def _output(path: str, leaf: Any, memory: Memory) -> Value:
    value = memory.read(leaf)
    if isinstance(value, Unknown):
        raise Untraceable(value.reason)
    step = value.step
    while step.op in ("expand", "reshape", "permute"):
        step = step.args[0]
    if step.op == "constant" and step.attrs.value != step.attrs.value and leaf.numel() and not leaf.isnan().all():
        raise Untraceable(f"No PyTorch op of the reference has written {path}. A reference cannot launch a kernel.")
    return value


class _Functions(TorchFunctionMode):  # type: ignore[misc]
    """Sees the calls that never reach the Recorder as they are."""

    def __init__(self, builder: Builder, memory: Memory, recorder: Recorder) -> None:
        super().__init__()
        self._builder, self._memory, self._recorder = builder, memory, recorder

    def __torch_function__(self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if function in FUSED:
            return FUSED[function](self._recorder, *args, **kwargs or {})
        if function is torch.nn.functional.multi_head_attention_forward:
            with self:  # It calls attention, which would otherwise go unseen.
                return redispatch_function(function, types, args, kwargs)
        if function in (torch.rms_norm, torch.nn.functional.rms_norm):
            function = _rms_norm
        elif function in _LEAVES_PYTORCH and args[0].is_floating_point():
            view = self._memory.view_of(args[0])
            if not (view and isinstance(view.value, Value) and self._builder.is_certain(view.value)):
                raise Untraceable(f"The reference takes a computed tensor out of PyTorch, with {function.__name__}.")
        return function(*args, **kwargs or {})


def _rms_norm(input: Any, normalized_shape: Sequence[int], weight: Any = None, eps: float | None = None) -> Any:
    """PyTorch's own definition computes in float32. A kernel may round each step, as it may for the named op."""
    if eps is None:
        eps = torch.finfo(torch.promote_types(input.dtype, torch.float32)).eps
    axes = tuple(range(-len(normalized_shape), 0))
    normalised = input * torch.rsqrt((input * input).mean(axes, keepdim=True) + eps)
    return normalised if weight is None else (normalised * weight).to(input.dtype)
