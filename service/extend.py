"""All that an op or a backend in another package may import. docs/extending.md shows how to write one.

A package announces each op under the entry point group `bf16check.ops`, and each backend under `bf16check.backends`.
"""

from .engine.backends.base import Availability, Backend, DeviceLost, KernelRun, Unsupported
from .engine.cases.case import Case
from .engine.devices.models import Accelerator
from .engine.floats.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FORMATS, Array, FloatFormat, numpy_dtype
from .engine.intervals.choices import (
    compare,
    forms,
    gated,
    lossy,
    may_be_largest,
    or_limit,
    piecewise_slope,
    share_of_maximum,
    where,
)
from .engine.intervals.formula import Operands
from .engine.intervals.functions import erf, erfc, exp, expm1, largest, log, log1p, maximum, minimum, sqrt, tanh
from .engine.intervals.interval import Interval, joined
from .engine.intervals.roles import FormatRoles
from .engine.intervals.sums import dot, mean, sum_to_shape, total
from .engine.ops.attributes import Attributes, Count, Integer, Real
from .engine.ops.base import Op, Routes, Rows, Shapes, Slot, each_element, require_shape, routes_where
from .engine.ops.recipes.generators import (
    Data,
    Draw,
    cancelling,
    constant,
    every_pattern,
    given,
    integers,
    magnitudes,
    normal,
    special_values,
    subnormals,
    uniform,
)
from .engine.ops.recipes.recipe import Recipe
from .engine.ops.spaces.space import UPSTREAM, Outline, Size, Space
from .engine.soundness import assert_op_is_sound
from .engine.tensors.specs import GRAD, Shape, TensorSpec
from .errors import InvalidInput

__all__ = [  # noqa: RUF022 (grouped by use)
    # Declaring an op
    "Op", "Slot", "Attributes", "Count", "Integer", "Real", "Shape", "Shapes", "Rows", "each_element", "require_shape",
    "InvalidInput",
    # Writing its formula
    "Operands", "Interval", "forms", "compare", "where", "or_limit", "joined", "share_of_maximum",
    "exp", "expm1", "log", "log1p", "sqrt", "tanh", "erf", "erfc", "maximum", "minimum", "largest",
    "total", "mean", "dot", "sum_to_shape",
    "lossy", "piecewise_slope", "gated", "may_be_largest", "Routes", "routes_where",
    # Its formats
    "FormatRoles", "BFLOAT16", "FLOAT16", "FLOAT32", "FLOAT64", "FORMATS",
    # Writing its recipes
    "Recipe", "Data", "Draw", "FloatFormat", "normal", "uniform", "integers", "magnitudes", "subnormals", "constant",
    "given", "cancelling", "every_pattern", "special_values", "Space", "Size", "Outline", "UPSTREAM",
    # Testing it
    "assert_op_is_sound",
    # Writing a backend
    "Backend", "Availability", "Accelerator", "Case", "TensorSpec", "KernelRun", "Unsupported", "DeviceLost", "GRAD",
    "Array", "numpy_dtype",
]  # fmt: skip
