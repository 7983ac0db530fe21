"""NVRTC, called directly: CuPy's own compiler appends `-ftz=true` to any options. Importing this needs no GPU."""

import ctypes
import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs
from cuda.pathfinder import find_nvidia_header_directory, load_nvidia_dynamic_lib

# Without contraction, a kernel rounds exactly where its source says.
OPTIONS = ("--std=c++17", "-default-device", "--ftz=false", "--fmad=false", "--prec-div=true", "--prec-sqrt=true")


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    ptx: str


def nvrtc_version() -> str:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
    return f"{major.value}.{minor.value}"


def known_capabilities() -> list[tuple[int, int]]:
    count = ctypes.c_int()
    _call("nvrtcGetNumSupportedArchs", ctypes.byref(count))
    _call("nvrtcGetSupportedArchs", architectures := (ctypes.c_int * count.value)())
    return [divmod(architecture, 10) for architecture in architectures]


def header_directory() -> Path:
    if (directory := find_nvidia_header_directory("cudart")) is None:
        raise FileNotFoundError("cuda_bf16.h is not installed")
    return Path(directory)


def compile_source(source: Path, capability: tuple[int, int], options: tuple[str, ...] = OPTIONS) -> Compiled:
    architecture = "--gpu-architecture=sm_{}{}".format(*capability)
    flags = [os.fsencode(flag) for flag in (*options, architecture, f"-I{source.parent}", f"-I{header_directory()}")]
    program = ctypes.c_void_p()
    _call("nvrtcCreateProgram", ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None)

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        _call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
        _call(f"nvrtcGet{what}", program, content := ctypes.create_string_buffer(size.value))
        return content.raw

    try:
        if _nvrtc().nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags)):
            raise RuntimeError(f"{source.name} does not compile: {fetch('ProgramLog')[:-1].decode(errors='replace')}")
        return Compiled(cubin=fetch("CUBIN"), ptx=fetch("PTX")[:-1].decode())
    finally:
        _call("nvrtcDestroyProgram", ctypes.byref(program))


def cached_cubin(source: Path, capability: tuple[int, int]) -> bytes:
    """Takes a source file and a compute capability, and gives the compiled code.

    Kept on disk, since workers come and go. Where the cache cannot be written, it compiles again.
    """
    key = hashlib.sha256(repr((OPTIONS, capability, nvrtc_version())).encode())
    for path in (source, *sorted(source.parent.glob("*.cuh")), header_directory() / "cuda_bf16.hpp"):
        key.update(path.read_bytes())
    entry = platformdirs.user_cache_path("bf16check") / "kernels" / f"{source.stem}-{key.hexdigest()[:32]}.cubin"
    with suppress(OSError):
        stored = entry.read_bytes()
        # The checksum also tells a file that another worker is still writing.
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    cubin = compile_source(source, capability).cubin
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_bytes(hashlib.sha256(cubin).digest() + cubin)
    return cubin


@cache
def _nvrtc() -> ctypes.CDLL:
    """Through ctypes, since NVIDIA's Python bindings have a separate release for each major version of CUDA."""
    library = ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    library.nvrtcGetErrorString.restype = ctypes.c_char_p
    return library


def _call(function: str, *arguments: object) -> None:
    if status := _nvrtc()[function](*arguments):
        raise RuntimeError(f"{function} gave {_nvrtc().nvrtcGetErrorString(status).decode()}")
