"""Kernels that are wrong only at some size, on some path, in some memory layout or with some option.

Each is modelled in NumPy on a public bug report, and has a correct twin: the same kernel with the fault mended. A
language model wrote them without sight of the checks. None is the reported code, and the dtype is the model's choice.
`Fault.departure` says where the op, the cause or the sizes are not the report's. Memory that a kernel never writes
holds zeros. `examples.py` has an input that shows each fault.
"""

from . import convolutions, elementwise, norms, pooling, products, reductions, softmax, tables
from .fault import Fault

FAULTS: tuple[Fault, ...] = tuple(
    fault
    for family in (norms, softmax, reductions, products, convolutions, pooling, tables, elementwise)
    for fault in family.FAULTS
)

__all__ = ["FAULTS", "Fault"]
