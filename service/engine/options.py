"""What a caller chooses about the run of a kernel."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from .devices.ids import canonical_device_id
from .verdict.policy import Policy

Seed = Annotated[int, Field(ge=0, lt=2**63, description="The same name and seed give the same inputs.")]


def _device_id(text: str) -> str:
    """A device that a machine lacks is a skip, but a typo is refused."""
    device = canonical_device_id(text)
    if not re.fullmatch(r"cpu|cuda:[0-9]{1,4}", device):
        raise ValueError("this is no device id. Ids are cpu, cuda:0, cuda:1 and so on")
    return device


DeviceId = Annotated[str, AfterValidator(_device_id)]
Repeat = Annotated[int, Field(ge=1, le=1000, description="Runs of the kernel. Each is judged, and the worst counts.")]


class RunOptions(Policy):
    """Where and how often a kernel runs, and what is demanded of it."""

    backend: str | None = Field(None, description="By default the first of BF16CHECK_BACKENDS.", examples=["numpy"])
    device: DeviceId | None = Field(None, description="By default the backend's first.", examples=["cpu"])
    seed: Seed = 0
    repeat: Repeat = 1
