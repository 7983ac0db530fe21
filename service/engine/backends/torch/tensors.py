"""Between NumPy arrays and PyTorch tensors, which have no bfloat16 in common but its bits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...floats.formats import BFLOAT16, Array
from ...tensors.buffers import GUARD_BYTES, Buffer


def to_tensor(array: Array, device: str) -> Any:
    """Gives a copy of the array on the device, with the same order in memory."""
    import torch

    if array.dtype == BFLOAT16.dtype:
        return torch.from_numpy(array.copy("K").view(np.int16)).view(torch.bfloat16).to(device)
    return torch.from_numpy(array.copy("K")).to(device)


class DeviceBuffer:
    """A buffer as PyTorch holds it on a device, with the same offset, strides, gaps and margins."""

    def __init__(self, buffer: Buffer, device: str) -> None:
        import torch

        self._buffer = buffer
        self._on_host = torch.from_numpy(buffer.memory.view(np.uint8))
        self._on_device = self._on_host.to(device)

    def view(self) -> Any:
        import torch

        array, layout, memory = self._buffer.tensor, self._buffer.layout, self._on_device
        storage = memory.untyped_storage()[GUARD_BYTES : len(memory) - GUARD_BYTES]
        tensor = torch.empty(0, dtype=getattr(torch, array.dtype.name), device=memory.device)
        return tensor.set_(storage, layout.offset, array.shape, layout.strides)

    def fetch(self) -> None:
        """Brings the buffer up to date with what a kernel wrote on the device."""
        if self._on_device is not self._on_host:
            self._on_host.copy_(self._on_device)


def to_array(tensor: Any) -> Array:
    import torch

    dense = tensor.detach().resolve_neg().to_dense().cpu()
    return np.asarray(
        dense.view(torch.int16).numpy().view(BFLOAT16.dtype) if dense.dtype == torch.bfloat16 else dense.numpy()
    )


def differentiate(outputs: Sequence[Any], inputs: Sequence[Any], upstream: Sequence[Any]) -> list[Any]:
    """Gives the inputs' gradients. An output besides the first may depend on none of them."""
    import torch

    used = [0, *(place for place, output in enumerate(outputs) if place and output.requires_grad)]
    chosen, given = ([each[place] for place in used] for each in (outputs, upstream))
    return list(torch.autograd.grad(chosen, inputs, given, materialize_grads=True))
