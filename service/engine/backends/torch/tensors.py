"""Between NumPy arrays and PyTorch tensors, which have no bfloat16 or narrow float in common but its bits."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ....errors import InvalidInput
from ...floats.formats import BFLOAT16, E2M1, E2M3, E3M2, FORMATS, NARROW_FORMATS, Array
from ...floats.nibbles import pack_nibbles, unpack_nibbles
from ...tensors.buffers import GUARD_BYTES, Buffer

_OTHER_NAMES = {E2M1.name: "float4_e2m1fn_x2", E2M3.name: "uint8", E3M2.name: "uint8"}
"""PyTorch packs 4-bit elements in pairs, and has no 6-bit type."""


def torch_dtype(name: str) -> Any:
    import torch

    return getattr(torch, _OTHER_NAMES.get(name, name))


def to_tensor(array: Array, device: str) -> Any:
    """Gives a copy of the array on the device, with the same order in memory."""
    import torch

    name = array.dtype.name
    if name == E2M1.name:
        if not array.ndim or array.shape[-1] % 2:
            raise InvalidInput(
                f"PyTorch packs {name} in pairs along the last axis, and the shape is {list(array.shape)}."
            )
        array = pack_nibbles(array)
    if name == BFLOAT16.name or name in NARROW_FORMATS:
        return torch.from_numpy(array.copy("K").view(f"i{array.itemsize}")).view(torch_dtype(name)).to(device)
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
        tensor = torch.empty(0, dtype=torch_dtype(array.dtype.name), device=memory.device)
        return tensor.set_(storage, layout.offset, array.shape, layout.strides)

    def fetch(self) -> None:
        """Brings the buffer up to date with what a kernel wrote on the device."""
        if self._on_device is not self._on_host:
            self._on_host.copy_(self._on_device)


def to_array(tensor: Any) -> Array:
    import torch

    dense = tensor.detach().resolve_neg().to_dense().cpu()
    name = str(dense.dtype).removeprefix("torch.")
    if name == _OTHER_NAMES[E2M1.name]:
        return unpack_nibbles(np.atleast_1d(dense.view(torch.uint8).numpy()))
    if name == BFLOAT16.name or name in NARROW_FORMATS:
        bits = dense.view(torch.int16 if name == BFLOAT16.name else torch.int8)
        return np.asarray(bits.numpy().view(FORMATS[name].dtype))
    return np.asarray(dense.numpy())


@cache
def cast_saturates(dtype: Any) -> bool:
    """Says whether this PyTorch's cast to a dtype stops at the largest value. For e4m3fn it does from 2.12 on."""
    import torch
    from torch.utils._python_dispatch import _disable_current_modes

    with _disable_current_modes(), torch._C.DisableTorchFunction():
        return bool(torch.full((1,), torch.inf, device="cpu").to(dtype).float().isfinite())


def differentiate(outputs: Sequence[Any], inputs: Sequence[Any], upstream: Sequence[Any]) -> list[Any]:
    """Gives the inputs' gradients. An output besides the first may depend on none of them."""
    import torch

    used = [0, *(place for place, output in enumerate(outputs) if place and output.requires_grad)]
    chosen, given = ([each[place] for place in used] for each in (outputs, upstream))
    return list(torch.autograd.grad(chosen, inputs, given, materialize_grads=True))
