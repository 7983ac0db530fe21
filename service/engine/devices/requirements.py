"""What each 16-bit format requires of a card and of cuDNN. Each function gives None, or the reason for a skip."""

from .models import Gpu

NATIVE_CAPABILITY = {"bfloat16": (8, 0), "float16": (5, 3)}
CUDNN_FOR_BFLOAT16 = 8100


def is_native(dtype: str, capability: tuple[int, int]) -> bool:
    return capability >= NATIVE_CAPABILITY.get(dtype, (0, 0))


def unmet_by_card(dtype: str, gpu: Gpu) -> str | None:
    if is_native(dtype, gpu.capability):
        return None
    major, minor = NATIVE_CAPABILITY[dtype]
    return f"{dtype} needs compute capability {major}.{minor}, and {gpu.id} ({gpu.name}) has {gpu.compute_capability}."


def unmet_by_cudnn(dtype: str, version: int) -> str | None:
    if dtype != "bfloat16" or version >= CUDNN_FOR_BFLOAT16:
        return None
    return f"bfloat16 needs cuDNN {CUDNN_FOR_BFLOAT16}, and the one that loads here is {version}."
