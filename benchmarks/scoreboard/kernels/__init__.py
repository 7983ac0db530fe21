"""Kernels of every op, over an `Arithmetic` that decides how they sum and what they round."""

from collections.abc import Callable

import numpy as np

from bf16check.engine.backends.numpy import widened
from bf16check.engine.cases.case import Case
from bf16check.engine.floats.formats import Array, numpy_dtype
from bf16check.engine.tensors.specs import GRAD

from . import curves, pointwise, products, rows, windows
from .arithmetic import Arithmetic

Run = Callable[[Case], dict[str, Array]]
"""From a case to its outputs, which may still be wider than their dtypes."""

FORMS = pointwise.FORMS | curves.FORMS | rows.FORMS | products.FORMS | windows.FORMS
"""Each op's textbook form: `form(arithmetic, tensors, attrs, upstream)`, where a forward case has no upstream."""


def kernel(form=None, **arithmetic) -> Run:
    """`form` is by default the textbook's, and `arithmetic` holds fields of `Arithmetic`."""

    def run(case):
        tensors = widened(case)
        upstream = next((array for slot, array in tensors.items() if slot.endswith(GRAD)), None)
        m = Arithmetic(numpy_dtype(case.dtype), **arithmetic)
        computed = (form or FORMS[case.op])(m, tensors, case.attrs, upstream)
        return {slot: np.reshape(computed[slot.removesuffix(GRAD)], spec.shape) for slot, spec in case.outputs.items()}

    return run


PLAIN = kernel()


def execute(run: Run, case: Case) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        computed = run(case)
        return {slot: np.asarray(computed[slot]).astype(numpy_dtype(spec.dtype)) for slot, spec in case.outputs.items()}
