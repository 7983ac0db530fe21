"""What the tests compile, for a card with NVRTC and for the host with g++. Each thing is built once in a test run."""

import ctypes
import fcntl
import hashlib
import re
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

from bf16check.engine.backends.cupy.launch import KERNELS

HERE = Path(__file__).parent
SOURCES = sorted(KERNELS.glob("*.cu"))
# Without the last, a function's shared memory would be one object in all libraries that have the function.
_FLAGS = ["-std=c++20", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", "-fcf-protection=none", "-fno-gnu-unique"]
_FLAGS_BY_SANITISER = {
    # A misaligned wide load is fatal on a card, so it is here too.
    None: ["-O1", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"],
    # Unoptimised, so that no access is dropped.
    "address": ["-O0", "-g1", "-fsanitize=address,bounds", "-fsanitize-recover=address"],
    "thread": ["-O0", "-g1", "-fsanitize=thread"],
}


def include_flags():
    """Each of CUDA 12's wheels has its own folder of headers."""
    from bf16check.engine.backends.cuda.compiler import header_directory

    runtime = header_directory()
    return [f"-I{folder}" for folder in (runtime, *sorted(runtime.parents[1].glob("*/include")))]


class Builds:
    """The files in one folder, which several processes may share."""

    def __init__(self, folder):
        self.folder = folder
        self._sizes = {}

    def once(self, name, make):
        """Gives the file of this name. If it is new, `make` takes a path and writes it there."""
        path = self.folder / name
        with (self.folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                make(unfinished := path.with_name(f"unfinished-{name}"))
                unfinished.rename(path)
        return path

    def ptx(self, source, capability=(9, 0), is_quick=False):
        """Compiles a shipped source to machine code, and gives the assembly on the way.

        A quick build leaves out some optimisation, which for the newest cards is most of the time.
        """

        def make(path):
            from bf16check.engine.backends.cuda.compiler import OPTIONS, compile_source

            compiled = compile_source(source, capability, (*OPTIONS, "--Ofast-compile=min") if is_quick else OPTIONS)
            assert compiled.cubin.startswith(b"\x7fELF")
            path.write_text(compiled.ptx)

        return self.once("{}-sm_{}{}-{}.ptx".format(source.stem, *capability, is_quick), make).read_text()

    def parameter_sizes(self, source):
        """The bytes of each parameter of each kernel, as the card would take them."""
        if source not in self._sizes:
            kernels = re.findall(r"\.entry (\w+)\((.*?)\)", self.ptx(source), re.DOTALL)
            parameter = re.compile(r"\.[bfsu](\d+) (?:\.ptr \S+ \S+ )?\w+(?:\[(\d+)\])?")
            self._sizes[source] = {
                name: [int(bits) // 8 * int(count or 1) for bits, count in parameter.findall(parameters)]
                for name, parameters in kernels
            }
        return self._sizes[source]

    def shared_library(self, name, source, *flags):
        command = ["gcc" if source.suffix == ".c" else "g++", "-shared", "-fPIC", *flags, source, "-o"]
        return self.once(name, lambda path: subprocess.run([*command, path], check=True))


class HostLibraries:
    """The kernels as g++ builds them. `sources` is a folder to take them from, in place of the shipped ones."""

    def __init__(self, builds, sanitiser=None, sources=KERNELS):
        self.builds, self._sanitiser, self._sources = builds, sanitiser, sources
        self._loaded = {}

    @cached_property
    def scheduler(self):
        return ctypes.CDLL(self._scheduler_file())

    def entries(self, source, name):
        """Gives the kernel's entry point for even blocks, and that for odd ones."""
        if source not in self._loaded:
            self._loaded[source] = [ctypes.CDLL(path) for path in self.files(source)]
        return [library[f"enter_{name}"] for library in self._loaded[source]]

    def files(self, source):
        origin = hashlib.sha256(bytes(self._sources)).hexdigest()[:8]
        name = f"{source.stem}-{self._sanitiser}-{origin}"
        even = self.builds.once(f"{name}.so", lambda path: self._compile(source, path))
        if self._sanitiser != "thread":
            return even, even
        # Blocks that run side by side must not have the same shared memory.
        return even, self.builds.once(f"{name}-odd.so", lambda path: shutil.copy(even, path))

    def _scheduler_file(self):
        flags = "-std=c++20", "-O2", "-fcf-protection=none", "-U_FORTIFY_SOURCE"
        return self.builds.shared_library("scheduler.so", HERE / "host_scheduler.cpp", *flags)

    def _compile(self, source, library):
        compiler = ["g++", *_FLAGS, *_FLAGS_BY_SANITISER[self._sanitiser], *include_flags()]
        # Reading CUDA's headers takes longer than most kernels do, so that is done once.
        precompile = [*compiler, "-x", "c++-header", HERE / "host_shim.h", "-o"]
        shim = self.builds.once(
            f"shim-{self._sanitiser}.h.gch", lambda to: subprocess.run([*precompile, to], check=True)
        )
        entries = [
            f'extern "C" void enter_{name}(void** values) {{ host::call({name}, values); }}'
            for name in self.builds.parameter_sizes(source)
        ]
        scheduler = self._scheduler_file()
        included = "-Winvalid-pch", "-include", shim.with_suffix(""), "-include", self._sources / source.name
        command = [*compiler, *included, "-shared", "-o", library, "-x", "c++", "-", "-x", "none", scheduler]
        subprocess.run(command, input="\n".join(entries), text=True, check=True)


def with_fault(folder, file, right, wrong):
    """Gives a folder with a copy of the kernels, in which one piece of text is replaced."""
    sources = shutil.copytree(KERNELS, folder / "kernels")
    text = (sources / file).read_text()
    assert right in text
    (sources / file).write_text(text.replace(right, wrong, 1))
    return sources
