"""The cards, as the CUDA driver numbers them. It initialises CUDA, so it never runs in the server's process."""

import ctypes
import os
import re
import uuid
from typing import Any

from .ids import card_id
from .libraries import MissingLibrary, library_path, load_library
from .models import Cuda, Gpu
from .requirements import is_native

# CUdevice_attribute
_MULTIPROCESSOR_COUNT, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 75, 76
_TEXT_BYTES = 256


class _DriverError(Exception):
    pass


class _Driver:
    def __init__(self) -> None:
        self._library = load_library("cuda", [1])

    def call(self, function: str, *arguments: Any) -> None:
        if status := self._library[function](*arguments):
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(status, ctypes.byref(text))
            raise _DriverError(f"{function} gave error {status}: {(text.value or b'unknown').decode()}")

    def number(self, function: str, *arguments: Any, kind: Any = ctypes.c_int) -> int:
        result = kind()
        self.call(function, ctypes.byref(result), *arguments)
        return int(result.value)

    def text(self, function: str, device: int) -> str:
        result = ctypes.create_string_buffer(_TEXT_BYTES)
        self.call(function, result, _TEXT_BYTES, device)
        return result.value.decode(errors="replace")

    def release(self) -> str | None:
        """Gives the driver's version from its file's name, libcuda.so.580.65.06. NVML would hang on a sick card."""
        found = re.search(r"\.so\.(\d{3,}(\.\d+)+)$", library_path(self._library, "cuInit") or "")
        return found[1] if found else None

    def describe(self, index: int) -> Gpu:
        device = self.number("cuDeviceGet", index)
        multiprocessors, major, minor = (
            self.number("cuDeviceGetAttribute", attribute, device)
            for attribute in (_MULTIPROCESSOR_COUNT, _CAPABILITY_MAJOR, _CAPABILITY_MINOR)
        )
        identity = ctypes.create_string_buffer(16)
        # Only the second version, from CUDA 11.4 on, tells the MIG instances of one card apart.
        get_uuid = "cuDeviceGetUuid_v2" if hasattr(self._library, "cuDeviceGetUuid_v2") else "cuDeviceGetUuid"
        self.call(get_uuid, identity, device)
        return Gpu(
            id=card_id(index),
            name=self.text("cuDeviceGetName", device),
            memory_total=self.number("cuDeviceTotalMem_v2", device, kind=ctypes.c_size_t),
            bf16="native" if is_native("bfloat16", (major, minor)) else "emulated",
            fp16="native" if is_native("float16", (major, minor)) else "emulated",
            uuid=f"GPU-{uuid.UUID(bytes=identity.raw)}",
            pci_bus_id=self.text("cuDeviceGetPCIBusId", device),
            compute_capability=f"{major}.{minor}",
            multiprocessors=multiprocessors,
        )


def probe_cuda() -> tuple[Cuda, list[Gpu]]:
    """Gives the versions of CUDA and the cards. With no card, `reason` says why."""
    cuda = Cuda(runtime_version=_runtime_version())
    try:
        driver = _Driver()
        cuda.driver_version = _dotted(driver.number("cuDriverGetVersion"))
        cuda.driver_release = driver.release()
        driver.call("cuInit", 0)
        if gpus := [driver.describe(index) for index in range(driver.number("cuDeviceGetCount"))]:
            return cuda, gpus
        raise _DriverError("it counts no device")
    except MissingLibrary as error:
        cuda.reason = f"No NVIDIA driver is installed, or this container has no access to it ({error})."
    except _DriverError as error:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hint = "" if visible is None else f" CUDA_VISIBLE_DEVICES is {visible!r}."
        cuda.reason = f"The NVIDIA driver offers no GPU ({error}).{hint}"
    return cuda, []


def _runtime_version() -> str | None:
    try:
        runtime = load_library("cudart", [13, 12])
    except MissingLibrary:
        return None
    version = ctypes.c_int()
    return None if runtime.cudaRuntimeGetVersion(ctypes.byref(version)) else _dotted(version.value)


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"
