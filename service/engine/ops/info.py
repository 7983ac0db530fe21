"""An op as the routes describe it."""

from typing import Any

from pydantic import Field

from ...models import ResponseModel


class SlotInfo(ResponseModel):
    name: str
    optional: bool
    is_list: bool = Field(description="Its tensors are numbered: `X.0`, `X.1`, ...")
    dtypes: list[str] = Field(description="The default first. `case` stands for the dtype of the case.")


class OpInfo(ResponseModel):
    name: str
    summary: str
    inputs: list[SlotInfo]
    outputs: list[SlotInfo]
    attrs: dict[str, Any] = Field(description="JSON Schema.")
    has_gradient: bool


class OpList(ResponseModel):
    ops: list[OpInfo]
