"""The cuDNN that really loads here, and whether it can work. It never runs in the server's process."""

import ctypes
from functools import cache

from .contexts import CardBusy, use_card
from .cuda import probe_cuda
from .driver import DriverError
from .libraries import MissingLibrary, library_path, load_library
from .models import Cudnn, Gpu
from .requirements import too_old_for_cudnn, unmet_by_card, unmet_by_cudnn


@cache
def load_cudnn() -> ctypes.CDLL:
    library = load_library("cudnn", [9, 8, 7])
    library.cudnnGetVersion.restype = ctypes.c_size_t
    library.cudnnGetErrorString.restype = ctypes.c_char_p
    return library


def version_string(version: int) -> str:
    """Takes cuDNN's version number, and gives it with dots.

    cuDNN 9 gave the minor version a second digit: 8902 is 8.9.2, and 91300 is 9.13.0.
    """
    major, rest = divmod(version, 10000 if version >= 90000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def probe_cudnn() -> Cudnn:
    try:
        library = load_cudnn()
    except MissingLibrary as error:
        return Cudnn(reason=f"No cuDNN library loads ({error}). The `cuda` extra installs one.")
    version = library.cudnnGetVersion()
    cudnn = Cudnn(
        version=version, version_string=version_string(version), path=library_path(library, "cudnnGetVersion")
    )
    cuda, gpus = probe_cuda()
    if not gpus:
        cudnn.reason = f"cuDNN needs a GPU. {cuda.reason}"
        return cudnn
    newest = max(gpus, key=lambda gpu: gpu.capability)
    cudnn.reason = too_old_for_cudnn(newest, version) or _handle_failure(library, newest)
    if cudnn.reason is None:
        cudnn.reason = unmet_by_cudnn("bfloat16", version) or unmet_by_card("bfloat16", newest)
        cudnn.usable, cudnn.bf16 = True, cudnn.reason is None
    return cudnn


def _handle_failure(library: ctypes.CDLL, gpu: Gpu) -> str | None:
    try:
        use_card(gpu.index)
    except (CardBusy, DriverError) as error:
        return str(error)
    handle = ctypes.c_void_p()
    if status := library.cudnnCreate(ctypes.byref(handle)):
        return f"cudnnCreate gave {library.cudnnGetErrorString(status).decode()} ({status})."
    library.cudnnDestroy(handle)
    return None
