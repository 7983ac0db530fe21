from contextlib import closing

from rich.console import Console
from rich.table import Table

from ..client.connection import Connection
from ..engine.devices.models import Cpu, Cuda, Cudnn, Gpu, Inventory
from ..settings import GIB, load_settings
from ..workers.machine import Machine
from .options import AsJson, Url


def devices(url: Url = None, as_json: AsJson = False) -> None:
    """Show the CPU, the GPUs, CUDA and cuDNN."""
    inventory = _from_server(url) if url else _from_here()
    if as_json:
        print(inventory.model_dump_json(indent=2))
    else:
        print_inventory(inventory, Console(markup=False, emoji=False, highlight=False))


def _from_here() -> Inventory:
    with Machine(name=load_settings().name) as machine:
        return machine.snapshot().result().inventory


def _from_server(url: str) -> Inventory:
    with closing(Connection(url)) as connection:
        return connection.ask(Inventory, "GET", "/v1/devices", {})


def print_inventory(inventory: Inventory, console: Console) -> None:
    table = Table("Device", "Name", "Memory", "bf16", "fp16", "Details", box=None, pad_edge=False)
    for device in inventory.devices:
        memory = "unknown" if device.memory_total is None else f"{device.memory_total / GIB:.1f} GiB"
        table.add_row(device.id, device.name, memory, device.bf16, device.fp16, _details(device))
    console.print(table)
    console.print(f"\nHost:  {inventory.host}")
    console.print(f"CUDA:  {_cuda_line(inventory.cuda)}", soft_wrap=True)
    console.print(f"cuDNN: {_cudnn_line(inventory.cudnn)}", soft_wrap=True)


def _details(device: Gpu | Cpu) -> str:
    if isinstance(device, Cpu):
        return ", ".join(device.features)
    figures = {
        "capability {}": device.compute_capability,
        "{} SMs": device.multiprocessors,
        "{:.1f} GiB used": device.memory_used and device.memory_used / GIB,
        "{}% busy": device.utilization,
        "{} °C": device.temperature,
        "{} ECC errors": device.ecc_errors,
    }
    return ", ".join(label.format(value) for label, value in figures.items() if value is not None)


def _cuda_line(cuda: Cuda) -> str:
    driver = (cuda.driver_version or "none") + (f" ({cuda.driver_release})" if cuda.driver_release else "")
    return f"driver {driver}, runtime {cuda.runtime_version or 'none'}. {cuda.reason or ''}"


def _cudnn_line(cudnn: Cudnn) -> str:
    if cudnn.version is None:
        return f"none. {cudnn.reason}"
    state = "usable, with bf16" if cudnn.bf16 else "usable" if cudnn.usable else "not usable"
    return f"{cudnn.version_string} ({cudnn.version}), {state}. {cudnn.reason or ''}"
