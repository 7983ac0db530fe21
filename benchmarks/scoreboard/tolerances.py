"""The tolerances that kernel tests use today, against the reference rounded to the output's dtype."""

import numpy as np

from bf16check.engine.cases.case import Case
from bf16check.engine.cases.reference import formula_of
from bf16check.engine.floats.formats import Array, numpy_dtype

TOLERANCES = {
    "atol=rtol=0.01": dict.fromkeys(("bfloat16", "float16", "float32", "float64"), (0.01, 0.01)),
    "assert_close": {
        "bfloat16": (1.6e-2, 1e-5),
        "float16": (1e-3, 1e-5),
        "float32": (1.3e-6, 1e-5),
        "float64": (1e-7, 1e-7),
    },
}
"""(rtol, atol) by dtype. Integers must be equal."""


@np.errstate(all="ignore")
def expected_outputs(case: Case) -> dict[str, Array]:
    return {
        slot: np.reshape(formula_of(case, slot).reference(), spec.shape).astype(numpy_dtype(spec.dtype))
        for slot, spec in case.outputs.items()
    }


@np.errstate(all="ignore")
def exceeded(outputs: dict[str, Array], expected: dict[str, Array]) -> frozenset[str]:
    """The names of the tolerances that these outputs fail."""
    failed = set()
    for slot, due in expected.items():
        differs = outputs[slot] != due
        got, wanted = outputs[slot][differs].astype(np.float64), due[differs].astype(np.float64)
        for name, by_dtype in TOLERANCES.items():
            if not np.allclose(got, wanted, *by_dtype.get(due.dtype.name, (0, 0)), equal_nan=True):
                failed.add(name)
    return frozenset(failed)
