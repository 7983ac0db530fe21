"""The answers of the device routes."""

from typing import Literal

from pydantic import Field, SerializeAsAny

from ...models import ResponseModel
from ..plugins.models import Plugin

Support = Literal["native", "emulated", "unknown"]


class Device(ResponseModel):
    id: str = Field(examples=["cpu", "cuda:0"])
    name: str
    memory_total: int | None = Field(description="Bytes.")
    bf16: Support = Field(description="`native` where the device has instructions that multiply in this format.")
    fp16: Support


class Cpu(Device):
    features: list[str] = Field(description="The extensions that matter for 16-bit arithmetic, by their Linux names.")


class LiveFigures(ResponseModel):
    """A card's changing figures, at most a second old. Each is null where the card or its driver does not report it."""

    memory_used: int | None = Field(None, description="Bytes.")
    utilization: int | None = Field(None, description="Percent of the last sample period in which a kernel ran.")
    temperature: int | None = Field(None, description="Degrees Celsius.")
    ecc_errors: int | None = Field(None, description="Uncorrected memory errors since the driver was loaded.")


class Gpu(LiveFigures, Device):
    uuid: str = Field(description="It starts with `GPU-`, or with `MIG-` for an instance of a divided card.")
    pci_bus_id: str
    compute_capability: str = Field(examples=["9.0"])
    multiprocessors: int

    @property
    def index(self) -> int:
        return int(self.id.partition(":")[2])

    @property
    def is_mig_instance(self) -> bool:
        return self.uuid.startswith("MIG-")

    @property
    def capability(self) -> tuple[int, int]:
        major, _, minor = self.compute_capability.partition(".")
        return int(major), int(minor)


class Accelerator(Device):
    """A device that a plugin's backend brings. Those of one `name` and the same `features` owe the same bits."""

    # A client that knows only CPUs and GPUs reads it as a CPU, for which it needs all of these but `uuid`.
    id: str = Field(pattern=":[0-9]+$", examples=["npu:0"])
    memory_total: int | None = Field(default=None, description="Bytes.")
    bf16: Support = "unknown"
    fp16: Support = "unknown"
    features: list[str] = Field(default=[], description="Whatever else can change its results, such as its firmware.")
    uuid: str | None = Field(default=None, description="Tells when two hosts see the same device.")


# Each is written by its own class, so one that holds a later server's values is written without a warning.
AnyDevice = SerializeAsAny[Gpu | Accelerator | Cpu]


class Cuda(ResponseModel):
    driver_version: str | None = Field(None, description="The newest CUDA that the driver supports, such as 13.0.")
    driver_release: str | None = Field(None, description="The version of the host's driver, such as 580.65.06.")
    driver_library_release: str | None = Field(
        default=None, description="That of the driver's library, if it differs, as the compatibility package's does."
    )
    runtime_version: str | None = Field(None, description="Of the CUDA runtime library that loads here.")
    runtime_note: str | None = Field(default=None, description="Why that library cannot run: no driver, or an old one.")
    reason: str | None = Field(None, description="Why no GPU is listed.")


class Cudnn(ResponseModel):
    version: int | None = Field(None, description="Of the library that loads here: 8902 is 8.9.2, 91300 is 9.13.0.")
    version_string: str | None = None
    path: str | None = None
    usable: bool = Field(False, description="It has created a handle on a GPU.")
    bf16: bool = Field(False, description="It is usable, at least 8100, and a GPU has compute capability 8.0.")
    reason: str | None = Field(None, description="Why `usable` or `bf16` is false.")


class Inventory(ResponseModel):
    host: str
    devices: list[AnyDevice]
    cuda: Cuda
    cudnn: Cudnn
    plugins: list[Plugin] = Field(default=[], description="Those that failed to load too.")


class BackendState(ResponseModel):
    name: str
    available: bool
    reason: str | None = Field(description="Why it is not available, or why `devices` leaves out a card.")
    version: str | None
    devices: list[str] = Field(description="Where it can run, its default first.")
    ops: list[str]


class BackendList(ResponseModel):
    backends: list[BackendState]
