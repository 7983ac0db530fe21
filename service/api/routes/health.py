from typing import Literal

from fastapi import Response

from ...models import ResponseModel
from ...version import __version__
from ..routing import json_response, new_router

router = new_router("devices")


class Health(ResponseModel):
    status: Literal["ok"]
    version: str


@router.get("/healthz", response_model=Health)
async def health() -> Response:
    """Responds while the server is up. It needs no token."""
    return json_response(Health(status="ok", version=__version__))
