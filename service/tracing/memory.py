"""Which node each tensor holds. A graph has no views and no writes, so here those become new nodes.

Integers and booleans that no float has gone into are not followed at all. They are exact, so they become inputs at the
moment at which they meet a float.
"""

from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ..engine.backends.torch.tensors import to_array
from ..engine.graphs.graph import Dtype
from ..engine.graphs.reading import Step
from ..engine.tensors.digests import digest
from .values import Builder, Unknown, Untraceable, Value

Traced = Value | Unknown
_Place = tuple[int, tuple[int, ...], tuple[int, ...], Any]


def dtype_of(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _place(tensor: Any) -> _Place:
    return tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype


@dataclass(eq=False)
class _Base:
    """A tensor that is no view of another."""

    value: Traced
    place: _Place


@dataclass(frozen=True)
class View:
    base: _Base
    moves: tuple[Step, ...] | Unknown = ()
    """The nodes that made it of the base. They are made again of what the base holds now."""

    def stages(self) -> list[Value]:
        """Gives the base's value, and what each move makes of it."""
        if isinstance(self.moves, Unknown):
            raise Untraceable(self.moves.reason)
        if isinstance(self.base.value, Unknown):
            raise Untraceable(self.base.value.reason)
        values = [self.base.value]
        for move in self.moves:
            others = [Value(values[0].builder, arg) for arg in move.args[1:]]
            values.append(values[-1].apply(move.op, *others, **dict(move.attrs)))
        return values

    @property
    def value(self) -> Traced:
        try:
            return self.stages()[-1]
        except Untraceable as cause:
            return Unknown(str(cause))


@dataclass
class _Storage:
    is_callers: bool
    views: dict[_Place, View] = field(default_factory=dict)
    names: dict[_Place, str] = field(default_factory=dict)
    is_written: bool = False


class Memory:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        # A weak reference frees the data, and keeps another storage from taking the same identity.
        self._storages: dict[Any, _Storage] = {}
        self._integers: dict[object, Value] = {}
        self._originals: list[tuple[Any, Any]] = []

    def _storage(self, tensor: Any, is_callers: bool = True) -> _Storage:
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
            raise Untraceable("The reference has a sparse, nested or meta tensor. Only dense ones are judged.")
        return self._storages.setdefault(StorageWeakRef(tensor.untyped_storage()), _Storage(is_callers))

    def name(self, tensor: Any, name: str) -> None:
        """Gives an argument its name. It is read now, before the reference can write to it."""
        self._storage(tensor).names.setdefault(_place(tensor), name)
        self.view_of(tensor)

    def note_new(self, tensor: Any) -> None:
        self._storage(tensor, is_callers=False)

    def is_followed(self, tensor: Any) -> bool:
        return bool(tensor.is_floating_point() or tensor.is_complex() or self._storage(tensor).views)

    def view_of(self, tensor: Any) -> View | None:
        """Gives how a tensor is followed, if it is. A float tensor that is new to the trace becomes an input."""
        storage, place = self._storage(tensor), _place(tensor)
        if place not in storage.views and self.is_followed(tensor):
            if storage.is_written or not storage.is_callers:
                value: Traced = Unknown("The reference reads memory through a view that could not be followed.")
            else:
                value = self._input(tensor, storage.names.get(place))
            storage.views[place] = View(_Base(value, place))
        return storage.views.get(place)

    def _input(self, tensor: Any, name: str | None) -> Traced:
        if dtype_of(tensor) not in get_args(Dtype):
            return Unknown(f"The reference takes a {dtype_of(tensor)} tensor, and that dtype is not judged.")
        array = to_array(tensor)
        if tensor.is_floating_point():
            return self._builder.input(array, name)
        key = (name, array.dtype, array.shape, digest(array))
        if key not in self._integers:
            self._integers[key] = self._builder.input(array.copy(), name)
        return self._integers[key]

    def read(self, tensor: Any) -> Traced:
        view = self.view_of(tensor)
        return view.value if view else self._input(tensor, self._storage(tensor).names.get(_place(tensor)))

    def bind(self, tensor: Any, value: Traced) -> None:
        """Takes the result of an op that makes a new tensor."""
        self._storage(tensor, is_callers=False).views[_place(tensor)] = View(_Base(value, _place(tensor)))

    def bind_view(self, tensor: Any, value: Traced, of: View) -> None:
        """Takes the result of an op that makes a view, whose `value` is the viewed one after some moves."""
        moves: list[Step] = []
        try:
            step, start = value.step, of.stages()[0].step
            while step is not start:
                moves.insert(0, step)
                step = step.args[0]
            view = View(of.base, tuple(moves))
        except Untraceable as cause:
            view = View(of.base, Unknown(str(cause)))
        self._storage(tensor).views.setdefault(_place(tensor), view)

    def protect(self, tensor: Any) -> None:
        """Comes before each write. What the caller owns is copied, for `restore`."""
        storage = self._storage(tensor)
        if storage.is_callers and not storage.is_written:
            self._originals.append((tensor.untyped_storage(), tensor.untyped_storage().clone()))
        storage.is_written = True

    @property
    def has_borrowed(self) -> bool:
        return bool(self._originals)

    def restore(self) -> None:
        for storage, original in self._originals:
            if storage.nbytes() != original.nbytes():
                storage.resize_(original.nbytes())
            storage.copy_(original)

    def write(self, tensor: Any, value: Traced) -> None:
        storage, place = self._storage(tensor), _place(tensor)
        view = storage.views.get(place)
        for other in {each.base for each in storage.views.values()}:
            if (view is None or other is not view.base) and _overlap(tensor, other.place):
                other.value = Unknown("The reference writes to one tensor, and reads another that overlaps it.")
        if view is None:
            storage.views[place] = View(_Base(value, place))
            return
        try:
            view.base.value = _written(view, value)
        except Untraceable as cause:
            view.base.value = Unknown(str(cause))


def _written(view: View, value: Traced) -> Traced:
    """Gives what the base holds once a value has been written to a view: each move is undone, the last one first."""
    if isinstance(value, Unknown) or view.moves == ():
        return value
    stages = view.stages()
    assert isinstance(view.moves, tuple)
    for move, before in zip(view.moves[::-1], stages[-2::-1], strict=True):
        if move.op == "reshape":
            value = value.reshape(before.shape)
        elif move.op == "permute":
            value = value.permute(np.argsort(move.attrs.axes).tolist())
        elif move.op == "slice":
            value = before.with_slice(move.attrs.axis, move.attrs.start, move.attrs.step, value)
        elif move.op == "gather":
            value = before.apply("scatter", Value(before.builder, move.args[1]), value, axis=move.attrs.axis)
        else:
            raise Untraceable("The reference writes to an expanded tensor.")
    return value


def _overlap(tensor: Any, other: _Place) -> bool:
    offset, shape, stride, dtype = other
    if dtype != tensor.dtype:
        return True
    marks = torch.zeros(tensor.untyped_storage().nbytes() // tensor.element_size(), dtype=torch.bool)
    marks.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).fill_(True)
    return bool(marks.as_strided(shape, stride, offset).any())
