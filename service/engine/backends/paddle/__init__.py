"""The `paddle` backend: Paddle's own kernels, on the CPU and on CUDA."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ...cases.case import Case
from ...devices.ids import card_id
from ...floats.formats import BFLOAT16, Array
from ...tensors.buffers import Buffer
from ..base import DeviceLost, Unsupported
from ..frameworks import FrameworkBackend, Tensor
from . import kernels
from .loading import load_paddle

# Without the first, a kernel that is missing on a GPU quietly runs on the CPU.
_FLAGS = {"FLAGS_enable_api_kernel_fallback": False, "FLAGS_use_onednn": False}
_MAX_RANK = 9
_MISSING_KERNEL = re.compile(r"`(\w+)` is not registered|no kernels which are registered in the (\w+) operator")


class PaddleBackend(FrameworkBackend):
    name = "paddle"
    package = "paddle"
    title = "Paddle"
    # The bindings of the kernels themselves, which take the ops' attributes as they are.
    modules = ("paddle._C_ops", "paddle._legacy_C_ops")
    kernels = kernels.KERNELS

    def load(self) -> Any:
        return load_paddle()

    def devices(self) -> list[str]:
        paddle = self.load()
        return ["cpu", *map(card_id, range(paddle.device.cuda.device_count() if paddle.is_compiled_with_cuda() else 0))]

    @contextmanager
    def session(self, case: Case, device: str) -> Iterator[None]:
        paddle = self.load()
        core = paddle.base.core
        with ExitStack() as stack:
            stack.callback(paddle.set_flags, paddle.get_flags(list(_FLAGS)))
            paddle.set_flags(_FLAGS)
            stack.callback(paddle.set_device, paddle.get_device())
            paddle.set_device(_place(device))
            # These two allow TF32.
            stack.callback(core.set_cublas_switch, core.get_cublas_switch())
            core.set_cublas_switch(False)
            stack.callback(core.set_cudnn_switch, core.get_cudnn_switch())
            core.set_cudnn_switch(False)
            stack.enter_context(paddle.enable_grad())
            try:
                yield
            except (RuntimeError, OSError) as error:
                if missing := _MISSING_KERNEL.search(str(error)):
                    kernel = missing[1] or missing[2]
                    raise Unsupported(f"Paddle has no {case.dtype} kernel for {kernel} on {device}.") from None
                self._require_live(device)
                raise

    def _require_live(self, device: str) -> None:
        try:
            self.wait(device)
        except (RuntimeError, OSError) as error:  # CUDA repeats a fatal error at every later call.
            raise DeviceLost(f"Paddle can no longer use {device}: {error}") from None

    def to_tensor(self, array: Array, device: str, needs_gradient: bool) -> Tensor:
        _require_rank(array)
        # Paddle copies an array into C order, so it gets the axes in their order in memory, and then a view.
        in_memory = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        axes = list(range(array.ndim)) if array.flags.c_contiguous else in_memory
        dense = array.transpose(axes).copy()
        bits = dense.view(np.uint16) if array.dtype == BFLOAT16.dtype else dense
        tensor = self.load().to_tensor(bits, stop_gradient=not needs_gradient)
        return tensor if axes == sorted(axes) else tensor.transpose(np.argsort(axes).tolist())

    def to_view(self, buffer: Buffer, device: str, needs_gradient: bool) -> Tensor:
        array, layout = buffer.tensor, buffer.layout
        _require_rank(array)
        storage = self.to_tensor(buffer.storage, device, needs_gradient=False)
        view = self.load().as_strided(storage, array.shape, layout.strides, layout.offset * array.itemsize)
        view.stop_gradient = not needs_gradient
        return view

    def to_array(self, tensor: Tensor) -> Array:
        array = np.array(tensor.numpy(), order="C")
        return array.view(BFLOAT16.dtype) if array.dtype == np.uint16 else array

    def gradients(self, outputs: list[Tensor], inputs: list[Tensor], upstream: list[Tensor]) -> Sequence[Tensor]:
        return list(self.load().grad(outputs, inputs, upstream))

    def wait(self, device: str) -> None:
        if device != "cpu":
            self.load().device.synchronize(_place(device))


def _require_rank(array: Array) -> None:
    if array.ndim > _MAX_RANK:
        raise Unsupported(f"Paddle takes at most {_MAX_RANK} dimensions, and a tensor here has {array.ndim}.")


def _place(device: str) -> str:
    return device.replace("cuda", "gpu")
