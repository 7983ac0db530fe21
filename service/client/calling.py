"""How a caller's function is given a case, and how what it returns is read.

Tensors go by position: the upstream gradients if there are any, the required slots, and then the optional ones.
A list slot is one list. Attributes go by keyword, under the op's names or under PyTorch's.
A parameter `out` gets memory for the main output, or for the gradients.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine.backends.torch.tensors import to_tensor
from ..engine.cases.case import Signature
from ..engine.cases.catalog import CheckInfo
from ..engine.floats.formats import E2M1, FORMATS, Array
from ..engine.tensors.patterns import as_due
from ..engine.tensors.specs import GRAD, Shape, TensorSpec, list_slot
from ..engine.verdict.judge import require_outputs
from ..errors import InvalidInput
from . import pytorch_names
from .arrays import arrays_by_slot
from .contract import Contract
from .handover import Handover, stated_layout
from .op_declaration import OpDeclaration
from .parameters import OUT, Parameters, holds, needs_value, parameter_names
from .pytorch_names import Inexpressible, PyTorchName
from .untested import Gap, Skip


@dataclass
class Call:
    """How one check is put to one function."""

    check: CheckInfo
    keywords: dict[str, Any] = field(default_factory=dict)
    left_out: list[Gap] = field(default_factory=list)
    """The optional slots that the check fills and the function lacks."""
    reshaped: dict[str, Shape] = field(default_factory=dict)
    """The inputs that the function takes in another shape than the check's."""
    pairs_for_ints: list[str] = field(default_factory=list)
    """The parameters that get (height, width), though their defaults suggest that they may only take an int."""
    out: dict[str, TensorSpec] = field(default_factory=dict)
    """The results for which the function is given memory."""
    gaps: dict[str, float] = field(default_factory=dict)
    """By input, a number to put around it in place of the poison."""
    unfilled: list[str] = field(default_factory=list)
    """The optional slots that the check leaves empty, though their parameters have no default."""

    @property
    def layouts(self) -> dict[str, str]:
        """By slot, the layouts other than `dense` in which the function gets tensors."""
        specs = {**self.signature.inputs, **self.out}
        names = {slot: stated_layout(self.check, slot, spec.shape).name for slot, spec in specs.items()}
        return {slot: name for slot, name in names.items() if name != "dense"}

    def keeps(self, tensor: str) -> bool:
        """Whether an input or a gradient of the check is part of the case that is run."""
        slot = tensor.removesuffix(GRAD)
        return not any(slot == gap.name or slot in list_slot(self.check.inputs, gap.name) for gap in self.left_out)

    @property
    def signature(self) -> Signature:
        inputs = {name: spec for name, spec in self.check.inputs.items() if self.keeps(name)}
        outputs = {name: spec for name, spec in self.check.outputs.items() if self.keeps(name)}
        return Signature(self.check.op, self.check.dtype, self.check.attrs, inputs, outputs)


class Caller:
    """Calls one function on the checks of one op. Without a `torch_device` it gets NumPy arrays."""

    def __init__(
        self,
        function: Callable[..., Any],
        op: OpDeclaration,
        direction: str,
        torch_device: str | None,
        contract: Contract | None = None,
    ) -> None:
        self.contract = contract or Contract()
        self._function, self._op, self._torch_device = function, op, torch_device
        self.parameters = Parameters(function, self._op, direction)

    def plan(self, check: CheckInfo) -> Call:
        """Gives the call that runs a check. Raises `Skip` if the function cannot be told what the check needs."""
        expected = self.parameters.slots_without_default
        call = Call(check, unfilled=[slot for slot in expected if _slot_value(check.inputs, slot) is None])
        self._add_attributes(call)
        self._leave_out_slots(call)
        self._add_out(call)
        for slot, layout in call.layouts.items():
            self.contract.admit(slot, layout, is_output=slot in call.out)
            if self._torch_device and {**check.inputs, **call.out}[slot].dtype == E2M1.name:
                reason = f"PyTorch packs the 4-bit elements of {slot} in pairs, so it cannot be {layout}"
                raise Skip(slot, reason, "To test them, take NumPy arrays.")
        return call

    def hand_over(self, call: Call, inputs: Mapping[str, Array]) -> Handover:
        """Gives the function's tensors. They are copies, since it may write to them."""
        handover = Handover(call.check, self._torch_device)
        for name, array in inputs.items():
            handover.add_input(name, array, call.reshaped.get(name, array.shape), call.gaps.get(name))
        for name, spec in call.out.items():
            handover.add_output(name, spec)
        return handover

    def invoke(self, call: Call, handover: Handover) -> Any:
        """Calls the function, and gives what it returns."""
        return self._call(call, handover.inputs, {OUT: self._out_argument(call, handover)} if call.out else {})

    def _call(self, call: Call, inputs: Mapping[str, Any], out: Mapping[str, Any]) -> Any:
        arguments = {slot: _slot_value(inputs, slot) for slot in self.parameters.slots}
        by_position = [arguments[slot] for slot in self.parameters.slots_by_position]
        while len(by_position) > self.parameters.fewest_by_position and by_position[-1] is None:
            by_position.pop()
        by_keyword = {name: arguments[slot] for slot, name in self.parameters.slots_by_keyword.items()}
        return self._function(*by_position, **by_keyword, **out, **deepcopy(call.keywords))

    def name_results(self, call: Call, returned: Any) -> dict[str, Any]:
        """Takes one tensor, a sequence in the slots' order or a mapping by slot, and gives the tensors by slot."""
        named = _by_name(returned, self._result_names(call.check))
        return {name: value for name, value in named.items() if value is not None}

    def updated_in_place(self, call: Call, handover: Handover, results: Mapping[str, Any]) -> dict[str, str]:
        """Gives the outputs that the function did not return, each with the input whose place it has taken.

        An optional one counts only if that input has changed.
        """
        updates = (slot for slot in self._op.outputs if slot.name in call.signature.outputs)
        return {
            slot.name: slot.updates
            for slot in updates
            if slot.updates and slot.name not in {*results, *call.out}
            if not slot.optional or handover.has_changed(slot.updates)
        }

    def read_outputs(self, call: Call, given: Mapping[str, Any]) -> dict[str, Array]:
        """Takes the function's results by slot, and gives the outputs that are due.

        Gradients that are not asked for are dropped. Anything else that does not fit raises `InvalidInput`.
        """
        check, due = call.check, call.signature
        unwanted = set(self._result_names(check)) - set(due.outputs)
        outputs = arrays_by_slot({name: value for name, value in given.items() if name not in unwanted})
        outputs = {slot: as_due(slot, array, due.outputs.get(slot)) for slot, array in outputs.items()}
        for slot, shape in call.reshaped.items():
            gradient = outputs.get(slot + GRAD)
            if gradient is not None and gradient.shape == shape:
                outputs[slot + GRAD] = gradient.reshape(check.inputs[slot].shape)
        require_outputs(due, outputs)
        return outputs

    def _add_out(self, call: Call) -> None:
        """An `out` that has a default is left alone in checks that state no layouts, so both paths are tested."""
        check, parameter = call.check, self.parameters.out
        if parameter is None or (check.layouts is None and not needs_value(parameter)):
            return
        if check.direction == "forward":
            call.out = dict([next(iter(check.outputs.items()))])
            return
        for slot, spec in call.signature.inputs.items():
            if slot + GRAD in self._gradient_names(check):
                call.out[slot + GRAD] = spec.model_copy(update={"shape": call.reshaped.get(slot, spec.shape)})

    def _out_argument(self, call: Call, handover: Handover) -> Any:
        """Gives `out` in the form in which the function would return it: one tensor, or a tuple of gradients."""
        if call.check.direction == "forward":
            return next(iter(handover.outputs.values()))
        names = self._gradient_names(call.check)
        while names[-1] not in call.out and not self.parameters.takes(names[-1].removesuffix(GRAD)):
            names.pop()
        gradients = tuple(handover.outputs.get(name) for name in names)
        return gradients if len(names) > 1 or any(slot.is_list for slot in self._op.inputs) else gradients[0]

    def _result_names(self, check: CheckInfo) -> list[str]:
        return self._gradient_names(check) if check.direction == "grad" else list(check.outputs)

    def _add_attributes(self, call: Call) -> None:
        # A check leaves out an attribute that is newer than its op, where that has its default.
        stated, fields = call.check.attrs, self._op.attributes.model_fields
        attrs = {name: stated.get(name, declared.default) for name, declared in fields.items()}
        wanted = [name for name in self.parameters.attributes if name in stated or name in self.parameters.keywords]
        call.keywords = {name: attrs[name] for name in wanted}
        conveyed = set(self.parameters.attributes)
        obstacles: dict[str, str] = {}
        for name in self.parameters.pytorch_names:
            try:
                self._add_pytorch_name(call, name)
                conveyed.update(name.conveys)
            except Inexpressible as reason:
                if needs_value(self.parameters.keywords[name.name]):
                    remedy = f"To test them, give `{name.name}` a default, and take the op's own attributes too."
                    raise Skip(name.name, str(reason), remedy) from None
                obstacles |= dict.fromkeys(name.conveys, str(reason))
                # A parameter that asks for PyTorch's form must not get the op's, where both have one name.
                conveyed.discard(name.name)
                call.keywords.pop(name.name, None)

        for attribute, declared in fields.items():
            if attribute not in conveyed and attrs[attribute] != declared.default:
                why = obstacles.get(attribute, f"the function does not take the attribute {attribute}")
                raise Skip(attribute, why, self._how_to_take(attribute))

    def _add_pytorch_name(self, call: Call, name: PyTorchName) -> None:
        attrs = self._op.attributes.parse(call.check.attrs, "attribute")
        shapes = {slot: spec.shape for slot, spec in call.check.inputs.items()}
        value = name.value(attrs, shapes)
        if not set(name.conveys) <= set(self.parameters.attributes):
            call.reshaped |= {slot: value for slot in name.shapes_inputs if slot in shapes}

        parameter = self.parameters.keywords[name.name]
        if name.is_dtype and not holds(parameter, str):
            value = self._dtype(value)
        elif isinstance(value, tuple) and holds(parameter, int):
            if len(value) == 1 or (name.is_pair and value[0] == value[1]):
                value = value[0]
            else:
                call.pairs_for_ints.append(name.name)
        call.keywords[name.name] = value

    def _dtype(self, name: str) -> Any:
        dtype = FORMATS[name].dtype if name in FORMATS else np.dtype(name)
        return to_tensor(np.zeros(2, dtype), "cpu").dtype if self._torch_device else dtype

    def _how_to_take(self, attribute: str) -> str:
        conveying = [each for each in pytorch_names.ATTRIBUTES.get(self._op.name, []) if attribute in each.conveys]
        others = [f"`{each.name}`" for each in conveying if each.name not in (attribute, *self.parameters.keywords)]
        in_pytorch = f", or PyTorch's {' or '.join(others)}" if others else ""
        return f"To test them, add the parameter `{attribute}`{in_pytorch}."

    def _leave_out_slots(self, call: Call) -> None:
        inputs = call.check.inputs
        for slot in self._op.inputs:
            if slot.first_tensor not in inputs or self.parameters.takes(slot.name):
                continue
            reason = f"the function does not take the input {slot.name}"
            remedy = f"To test it, add the parameter `{parameter_names(slot.name)[0]}=None`."
            call.left_out.append(Gap(slot.name, reason, remedy, skips=False))
            # Ids, masks and tables say what the other inputs mean, and a check of one gradient needs that input.
            is_essential = inputs[slot.first_tensor].dtype not in FORMATS or not slot.has_gradient
            if is_essential or not call.signature.outputs:
                raise Skip(slot.name, reason, remedy)

    def _gradient_names(self, check: CheckInfo) -> list[str]:
        """One name for each float input. An optional slot keeps its place where the check leaves it empty."""
        names, slots = [], {slot.name: slot for slot in self._op.inputs if slot.has_gradient}
        for slot in filter(slots.__contains__, self.parameters.slots):
            for tensor in list_slot(check.inputs, slot) or [slot]:
                if tensor not in check.inputs or check.inputs[tensor].dtype in FORMATS:
                    names.append(tensor + GRAD)
        return names


def _slot_value(tensors: Mapping[str, Any], slot: str) -> Any:
    """A list for a list slot, a tensor for any other, and None for an empty one."""
    members = list_slot(tensors, slot)
    return [tensors[member] for member in members] if members else tensors.get(slot)


def _by_name(returned: Any, names: list[str]) -> Mapping[str, Any]:
    if isinstance(returned, Mapping):
        return returned
    values = returned if isinstance(returned, tuple | list) else [returned]
    if len(values) > len(names):
        raise InvalidInput(f"The function returned {len(values)} values, for {', '.join(names)}.")
    return dict(zip(names, values, strict=False))
