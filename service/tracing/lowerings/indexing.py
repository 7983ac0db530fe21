"""Reading and writing at indices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...engine.graphs.rules.base import with_length
from ...engine.tensors.specs import Shape
from ...errors import InvalidInput
from ..values import Operand, Value
from .base import Call, Lowering


@dataclass(frozen=True)
class _Indexed:
    """A tensor as [before, the indexed axes, after], and one flat index into the middle of that."""

    x: Value
    index: Value
    order: list[int]
    """Of the tensor's axes, once the indexed ones stand together."""
    shape: Shape
    """Of what is read or written."""

    @classmethod
    def of(cls, x: Value, indices: dict[int, Value]) -> "_Indexed":
        axes, order = list(indices), list(range(x.rank))
        if axes[-1] - axes[0] >= len(axes):
            order = axes + [axis for axis in order if axis not in axes]
        flat = None
        for axis, given in indices.items():
            index = given.cast("int64")
            index = (index + x.shape[axis]).where(index < 0, index)
            flat = index if flat is None else flat * x.shape[axis] + index
        assert flat is not None
        x, first = x.permute(order), order.index(axes[0])
        shape = (*x.shape[:first], *flat.shape, *x.shape[first + len(axes) :])
        return cls(x.around(first, first + len(axes) - 1), flat.reshape((1, flat.step.size, 1)), order, shape)

    def read(self) -> Value:
        return self.x.apply("gather", self.index, axis=1)

    def written(self, op: str, values: Value, shape: Shape) -> Value:
        spare = max(values.rank - len(self.shape), 0)
        values = values.reshape(values.shape[spare:]).expand(self.shape)
        values = values.reshape(with_length(self.x.shape, 1, self.index.shape[1]))
        result = self.x.apply(op, self.index, values, axis=1) if values.step.size else self.x
        return result.reshape([shape[axis] for axis in self.order]).permute(np.argsort(self.order).tolist())


def _by_axis(call: Call, indices: list[Value | None]) -> dict[int, Value]:
    """Takes the indices of advanced indexing, and gives them by axis, with each mask as the places that it marks."""
    listed: list[Value | None] = []
    for index, real in zip(indices, call.given["indices"], strict=True):
        if index is None or index.dtype not in ("bool", "uint8"):
            listed.append(index)
        elif index.step.rule is None:
            listed += map(call.read, real.nonzero().unbind(1))
        else:
            raise InvalidInput("The shape of its result depends on a comparison of floats. Use torch.where.")
    return {axis: index for axis, index in enumerate(listed) if index is not None}


def _index_put(call: Call, x: Value, indices: list[Value | None], values: Value, accumulate: bool) -> Value:
    mask = indices[0]
    if len(indices) == 1 and mask and mask.dtype == "bool" and values.step.size == 1:
        value = call.lift(values).reshape(())
        return (x + value if accumulate else value).where(mask.reshape(mask.shape + (1,) * (x.rank - mask.rank)), x)
    op = "scatter_add" if accumulate else "scatter"
    return _Indexed.of(x, _by_axis(call, indices)).written(op, call.lift(values), x.shape)


def _index_add(call: Call, x: Value, dim: int, index: Value, values: Value) -> Value:
    indexed = _Indexed.of(x, {x.axis(dim): index.reshape([index.step.size])})
    return indexed.written("scatter_add", values * call.given["alpha"], x.shape)


def _with_an_axis(x: Value) -> Value:
    return x.reshape(x.shape or (1,))


def _corner(x: Value, shape: Shape, but: int | None = None) -> Value:
    """Gives the leading part of x that an index of this shape covers."""
    for axis, length in enumerate(shape):
        x = x if axis == but else x.slice(axis, 0, length)
    return x


def _gather(_: Call, x: Value, dim: int, index: Value) -> Value:
    x, index = _with_an_axis(x), _with_an_axis(index)
    return _corner(x, index.shape, but=x.axis(dim)).apply("gather", index, axis=x.axis(dim))


def _scatter(op: str) -> Lowering:
    def scatter(call: Call, x: Value, dim: int, index: Value, source: Operand, reduce: str | None = None) -> Value:
        reduce = call.given.get("reduce")
        if reduce not in (None, "add", "sum") or not call.given.get("include_self", True):
            raise InvalidInput("Of its reductions, only the sum that includes the tensor itself has a rule.")
        x, index = _with_an_axis(x), _with_an_axis(index)
        if not index.step.size:
            return x
        values = call.full(source, index.shape) if isinstance(source, int | float) else _with_an_axis(source)
        return _into_corner("scatter_add" if reduce else op, x, index, _corner(values, index.shape), x.axis(dim))

    return scatter


def _into_corner(op: str, x: Value, index: Value, values: Value, along: int) -> Value:
    for axis, length in enumerate(index.shape):
        if axis != along and length < x.shape[axis]:
            return x.with_slice(axis, 0, 1, _into_corner(op, x.slice(axis, 0, length), index, values, along))
    return x.apply(op, index, values, axis=along)


def _index_select(_: Call, x: Value, dim: int, index: Value) -> Any:
    return _Indexed.of(_with_an_axis(x), {x.axis(dim): index}).read()


LOWERINGS: dict[str, Lowering] = {
    "index _unsafe_index": lambda call, x, indices: _Indexed.of(x, _by_axis(call, indices)).read(),
    "index_put _unsafe_index_put": _index_put,
    "index_select": _index_select,
    "index_add": _index_add,
    "embedding": lambda call, table, ids, *_: _index_select(call, table, 0, ids),
    "gather": _gather,
    "scatter scatter_reduce": _scatter("scatter"),
    "scatter_add": _scatter("scatter_add"),
}
