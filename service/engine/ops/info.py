"""An op as the routes describe it."""

from typing import Any

from pydantic import Field

from ...models import ResponseModel


class SlotInfo(ResponseModel):
    name: str
    optional: bool
    is_list: bool = Field(description="Its tensors are numbered: `X.0`, `X.1`, ...")
    dtypes: list[str] = Field(description="The default first. `case` stands for the dtype of the case.")
    has_gradient: bool = Field(True, description="False for a float input that is not differentiated by.")
    has_upstream: bool = Field(False, description="A gradient case brings this further output's gradient too.")
    updates: str | None = Field(None, description="The input of which this output is the new value.")


class OpInfo(ResponseModel):
    name: str
    summary: str
    inputs: list[SlotInfo]
    outputs: list[SlotInfo]
    attrs: dict[str, Any] = Field(description="JSON Schema.")
    has_gradient: bool


class OpList(ResponseModel):
    ops: list[OpInfo]
