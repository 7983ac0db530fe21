"""A search is named like a check whose recipe is `search`, so that runs select, list and compare it like one."""

from typing import get_args

from ..cases.catalog import split_name
from ..floats.formats import CASE_DTYPES
from ..ops import OPS, find_op
from ..tensors.specs import Direction
from .candidate import Subject


def search_name(op: str, dtype: str, direction: Direction) -> str:
    return f"{op}.search{'' if dtype == CASE_DTYPES[0] else f'.{dtype}'}{'.grad' if direction == 'grad' else ''}"


def search_names(dtype: str | None = None, direction: Direction | None = None) -> list[str]:
    return [
        search_name(name, each_dtype, each_direction)
        for name, op in OPS.items()
        for each_dtype in ([dtype] if dtype else CASE_DTYPES)
        for each_direction in ([direction] if direction else get_args(Direction))
        if each_direction == "forward" or op.has_gradient
    ]


def is_search(name: str) -> bool:
    return split_name(name)[1] == "search"


def subject_of(name: str) -> Subject:
    op, _, dtype, direction = split_name(name)
    return Subject(find_op(op), dtype, direction)
