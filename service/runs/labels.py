"""Labels: names with text, to find a run by."""

from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints


def split_label(text: str) -> tuple[str, str]:
    """Takes `name` or `name=value`, and gives both parts without the spaces around them."""
    name, _, value = text.partition("=")
    return name.strip(), value.strip()


def _as_labels(value: object) -> object:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        labels = dict(map(split_label, value))
        if len(labels) < len(value):
            raise ValueError("a name is given twice")
        value = labels
    if not isinstance(value, dict):
        return value
    if any(name == "" or "=" in str(name) for name in value):
        raise ValueError("each label needs a name, and a name holds no `=`")
    return {name: str(text) if type(text) is int else text for name, text in value.items()}


_LabelName = Annotated[str, StringConstraints(max_length=100, pattern="^[^=]+$")]
Labels = Annotated[
    dict[_LabelName, Annotated[str, StringConstraints(max_length=1000)]],
    Field(max_length=32),
    BeforeValidator(_as_labels),
]
