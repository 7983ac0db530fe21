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
    return [gpu.model_copy(update=dict(_read(gpu.pci_bus_id))) for gpu in gpus]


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


def _read(pci_bus_id: str) -> LiveFigures:
    # By bus id, since NVML and CUDA number the cards differently.
    card = ctypes.c_void_p()
    if _query("nvmlDeviceGetHandleByPciBusId_v2", pci_bus_id.encode(), into=card) is None:
        return LiveFigures()
    memory = _Memory(version=2 << 24 | ctypes.sizeof(_Memory))
    return LiveFigures(
        memory_used=_query("nvmlDeviceGetMemoryInfo_v2", card, into=memory, field="used"),
        utilization=_query("nvmlDeviceGetUtilizationRates", card, into=_Utilization(), field="gpu"),
        temperature=_query("nvmlDeviceGetTemperature", card, _DIE_SENSOR, into=ctypes.c_uint()),
        ecc_errors=_query(
            "nvmlDeviceGetTotalEccErrors", card, _UNCORRECTED, _SINCE_DRIVER_LOAD, into=ctypes.c_ulonglong()
        ),
    )
