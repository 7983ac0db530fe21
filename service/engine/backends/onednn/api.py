"""oneDNN 3's C API: its constants, from dnnl_types.h and dnnl_common_types.h, and the loaded library."""

import ctypes
import os
from contextlib import suppress
from enum import IntEnum
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...devices.libraries import MissingLibrary

LIBRARY_SETTING = "BF16CHECK_ONEDNN_LIBRARY"
_WHEEL, _FILE = "onednn-cpu-gomp", "libdnnl.so.3"

DATA_TYPES = {"float16": 1, "bfloat16": 2, "float32": 3, "int32": 4}
ALGORITHMS = {
    "convolution_direct": 0x1, "deconvolution_direct": 0xA,
    "eltwise_relu": 0x20, "eltwise_tanh": 0x21, "eltwise_elu": 0x22, "eltwise_abs": 0x24, "eltwise_sqrt": 0x25,
    "eltwise_linear": 0x26, "eltwise_logistic": 0x29, "eltwise_exp": 0x2A, "eltwise_gelu_tanh": 0x2B,
    "eltwise_swish": 0x2C, "eltwise_clip_v2": 0x2F, "eltwise_gelu_erf": 0x31, "eltwise_mish": 0x33,
    "eltwise_hardswish": 0x34,
    "pooling_max": 0x1FF, "pooling_avg_include_padding": 0x2FF, "pooling_avg_exclude_padding": 0x3FF,
    "binary_add": 0x1FFF0, "binary_mul": 0x1FFF1, "binary_max": 0x1FFF2, "binary_min": 0x1FFF3,
    "binary_div": 0x1FFF4, "binary_sub": 0x1FFF5,
    "reduction_max": 0x2FFF2, "reduction_sum": 0x2FFF4, "reduction_mean": 0x2FFF6,
    "softmax_accurate": 0x30000, "softmax_log": 0x30001,
}  # fmt: skip
FORWARD_TRAINING, FORWARD_INFERENCE, BACKWARD = 64, 96, 128
USE_SCALE, USE_SHIFT, RMS_NORM = 0x2, 0x4, 0x20
QUERY_IMPLEMENTATION, QUERY_ARGUMENT_LAYOUT = 8, 255
FORMAT_ANY, FPMATH_STRICT, MAX_RANK = 1, 0, 12
UNIMPLEMENTED = 3
_CPU_ENGINE, _IN_ORDER = 1, 1
# Bit masks of instruction sets: a CPU has a set when it has all of its bits.
_NEEDED_ISA = {"bfloat16": (0x27, "AVX-512"), "float16": (0x1EF, "AVX512-FP16")}


class Arg(IntEnum):
    SRC = 1
    SRC_1 = 2
    DST = 17
    WEIGHTS = 33
    BIAS = 41
    MEAN = 49
    VARIANCE = 50
    SCALE = 51
    SHIFT = 52
    WORKSPACE = 64
    DIFF_SRC = 129
    DIFF_DST = 145
    DIFF_WEIGHTS = 161
    DIFF_BIAS = 169
    DIFF_SCALE = 255
    DIFF_SHIFT = 256
    MULTIPLE_SRC = 1024


Handle = ctypes.c_void_p
Dims = ctypes.c_int64 * MAX_RANK


class ExecArg(ctypes.Structure):
    _fields_ = (("arg", ctypes.c_int), ("memory", Handle))


class OnednnError(RuntimeError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Api:
    """oneDNN's C API, without the prefix `dnnl_`. A Python int is passed as an int, and a float as a float."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self.release: tuple[int, ...] = tuple(self.value("version", ctypes.POINTER(ctypes.c_int))[:3])
        self.version = ".".join(map(str, self.release))
        if self.release[0] != 3:
            raise MissingLibrary(f"it is oneDNN {self.version}, and version 3 is needed")
        self.engine = self.create("engine_create", _CPU_ENGINE, ctypes.c_size_t(0))
        self.stream = self.create("stream_create", self.engine, _IN_ORDER)

    def value(self, name: str, result_type: Any, *args: Any) -> Any:
        function = self._library[f"dnnl_{name}"]
        function.restype = result_type
        return function(*(ctypes.c_float(arg) if isinstance(arg, float) else arg for arg in args))

    def call(self, name: str, *args: Any) -> None:
        if status := self.value(name, ctypes.c_int, *args):
            raise OnednnError(f"dnnl_{name}: {self.value('status2str', ctypes.c_char_p, status).decode()}", status)

    def create(self, name: str, *args: Any) -> Handle:
        handle = Handle()
        self.call(name, ctypes.byref(handle), *args)
        return handle

    def lacking_instructions(self, dtype: str) -> str | None:
        """What oneDNN's x86 kernels need for a dtype, if it may not use that here. Off x86 it reports no set."""
        mask, name = _NEEDED_ISA.get(dtype, (0, None))
        effective = self.value("get_effective_cpu_isa", ctypes.c_int)
        return name if effective and effective & mask != mask else None


@cache
def load_api() -> Api:
    """Loads oneDNN and gives its API, or raises `MissingLibrary` with the whole reason."""
    path = library_path()
    _let_paddle_keep_its_own()
    try:
        return Api(ctypes.CDLL(path))
    except (OSError, AttributeError, OnednnError, MissingLibrary) as error:
        source = f"that {LIBRARY_SETTING} names" if os.environ.get(LIBRARY_SETTING) else f"of the {_WHEEL} wheel"
        # NumPy has loaded the system's libstdc++ by now, and the loader will not take a newer one beside it.
        mend = " Put its own folder in LD_LIBRARY_PATH." if "libstdc++" in str(error) else ""
        raise MissingLibrary(f"The library {source} cannot be used: {error}.{mend}") from None


def library_path() -> str:
    if named := os.environ.get(LIBRARY_SETTING):
        return named
    # The wheel puts its library outside site-packages.
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files(_WHEEL) or ():
            if file.name == _FILE:
                return str(Path(file.locate()).resolve())
    raise MissingLibrary(
        f"Not installed: oneDNN, which the `onednn` extra brings on x86-64 Linux. Or name one in {LIBRARY_SETTING}."
    )


def _let_paddle_keep_its_own() -> None:
    """Loads Paddle's copy of oneDNN first, if Paddle is installed.

    Paddle ships a oneDNN under the same soname, and links to the first one that the process has loaded.
    """
    paddle = find_spec("paddle")
    if paddle and paddle.origin:
        with suppress(OSError):
            ctypes.CDLL(str(Path(paddle.origin).with_name("libs") / _FILE))
