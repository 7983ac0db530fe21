"""A card made of host memory and g++: the shipped .cu sources run on it through the shipped launch code.

It is a test aid, and the service never offers it. It proves indexing, reductions and formulas. It does not run
cuBLAS, whose call it reads by the rules of BLAS, nor the card's own conversion instructions and library functions.
"""

import ctypes
import time
import weakref
from dataclasses import dataclass
from random import Random

import numpy as np

from bf16check.engine.backends.base import GUARD_BYTE, NAN_BYTE, Availability
from bf16check.engine.backends.cuda.card import Card
from bf16check.engine.backends.cupy import CupyBackend
from bf16check.engine.floats.formats import numpy_dtype
from tests.engine.devices.cards import card


@dataclass(eq=False)
class HostAllocation:
    memory: np.ndarray
    ptr: int


class HostCard(Card):
    def __init__(self, libraries):
        """Takes the `HostLibraries` that hold its kernels."""
        # With one multiprocessor the grids are small, so that kernels have to loop.
        self.gpu = card("9.0").model_copy(update={"multiprocessors": 1})
        self.allocations = weakref.WeakSet()
        self._libraries = libraries
        self._random = Random(0)
        self._after_warm_up = {}

    def allocate(self, nbytes):
        memory = np.empty(nbytes + 256, np.uint8)
        start = -memory.ctypes.data % 256
        self.allocations.add(allocation := HostAllocation(memory[start : start + nbytes], memory.ctypes.data + start))
        return allocation

    def fill(self, address, byte, nbytes):
        ctypes.memset(address, byte, nbytes)

    def write(self, address, source):
        assert source.flags.c_contiguous
        ctypes.memmove(address, source.ctypes.data, source.nbytes)

    def read(self, address, target):
        assert target.flags.c_contiguous
        ctypes.memmove(target.ctypes.data, address, target.nbytes)

    def kernel(self, source, name, blocks, threads, arguments):
        sizes = self._libraries.builds.parameter_sizes(source)[name]
        assert [len(argument) for argument in arguments] == sizes, f"The arguments do not fit {name}."
        assert 0 < blocks < 2**31 and 0 < threads <= 1024 and threads % 32 == 0
        pointers = (ctypes.c_char_p * len(arguments))(*arguments)
        entries = self._libraries.entries(source, name)

        def launch():
            order = (ctypes.c_uint * blocks)(*self._random.sample(range(blocks), blocks))
            agreed = self._libraries.scheduler.launch(*entries, pointers, order, blocks, threads)
            assert agreed, f"The threads of {name} diverged."

        return launch

    def gemm(self, product):
        def operand(matrices, rows, columns):
            if matrices.is_transposed:
                rows, columns = columns, rows
            assert min(rows, columns, product.batches) > 0 and matrices.leading_dimension >= rows
            dtype = numpy_dtype(matrices.dtype)
            shape, strides = (product.batches, rows, columns), (matrices.batch_stride, 1, matrices.leading_dimension)
            span = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
            memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(matrices.address)
            stored = np.ndarray(shape, dtype, memory, strides=[stride * dtype.itemsize for stride in strides])
            return stored.mT if matrices.is_transposed else stored

        # The mixes of dtypes that cuBLAS takes with float32 sums.
        assert product.a.dtype == product.b.dtype and product.c.dtype in (product.a.dtype, "float32")
        m, n, k = product.m, product.n, product.k
        a, b, c = operand(product.a, m, k), operand(product.b, k, n), operand(product.c, m, n)

        def multiply():
            with np.errstate(all="ignore"):
                c[...] = np.float32(product.alpha) * (a.astype(np.float32) @ b.astype(np.float32))

        return multiply

    def warm_up(self, steps):
        """As on a card, the steps run twice."""
        self.run(steps)
        self._after_warm_up = {allocation: allocation.memory.copy() for allocation in self.allocations}

    def time(self, steps):
        start = time.perf_counter()
        self.run(steps)
        seconds = time.perf_counter() - start
        earlier, self._after_warm_up = self._after_warm_up, {}
        for allocation, first in earlier.items():
            second = allocation.memory
            differs = first != second
            is_unwritten = (first[differs] == GUARD_BYTE) & (second[differs] == NAN_BYTE)
            assert is_unwritten.all(), "The second launch, with its blocks in another order, gave other bits."
        return seconds

    def run(self, steps):
        for step in steps:
            step()


class HostBuild(CupyBackend):
    name = "host_build"

    def __init__(self, card):
        self.card = card

    def probe(self):
        return Availability(["cpu"])

    def run(self, case, device):
        return self.run_on(self.card, case)
