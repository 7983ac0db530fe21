"""A backend that builds programs for NVIDIA cards."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from importlib.util import find_spec

from ...cases.case import Case
from ...devices.cuda import probe_cuda
from ...devices.models import Cuda, Gpu
from ..base import Availability, Backend, KernelRun, Unsupported
from .card import Card
from .program import Program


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
                if gpus:
                    import cupy

                    # It fails on a driver that is too old, and opens no context.
                    cupy.cuda.runtime.getDeviceCount()
            except Exception as error:  # Each of these libraries has errors of its own.
                problem = (
                    f"Its libraries need CUDA 13 and do not start (driver: {cuda.driver_version or 'none'}): {error}"
                )
        if reason := " ".join(filter(None, (cuda.reason, problem))):
            return Availability(version=version, reason=reason)
        return Availability([gpu.id for gpu in gpus], version)

    def load(self) -> str:
        """Loads the libraries, which needs no GPU, and gives their versions."""
        import cupy

        from .compiler import header_directory, nvrtc_version

        header_directory()
        return f"CuPy {cupy.__version__}, NVRTC {nvrtc_version()}"

    def run(self, case: Case, device: str) -> KernelRun:
        cuda, gpus = self._machine
        gpu = next((gpu for gpu in gpus if gpu.id == device), None)
        if gpu is None:
            raise Unsupported(cuda.reason or f"There is no GPU {device}.")
        from .cupy_card import CupyCard, require_live_context

        try:
            return self.run_on(CupyCard(gpu), case)
        except Unsupported:
            raise
        except Exception:
            require_live_context(device)
            raise

    def run_on(self, card: Card, case: Case) -> KernelRun:
        if case.op not in self.ops:
            raise Unsupported(f"The {self.name} backend has no kernel for {case.op}.")
        with Program(card, case) as program:
            self.build(program)
            return program.run()
