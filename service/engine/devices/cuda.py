"""The cards, as the CUDA driver numbers them. It initialises CUDA, so it never runs in the server's process."""

import ctypes
import os
import uuid

from .driver import NO_DEVICE, Driver, DriverError
from .ids import card_id
from .libraries import MissingLibrary, load_library
from .models import Cuda, Gpu
from .requirements import CUDA_MAJORS, is_native, unmet_by_driver

# CUdevice_attribute
_MULTIPROCESSOR_COUNT, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 75, 76


def probe_cuda() -> tuple[Cuda, list[Gpu]]:
    """Gives the versions of CUDA and the cards. With no card, `reason` says why."""
    cuda, gpus = Cuda(runtime_version=runtime_version()), []
    try:
        driver = Driver()
        cuda.driver_version = _dotted(driver.number("cuDriverGetVersion"))
        cuda.driver_release, cuda.driver_library_release = driver.releases()
        gpus = list_cards(driver)
    except MissingLibrary as error:
        cuda.reason = f"No NVIDIA driver is installed, or this container has no access to it ({error})."
    except DriverError as error:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hint = "" if visible is None else f" CUDA_VISIBLE_DEVICES is {visible!r}."
        cuda.reason = f"The NVIDIA driver offers no GPU ({error}).{hint}"
    if cuda.runtime_version and (unmet := unmet_by_driver(cuda.runtime_version, cuda.driver_version)):
        cuda.runtime_note = f"The runtime's version is only that of an installed library. {unmet}"
    return cuda, gpus


def list_cards(driver: Driver) -> list[Gpu]:
    """Gives at least one card, or raises `DriverError`."""
    driver.call("cuInit", 0)
    if not (count := driver.number("cuDeviceGetCount")):
        raise DriverError("it counts no device", NO_DEVICE)
    return [_describe(driver, index) for index in range(count)]


def runtime_version() -> str | None:
    """Gives the version of the runtime library that loads here. That needs no driver."""
    try:
        runtime = load_library("cudart", CUDA_MAJORS)
    except MissingLibrary:
        return None
    version = ctypes.c_int()
    return None if runtime.cudaRuntimeGetVersion(ctypes.byref(version)) else _dotted(version.value)


def _describe(driver: Driver, index: int) -> Gpu:
    device = driver.number("cuDeviceGet", index)
    multiprocessors, major, minor = (
        driver.number("cuDeviceGetAttribute", attribute, device)
        for attribute in (_MULTIPROCESSOR_COUNT, _CAPABILITY_MAJOR, _CAPABILITY_MINOR)
    )
    name = driver.text("cuDeviceGetName", device)
    return Gpu(
        id=card_id(index),
        name=name,
        memory_total=driver.number("cuDeviceTotalMem_v2", device, kind=ctypes.c_size_t),
        bf16="native" if is_native("bfloat16", (major, minor)) else "emulated",
        fp16="native" if is_native("float16", (major, minor)) else "emulated",
        uuid=_uuid(driver, device, name),
        pci_bus_id=driver.text("cuDeviceGetPCIBusId", device),
        compute_capability=f"{major}.{minor}",
        multiprocessors=multiprocessors,
    )


def _uuid(driver: Driver, device: int, name: str) -> str:
    """Gives the UUID as `nvidia-smi -L` writes it.

    Of a MIG instance, the first version of the call gives the card's, and the second, from CUDA 11.4 on, its own.
    """
    of_card, own = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
    driver.call("cuDeviceGetUuid", of_card, device)
    if not driver.has("cuDeviceGetUuid_v2"):
        return f"GPU-{uuid.UUID(bytes=of_card.raw)}"
    driver.call("cuDeviceGetUuid_v2", own, device)
    is_instance = own.raw != of_card.raw or "MIG" in name.split()
    return f"{'MIG' if is_instance else 'GPU'}-{uuid.UUID(bytes=own.raw)}"


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"
