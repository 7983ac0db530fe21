"""Which runs and which results a page holds, as SQL."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Literal

from ...globs import matches
from ...settings import split_commas
from ..labels import split_label
from ..outcomes import Outcome

Which = Literal["all", "problems", "none"]
Conditions = dict[str, tuple[object, ...]]
"""Parts of a WHERE clause, each with the values of its placeholders."""

COLUMNS = {each.name: each.name for each in fields(Outcome)} | {"index": "position", "check": "check_name"}
MODULE = "json_extract(result, '$.place.module')"
WHICH = {
    "all": "TRUE",
    "problems": "(status NOT IN ('passed', 'skipped') OR (status = 'passed' AND known_failure))",
    "none": "FALSE",
}
_FILTERS = COLUMNS | {"module": MODULE}
_SEVERITY = """CASE
    WHEN status = 'failed' AND NOT known_failure THEN 0
    WHEN status = 'error' THEN 1
    WHEN status = 'inconclusive' THEN 2
    WHEN status = 'passed' AND known_failure THEN 3
    WHEN status = 'failed' THEN 4
    WHEN status = 'passed' THEN 5
    ELSE 6
END"""


@dataclass(frozen=True)
class ResultFilter:
    which: Which = "all"
    equal: Mapping[str, str | int | None] = field(default_factory=dict)
    """Values by the fields of Outcome, or `module`."""
    select: str | None = None
    """A check's whole name, or globs with commas between."""
    is_worst_first: bool = False

    @property
    def sort_key(self) -> str:
        """One number that rises along the list, so that it serves as a cursor."""
        return f"(({_SEVERITY}) << 40) + position" if self.is_worst_first else "position"

    @property
    def conditions(self) -> Conditions:
        conditions: Conditions = {f"{_FILTERS[name]} IS ?": (value,) for name, value in self.equal.items()}
        if self.select:
            conditions["is_selected(check_name, ?)"] = (self.select,)
        return conditions | {WHICH[self.which]: ()}


def is_selected(check: str, select: str) -> bool:
    """A posted check's name may hold commas and brackets, so the whole name matches too."""
    return check == select or matches(check, split_commas(select))


def has_label(label: str) -> Conditions:
    """Takes `name` or `name=value`, and gives conditions on `labels` that an index answers."""
    name, has_value, value = label.partition("=")
    conditions = _as_typed_or_trimmed("name", name)
    return conditions | _as_typed_or_trimmed("value", value) if has_value else conditions


def has_label_text(text: str) -> Conditions:
    """Takes a label's name, its value or `name=value`, and gives a condition on `runs`. It needs no index."""
    name, value = (f"trim({column}, char(9, 10, 13, 32))" for column in ("label.name", "label.value"))
    is_match = f"? IN ({name}, {value}) OR ({name}, {value}) = (?, ?)"
    condition = f"EXISTS (SELECT * FROM labels AS label WHERE label.run = number AND ({is_match}))"
    return {condition: (text.strip(), *split_label(text))}


def where(conditions: Conditions) -> tuple[str, list[object]]:
    """Gives the text of a WHERE clause, and its values."""
    return " AND ".join(conditions) or "TRUE", [value for values in conditions.values() for value in values]


def _as_typed_or_trimmed(column: str, text: str) -> Conditions:
    return {f"{column} = ?": (text,)} if text == text.strip() else {f"{column} IN (?, ?)": (text, text.strip())}
