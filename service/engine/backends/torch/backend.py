"""The `torch` backend: PyTorch's own kernels, on the CPU and on CUDA."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from ...cases.case import Case
from ...devices.contexts import CardBusy, use_card
from ...floats.formats import Array
from ...tensors.buffers import Buffer
from ..base import Availability, Backend, DeviceLost, Unsupported
from ..frameworks import FrameworkBackend, Kernel, Tensor
from . import attention, kernels, narrow, transformer, windows
from .cards import usable_cards
from .tensors import DeviceBuffer, differentiate, to_array, to_tensor


class TorchBackend(FrameworkBackend):
    name = "torch"
    package = "torch"
    title = "PyTorch"
    modules = ("torch.nn.functional", "torch", "torch.optim.sgd", "torch.optim.adamw")
    promotes = True

    def __init__(self, sdpa: str | None = attention.IMPLEMENTATIONS[0]) -> None:
        self._sdpa = sdpa

    @property
    def kernels(self) -> Mapping[str, Kernel]:  # type: ignore[override]
        tables = kernels.KERNELS | windows.KERNELS | transformer.KERNELS | narrow.KERNELS
        return tables | {"attention": attention.kernel(self._sdpa)}

    def implementations(self, op: str, device: str) -> Mapping[str, Backend]:
        names = attention.implementations_on(device) if op == "attention" else ()
        return {name: TorchBackend(name) for name in names}

    def devices(self) -> list[str]:
        return ["cpu", *usable_cards()[0]]

    def probe(self) -> Availability:
        found = super().probe()
        return replace(found, reason=usable_cards()[1]) if found.devices else found

    def settings(self) -> AbstractContextManager[None]:
        return _accurate_algorithms()

    @contextmanager
    def session(self, case: Case, device: str) -> Iterator[None]:
        import torch

        narrow.require_8_bits(spec.dtype for spec in (*case.inputs.values(), *case.outputs.values()))
        if device != "cpu" and torch.version.cuda:  # ROCm's cards have the same ids, and no CUDA driver.
            use_card(int(device.partition(":")[2]))
        # A caller in this process may be inside `no_grad` or `autocast`.
        plain = torch.autocast(device.partition(":")[0], enabled=False)
        try:
            with self.settings(), torch.inference_mode(False), torch.enable_grad(), plain:
                yield
        except NotImplementedError as error:
            lacking = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
            raise Unsupported(f"PyTorch has no kernel for this case on {device}: {lacking}.") from None
        except torch.OutOfMemoryError as error:
            if device == "cpu":
                raise
            raise CardBusy.full(device, ". ".join(str(error).split(". ")[:2])) from None
        except RuntimeError:
            try:
                self.wait(device)
            except RuntimeError as error:  # CUDA repeats a fatal error at every later call.
                raise DeviceLost(f"PyTorch can no longer use {device}: {error}") from None
            raise

    def to_tensor(self, array: Array, device: str, needs_gradient: bool) -> Tensor:
        return to_tensor(array, device).requires_grad_(needs_gradient)

    def to_view(self, buffer: Buffer, device: str, needs_gradient: bool) -> Tensor:
        return DeviceBuffer(buffer, device).view().requires_grad_(needs_gradient)

    def to_array(self, tensor: Tensor) -> Array:
        return to_array(tensor)

    def gradients(self, outputs: list[Tensor], inputs: list[Tensor], upstream: list[Tensor]) -> Sequence[Tensor]:
        return differentiate(outputs, inputs, upstream)

    def wait(self, device: str) -> None:
        import torch

        if device != "cpu":
            torch.cuda.synchronize(device)


@contextmanager
def _accurate_algorithms() -> Iterator[None]:
    """Turns PyTorch's inexact algorithms off for the time of a case.

    These switches are process-wide, so they cover the backward pass's threads too, and must be put back.
    """
    import torch

    backends, cublas = torch.backends, torch.backends.cuda.matmul
    with ExitStack() as stack:

        def switch(owner: Any, name: str, value: object) -> None:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        # oneDNN and cuDNN have backends of their own. They and NNPACK may choose Winograd's or FFT convolutions.
        switch(backends.mkldnn, "enabled", False)
        switch(backends.cudnn, "enabled", False)
        stack.enter_context(backends.nnpack.flags(enabled=False))
        switch(cublas, "fp32_precision", "ieee")
        switch(cublas, "allow_fp16_accumulation", False)
        for name in ("allow_bf16_reduced_precision_reduction", "allow_fp16_reduced_precision_reduction"):
            stack.callback(setattr, cublas, name, (getattr(cublas, name), getattr(cublas, f"{name}_split_k")))
            setattr(cublas, name, False)
        yield
