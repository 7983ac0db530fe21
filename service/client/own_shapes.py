"""From the `shapes` and `attrs` of `Client.check` to the text that the listing of checks takes."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from ..engine.cases.spelling import spell_shape, spell_value
from ..errors import InvalidInput, quote

Case = Sequence[int] | Mapping[str, Sequence[int]] | str
"""The first input's shape, each input's by slot, or the fields of a name."""
Shapes = Case | Sequence[Case]


def spell_cases(shapes: Shapes | None, attrs: Mapping[str, Any] | None) -> str | None:
    if shapes is None:
        if attrs:
            raise InvalidInput("`attrs` goes with `shapes`. The named checks have attributes of their own.")
        return None
    if not isinstance(attrs, Mapping | None):
        raise InvalidInput(f"Attributes go in a dict by name, and not as {type(attrs).__name__}.")
    is_several = isinstance(shapes, list | tuple) and not _is_shape(shapes)
    fields = [f"{name}={spell_value(value)}" for name, value in (attrs or {}).items()]
    return ",".join("~".join([_spell_case(case), *fields]) for case in (shapes if is_several else [shapes]))


def _is_shape(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(each, Integral) for each in value)


def _spell_case(case: Any) -> str:
    if isinstance(case, str):
        return case
    if isinstance(case, Mapping) and all(_is_shape(shape) or shape in ((), []) for shape in case.values()):
        return "~".join(f"{slot}={spell_shape(tuple(shape))}" for slot, shape in case.items())
    if _is_shape(case):
        return spell_shape(tuple(case))
    raise InvalidInput(f"A shape is like (8, 4096), or by slot {{'X': (8, 64), 'Y': (64, 32)}}, not {quote(case)}.")
