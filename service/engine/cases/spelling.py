"""Names that spell a case out, so that it can be made again anywhere: `rms_norm.X=4x8193-padded~Scale=8193.float16`.

Between the op and the usual endings stand fields with `~` between them. They hold no character that a shell, a URL or a
glob would read. docs/sizes.md describes them.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from ...errors import InvalidInput, quote, unknown
from ..floats.formats import DTYPE_NAMES
from ..ops.attributes import holds_list
from ..ops.base import Op
from ..ops.spaces.space import OUT, UPSTREAM, Outline
from ..tensors.layouts import LAYOUTS, require_layout
from ..tensors.specs import Shape
from .signatures import input_names, input_slot

LONGEST_NAME = 1000
_MOST_MEMBERS = 2048
_SCALAR = "scalar"
_FIELD = re.compile(r"([\w.]+)=([\w.-]*)", re.ASCII)
_LENGTHS = re.compile(r"\d{1,10}(x\d{1,10})*", re.ASCII)
_MEMBERS = re.compile(r"(.+)\.(\d{1,9})\.\.(\d{1,9})", re.ASCII)
_OTHER_FIELDS = ("values", UPSTREAM, OUT, "grad", "period")


def is_spelt_out(name: str) -> bool:
    return "=" in name


def spell(op: Op[Any], outline: Outline) -> str:
    """Gives the fields that stand for an outline. Attributes at their defaults are left out."""
    fields = dict(_tensor_fields(outline))
    attrs = op.attributes.parse(outline.attrs, "attribute").model_dump(exclude_defaults=True)
    fields |= {name: spell_value(value) for name, value in attrs.items()}
    others = (
        outline.values,
        outline.layouts.get(UPSTREAM),
        outline.layouts.get(OUT),
        "-".join(outline.grad or ()),
        outline.period,
    )
    fields |= {name: str(value) for name, value in zip(_OTHER_FIELDS, others, strict=True) if value}
    return "~".join(f"{name}={text}" for name, text in fields.items())


def spell_shape(shape: Shape) -> str:
    return "x".join(map(str, shape)) or _SCALAR


def _tensor_fields(outline: Outline) -> Iterator[tuple[str, str]]:
    """Yields a field for each input. Members of a list that are alike share one, such as `X.1..64`."""

    def stem_and_text(slot: str) -> tuple[str, str]:
        parts = (spell_shape(outline.shapes[slot]), outline.dtypes.get(slot), outline.layouts.get(slot))
        return re.sub(r"\.\d+$", ".", slot), "-".join(filter(None, parts))

    for (stem, text), alike in groupby(outline.shapes, stem_and_text):
        first, *rest = alike
        yield f"{first}..{rest[-1].removeprefix(stem)}" if rest else first, text


def spell_value(value: object) -> str:
    if isinstance(value, list | tuple):
        return "x".join(map(spell_value, value))
    return str(value).lower().replace("+", "") if isinstance(value, bool | float) else str(value)


def read_spelling(op: Op[Any], text: str) -> Outline:
    """Takes the fields of a name, and gives the outline. Raises InvalidInput, naming the field that is at fault."""
    fields = _split(text)
    shapes: dict[str, Shape] = {}
    dtypes, layouts, attrs = dict[str, str](), dict[str, str](), dict[str, Any]()
    for name, value in list(fields.items()):
        if name in op.attributes.model_fields:
            is_list = holds_list(op.attributes.model_fields[name].annotation)
            attrs[name] = [part for part in value.split("x") if part] if is_list else value
            del fields[name]
        elif name not in _OTHER_FIELDS:
            lengths, *words = value.split("-")
            for slot in _slots(op, name, shapes):
                shapes[slot] = read_shape(lengths, slot)
                for word in words:
                    _add_word(dtypes if word in DTYPE_NAMES else layouts, slot, word)
    for name in (UPSTREAM, OUT):
        if name in fields:
            require_layout(fields[name])
            layouts[name] = fields[name]
    grad = tuple(fields["grad"].split("-")) if "grad" in fields else None
    return Outline(shapes, attrs, dtypes, fields.get("values"), layouts, grad, _period(fields.get("period")))


def read_shape(text: str, slot: str) -> Shape:
    if text == _SCALAR:
        return ()
    if not _LENGTHS.fullmatch(text):
        raise InvalidInput(f"The shape of {slot} is written like 4x4096, or as {_SCALAR}, and not as {quote(text)}.")
    return tuple(map(int, text.split("x")))


def _split(text: str) -> dict[str, str]:
    if len(text) > LONGEST_NAME:
        raise InvalidInput(f"A check's name has at most {LONGEST_NAME} characters.")
    fields: dict[str, str] = {}
    for field in text.split("~"):
        if not (found := _FIELD.fullmatch(field)):
            raise InvalidInput(f"{quote(field)} is no field of a name. Fields are written like X=4x4096~axis=0.")
        if found[1] in fields:
            raise InvalidInput(f"The field {found[1]} is given twice.")
        fields[found[1]] = found[2]
    return fields


def _slots(op: Op[Any], name: str, taken: Mapping[str, Shape]) -> list[str]:
    slots = [name]
    if found := _MEMBERS.fullmatch(name):
        numbers = range(int(found[2]), int(found[3]) + 1)
        if not 0 < len(numbers) <= _MOST_MEMBERS - len(taken):
            raise InvalidInput(f"{name} must count upwards, and a list has at most {_MOST_MEMBERS} members.")
        slots = [f"{found[1]}.{number}" for number in numbers]
    if not input_slot(op, slots[0]):
        known = [*input_names(op)[: len(op.inputs)], *op.attributes.model_fields, *_OTHER_FIELDS]
        raise InvalidInput(unknown(f"input or attribute of {op.name}", name, known))
    if twice := taken.keys() & slots:
        raise InvalidInput(f"The field {min(twice)} is given twice.")
    return slots


def _add_word(words: dict[str, str], slot: str, word: str) -> None:
    if word not in (*DTYPE_NAMES, *LAYOUTS):
        raise InvalidInput(unknown("dtype or layout", word, (*DTYPE_NAMES, *LAYOUTS)))
    if slot in words:
        raise InvalidInput(f"{slot} cannot be both {words[slot]} and {word}.")
    words[slot] = word


def _period(text: str | None) -> int | None:
    if text is not None and not re.fullmatch(r"[1-9]\d{0,9}", text):
        raise InvalidInput(f"The period is a number of rows, not {quote(text)}.")
    return None if text is None else int(text)
