"""Sees each ATen op as PyTorch runs it, and adds its nodes to the graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, get_args

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

from ..engine.graphs.graph import Dtype
from ..errors import InvalidInput
from .aten import by_name, is_composite, is_random, short_name, tensors_in, written_by
from .lowerings import LOWERINGS, Call
from .memory import Memory, Traced, dtype_of
from .sources import Sources
from .values import Builder, Unknown, Untraceable, Value

# They update running statistics, and their schemas do not say so.
_WRITES_UNDECLARED = ("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm")
_NAMES_OF_FUNCTIONAL = {"_index_put_impl_": "index_put", "__iand__": "bitwise_and", "__ior__": "bitwise_or"}
_DRAWS = "draws random numbers with {}. Pass them as an argument"
_HAS_NO_RULE = "calls {}, which has no rule. Write it with simpler ops"


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, builder: Builder, memory: Memory) -> None:
        super().__init__()
        self._builder, self._memory, self._sources = builder, memory, Sources()
        self._decomposing: list[Any] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if any(hasattr(each, "__tensor_flatten__") for each in types):
            return NotImplemented  # A wrapper, such as torchao's fp8 tensor, then calls ops on its plain tensors.
        kwargs, memory = kwargs or {}, self._memory
        if is_composite(op):
            with self:
                return op.decompose(*args, **kwargs)
        if not self._decomposing:
            self._builder.source = self._sources.current()
        named = by_name(op, args, kwargs)
        if written_by(op) and torch.Tag.inplace_view not in op.tags:
            return self._write(op, args, kwargs, {name: named[name] for name in written_by(op)})
        given = tensors_in(args, kwargs)
        viewed = memory.view_of(given[0]) if given else None
        is_followed = any(map(memory.is_followed, given))
        # Read first, since the op may change the shape of its argument.
        operands = tree_map_only(torch.Tensor, memory.read, named) if is_followed else None
        hidden = tensors_in(args[3:5]) if short_name(op) in _WRITES_UNDECLARED and named["training"] else []
        for statistic in hidden:
            memory.protect(statistic)
            memory.write(statistic, Unknown(self._refusal("updates running statistics, which are not judged")))

        result = op(*args, **kwargs)
        made = tensors_in(result)
        for tensor in made:
            memory.note_new(tensor)
        if not made:
            self._require_certain(result, given)
        elif is_followed or is_random(op) or any(map(memory.is_followed, made)):
            operands = operands or tree_map_only(torch.Tensor, memory.read, named)
            for tensor, value in zip(made, self._values(op, args, kwargs, operands, result), strict=True):
                if viewed and torch._C._is_alias_of(tensor, given[0]):
                    memory.bind_view(tensor, value, viewed)
                elif value is not None:
                    memory.bind(tensor, value)
        return result

    def as_one_op(self, compute: Callable[..., Any], lower: Callable[..., Any], tensors: Sequence[Any]) -> list[Any]:
        """Gives the tensors that `compute` makes of some others, unseen. `lower` gives their nodes."""
        self._builder.source = self._sources.current()
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            operands = [self._memory.read(tensor) for tensor in tensors]
            made = list(compute(*tensors))
        try:
            values = [_like(tensor, value) for tensor, value in zip(made, lower(*operands), strict=True)]
        except Untraceable as cause:
            values = [Unknown(str(cause))] * len(made)
        for tensor, value in zip(made, values, strict=True):
            self._memory.bind(tensor, value)
        return made

    def _refusal(self, deed: str) -> str:
        return f"The reference {deed}{f' (at {self._builder.source})' if self._builder.source else ''}."

    def _require_certain(self, number: Any, given: list[Any]) -> None:
        """Python may branch on a tensor, as each call is traced anew. A float that it takes would lose its interval."""
        for value in map(self._memory.read, filter(self._memory.is_followed, given)):
            if isinstance(number, float) and not self._builder.is_certain(value):  # type: ignore[arg-type]
                raise Untraceable(self._refusal("turns a computed tensor into a Python float. Keep it a tensor"))

    def _values(self, op: Any, args: Any, kwargs: Any, operands: dict[str, Any], result: Any) -> list[Any]:
        """Gives the node of each tensor that an op has made, or None for an exact integer."""
        made = tensors_in(result)
        try:
            if is_random(op):
                raise Untraceable(self._refusal(_DRAWS.format(op)))
            if strange := {dtype_of(tensor) for tensor in made} - set(get_args(Dtype)):
                raise Untraceable(self._refusal(f"makes a {min(strange)} tensor, and that dtype is not judged"))
            if op.namespace == "aten" and (lowering := LOWERINGS.get(short_name(op).removesuffix("_"))):
                call = Call(self._builder, self._memory.read, op, by_name(op, args, kwargs), result)
                values = call.lower(lowering, operands)
            else:
                values = self._decomposed(op, args, kwargs, made)
            return [_like(tensor, value) for tensor, value in zip(made, values, strict=True)]
        except Untraceable as cause:
            return [Unknown(str(cause))] * len(made)
        except InvalidInput as cause:
            return [Unknown(self._refusal(f"calls {op} in a way that is not judged") + f" {cause}")] * len(made)

    def _decomposed(self, op: Any, args: Any, kwargs: Any, made: list[Any]) -> list[Traced | None]:
        """Traces an op that has no lowering through the simpler ops that PyTorch defines it by."""
        parts = op.impl_aten if op.namespace == "prims" else decomposition_table.get(op)
        refusal = self._refusal(_HAS_NO_RULE.format(op))
        if parts is None or op in self._decomposing:
            raise Untraceable(refusal)
        narrow = (
            dtype_of(each) for each in (*made, *tensors_in(args)) if each.dtype in (torch.bfloat16, torch.float16)
        )
        with self._within(op, next(narrow, None) if op.namespace == "aten" else None):
            results = tensors_in(_or_not_implemented(parts, args, kwargs))
        if len(results) != len(made):
            raise Untraceable(refusal)
        return [self._memory.read(each) if self._memory.is_followed(each) else None for each in results]

    @contextmanager
    def _within(self, op: Any, stage: str | None) -> Iterator[None]:
        """PyTorch's definitions compute in float32. A kernel of a 16-bit op may round the parts too."""
        outer = self._builder.stage
        self._builder.stage = outer or stage
        self._decomposing.append(op)
        try:
            with self:
                yield
        finally:
            self._builder.stage = outer
            self._decomposing.pop()

    def _write(self, op: Any, args: Any, kwargs: Any, written: dict[str, Any]) -> Any:
        """Traces an op that works in place, or has `out=`, as its functional twin and a write."""
        memory, targets = self._memory, tensors_in(written)
        values: list[Traced] = []
        if is_random(op) or any(map(memory.is_followed, tensors_in(args, kwargs))):
            values = self._twin(op, args, {name: kwargs[name] for name in kwargs.keys() - written}, len(targets))
        for target in targets:
            memory.view_of(target)
            memory.protect(target)
        result = op(*args, **kwargs)
        for target, value in zip(targets, values, strict=False):
            memory.write(target, _like(target, value))
        return result

    def _twin(self, op: Any, args: Any, kwargs: Any, count: int) -> list[Traced]:
        if is_random(op):
            return [Unknown(self._refusal(_DRAWS.format(op)))] * count
        name, results = _NAMES_OF_FUNCTIONAL.get(short_name(op), short_name(op).removesuffix("_")), []
        if op.namespace == "aten" and hasattr(torch.ops.aten, name) and op not in self._decomposing:
            with self._within(op, None):
                shared = args[:4] if name == "index_put" else args  # The twin has no `unsafe`.
                results = tensors_in(_or_not_implemented(getattr(torch.ops.aten, name), shared, kwargs))
        if len(results) != count:
            return [Unknown(self._refusal(_HAS_NO_RULE.format(op)))] * count
        return [self._memory.read(each) for each in results]


def _or_not_implemented(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Gives what one of PyTorch's own definitions returns. Some take less than the op itself does."""
    try:
        return function(*args, **kwargs)
    except (RuntimeError, TypeError, ValueError, AssertionError):
        return NotImplemented


def _like(tensor: Any, value: Any) -> Any:
    """Gives a node the dtype and shape of the tensor that it stands for. A lowering may leave out axes of length 1."""
    if not isinstance(value, Value):
        return value
    if dtype_of(tensor) not in get_args(Dtype):
        return Unknown(f"The reference makes a {dtype_of(tensor)} tensor, and that dtype is not judged.")
    return value.cast(dtype_of(tensor)).reshape(tensor.shape)
