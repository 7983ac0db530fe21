"""NVRTC, called directly: CuPy's own compiler appends `-ftz=true` to any options. Importing this needs no GPU."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
from cuda.bindings import nvrtc
from cuda.pathfinder import find_nvidia_header_directory

from ..base import Unsupported

# Without contraction, a kernel rounds exactly where its source says.
OPTIONS = ("--std=c++17", "-default-device", "--ftz=false", "--fmad=false", "--prec-div=true", "--prec-sqrt=true")


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    ptx: str


def nvrtc_version() -> str:
    return "{}.{}".format(*_checked(nvrtc.nvrtcVersion()))


def header_directory() -> Path:
    if (directory := find_nvidia_header_directory("cudart")) is None:
        raise FileNotFoundError("cuda_bf16.h is not installed")
    return Path(directory)


def compile_source(source: Path, capability: tuple[int, int], options: tuple[str, ...] = OPTIONS) -> Compiled:
    architecture = capability[0] * 10 + capability[1]
    (known,) = _checked(nvrtc.nvrtcGetSupportedArchs())
    if architecture not in known:
        listed = ", ".join(f"sm_{each}" for each in known)
        raise Unsupported(f"This card is sm_{architecture}, and NVRTC {nvrtc_version()} compiles for {listed}.")
    flags = [*options, f"--gpu-architecture=sm_{architecture}", f"-I{source.parent}", f"-I{header_directory()}"]
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source.read_bytes(), source.name.encode(), 0, [], []))

    def fetch(what: str) -> bytes:
        (size,) = _checked(getattr(nvrtc, f"nvrtcGet{what}Size")(program))
        content = bytearray(size)
        _checked(getattr(nvrtc, f"nvrtcGet{what}")(program, content))
        return bytes(content)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [os.fsencode(flag) for flag in flags])
        if status:
            raise RuntimeError(f"{source.name} does not compile: {fetch('ProgramLog')[:-1].decode(errors='replace')}")
        return Compiled(cubin=fetch("CUBIN"), ptx=fetch("PTX")[:-1].decode())
    finally:
        nvrtc.nvrtcDestroyProgram(program)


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


def _checked(answer: tuple[Any, ...]) -> tuple[Any, ...]:
    if answer[0]:
        raise RuntimeError(f"NVRTC gave {answer[0].name}")
    return answer[1:]
