"""From JSON's nested lists to an array."""

import json
import re
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from ...errors import InvalidInput, quote
from ..floats.formats import Array
from .joining import ArrayBuilder
from .json_syntax import TOO_DEEP, DeferredList
from .lazy import MAX_DIMENSIONS, Shape
from .numbers import EXACT_INTEGERS, HEX_PATTERN, BadElement, array_of_bits, array_of_numbers

_NON_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)


def read_nested(node: Any, dtype: str | None, are_bits: bool = False) -> Array:
    """Takes a number or nested lists, and gives the array."""
    reader = _Reader(dtype, are_bits)
    shape = reader.read(node, ())
    return reader.elements.finish().reshape(shape)


def whole_as_integers(items: list[Any]) -> list[Any]:
    """JSON does not tell 2.0 from 2, and some writers have only the former."""
    return [int(x) if type(x) is float and x.is_integer() and abs(x) < EXACT_INTEGERS else x for x in items]


@dataclass(frozen=True)
class _Place:
    """Where a part stands in the whole array: in the list at `path`, from the item `first` on."""

    path: Shape
    first: int = 0

    def of(self, index: int, shape: Shape) -> str:
        """Takes a flat index into the part, and gives its subscripts in the whole."""
        inner = [int(each) for each in np.unravel_index(index, shape)]
        inner[:1] = [self.first + each for each in inner[:1]]
        return "".join(f"[{each}]" for each in (*self.path, *inner))


@dataclass
class _Reader:
    dtype: str | None
    are_bits: bool
    elements: ArrayBuilder = field(default_factory=ArrayBuilder)

    def read(self, node: Any, path: Shape) -> Shape:
        """Adds the elements of the node at `path`, and gives its shape."""
        if not isinstance(node, DeferredList):
            return self._add(node, _Place(path))
        if len(path) == MAX_DIMENSIONS:
            raise InvalidInput(f"The array {TOO_DEEP}")
        length, item_shape = 0, None
        for part in node.parts():
            place = _Place(path, length)
            shape = (1, *self.read(part, (*path, length))) if isinstance(part, DeferredList) else self._add(part, place)
            if item_shape is not None and shape[1:] != item_shape:
                raise InvalidInput(
                    f"The array is ragged: {_Place(path).of(0, (1,))} has the shape {list(item_shape)}, "
                    f"but {place.of(0, (1,))} has {list(shape[1:])}."
                )
            length, item_shape = length + shape[0], shape[1:]
        return (length, *(item_shape or ()))

    def _add(self, node: Any, place: _Place) -> Shape:
        items, shape = _flatten(node, place)
        try:
            if self.are_bits and self.dtype:
                self.elements.add(array_of_bits(whole_as_integers(items), self.dtype))
            else:
                types = set(map(type, items))
                self.elements.add(array_of_numbers(_numbers(items, types, self.dtype), self.dtype), types <= {int})
        except BadElement as error:
            raise InvalidInput(f"At {place.of(error.index, shape)}, {error}" if shape else str(error)) from None
        return shape


def _flatten(node: Any, place: _Place) -> tuple[list[Any], Shape]:
    items: list[Any] = [node]
    shape: Shape = ()
    while list in set(map(type, items)):
        if len(place.path) + len(shape) == MAX_DIMENSIONS:
            raise InvalidInput(f"The array {TOO_DEEP}")
        lengths = [len(item) if type(item) is list else None for item in items]
        if len(set(lengths)) > 1:
            odd = next(index for index, length in enumerate(lengths) if length != lengths[0])
            first, other = ("no list" if n is None else f"a list of {n}" for n in (lengths[0], lengths[odd]))
            raise InvalidInput(
                f"The array is ragged: {place.of(0, shape)} is {first}, but {place.of(odd, shape)} is {other}."
            )
        shape += (len(items[0]),)
        items = list(chain.from_iterable(items))
    return items, shape


def _numbers(items: list[Any], types: set[type], dtype: str | None) -> list[int | float]:
    allowed = {int, float, bool} if dtype == "bool" else {int, float}
    if types <= allowed:
        return items
    return [item if type(item) in allowed else _non_finite(index, item) for index, item in enumerate(items)]


def _non_finite(index: int, item: object) -> float:
    if isinstance(item, str):
        if _NON_FINITE.fullmatch(item):
            return float(item)
        mend = 'Give bit patterns as {"bits": [...]}' if HEX_PATTERN.fullmatch(item) else "Write numbers without quotes"
        raise BadElement(index, f"the string {quote(item)} is no number. {mend}.")
    what = "an object" if isinstance(item, dict) else json.dumps(item)
    raise BadElement(index, f"{what} is no number." + (' Write "NaN" if that is meant.' if item is None else ""))
