"""What a plugin's op must get right to be listed. Anything less would break listings and runs of other ops too."""

import re
from collections import Counter
from typing import Any, get_args

from ...errors import InvalidInput, quote
from ...settings import Settings
from ..floats.formats import CASE_DTYPES, DTYPE_NAMES
from ..ops.attributes import Attributes
from ..ops.base import Op, Slot
from ..ops.recipes.generators import Data
from ..ops.recipes.recipe import SUITES, Recipe
from ..plugins.registry import in_one_line
from ..tensors.specs import Direction
from .catalog import Check, checks_of
from .cost import Limits


def vet_op(op: Op[Any]) -> None:
    """Takes an op that is in `OPS`, and raises if its declaration or a recipe is invalid. It generates no data."""
    _vet_declaration(op)
    for recipe in op.recipes():
        _vet_recipe(recipe)
    checks = list(checks_of(op))
    for name, count in Counter(check.name for check in checks).items():
        if count > 1:
            raise InvalidInput(f"Its recipes make the check {name} twice.")
    for check in checks:
        _vet_check(check)


def _vet_declaration(op: Op[Any]) -> None:
    if not isinstance(op.summary, str) or not isinstance(op.has_gradient, bool):
        raise InvalidInput("`summary` must be a string, and `has_gradient` True or False.")
    if not (isinstance(op.attributes, type) and issubclass(op.attributes, Attributes)):
        raise InvalidInput("`attributes` must be Attributes or a subclass of it.")
    op.attributes.model_json_schema()
    for slots in (op.inputs, op.outputs):
        if not isinstance(slots, tuple | list) or not slots or not all(map(_is_slot, slots)):
            raise InvalidInput("`inputs` and `outputs` must be tuples of one Slot or more, with known dtypes.")
    if op.has_gradient and type(op).backward is Op.backward:
        raise InvalidInput("It has no `backward`. Write one, or set `has_gradient = False`.")


def _is_slot(slot: object) -> bool:
    return isinstance(slot, Slot) and isinstance(slot.name, str) and set(slot.dtypes) <= {"case", *DTYPE_NAMES}


def _vet_recipe(recipe: object) -> None:
    if not isinstance(recipe, Recipe):
        raise InvalidInput(f"`recipes` must yield Recipe objects, not {quote(recipe)}.")
    if not re.fullmatch(r"[a-z0-9_]+", recipe.name):
        raise InvalidInput(f"The recipe {quote(recipe.name)} needs a name of small letters, digits and underscores.")
    choices: list[tuple[str, tuple[str, ...], tuple[str, ...]]] = [
        ("suite", (recipe.suite,), SUITES),
        ("dtypes", recipe.dtypes, CASE_DTYPES),
        ("directions", recipe.directions, get_args(Direction)),
    ]
    for field, given, allowed in choices:
        if not set(given) <= set(allowed):
            raise InvalidInput(f"The `{field}` of the recipe {recipe.name} must be among {', '.join(allowed)}.")
    if not all(isinstance(data, Data) for data in recipe.inputs.values()):
        raise InvalidInput(f"The inputs of the recipe {recipe.name} must come from generators, such as `normal`.")


def _vet_check(check: Check) -> None:
    """Raises if a check cannot be listed, or is beyond the default limits.

    Such a check would have every run of its suite refused.
    """
    defaults = Settings.model_fields
    limits = Limits(defaults["max_case_bytes"].default, defaults["max_case_flops"].default)
    try:
        check.info.model_dump_json()
        limits.admit(check.signature)
    except Exception as error:
        raise InvalidInput(f"The check {check.name} is invalid. {in_one_line(error)}") from error
