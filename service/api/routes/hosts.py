from http import HTTPStatus
from typing import Annotated

from fastapi import Path, Request, Response

from ...runs.hosts import HostList
from ..reporting import runner_of
from ..routing import json_response, new_router

router = new_router("devices")


@router.get("/v1/hosts", response_model=HostList)
async def list_hosts(request: Request) -> Response:
    """This machine, and with a broker every worker that has joined the fleet, online or not."""
    return json_response(await request.app.state.lifecycle.hosts())


@router.delete("/v1/hosts/{name}", status_code=HTTPStatus.NO_CONTENT)
async def forget_host(request: Request, name: Annotated[str, Path(examples=["gpu-07"])]) -> Response:
    """Forgets a worker that has left for good. Until then, each run that matches it ends as `error`."""
    await (await runner_of(request)).router.forget(name)
    return Response(status_code=HTTPStatus.NO_CONTENT)
