"""Judges outputs that the caller computed: for a named check, or for inputs of their own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from ...errors import InvalidInput, TooLarge, unknown
from ...models import RequestModel
from ..cases.catalog import Check, fill
from ..cases.cost import Limits
from ..cases.signatures import differentiable, input_names, input_slot, sign, upstream_slot, upstream_slots
from ..floats.formats import Array, CaseDtype, canonical_name
from ..graphs.bundles import split_graph_bundle
from ..graphs.verify import verify_graph
from ..ops.base import Op
from ..tensors.bundle import bundle_format, parse_json_bundle, read_bundle
from ..tensors.file_types import HEAD_BYTES
from ..tensors.json import TENSOR_SCHEMA
from ..tensors.patterns import as_due
from ..tensors.specs import GRAD, TensorSpec
from ..verdict.judge import judge
from ..verdict.policy import Policy
from ..verdict.result import Result
from ..verdict.side_effects import overwritten_inputs, with_findings
from .reading import read_attrs, read_inputs, read_tensor

TensorNodes = Annotated[dict[str, Any], WithJsonSchema({"type": "object", "additionalProperties": TENSOR_SCHEMA})]


class Upload(RequestModel):
    """The caller's own case and their kernel's outputs."""

    attrs: dict[str, Any] = Field({})
    dtype: CaseDtype | None = None
    inputs: TensorNodes
    outputs: TensorNodes


@dataclass(frozen=True)
class Bundle:
    source: Path | bytes
    """A file, or its content."""
    limits: Limits

    def read(self, dtypes: Mapping[str, str], otherwise: str) -> dict[str, Any]:
        """Gives the file's arrays by slot, or its parsed JSON object.

        `dtypes` says where uint16 in an `.npz` stands for bfloat16, and `otherwise` speaks for the other slots.
        """
        size = len(self.source) if isinstance(self.source, bytes) else self.source.stat().st_size
        if not size:
            raise InvalidInput("The bundle is empty. With curl, send it as --data-binary @FILE.")
        if bundle_format(self._bytes(HEAD_BYTES)) != "json":
            return read_bundle(self.source, lambda slot: dtypes.get(slot, otherwise), self.limits.bundle_bytes)
        if size > self.limits.json_bytes:
            raise TooLarge(
                f"The JSON is larger than BF16CHECK_MAX_JSON_BYTES ({self.limits.json_bytes} bytes). Send safetensors."
            )
        # What a bare list holds depends on the other tensors, so they are read later.
        return parse_json_bundle(self._bytes(size))

    def _bytes(self, count: int) -> bytes:
        if isinstance(self.source, bytes):
            return self.source[:count]
        with self.source.open("rb") as file:
            return file.read(count)


def verify_check(check: Check, outputs: Mapping[str, Any], seed: int, policy: Policy) -> Result:
    """Takes a kernel's outputs for a named check and seed, as arrays or JSON tensors, and gives the verdict.

    Inputs among them are as the kernel left them.
    """
    inputs, due = check.signature.inputs, check.signature.outputs
    arrays = {name: _read_output(name, node, due) for name, node in outputs.items() if name not in inputs}
    after = {name: read_tensor(node, inputs[name].dtype, name) for name, node in outputs.items() if name in inputs}
    case = check.case(seed)
    overwritten = overwritten_inputs(case, after)
    return with_findings(judge(case, arrays, policy, check=check.name, seed=seed), overwritten)


def verify_check_bundle(check: Check, bundle: Bundle, seed: int, policy: Policy) -> Result:
    specs = {**check.signature.inputs, **check.signature.outputs}
    outputs = bundle.read({name: spec.dtype for name, spec in specs.items()}, check.dtype)
    return verify_check(check, outputs, seed, policy)


def verify_case(op: Op[Any], upload: Upload, policy: Policy, limits: Limits, *more_attrs: Mapping[str, Any]) -> Result:
    """Takes the caller's inputs and at least one output, and judges the outputs that it is given."""
    stated = read_attrs(op, upload.attrs, *more_attrs)
    sources, specs = read_inputs(op, stated.attrs, upload.inputs, upload.dtype, may_generate=False)
    signature = sign(op, stated.attrs, specs, _case_dtype(op, upload, specs), _differentiated(op, upload, specs))
    if not upload.outputs:
        raise InvalidInput(f"There is no output to judge. Give at least one of {', '.join(signature.outputs)}.")
    outputs = {name: _read_output(name, node, signature.outputs) for name, node in upload.outputs.items()}
    given = {name: spec for name, spec in signature.outputs.items() if name in outputs}
    signature = replace(signature, outputs=given)
    limits.admit(signature, runs_kernel=False)

    idle_backends = [f"The {name} backend is not used: the outputs are given." for name in stated.backends]
    case = fill(signature, sources, key="")
    return judge(case, outputs, policy, warnings=stated.warnings + idle_backends)


def _case_dtype(op: Op[Any], upload: Upload, specs: Mapping[str, TensorSpec]) -> str | None:
    """Gives the dtype that the upload states. Where an op's inputs differ in dtype, its result states it too."""
    if upload.dtype or not op.mixes_dtypes or len({specs[name].dtype for name in differentiable(op, specs)}) < 2:
        return upload.dtype
    if upstream_slot(op) in specs:
        return specs[upstream_slot(op)].dtype
    name = op.outputs[0].name
    return read_tensor(upload.outputs[name], "float32", name).dtype.name if name in upload.outputs else None


def _differentiated(op: Op[Any], upload: Upload, specs: Mapping[str, TensorSpec]) -> list[str] | None:
    """Gives the inputs to differentiate by, or None for a forward case."""
    if upstream_slot(op) in specs:
        return differentiable(op, specs)
    if op.has_gradient and any(name.endswith(GRAD) for name in upload.outputs):
        raise InvalidInput(f"A gradient can be judged only with the upstream gradient {upstream_slot(op)} as an input.")
    return None


def verify_case_bundle(
    op: Op[Any], bundle: Bundle, dtype: str | None, policy: Policy, *attrs: Mapping[str, Any]
) -> Result:
    """Takes a bundle of inputs and outputs side by side, or the JSON of an Upload, and gives the verdict.

    `dtype` is the query's.
    """
    fields = _as_upload(op, bundle.read({}, dtype or "bfloat16"))
    if fields.get("dtype") is None:
        fields["dtype"] = dtype
    upload = Upload.parse(fields, "field")
    if dtype is not None and canonical_name(dtype) != upload.dtype:
        raise InvalidInput(f"The query says dtype={dtype}, and the body {upload.dtype}. Give it once.")
    return verify_case(op, upload, policy, bundle.limits, *attrs)


def verify_graph_bundle(bundle: Bundle, policy: Policy) -> Result:
    """Takes a bundle of a graph, its inputs and a kernel's outputs, and gives the verdict."""
    return verify_graph(*split_graph_bundle(bundle.read({}, "bfloat16")), policy, bundle.limits)


def _as_upload(op: Op[Any], content: dict[str, Any]) -> dict[str, Any]:
    if "inputs" in content or "outputs" in content:
        return content
    settings = {name: content[name] for name in ("attrs", "dtype") if name in content}
    tensors = {name: node for name, node in content.items() if name not in settings}
    return settings | sort_slots(op, tensors)


def sort_slots(op: Op[Any], tensors: Mapping[str, Any]) -> dict[str, Any]:
    """Takes tensors by name, and gives them sorted into `inputs` and `outputs`."""
    output_names = [slot.name for slot in op.outputs]
    parts: dict[str, Any] = {"inputs": {}, "outputs": {}}
    for name, tensor in tensors.items():
        if input_slot(op, name) or name in upstream_slots(op):
            parts["inputs"][name] = tensor
        elif name in output_names or input_slot(op, name.removesuffix(GRAD)):
            parts["outputs"][name] = tensor
        else:
            raise InvalidInput(unknown(f"slot of {op.name}", name, input_names(op) + output_names))
    return parts


def _read_output(name: str, node: Any, due: Mapping[str, TensorSpec]) -> Array:
    if name in due:
        return as_due(name, read_tensor(node, due[name].dtype, name), due[name])
    message = unknown("output", name, due)
    if not name.endswith(GRAD) and any(each.endswith(GRAD) for each in due):
        message += " A gradient case has no forward output."
    raise InvalidInput(message)
