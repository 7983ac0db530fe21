"""The `numpy` backend: 16-bit kernels that widen to float32, compute there, and round once."""

import time

import numpy as np

from ...cases.case import Case
from ...floats.formats import FORMATS, Array, numpy_dtype
from ...tensors.specs import GRAD
from ..base import Availability, Backend, KernelRun
from . import (
    activations,
    attention,
    channel_norms,
    convolution,
    elementwise,
    indexing,
    narrow,
    pooling,
    products,
    reductions,
    transformer,
)
from .kernel import Kernel, Tensors

_MODULES = (
    elementwise,
    activations,
    reductions,
    products,
    convolution,
    pooling,
    indexing,
    attention,
    transformer,
    channel_norms,
    narrow,
)
KERNELS: dict[str, Kernel] = {name: kernel for module in _MODULES for name, kernel in module.KERNELS.items()}


def widened(case: Case) -> Tensors:
    """Gives the case's inputs, with the float ones in float32.

    A cast gets its input as it is: float32 on the way would round a float64 twice.
    """
    return {
        slot: array.astype(np.float32) if array.dtype.name in FORMATS and not case.op.endswith("cast") else array
        for slot, array in case.tensors.items()
    }


def compute(case: Case, kernel: Kernel, tensors: Tensors) -> dict[str, Array]:
    """The case's outputs, before they are rounded to their dtypes."""
    if case.direction == "forward":
        computed = kernel.forward(tensors, case.attrs)
    else:
        assert kernel.backward is not None
        upstream = next(array for slot, array in tensors.items() if slot.endswith(GRAD))
        computed = {slot + GRAD: value for slot, value in kernel.backward(tensors, case.attrs, upstream).items()}
    return {slot: np.reshape(computed[slot], spec.shape) for slot, spec in case.outputs.items()}


class NumpyBackend(Backend):
    name = "numpy"
    ops = KERNELS.keys()

    def probe(self) -> Availability:
        return Availability(["cpu"], np.__version__)

    def run(self, case: Case, device: str) -> KernelRun:
        started = time.perf_counter()
        with np.errstate(all="ignore"):
            computed = compute(case, KERNELS[case.op], widened(case))
            outputs = {slot: computed[slot].astype(numpy_dtype(spec.dtype)) for slot, spec in case.outputs.items()}
        return KernelRun(outputs, time.perf_counter() - started, f"NumPy {np.__version__}")
