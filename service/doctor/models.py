"""What the doctor finds."""

from typing import Literal, NamedTuple

from pydantic import Field

from ..models import ResponseModel

StepStatus = Literal["ok", "absent", "broken", "blocked"]
"""`absent`: no GPU, not installed or not set up, which is no fault. `blocked`: a step that it needs is broken."""


class Outcome(NamedTuple):
    status: StepStatus
    detail: str
    remedy: str | None = None
    """Of a broken step, where it has a better one than its usual."""


class Step(ResponseModel):
    name: str
    status: StepStatus
    detail: str
    remedy: str | None = Field(description="Of a broken step.")
    seconds: float


class Diagnosis(ResponseModel):
    first_broken: str | None = Field(description="The name of that step.")
    steps: list[Step]
    version: str = Field(description="Of bf16check.")
    python: str
    platform: str
    packages: dict[str, str] = Field(description="The versions of those that bear on the steps.")
    variables: dict[str, str] = Field(description="Those of the environment that steer CUDA and the loader.")
