"""What a caller chooses about the run of a kernel."""

from typing import Annotated

from pydantic import AfterValidator, Field

from .devices.ids import DEVICE_ID, canonical_device_id
from .verdict.policy import Policy

Seed = Annotated[int, Field(ge=0, lt=2**63, description="The same name and seed give the same inputs.")]


def _device_id(text: str) -> str:
    """Checks the form. Whoever is to run a kernel knows the plugins, and refuses a kind that none of them has."""
    device = canonical_device_id(text)
    if not DEVICE_ID.fullmatch(device):
        raise ValueError("this is no device id. Ids are cpu, or a kind and a number, such as cuda:0")
    return device


DeviceId = Annotated[str, AfterValidator(_device_id)]
Repeat = Annotated[int, Field(ge=1, le=1000, description="Runs of the kernel. Each is judged, and the worst counts.")]


class RunOptions(Policy):
    """Where and how often a kernel runs, and what is demanded of it."""

    backend: str | None = Field(None, description="By default the first of BF16CHECK_BACKENDS.", examples=["numpy"])
    device: DeviceId | None = Field(None, description="By default the backend's first.", examples=["cpu"])
    seed: Seed = 0
    repeat: Repeat = 1
