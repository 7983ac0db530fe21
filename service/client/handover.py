"""The memory of one call of a caller's function: views as the check lays them out, and what became of them."""

from collections.abc import Collection, Mapping
from typing import Any

from ..engine.backends.torch.tensors import DeviceBuffer, torch_dtype
from ..engine.cases.catalog import CheckInfo
from ..engine.floats.formats import E2M1, Array
from ..engine.floats.nibbles import pack_nibbles
from ..engine.tensors.buffers import Buffer, change_between
from ..engine.tensors.layouts import Layout, lay_out, layout_of, strided
from ..engine.tensors.specs import Shape, TensorSpec
from ..engine.verdict.report import Finding
from ..engine.verdict.side_effects import input_overwritten, stray_write

_UNWRITTEN = (
    "The function has a parameter `out`, which was given memory for this result, and it wrote nothing there. "
    "Look for a copy, such as out.contiguous(). If `out` means something else, rename it."
)


def stated_layout(check: CheckInfo, slot: str, shape: Shape) -> Layout:
    if check.layouts and slot in check.layouts:
        return check.layouts[slot]
    return layout_of("transposed" if slot in check.transposed else "dense", shape)


class Handover:
    """Holds copies of a check's inputs, and memory for outputs. Without a `torch_device` they are NumPy arrays."""

    def __init__(self, check: CheckInfo, torch_device: str | None) -> None:
        self._check, self._torch_device = check, torch_device
        self._originals: dict[str, Array] = {}
        self._buffers: dict[str, Buffer] = {}
        self._on_device: dict[str, DeviceBuffer] = {}
        self._addresses: dict[str, int] = {}
        self.inputs: dict[str, Any] = {}
        self.outputs: dict[str, Any] = {}

    def add_input(self, slot: str, values: Array, shape: Shape, gaps: float | None = None) -> None:
        """`shape` is the one in which the function takes the values. `gaps` stands in place of the poison."""
        layout = stated_layout(self._check, slot, values.shape)
        if self._is_packed(slot):
            values = pack_nibbles(values)
            shape, layout = values.shape, layout_of("dense", values.shape)
        if shape != values.shape:
            values = lay_out(values, layout).reshape(shape)
            strides = tuple(stride // values.itemsize for stride in values.strides)
            layout = strided(layout.name, shape, layout.offset, strides)
        self._originals[slot] = values
        self.inputs[slot] = self._hand_over(slot, Buffer.holding(values, layout, gaps))

    def add_output(self, slot: str, spec: TensorSpec) -> None:
        if self._is_packed(slot):
            spec = TensorSpec(dtype="uint8", shape=(*spec.shape[:-1], spec.shape[-1] // 2))
        is_as_stated = slot in self._check.outputs and spec.shape == self._check.outputs[slot].shape
        layout = stated_layout(self._check, slot, spec.shape) if is_as_stated else layout_of("dense", spec.shape)
        self.outputs[slot] = self._hand_over(slot, Buffer.for_output(spec, layout))

    def inputs_among(self, returned: Collection[Any]) -> set[str]:
        """Gives the inputs that start where one of these tensors does."""
        addresses = {_address(tensor) for tensor in returned}
        return {slot for slot in self.inputs if self._addresses[slot] in addresses}

    def has_changed(self, slot: str) -> bool:
        return change_between(self._originals[slot], self._buffers[slot].tensor) is not None

    def fetch(self) -> None:
        """Brings back what the function wrote on a device. Call it before asking what has changed."""
        for each in self._on_device.values():
            each.fetch()

    def findings(self, returned: Mapping[str, Any], overwrites: Collection[str]) -> list[Finding]:
        """Takes the function's outputs and the inputs that it may write to, and gives where else it wrote."""
        # Checks from before inputs were compared state no layouts, and keep their verdicts.
        is_strict = self._check.layouts is not None
        findings = []
        for slot, buffer in self._buffers.items():
            if slot in self.inputs and slot not in overwrites:
                findings += input_overwritten(slot, self._originals[slot], buffer.tensor, is_strict)
            findings += stray_write(slot, buffer, fails=is_strict or slot in self.outputs)
        for slot in self.outputs.keys() & returned.keys():
            is_elsewhere = _address(returned[slot]) != self._addresses[slot]
            if is_elsewhere and self._buffers[slot].tensor.size and self._buffers[slot].is_unwritten:
                findings.append(Finding(kind="unwritten", cause="out_ignored", output=slot, message=_UNWRITTEN))
        return findings

    def _is_packed(self, slot: str) -> bool:
        """PyTorch holds 4-bit elements only in pairs."""
        spec = self._check.inputs.get(slot) or self._check.outputs.get(slot)
        return bool(self._torch_device and spec and spec.dtype == E2M1.name)

    def _hand_over(self, slot: str, buffer: Buffer) -> Any:
        self._buffers[slot] = buffer
        if self._torch_device:
            self._on_device[slot] = DeviceBuffer(buffer, self._torch_device)
        tensor = self._on_device[slot].view() if self._torch_device else buffer.view()
        if self._is_packed(slot):
            tensor = tensor.view(torch_dtype(E2M1.name))
        self._addresses[slot] = _address(tensor) or 0
        return tensor


def _address(tensor: Any) -> int | None:
    if hasattr(tensor, "__array_interface__"):
        return int(tensor.__array_interface__["data"][0])
    try:
        return int(tensor.data_ptr())
    except (AttributeError, RuntimeError):  # It is no tensor, or a sparse one.
        return None
