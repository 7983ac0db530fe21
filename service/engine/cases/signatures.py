"""From an op, attributes and the dtypes and shapes of some inputs, to a checked Signature."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...errors import InvalidInput, unknown
from ..floats.formats import CASE_DTYPES, FORMATS
from ..ops.base import Op, Slot
from ..tensors.specs import GRAD, MAX_RANK, Shape, TensorSpec, list_slot
from .case import Signature


def input_slot(op: Op[Any], name: str) -> Slot | None:
    """Gives the slot that a tensor of this name fills, or None."""
    return next((slot for slot in op.inputs if slot.takes(name)), None)


def upstream_slot(op: Op[Any]) -> str:
    return op.outputs[0].name + GRAD


def upstream_slots(op: Op[Any]) -> list[str]:
    """Gives the upstream gradients that a gradient case may bring, that of the main output first."""
    return [upstream_slot(op), *(slot.name + GRAD for slot in op.outputs[1:] if slot.has_upstream)]


def input_names(op: Op[Any]) -> list[str]:
    names = [slot.first_tensor for slot in op.inputs]
    return [*names, *upstream_slots(op)] if op.has_gradient else names


def slot_dtypes(slot: Slot, case_dtype: str) -> list[str]:
    return list(dict.fromkeys(case_dtype if dtype == "case" else dtype for dtype in slot.dtypes))


def in_slot_order(op: Op[Any], names: Iterable[str]) -> list[str]:
    """Takes tensors' names, and gives the forward inputs in order. Refuses an unknown or a missing one."""
    given = dict.fromkeys(names)
    ordered: list[str] = []
    for slot in op.inputs:
        members = list_slot(given, slot.name) if slot.is_list else [name for name in given if name == slot.name]
        if not members and not slot.optional:
            ordered.append(slot.first_tensor)
        ordered += members
    for name in sorted(given.keys() - {*ordered, *input_names(op)}):
        if input_slot(op, name):
            raise InvalidInput(unknown("input", name, ordered) + " A list is numbered from 0, without gaps.")
        raise InvalidInput(unknown(f"input of {op.name}", name, input_names(op)))
    if missing := [name for name in ordered if name not in given]:
        raise InvalidInput(f"{op.name} needs the input {' and '.join(missing)}.")
    return ordered


def sign(
    op: Op[Any], attrs: Any, inputs: Mapping[str, TensorSpec], dtype: str | None, grad: Sequence[str] | None = None
) -> Signature:
    """Takes an op, its attributes and its inputs' specs, and gives the Signature. Raises InvalidInput for a misfit.

    `grad` names the inputs to differentiate by, and is None in a forward case.
    """
    specs = {name: inputs[name] for name in in_slot_order(op, inputs)}
    for name, spec in inputs.items():
        if len(spec.shape) > MAX_RANK:
            raise InvalidInput(f"{name} has {len(spec.shape)} dimensions, and at most {MAX_RANK} are allowed.")
    dtype = op.case_dtype({name: spec.dtype for name, spec in specs.items()}, attrs, dtype)
    if dtype not in CASE_DTYPES:
        name, spec = next(iter(specs.items()))
        raise InvalidInput(f"A case of {op.name} is in bfloat16, float16 or float32, but {name} is {spec.dtype}.")
    for name, spec in specs.items():
        allowed = slot_dtypes(input_slot(op, name) or op.inputs[0], dtype)
        if spec.dtype not in allowed:
            raise InvalidInput(f"{name} is {spec.dtype}, but in a {dtype} case it must be {' or '.join(allowed)}.")
    shapes = op.output_shapes({name: spec.shape for name, spec in specs.items()}, attrs)
    outputs = {
        slot.name: TensorSpec(
            dtype=specs[slot.updates].dtype if slot.updates else op.slot_dtype(slot, attrs, dtype),
            shape=shapes[slot.name],
            optional=slot.optional,
        )
        for slot in op.outputs
        if not slot.optional or slot.name in shapes
    }
    if grad is None:
        return Signature(op.name, dtype, attrs, specs, outputs)

    if not op.has_gradient:
        raise InvalidInput(f"{op.name} has no gradient.")
    for name in grad:
        if name not in differentiable(op, specs):
            raise InvalidInput(unknown("input to differentiate by", name, differentiable(op, specs)))
    # A caller who brings the main upstream gradient may leave out the others. Otherwise all are generated.
    wanted = [name for name in upstream_slots(op) if name in inputs or upstream_slot(op) not in inputs]
    upstream = {name: outputs[name.removesuffix(GRAD)] for name in wanted}
    for name, due in upstream.items():
        require_spec(name, inputs.get(name, due), due)
    gradients = {name + GRAD: spec for name, spec in specs.items() if name in grad}
    return Signature(op.name, dtype, attrs, specs | upstream, gradients)


def forward_shapes(signature: Signature) -> dict[str, Shape]:
    return {name: spec.shape for name, spec in signature.inputs.items() if not name.endswith(GRAD)}


def differentiable(op: Op[Any], inputs: Mapping[str, TensorSpec]) -> list[str]:
    slots = {name: input_slot(op, name) for name, spec in inputs.items() if spec.dtype in FORMATS}
    return [name for name, slot in slots.items() if slot and slot.has_gradient]


def require_spec(name: str, given: TensorSpec, due: TensorSpec) -> None:
    if (given.dtype, given.shape) != (due.dtype, due.shape):
        raise InvalidInput(f"{name} must be {due.dtype} {list(due.shape)}, but is {given.dtype} {list(given.shape)}.")
