"""The doctor's steps through CUDA's libraries and PyTorch. Without a GPU, each goes as far as it can.

A step imports the engine only once its library is known to be installed, since that import takes seconds.
"""

import ctypes
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ..engine.devices.contexts import CardBusy
from ..engine.devices.cuda import probe_cuda
from ..engine.devices.cudnn import load_cudnn, version_string
from ..engine.devices.requirements import CUDA_MAJORS, unmet_by_driver
from .installation import REINSTALL, clash
from .models import Outcome

CUDNN_REMEDY = f"Take any other cuDNN's folder out of LD_LIBRARY_PATH, or use the Docker image. Otherwise: {REINSTALL}"
PYTORCH_REMEDY = "Install a build of PyTorch that fits the driver and the cards, as pytorch.org lists them."

_NO_EXTRA = Outcome("absent", "CuPy is not installed. The `cuda` and `cuda12` extras bring it.")
_BUSY_REMEDY = "Stop the other process, or name a free card in CUDA_VISIBLE_DEVICES."
_OLD_CARD_REMEDY = "With the `cuda12` extra, `cupy` takes cards from capability 5.0 on. cuDNN needs 7.5 with either."
_WRONG_RESULT_REMEDY = "Try another card. If that fails alike, report it with the output of `bf16check doctor --json`."
_ANY_CAPABILITY = (8, 0)


def try_runtime() -> Outcome:
    if overwritten := clash():
        return Outcome("broken", overwritten)
    if not find_spec("cupy"):
        return _NO_EXTRA
    import cupy

    cuda, gpus = probe_cuda()
    if cuda.runtime_version is None:
        return Outcome("broken", "CuPy is installed, and no CUDA runtime library loads.")
    found = f"CUDA {cuda.runtime_version} and CuPy {cupy.__version__} load."
    if (built_for := cupy.cuda.runtime.runtimeGetVersion() // 1000) != int(cuda.runtime_version.partition(".")[0]):
        return Outcome("broken", f"{found} This CuPy is for CUDA {built_for}.")
    if not gpus:
        return Outcome("ok", f"{found} They have no GPU to run on.")
    if unmet := unmet_by_driver(cuda.runtime_version, cuda.driver_version):
        remedy = "Upgrade the driver. With 525 or later, the `cuda12` extra works in place of `cuda`."
        return Outcome("broken", unmet, remedy)
    return Outcome("ok", f"{found} GPUs that they see: {cupy.cuda.runtime.getDeviceCount()}.")


def try_nvrtc() -> Outcome:
    if not find_spec("cupy"):
        return _NO_EXTRA
    from ..engine.backends.cuda.compiler import compile_source, known_capabilities, nvrtc_version
    from ..engine.backends.cupy.launch import KERNELS

    of_cards = {gpu.capability for gpu in probe_cuda()[1]} & set(known_capabilities())
    for capability in (targets := sorted(of_cards) or [_ANY_CAPABILITY]):
        compile_source(KERNELS / "cast.cu", capability)
    listed = ", ".join(f"sm_{major}{minor}" for major, minor in targets)
    return Outcome("ok", f"NVRTC {nvrtc_version()} compiles a kernel for {listed}.")


def try_launch() -> Outcome:
    if not find_spec("cupy"):
        return _NO_EXTRA
    if not probe_cuda()[1]:
        return Outcome("absent", "There is no GPU to launch a kernel on.")
    return _try_checks("cupy", ["cast.identity"], on_every_card=True)


def try_cublas() -> Outcome:
    if not find_spec("cupy"):
        return _NO_EXTRA
    from cuda.pathfinder import load_nvidia_dynamic_lib

    load_nvidia_dynamic_lib("cublas")
    if not probe_cuda()[1]:
        return Outcome("absent", "It loads, and has no GPU to run on.")
    return _try_checks("cupy", ["matmul.basic.float16"])


def try_cudnn() -> Outcome:
    if not (find_spec("cupy") and find_spec("cudnn")):
        return Outcome("absent", "Its frontend or CuPy is not installed. The `cuda` and `cuda12` extras bring both.")
    from ..engine.backends.cudnn.session import load_frontend

    found = f"cuDNN {version_string(load_frontend().backend_version())}"
    if fault := _fault_of_cudnn_parts():
        return Outcome("broken", fault)
    if all(map(_has_runtime, CUDA_MAJORS)):
        return Outcome(
            "broken",
            "The runtimes of CUDA 12 and 13 both load here, which cuDNN's frontend refuses in attention.",
            "Install the extra that matches the host's CUDA toolkit, take that toolkit off the loader's path, "
            "or use the Docker image.",
        )
    if not probe_cuda()[1]:
        return Outcome("absent", f"{found} loads with all its parts, and has no GPU to run on.")
    # A precompiled engine, one that cuDNN compiles at run time, and its C API.
    return _try_checks("cudnn", ["conv2d.basic.float16", "layer_norm.basic.float16", "softmax.basic.float16"])


def try_pytorch() -> Outcome:
    if not find_spec("torch"):
        return Outcome("absent", "It is not installed. The `torch` extra brings it.")
    import torch

    outcome = _try_checks("torch", ["matmul.basic.float16"])
    if outcome.status != "ok" or not probe_cuda()[1] or torch.cuda.is_available():
        return outcome
    if torch.version.cuda is None:
        return Outcome("ok", f"{outcome.detail} This build has no CUDA, so it leaves the GPUs out.")
    torch.cuda.init()  # It raises the cause.
    return Outcome("broken", f"PyTorch {torch.__version__} finds none of the GPUs.")


def _try_checks(backend_name: str, checks: Sequence[str], on_every_card: bool = False) -> Outcome:
    """Runs named checks on the backend's first card, or on the CPU if it has none."""
    from ..engine.backends import find_backend
    from ..engine.cases.catalog import find_check
    from ..engine.check import probed, run_check
    from ..engine.verdict.policy import Policy

    backend = find_backend(backend_name)
    found = probed(backend)
    cards = [device for device in found.devices if device != "cpu"]
    if found.reason and not cards:
        is_too_old = backend_name != "torch" and "compute capabilit" in found.reason
        return Outcome("broken", found.reason, _OLD_CARD_REMEDY if is_too_old else None)
    devices = (cards if on_every_card else cards[:1]) or found.devices
    try:
        # How closely a library rounds is for a run to judge.
        results = [
            run_check(find_check(check), backend, device, policy=Policy(require="loose"))
            for device in devices
            for check in checks
        ]
    except CardBusy as busy:
        return Outcome("broken", str(busy), _BUSY_REMEDY)
    notes = [f"{each.check} ends as `{each.status}` on {each.device}: {each.reason}" for each in results if each.reason]
    passed = dict.fromkeys(str(each.check) for each in results if each.status == "passed")
    if not passed or any(each.status not in ("passed", "skipped") for each in results):
        return Outcome("broken", " ".join(notes), _WRONG_RESULT_REMEDY)
    summary = f"Passed on {', '.join(devices)}: {', '.join(passed)} ({found.version})."
    return Outcome("ok", " ".join(filter(None, (summary, *notes, found.reason))))


def _fault_of_cudnn_parts() -> str | None:
    """cuDNN loads its parts late and by name, so they may be missing or another installation's."""
    library = load_cudnn()
    for part in ("Graph", "Ops", "Cnn", "Adv"):
        if status := library[f"cudnn{part}VersionCheck"]():
            return f"cudnn{part}VersionCheck gave {library.cudnnGetErrorString(status).decode()}."
    mapped = (Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines())
    folders = sorted({str(path.parent) for path in mapped if path.name.startswith("libcudnn")})
    return f"Its parts load from several folders: {', '.join(folders)}." if len(folders) > 1 else None


def _has_runtime(major: int) -> bool:
    """Looks by bare name, as cuDNN's frontend does."""
    try:
        ctypes.CDLL(f"libcudart.so.{major}")
    except OSError:
        return False
    return True
