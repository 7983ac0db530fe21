"""Small cases from plain values, and their verdicts."""

import numpy as np

from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases.catalog import fill
from bf16check.engine.cases.reference import formula_of
from bf16check.engine.cases.signatures import differentiable, sign, upstream_slot
from bf16check.engine.floats.formats import numpy_dtype
from bf16check.engine.ops import OPS
from bf16check.engine.tensors.specs import TensorSpec
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy

NOTHING_TO_JUDGE = "The output is empty, so nothing was judged"
NUMPY = BACKENDS["numpy"]


def stored(values, dtype="bfloat16"):
    with np.errstate(all="ignore"):
        return np.asarray(values, np.float64).astype(numpy_dtype(dtype))


def case_of(op, inputs, dtype="bfloat16", **attrs):
    """Lists are stored in `dtype`, and arrays are taken as they are."""
    op = OPS[op]
    arrays = {name: each if isinstance(each, np.ndarray) else stored(each, dtype) for name, each in inputs.items()}
    specs = {name: TensorSpec.of(name, array) for name, array in arrays.items()}
    grad = differentiable(op, specs) if upstream_slot(op) in specs else None
    return fill(sign(op, op.attributes.parse(attrs, "attribute"), specs, None, grad), arrays, key="")


def reference_of(case, output=None):
    output = output or next(iter(case.outputs))
    return formula_of(case, output).reference().reshape(case.outputs[output].shape)


def verdict(case, outputs, **policy):
    """Outputs that are left out come from the numpy backend. Anything but a dict is the first output."""
    outputs = outputs if isinstance(outputs, dict) else {next(iter(case.outputs)): outputs}
    given = {name: stored(values, case.outputs[name].dtype) for name, values in outputs.items()}
    return judge(case, {**NUMPY.run(case, "cpu").outputs, **given}, Policy(**policy))


def passes_or_is_empty(result):
    """An empty case shows that a kernel runs and keeps to its buffers, and earns no pass."""
    return result.status == "passed" or (result.status, result.reason) == ("inconclusive", NOTHING_TO_JUDGE)


def kinds(result):
    return [finding.cause for finding in result.findings]
