"""A backend that builds programs for NVIDIA cards."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from importlib.util import find_spec

from ....errors import BackendFault
from ...cases.case import Case
from ...devices.contexts import CardBusy, use_card
from ...devices.cuda import probe_cuda
from ...devices.models import Cuda, Gpu
from ...devices.requirements import unmet_by_architectures, unmet_by_driver
from ..base import Availability, Backend, KernelRun, Unsupported
from .card import Card
from .program import Program

# As CUDA, cuBLAS and cuDNN say it.
_OUT_OF_MEMORY = re.compile("cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|CUBLAS_STATUS_ALLOC|DEVICE_ALLOCATION")


class CardBackend(Backend):
    modules: Mapping[str, str]
    """What it imports, and the name of each for a message."""

    @abstractmethod
    def build(self, program: Program) -> None:
        """Adds the steps of the program's case, or raises `Unsupported`."""

    @cached_property
    def _machine(self) -> tuple[Cuda, list[Gpu]]:
        return probe_cuda()

    def probe(self) -> Availability:
        cuda, gpus = self._machine
        version = problem = None
        if missing := [name for module, name in self.modules.items() if find_spec(module) is None]:
            problem = f"Not installed: {' and '.join(missing)}, which the `cuda` extra brings."
        else:
            try:
                version = self.load()
                problem = _driver_problem(cuda) if gpus else None
            except Exception as error:  # Each of these libraries has errors of its own.
                problem = f"Its libraries do not start: {str(error).rstrip('.')}. `bf16check doctor` finds the cause."
        if reason := " ".join(filter(None, (cuda.reason, problem))):
            return Availability(version=version, reason=reason)
        unmet = {gpu.id: self.unmet_by(gpu) for gpu in gpus}
        devices = [device for device, reason in unmet.items() if reason is None]
        return Availability(devices, version, " ".join(filter(None, unmet.values())) or None)

    def load(self) -> str:
        """Loads the libraries, which needs no GPU, and gives their versions."""
        import cupy

        from .compiler import header_directory, nvrtc_version

        header_directory()
        return f"CuPy {cupy.__version__}, NVRTC {nvrtc_version()}"

    def unmet_by(self, gpu: Gpu) -> str | None:
        """Gives the reason why the libraries run nothing at all on this card."""
        from .compiler import known_capabilities, nvrtc_version

        return unmet_by_architectures(gpu, f"NVRTC {nvrtc_version()}", known_capabilities())

    def run(self, case: Case, device: str) -> KernelRun:
        cuda, gpus = self._machine
        gpu = next((gpu for gpu in gpus if gpu.id == device), None)
        if gpu is None:
            raise Unsupported(cuda.reason or f"There is no GPU {device}.")
        from .cupy_card import CupyCard, require_live_context

        use_card(gpu.index)
        try:
            return self.run_on(CupyCard(gpu), case)
        except Unsupported:
            raise
        except Exception as error:
            require_live_context(device)
            if _OUT_OF_MEMORY.search(str(error)):
                raise CardBusy.full(device, str(error).rstrip(".")) from None
            if type(error).__module__.startswith("cupy"):
                raise BackendFault(f"A call of CUDA or cuBLAS failed on {device}: {error}") from error
            raise

    def run_on(self, card: Card, case: Case) -> KernelRun:
        if case.op not in self.ops:
            raise Unsupported(f"The {self.name} backend has no kernel for {case.op}.")
        with Program(card, case) as program:
            self.build(program)
            return program.run()


def _driver_problem(cuda: Cuda) -> str | None:
    from .compiler import nvrtc_version

    unmet = unmet_by_driver(nvrtc_version(), cuda.driver_version)
    if unmet and str(cuda.driver_version).startswith("12."):
        return f"{unmet} Install the `cuda12` extra in place of `cuda`."
    return unmet
