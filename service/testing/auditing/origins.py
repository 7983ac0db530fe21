"""Finds the calls in which the first NaN, infinity and float16 overflow arise."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ...engine.floats.formats import CASE_DTYPES
from ...engine.verdict.place import Place
from ...tracing.aten import short_name, written_by
from ...tracing.memory import dtype_of
from .calls import is_dense, listed

Kind = Literal["NaN", "infinity", "float16 overflow"]
_INFINITE_AT_ZERO = ("div", "reciprocal", "rsqrt", "log", "log2", "log10", "pow")


@dataclass(frozen=True)
class Origin:
    op: str
    place: Place
    was_given: bool = False
    """An argument held it already, so it arose before the audit or in a kernel that PyTorch does not see."""

    def __str__(self) -> str:
        return f"{'an argument' if self.was_given else 'the result'} of {self.op} in {self.place}"


def _can_be_scanned(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and is_dense(value) and dtype_of(value) in (*CASE_DTYPES, "float64")


def _holds(value: Any, test: str) -> bool:
    """Takes "isnan" or "isinf"."""
    if isinstance(value, float):
        return bool(getattr(math, test)(value))
    return _can_be_scanned(value) and bool(getattr(value, test)().any())


class Origins:
    def __init__(self) -> None:
        self.first: dict[Kind, Origin] = {}
        self._with_infinity: set[Any] = set()

    def look(self, op: Any, arguments: Mapping[str, Any], results: Mapping[int, Any], place: Place) -> None:
        """Comes after each call, when the arguments that it wrote to have lost their earlier values."""
        # A sum is the cheapest way to see that all is finite.
        suspects = [each for each in results.values() if _can_be_scanned(each) and not math.isfinite(each.sum())]
        if not suspects:
            return
        read = [each for name, value in arguments.items() if name not in written_by(op) for each in listed(value)]
        if "NaN" not in self.first and any(_holds(each, "isnan") for each in suspects):
            self.first["NaN"] = Origin(str(op), place, any(_holds(each, "isnan") for each in read))
        for result in filter(lambda each: _holds(each, "isinf"), suspects):
            storage = StorageWeakRef(result.untyped_storage())
            # An infinity that is asked for, as in a mask, does not arise.
            if storage not in self._with_infinity and not any(_holds(each, "isinf") for each in read):
                self.first.setdefault(_kind(op, result, read), Origin(str(op), place))
            self._with_infinity.add(storage)


def _kind(op: Any, result: Any, read: list[Any]) -> Kind:
    has_a_pole = short_name(op).removesuffix("_") in _INFINITE_AT_ZERO
    is_at_a_pole = has_a_pole and any(torch.as_tensor(each).eq(0).any() for each in read if _is_numeric(each))
    return "float16 overflow" if result.dtype == torch.float16 and not is_at_a_pole else "infinity"


def _is_numeric(value: Any) -> bool:
    return isinstance(value, int | float) or _can_be_scanned(value)
