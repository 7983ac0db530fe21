"""JSON's syntax. The tensors of a large document are parsed piece by piece: at once, they take 25 times its size."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ...errors import InvalidInput, TooLarge, quote
from .lazy import MAX_DIMENSIONS
from .numbers import beyond_float64

PIECE_CHARACTERS = 2**18
TOO_DEEP = f"is nested too deeply. An array has at most {MAX_DIMENSIONS} levels."

_LONGEST_INTEGER = 400
_PLAIN_FIELDS = ("attrs", "dtype", "grad", "graph", "layout", "no_grad_set", "shape")
"""Fields beside tensors that hold no elements, and are parsed at once."""
_MOST_PLAIN_CHARACTERS = 2**24
_MOST_KEYS = 2**18
_SPACE = re.compile(r"[ \t\r\n]*+")
_TRAILING_COMMA = re.compile(r",\s*+[\]}]")


class NotJson(InvalidInput):
    """The syntax is not JSON's, so the data may be in another format."""


def parse_whole(text: str) -> Any:
    with _faults_located(text):
        return _DECODER.decode(text)


def parse_tensors(text: str) -> Any:
    """Like `parse_whole`, but in a large document each list that may hold elements is a `DeferredList`."""
    if len(text) <= PIECE_CHARACTERS:
        return parse_whole(text)
    with _faults_located(text):
        return _LargeDocument(text).parse()


@contextmanager
def _faults_located(text: str, offset: int = 0) -> Iterator[None]:
    """Turns the faults of parsing the text, or a part that starts at `offset`, into refusals."""
    try:
        yield
    except json.JSONDecodeError as error:
        place = json.JSONDecodeError(error.msg, text, offset + error.pos)
        comma = text.rfind(",", 0, place.pos + 1)
        trailing = _TRAILING_COMMA.match(text, comma) if comma >= 0 else None
        is_trailing = trailing is not None and trailing.end() > place.pos
        cause = "A comma follows the last item" if is_trailing else error.msg.removesuffix(" at")
        raise NotJson(f"This is not valid JSON: {cause} at line {place.lineno}, column {place.colno}.") from None
    except RecursionError:
        raise InvalidInput(f"The JSON {TOO_DEEP}") from None


def _parse_float(literal: str) -> float:
    number = float(literal)
    if math.isinf(number):
        raise InvalidInput(beyond_float64(literal))
    return number


def _parse_integer(literal: str) -> int | float:
    if len(literal) > _LONGEST_INTEGER:
        raise InvalidInput(beyond_float64(literal))
    return -0.0 if literal == "-0" else int(literal)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidInput(f"The JSON key {quote(key)} is given twice. Give it once.")
    return members


_DECODER = json.JSONDecoder(parse_float=_parse_float, parse_int=_parse_integer, object_pairs_hook=_unique_keys)


@dataclass(frozen=True)
class DeferredList:
    """A list that has been found in its document, but not parsed."""

    text: str = field(repr=False)
    cuts: list[int] = field(repr=False)
    """As `_cuts` gives them."""

    def parts(self) -> Iterator["list[Any] | DeferredList"]:
        """Gives the items in order: a list of the next few, or one that is itself a long list."""
        for before, after in pairwise(self.cuts):
            start = _after_space(self.text, before + 1)
            if after - start > PIECE_CHARACTERS:
                yield self._long_item(start, after)
                continue
            with _faults_located(self.text, before):
                closing = self.text[after] if after == self.cuts[-1] else "]"
                items = _DECODER.decode(f"[{self.text[before + 1 : after]}{closing}")
                if not items and len(self.cuts) > 2:
                    raise json.JSONDecodeError("Expecting value", self.text, after - before)
            yield items

    def _long_item(self, start: int, after: int) -> "list[Any] | DeferredList":
        if self.text[start] == "{":
            return [{}]  # No object is a number, whatever it holds.
        item: list[Any] | DeferredList
        with _faults_located(self.text):
            if self.text[start] == "[":
                item = DeferredList(self.text, _cuts(self.text, start))
                end = item.cuts[-1] + 1
            else:
                value, end = _DECODER.raw_decode(self.text, start)
                item = [value]
            if (end := _after_space(self.text, end)) != after or self.text[after] == "}":
                raise json.JSONDecodeError("Expecting ',' delimiter", self.text, end)
        return item


def _cuts(text: str, start: int) -> list[int]:
    """Takes the place of an opening bracket, and gives it, some of the commas between its items, and its closing one.

    Between two of these stand at most `PIECE_CHARACTERS`, or else a single item.
    """
    cuts, position, depth, quotes, size = [start], start + 1, 0, 0, 64
    while position < len(text):
        size = min(4 * size, PIECE_CHARACTERS)
        window = text[position : position + size].replace("\\\\", "__").replace('\\"', "__")
        window = window[:1] + window[1:].removesuffix("\\")  # An escape stays in one window.
        codes = np.frombuffer(window.encode("ascii", "replace"), np.uint8)
        if quotes % 2 or '"' in window:
            codes = np.where((np.cumsum(codes == ord('"')) + quotes) % 2, 0, codes)
            quotes += window.count('"')
        opens, closes = (codes == ord("[")) | (codes == ord("{")), (codes == ord("]")) | (codes == ord("}"))
        depths = depth + np.cumsum(opens.view(np.int8) - closes.view(np.int8))
        end = int(np.argmax(depths < 0)) if depths.min() < 0 else None
        commas = position + np.flatnonzero((codes[:end] == ord(",")) & (depths[:end] == 0))
        cuts += sorted({*commas[:1].tolist(), *commas[-1:].tolist()})
        if end is not None:
            return [*cuts, position + end]
        position, depth = position + len(window), int(depths[-1])
    raise json.JSONDecodeError("Unclosed bracket", text, start)


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


@dataclass
class _LargeDocument:
    text: str
    position: int = 0
    keys: int = 0
    plain_characters: int = 0

    def parse(self) -> Any:
        value = self._value(is_plain=False)
        if self._next():
            raise self._fault("Extra data")
        return value

    def _value(self, is_plain: bool) -> Any:
        opening = self._next()
        if opening == "{" and not is_plain:
            return self._object()
        if opening in ("[", "{"):
            cuts = _cuts(self.text, self.position)
            if not is_plain:
                self.position = cuts[-1] + 1
                return DeferredList(self.text, cuts)
            self.plain_characters += cuts[-1] - self.position
            if self.plain_characters > _MOST_PLAIN_CHARACTERS:
                raise TooLarge(f"Beside its tensors' elements, the JSON has over {_MOST_PLAIN_CHARACTERS} characters.")
        value, self.position = _DECODER.raw_decode(self.text, self.position)
        return value

    def _object(self) -> dict[str, Any]:
        pairs: list[tuple[str, Any]] = []
        self.position += 1
        while self._next() != "}":
            if pairs:
                self._pass(",")
            if self._next() != '"':
                raise self._fault("Expecting property name enclosed in double quotes")
            self.keys += 1
            if self.keys > _MOST_KEYS:
                raise TooLarge(f"The JSON has over {_MOST_KEYS} keys. Give a tensor's elements as a list.")
            key = self._value(is_plain=True)
            self._pass(":")
            pairs.append((key, self._value(key in _PLAIN_FIELDS)))
        self.position += 1
        return _unique_keys(pairs)

    def _next(self) -> str:
        """Moves past white space, and gives the character there. At the end that is empty."""
        self.position = _after_space(self.text, self.position)
        return self.text[self.position : self.position + 1]

    def _pass(self, delimiter: str) -> None:
        if self._next() != delimiter:
            raise self._fault(f"Expecting '{delimiter}' delimiter")
        self.position += 1

    def _fault(self, cause: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(cause, self.text, self.position)
