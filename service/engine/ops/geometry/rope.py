"""The shapes of a rotary position embedding."""

from collections.abc import Mapping
from typing import Any

from ....errors import InvalidInput
from ...tensors.specs import Shape


def rotated_width(shapes: Mapping[str, Shape], attrs: Any) -> int:
    """Takes the inputs' shapes, and gives how many columns are rotated. Raises InvalidInput if they do not fit."""
    x = shapes["X"]
    if len(x) != 4:
        raise InvalidInput(f"X must be [batch, heads, length, width], but is {list(x)}.")
    batch, _, length, width = x
    rotated: int = attrs.rotary_embedding_dim or width
    if rotated % 2 or not 0 < rotated <= width:
        raise InvalidInput(
            f"Columns are rotated in pairs, and {rotated} of the {width} of X make none or leave a rest."
        )
    if "Positions" in shapes and shapes["Positions"] not in ((length,), (batch, length), (1, length)):
        raise InvalidInput(f"Positions must be [{length}] or [{batch}, {length}], but is {list(shapes['Positions'])}.")
    if shapes.get("Cos") != shapes.get("Sin"):
        raise InvalidInput("Cos and Sin go together, and have the same shape.")
    if "Cos" in shapes:
        _require_tables(shapes, rotated // 2)
    elif shapes.get("Frequencies", (rotated // 2,)) != (rotated // 2,):
        raise InvalidInput(
            f"Frequencies must be [{rotated // 2}], one for each pair, not {list(shapes['Frequencies'])}."
        )
    return rotated


def _require_tables(shapes: Mapping[str, Shape], pairs: int) -> None:
    table, (batch, _, length, _) = shapes["Cos"], shapes["X"]
    if "Frequencies" in shapes:
        raise InvalidInput("Give either Cos and Sin, or Frequencies.")
    is_table = len(table) == 2 and table[0] >= (1 if "Positions" in shapes else length)
    is_by_token = "Positions" not in shapes and table[:-1] in ((batch, length), (1, length))
    if table[-1:] != (pairs,) or not (is_table or is_by_token):
        raise InvalidInput(
            f"Cos and Sin must be [positions, {pairs}], or without Positions also [{batch}, {length}, {pairs}], "
            f"but are {list(table)}. They have a column for each pair: of a table that repeats itself, give one half."
        )


def pair_columns(rotated: int, interleaved: bool) -> tuple[slice, slice]:
    """Gives the first and the second column of each pair."""
    if interleaved:
        return slice(0, rotated, 2), slice(1, rotated, 2)
    return slice(rotated // 2), slice(rotated // 2, rotated)
