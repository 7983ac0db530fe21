"""A real card, driven through CuPy's bindings. Importing this loads CuPy."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from ...devices.models import Gpu
from ...floats.formats import Array
from ..base import DeviceLost
from .card import Allocation, Card, Gemm, Matrices, Step
from .compiler import cached_cubin

DATA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}
COMPUTE_32F = 68
DEFAULT_ALGORITHM = -1
# Without this, split-K may keep its partial sums in 16 bits. TF32 stays off, since that bit is clear.
DISALLOW_REDUCED_PRECISION_REDUCTION = 16


class CupyCard(Card):
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        # Not `with`: on leaving it would switch back to card 0, and so open a context there.
        runtime.setDevice(gpu.index)

    def allocate(self, nbytes: int) -> Allocation:
        # Outside CuPy's pool, so that an idle worker holds no memory.
        allocation: Allocation = cupy.cuda.Memory(nbytes)
        return allocation

    def fill(self, address: int, byte: int, nbytes: int) -> None:
        runtime.memset(address, byte, nbytes)

    def write(self, address: int, source: Array) -> None:
        runtime.memcpy(address, source.ctypes.data, source.nbytes, runtime.memcpyHostToDevice)

    def read(self, address: int, target: Array) -> None:
        runtime.memcpy(target.ctypes.data, address, target.nbytes, runtime.memcpyDeviceToHost)

    def kernel(self, source: Path, name: str, blocks: int, threads: int, arguments: Sequence[bytes]) -> Step:
        function = _module(self.gpu.index, self.gpu.capability, source).get_function(name)
        # CuPy passes a host array of one element by value.
        by_value = tuple(np.frombuffer(argument, f"V{len(argument)}") for argument in arguments)
        return partial(function, (blocks,), (threads,), by_value)

    def gemm(self, product: Gemm) -> Step:
        handle = cupy.cuda.get_cublas_handle()
        cupy.cuda.cublas.setMathMode(handle, DISALLOW_REDUCED_PRECISION_REDUCTION)
        return gemm_step(handle, product)

    def warm_up(self, steps: Sequence[Step]) -> None:
        # CUDA, cuBLAS and cuDNN load each kernel at its first launch.
        self.time(steps)

    def time(self, steps: Sequence[Step]) -> float:
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        for step in steps:
            step()
        end.record()
        runtime.deviceSynchronize()
        return float(cupy.cuda.get_elapsed_time(start, end)) / 1000


def require_live_context(device: str) -> None:
    """Raises DeviceLost if the card's context is dead.

    After a fault in a kernel, every call in this process gives the same error, and only a new process can go on.
    """
    try:
        runtime.deviceSynchronize()
    except runtime.CUDARuntimeError as error:
        raise DeviceLost(f"The CUDA context on {device} is dead: {error}.") from None


def gemm_step(handle: int, product: Gemm) -> Step:
    alpha, beta = np.array(product.alpha, np.float32), np.array(0, np.float32)
    return lambda: cupy.cuda.cublas.gemmStridedBatchedEx(
        handle,
        int(product.a.is_transposed),
        int(product.b.is_transposed),
        product.m,
        product.n,
        product.k,
        alpha.ctypes.data,
        *_operand(product.a),
        *_operand(product.b),
        beta.ctypes.data,
        *_operand(product.c),
        product.batches,
        COMPUTE_32F,
        DEFAULT_ALGORITHM,
    )


def _operand(matrices: Matrices) -> tuple[int, int, int, int]:
    return matrices.address, DATA_TYPES[matrices.dtype], matrices.leading_dimension, matrices.batch_stride


@cache
def _module(card_index: int, capability: tuple[int, int], source: Path) -> Any:
    """Gives the kernels of a source file, loaded on one card.

    A module belongs to the card that was current when it loaded, hence the index.
    """
    module = cupy.cuda.Module()
    module.load(cached_cubin(source, capability))
    return module
