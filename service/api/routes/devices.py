from typing import Annotated

from fastapi import Path, Request, Response

from ...engine.devices import canonical_device_id
from ...engine.devices.models import AnyDevice, BackendList, Cudnn, Inventory
from ...errors import NotFound, unknown
from ...workers.futures import result_of
from ...workers.machine import Machine
from ..routing import json_response, new_router

router = new_router("devices")


def _machine_of(request: Request) -> Machine:
    machine: Machine = request.app.state.machine
    return machine


@router.get("/v1/devices", response_model=Inventory)
async def list_devices(request: Request) -> Response:
    """The devices, CUDA, cuDNN and the plugins. Live figures are at most a second old, so it is cheap to poll."""
    snapshot = await result_of(_machine_of(request).snapshot())
    return Response(snapshot.json, media_type="application/json")


@router.get("/v1/devices/{id}", response_model=AnyDevice)
async def show_device(request: Request, device_id: Annotated[str, Path(alias="id", examples=["cpu"])]) -> Response:
    """One device: `cpu`, `cuda:0`, ... `gpu:0` is read as `cuda:0`."""
    inventory = (await result_of(_machine_of(request).snapshot())).inventory
    devices = {device.id: device for device in inventory.devices}
    wanted = canonical_device_id(device_id)
    if wanted not in devices:
        why = inventory.cuda.reason if wanted.startswith("cuda:") else None
        raise NotFound(f"{unknown('device', wanted, devices)} {why or ''}".rstrip())
    return json_response(devices[wanted])


@router.get("/v1/cudnn", response_model=Cudnn)
async def show_cudnn(request: Request) -> Response:
    """The cuDNN library that really loads here. A version does not prove that it is usable."""
    return json_response(await result_of(_machine_of(request).cudnn()))


@router.get("/v1/backends", response_model=BackendList)
async def list_backends(request: Request) -> Response:
    """Where kernels can run, and why not. The first call loads each installed framework, in a child process."""
    return json_response(await result_of(_machine_of(request).backends()))
