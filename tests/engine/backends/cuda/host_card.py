"""A card made of host memory and g++: the shipped .cu sources run on it through the shipped launch code.

It is a test aid, and the service never offers it. It proves indexing, reductions and formulas. It does not run
cuBLAS, whose call it reads by the rules of BLAS, nor the card's own conversion instructions and library functions.
"""

import ctypes
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bf16check.engine.backends.base import Availability
from bf16check.engine.backends.cuda.card import Card
from bf16check.engine.backends.cupy import CupyBackend
from bf16check.engine.floats.formats import numpy_dtype
from tests.engine.devices.cards import card

SHIM = Path(__file__).with_name("host_shim.h")
FLAGS = ["-std=c++20", "-O2", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", "-fcf-protection=none"]
# A misaligned wide load is fatal on a card, so it is here too.
FLAGS += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]


def parameter_sizes(ptx):
    """The bytes of each parameter of each kernel, as the card would take them."""
    kernels = re.findall(r"\.entry (\w+)\((.*?)\)", ptx, re.DOTALL)
    parameter = re.compile(r"\.[bfsu](\d+) (?:\.ptr \S+ \S+ )?\w+(?:\[(\d+)\])?")
    return {
        name: [int(bits) // 8 * int(count or 1) for bits, count in parameter.findall(parameters)]
        for name, parameters in kernels
    }


@dataclass
class HostAllocation:
    memory: np.ndarray
    ptr: int


class HostCard(Card):
    def __init__(self, build_folder, sources=None):
        """`sources` is a folder to take the kernels from, in place of the shipped ones."""
        # With one multiprocessor the grids are small, so that kernels have to loop.
        self.gpu = card("9.0").model_copy(update={"multiprocessors": 1})
        self._build_folder, self._sources = build_folder, sources
        self._built = {}

    def allocate(self, nbytes):
        memory = np.empty(nbytes + 256, np.uint8)
        return HostAllocation(memory, memory.ctypes.data + -memory.ctypes.data % 256)

    def fill(self, address, byte, nbytes):
        ctypes.memset(address, byte, nbytes)

    def write(self, address, source):
        assert source.flags.c_contiguous
        ctypes.memmove(address, source.ctypes.data, source.nbytes)

    def read(self, address, target):
        assert target.flags.c_contiguous
        ctypes.memmove(target.ctypes.data, address, target.nbytes)

    def kernel(self, source, name, blocks, threads, arguments):
        if source not in self._built:
            self._built[source] = self._build(self._sources / source.name if self._sources else source)
        library, sizes = self._built[source]
        assert [len(argument) for argument in arguments] == sizes[name], f"The arguments do not fit {name}."
        assert 0 < blocks < 2**31 and 0 < threads <= 1024 and threads % 32 == 0
        pointers = (ctypes.c_char_p * len(arguments))(*arguments)

        def launch():
            assert library[f"launch_{name}"](blocks, threads, pointers), f"The threads of {name} diverged."

        return launch

    def _build(self, source):
        from bf16check.engine.backends.cuda.compiler import compile_source, header_directory

        sizes = parameter_sizes(compile_source(source, self.gpu.capability).ptx)
        launchers = [
            f'extern "C" int launch_{name}(int b, int t, void** v) {{ return host::launch<{name}>(b, t, v); }}'
            for name in sizes
        ]
        library = self._build_folder / f"{source.stem}.so"
        command = ["g++", *FLAGS, f"-I{header_directory()}", "-include", SHIM, "-include", source, "-o", library]
        subprocess.run([*command, "-x", "c++", "-"], input="\n".join(launchers), text=True, check=True)
        return ctypes.CDLL(library), sizes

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
        """Nothing loads late here."""

    def time(self, steps):
        start = time.perf_counter()
        for step in steps:
            step()
        return time.perf_counter() - start


class HostBuild(CupyBackend):
    name = "host_build"

    def __init__(self, build_folder, sources=None):
        self.card = HostCard(build_folder, sources)

    def probe(self):
        return Availability(["cpu"])

    def run(self, case, device):
        return self.run_on(self.card, case)
