"""What CUDA, cuDNN and each format require. A function that checks a need gives None, or the reason for a skip."""

from collections.abc import Collection

from .models import Gpu

NATIVE_CAPABILITY = {"bfloat16": (8, 0), "float16": (5, 3)}
CUDNN_FOR_BFLOAT16 = 8100
CUDA_MAJORS = (13, 12)
OLDEST_DRIVERS = {13: 580, 12: 525}
_CUDNN_WITHOUT_VOLTA, _TURING = 91100, (7, 5)


def is_native(dtype: str, capability: tuple[int, int]) -> bool:
    return capability >= NATIVE_CAPABILITY.get(dtype, (0, 0))


def unmet_by_card(dtype: str, gpu: Gpu) -> str | None:
    if is_native(dtype, gpu.capability):
        return None
    major, minor = NATIVE_CAPABILITY[dtype]
    return f"{dtype} needs compute capability {major}.{minor}, and {_capability_of(gpu)}."


def unmet_by_architectures(gpu: Gpu, compiler: str, known: Collection[tuple[int, int]]) -> str | None:
    """Takes the compute capabilities that a compiler knows."""
    if gpu.capability in known:
        return None
    listed = ", ".join(f"{major}.{minor}" for major, minor in sorted(known))
    return f"{compiler} compiles for compute capabilities {listed}, and {_capability_of(gpu)}."


def too_old_for_cudnn(gpu: Gpu, version: int) -> str | None:
    if version < _CUDNN_WITHOUT_VOLTA or gpu.capability >= _TURING:
        return None
    return f"From 9.11 on cuDNN needs compute capability 7.5, and {_capability_of(gpu)}."


def unmet_by_driver(runtime_version: str, driver_version: str | None) -> str | None:
    """Takes CUDA versions such as "13.0". A runtime works with any driver for its major version or a later one."""
    major = int(runtime_version.partition(".")[0])
    if driver_version is None:
        return "There is no driver to run it."
    if int(driver_version.partition(".")[0]) >= major:
        return None
    return f"CUDA {major} needs driver {OLDEST_DRIVERS[major]} or later, and this one is for CUDA {driver_version}."


def unmet_by_cudnn(dtype: str, version: int) -> str | None:
    if dtype != "bfloat16" or version >= CUDNN_FOR_BFLOAT16:
        return None
    return f"bfloat16 needs cuDNN {CUDNN_FOR_BFLOAT16}, and the one that loads here is {version}."


def _capability_of(gpu: Gpu) -> str:
    return f"{gpu.id} ({gpu.name}) has {gpu.compute_capability}"
