"""Kernels of a transformer's ops, faulty and correct, in the form in which the scoreboard calls them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

Tensors = Mapping[str, np.ndarray]
Kernel = Callable[[Tensors, Mapping[str, Any]], Tensors]
"""Takes the inputs by slot and all attributes, and gives the outputs or the gradients by slot, in their dtypes.

It raises NotImplementedError for a case that it does not support.
"""


@dataclass(frozen=True, kw_only=True)
class Fault:
    """A kernel with one fault, and the same kernel mended."""

    name: str
    op: str
    description: str
    report: str
    """The public report that it is modelled on, as `owner/repo#N`."""
    causes: tuple[str, ...]
    """The findings that would send its author to the faulty line."""
    faulty: Kernel
    correct: Kernel
    dtype: str = "bfloat16"
    direction: str = "forward"
    departure: str = ""
    """Where the model goes beyond the report."""


@dataclass(frozen=True, kw_only=True)
class Style:
    """A correct kernel, written as some library writes it."""

    name: str
    op: str
    description: str
    forward: Kernel
    backward: Kernel | None = None
