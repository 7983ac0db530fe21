"""Live figures of the cards. NVML makes no CUDA context, so the server may read it, though any call can block."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

from .libraries import MissingLibrary, load_library
from .models import Gpu, LiveFigures

_DIE_SENSOR, _UNCORRECTED, _SINCE_DRIVER_LOAD = 0, 1, 0


class _Memory(ctypes.Structure):
    """nvmlMemory_v2_t. The first version counts the driver's own reserve as used."""

    _fields_ = (
        ("version", ctypes.c_uint),
        *((name, ctypes.c_ulonglong) for name in ("total", "reserved", "free", "used")),
    )


class _Utilization(ctypes.Structure):
    _fields_ = (("gpu", ctypes.c_uint), ("memory", ctypes.c_uint))


def with_live_figures(gpus: Sequence[Gpu]) -> list[Gpu]:
    return [gpu.model_copy(update=dict(_read(gpu))) for gpu in gpus]


@cache
def _library() -> ctypes.CDLL | None:
    try:
        library = load_library("nvidia-ml", [1])
    except MissingLibrary:
        return None
    return None if library.nvmlInit_v2() else library


def _query(function: str, *arguments: Any, into: Any, field: str = "value") -> int | None:
    """Calls one function of NVML, and gives its figure, or None where it fails.

    Each figure stands alone: a MIG instance has no utilisation, and most desktop cards have no ECC.
    """
    call = getattr(_library(), function, None)
    return None if call is None or call(*arguments, ctypes.byref(into)) else getattr(into, field)


def _handle(function: str, key: str) -> ctypes.c_void_p | None:
    handle = ctypes.c_void_p()
    return None if _query(function, key.encode(), into=handle) is None else handle


def _memory_used(device: ctypes.c_void_p | None) -> int | None:
    memory = _Memory(version=2 << 24 | ctypes.sizeof(_Memory))
    return _query("nvmlDeviceGetMemoryInfo_v2", device, into=memory, field="used") if device else None


def _read(gpu: Gpu) -> LiveFigures:
    # By bus id, since NVML and CUDA number the cards differently.
    card = _handle("nvmlDeviceGetHandleByPciBusId_v2", gpu.pci_bus_id)
    # A MIG instance shares its card's bus id, sensor and error count, and has memory of its own.
    used = _memory_used(_handle("nvmlDeviceGetHandleByUUID", gpu.uuid) if gpu.is_mig_instance else card)
    if card is None:
        return LiveFigures(memory_used=used)
    return LiveFigures(
        memory_used=used,
        utilization=_query("nvmlDeviceGetUtilizationRates", card, into=_Utilization(), field="gpu"),
        temperature=_query("nvmlDeviceGetTemperature", card, _DIE_SENSOR, into=ctypes.c_uint()),
        ecc_errors=_query(
            "nvmlDeviceGetTotalEccErrors", card, _UNCORRECTED, _SINCE_DRIVER_LOAD, into=ctypes.c_ulonglong()
        ),
    )
