"""The caller's own case, run here: Paddle's OpTest, with the caller's tolerances beside the grade."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, WithJsonSchema

from ...errors import InvalidInput, unknown
from ...models import RequestModel
from ..backends.base import Backend
from ..cases.case import Case, Signature
from ..cases.catalog import RANDOM_UPSTREAM, fill
from ..cases.cost import Limits
from ..cases.reference import formula_of
from ..cases.signatures import differentiable, sign, upstream_slot, upstream_slots
from ..check import run_case
from ..floats.distances import widen
from ..floats.formats import Array, CaseDtype
from ..intervals.formula import Formula
from ..intervals.precision import IDEAL
from ..ops import find_op
from ..ops.attributes import Real
from ..ops.base import Op
from ..ops.recipes.generators import Data, constant
from ..options import RunOptions
from ..tensors.decoding import decode_text
from ..tensors.json import TENSOR_SCHEMA, read_json_tensor, write_json_tensor
from ..tensors.json_syntax import parse_tensors
from ..tensors.specs import GRAD, TensorSpec, list_slot
from ..verdict.result import Comparison, Result
from .numeric_gradient import central_differences, numeric_flops
from .reading import Generated, read_attrs, read_inputs
from .uploads import TensorNodes

# Paddle's rule: below this size an expected value counts as 1, so that the error is absolute there.
_RELATIVE_FROM = 1e-3
_BYTES_PER_RETURNED_VALUE = 24
_BYTES_PER_COMPARED_VALUE = 72
_INPUTS_SCHEMA = {"type": "object", "additionalProperties": {"anyOf": [TENSOR_SCHEMA, Generated.model_json_schema()]}}

Tolerance = Annotated[Real, Field(ge=0)]


class OpTest(RequestModel):
    attrs: dict[str, Any] = Field({})
    dtype: CaseDtype | None = None
    inputs: Annotated[dict[str, Any], WithJsonSchema(_INPUTS_SCHEMA)]
    grad: list[str] | None = Field(None, description="The inputs to differentiate by.")
    no_grad_set: list[str] = Field([])
    expected: TensorNodes = Field({}, description="The caller's own values. `X@GRAD` is a user-defined gradient.")
    numeric_grad_delta: Annotated[Real, Field(gt=0)] | None = None
    atol: Tolerance | None = None
    rtol: Tolerance | None = None
    max_relative_error: Tolerance | None = None

    @property
    def has_tolerance(self) -> bool:
        return (self.atol, self.rtol, self.max_relative_error) != (None, None, None)


@dataclass(frozen=True)
class PreparedTest:
    """An OpTest that has been read, checked and priced. Nothing has been generated yet."""

    test: OpTest
    signature: Signature
    sources: Mapping[str, Array | Data]
    expected: Mapping[str, Array]
    backends: list[str]
    warnings: list[str]
    returns_outputs: bool


def prepare_test(op_name: str, body: bytes, limits: Limits, returns_outputs: bool) -> PreparedTest:
    """Takes an op's name and a request's JSON, and gives the test, checked and priced. It generates no data."""
    op = find_op(op_name)
    fields = parse_tensors(decode_text(body))
    if isinstance(fields, dict) and "outputs" in fields:
        raise InvalidInput(
            f"Give expected values as 'expected', or your kernel's 'outputs' to /v1/ops/{op.name}/verify."
        )
    test = OpTest.parse(fields, "field")
    if (test.expected or test.numeric_grad_delta) and not test.has_tolerance:
        raise InvalidInput("'expected' and 'numeric_grad_delta' need a tolerance: atol, rtol or max_relative_error.")
    stated = read_attrs(op, test.attrs)
    sources, specs = read_inputs(op, stated.attrs, test.inputs, test.dtype, may_generate=True)
    expects_gradient = any(name.endswith(GRAD) for name in test.expected)
    is_gradient = (
        test.grad or test.no_grad_set or test.numeric_grad_delta or expects_gradient or upstream_slot(op) in specs
    )
    signature = sign(op, stated.attrs, specs, test.dtype, _differentiated(op, test, specs) if is_gradient else None)

    _admit(test, signature, limits, returns_outputs)
    if is_gradient:
        size = signature.inputs[upstream_slot(op)].size
        # Paddle differentiates the mean of the output, and a user-defined gradient assumes that.
        upstream = constant((), 1 / max(size, 1)) if expects_gradient else RANDOM_UPSTREAM
        sources = {**dict.fromkeys(upstream_slots(op), upstream), **sources}
    expected = {name: _read_expected(name, node, signature) for name, node in test.expected.items()}
    bare = test.model_copy(update={"inputs": {}, "expected": {}})
    return PreparedTest(bare, signature, sources, expected, stated.backends, stated.warnings, returns_outputs)


def _admit(test: OpTest, signature: Signature, limits: Limits, returns_outputs: bool) -> None:
    limits.admit(signature)
    if test.numeric_grad_delta:
        limits.require_flops(numeric_flops(signature), "Central differences ('numeric_grad_delta') of this case")
    values = sum(spec.size for spec in signature.outputs.values())
    if test.has_tolerance:
        limits.require_bytes(_BYTES_PER_COMPARED_VALUE * values, "Holding this case to a tolerance")
    if returns_outputs and _BYTES_PER_RETURNED_VALUE * values > limits.json_bytes:
        raise InvalidInput("With return_outputs, the answer could pass BF16CHECK_MAX_JSON_BYTES. Use smaller shapes.")


def _differentiated(op: Op[Any], test: OpTest, specs: Mapping[str, TensorSpec]) -> list[str]:
    floats = differentiable(op, specs)

    def expanded(names: list[str]) -> list[str]:
        members = [member for name in names for member in list_slot(specs, name) or [name]]
        for name in members:
            if name not in specs:
                raise InvalidInput(unknown("input to differentiate by", name, floats))
        return members

    excluded = expanded(test.no_grad_set)
    if both := set(expanded(test.grad or [])) & set(excluded):
        raise InvalidInput(f"{min(both)} is in both 'grad' and 'no_grad_set'.")
    chosen = [name for name in expanded(test.grad or floats) if name not in excluded]
    if not chosen:
        raise InvalidInput("'no_grad_set' leaves no input to differentiate by.")
    return chosen


def _read_expected(name: str, node: Any, signature: Signature) -> Array:
    if name not in signature.outputs:
        raise InvalidInput(unknown(f"output of this {signature.direction} case", name, signature.outputs))
    due = signature.outputs[name]
    # Values are taken as they are. Bit patterns mean something only in the output's own dtype.
    are_bits = isinstance(node, dict) and "values" not in node
    array = read_json_tensor(node, due.dtype if are_bits or due.dtype == "bool" else "float64", f"expected {name}")
    if array.shape != due.shape:
        raise InvalidInput(f"expected {name} must have the shape {list(due.shape)}, but has {list(array.shape)}.")
    return array


def run_test(plan: PreparedTest, backend: Backend, options: RunOptions) -> Result:
    """Runs a prepared test on a backend, and gives the verdict with the caller's tolerances applied."""
    case = fill(plan.signature, plan.sources, f"{plan.signature.op}/{options.seed}")
    result, outputs = run_case(case, backend, options.device, options, options.repeat, seed=options.seed)
    if not outputs:
        return result
    with np.errstate(all="ignore"):
        result.tolerance = list(_comparisons(plan, case, outputs))
    if absent := plan.expected.keys() - outputs.keys():
        result.warnings.append(f"The kernel gives no {min(absent)}, so its expected value is not compared.")
    if failed := [
        f"{c.output}: {c.outside} elements miss the tolerance against {c.against}"
        for c in result.tolerance
        if not c.passed
    ]:
        earlier = [str(result.reason)] if result.status == "failed" else []
        result.reason = "; ".join(earlier + failed)
        result.status, result.edge_only = "failed", False
    if plan.returns_outputs:
        result.tensors = {name: write_json_tensor(array) for name, array in outputs.items()}
    return result


def _comparisons(plan: PreparedTest, case: Case, outputs: Mapping[str, Array]) -> Iterator[Comparison]:
    test, delta = plan.test, plan.test.numeric_grad_delta
    for name, got in outputs.items():
        if name in plan.expected:
            yield _compare(name, "expected", got, plan.expected[name], test)
        if delta:
            yield _compare(name, "numeric_grad", got, central_differences(case, name.removesuffix(GRAD), delta), test)
        if test.has_tolerance and not (plan.expected or delta):
            yield _compare(name, "reference", got, _nearest_true_values(formula_of(case, name), got), test)


def _nearest_true_values(formula: Formula, got: Array) -> Array:
    """Gives for each element of `got` the nearest true value, which is mostly the reference.

    At a tie several values are true, and where nothing is judged any is.
    """
    nearest = widen(got).reshape(formula.rows, formula.row_length)
    for tile in formula.grid.tiles() if got.size else ():
        part, values = formula.restricted(*tile), nearest[tile].reshape(-1)
        interval = part.interval(IDEAL)
        reference = part.reference()
        clipped = np.where(np.isnan(values), reference, np.clip(values, interval.low, interval.high))
        is_free = (np.isnan(reference) & (formula.output_format is None)) | (interval.allows_nan & np.isnan(values))
        nearest[tile] = np.where(is_free, values, clipped).reshape(nearest[tile].shape)
    return nearest


def _compare(
    name: str, against: Literal["expected", "numeric_grad", "reference"], got: Array, expected: Array, test: OpTest
) -> Comparison:
    got, expected = widen(got).ravel(), widen(expected).ravel()
    is_same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    error = np.where(is_same, 0, np.nan_to_num(np.abs(got - expected), nan=np.inf, posinf=np.inf))
    size = np.where(np.isfinite(expected), np.abs(expected), 0)
    relative = error / np.where(size < _RELATIVE_FROM, 1, size)
    is_outside = np.zeros(error.shape, bool)
    if (test.atol, test.rtol) != (None, None):
        is_outside |= error > (test.atol or 0) + (test.rtol or 0) * size
    if test.max_relative_error is not None:
        is_outside |= relative > test.max_relative_error
    return Comparison(
        output=name,
        against=against,
        passed=not is_outside.any(),
        outside=int(is_outside.sum()),
        max_abs_error=error.max(initial=0),
        max_relative_error=relative.max(initial=0),
    )
