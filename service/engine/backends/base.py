"""What a backend is: a place where kernels run. Arrays in, arrays out; no reference and no tolerance."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..cases.case import Case
from ..devices.models import Accelerator
from ..floats.formats import Array
from ..tensors.buffers import GUARD_BYTE as GUARD_BYTE
from ..tensors.buffers import GUARD_BYTES as GUARD_BYTES
from ..tensors.buffers import NAN_BYTE as NAN_BYTE


class Unsupported(Exception):
    """This backend cannot run this case here. The check is skipped, and the message is its reason."""


class DeviceLost(Exception):
    """The process can no longer use its device. The check ends as `error`, and the worker is replaced."""


@dataclass(frozen=True)
class Availability:
    """What a backend's probe found on this machine."""

    devices: Sequence[str] = ()
    """Where the backend can run, its default first. Empty when it cannot."""
    version: str | None = None
    reason: str | None = None
    """Why it cannot run, or why `devices` leaves one out: what was found and what is needed."""
    accelerators: Sequence[Accelerator] = ()
    """A description of each of `devices` that is neither the CPU nor a CUDA card."""


@dataclass(frozen=True)
class KernelRun:
    """What one call of a kernel gave."""

    outputs: Mapping[str, Array]
    """Every output of the case that is not optional, in the dtype and shape that the case states."""
    seconds: float
    implementation: str | None = None
    """The library, engine or algorithm that computed it."""
    overrun: Sequence[str] = ()
    """Outputs whose guard bytes changed."""
    inputs: Mapping[str, Array] = field(default_factory=dict)
    """Inputs as they are after the call, to be compared with the case's."""
    made_dense: Sequence[str] = ()
    """Inputs that the kernel got as a dense copy, in place of the layout that the case states."""


class Backend(ABC):
    """Takes a case and a device, and gives the outputs of its kernel for that op.

    Importing a backend's package and reading `ops` must not load its library: the server does both.
    """

    name: str
    device_kinds: tuple[str, ...] = ()
    """The kinds of device that it brings besides `cpu` and `cuda`. With "npu" it may list `npu:0`, `npu:1`, ..."""

    @property
    @abstractmethod
    def ops(self) -> Collection[str]:
        """The ops that it has kernels for."""

    @abstractmethod
    def probe(self) -> Availability:
        """Loads the library and says where it can run. Called once in a process, and never in the server's."""

    @abstractmethod
    def run(self, case: Case, device: str) -> KernelRun:
        """Runs the kernel on one of the probed devices, or raises `Unsupported`. It never falls back."""

    def implementations(self, op: str, device: str) -> Mapping[str, "Backend"]:
        """Gives by name the kernels among which its library chooses for an op, each as a backend that runs just that.

        All are then judged, and the worst gives the verdict. By default there is one, and `run` computes it.
        """
        return {}
