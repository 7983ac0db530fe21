"""A machine's devices, for a reader."""

from rich.console import Console
from rich.table import Table

from ..engine.devices.models import Accelerator, Cpu, Cuda, Cudnn, Device, Gpu, Inventory

_GIB = 2**30


def print_inventory(inventory: Inventory, console: Console) -> None:
    table = Table("Device", "Name", "Memory", "bf16", "fp16", "Details", box=None, pad_edge=False)
    for device in inventory.devices:
        memory = "unknown" if device.memory_total is None else f"{device.memory_total / _GIB:.1f} GiB"
        table.add_row(device.id, device.name, memory, device.bf16, device.fp16, _details(device))
    console.print(table)
    console.print(f"\nHost:  {inventory.host}")
    console.print(f"CUDA:  {_cuda_line(inventory.cuda)}", soft_wrap=True)
    console.print(f"cuDNN: {_cudnn_line(inventory.cudnn)}", soft_wrap=True)
    for plugin in inventory.plugins:
        line = plugin.failure if plugin.error else f"{plugin.kind} {plugin.name}, from {plugin.release}"
        console.print(f"Plugin: {line}", soft_wrap=True)


def _details(device: Device) -> str:
    if isinstance(device, Cpu | Accelerator):
        return ", ".join(device.features)
    if not isinstance(device, Gpu):
        return ""
    figures = {
        "capability {}": device.compute_capability,
        "{} SMs": device.multiprocessors,
        "{:.1f} GiB used": None if device.memory_used is None else device.memory_used / _GIB,
        "{}% busy": device.utilization,
        "{} °C": device.temperature,
        "{} ECC errors": device.ecc_errors,
    }
    return ", ".join(label.format(value) for label, value in figures.items() if value is not None)


def _cuda_line(cuda: Cuda) -> str:
    driver = cuda.driver_version or "none"
    if cuda.driver_library_release:
        driver += f" (library {cuda.driver_library_release}, on the host's {cuda.driver_release or 'unknown'} driver)"
    elif cuda.driver_release:
        driver += f" ({cuda.driver_release})"
    versions = f"driver {driver}, runtime {cuda.runtime_version or 'none'}."
    return " ".join(filter(None, (versions, cuda.runtime_note, cuda.reason)))


def _cudnn_line(cudnn: Cudnn) -> str:
    if cudnn.version is None:
        return f"none. {cudnn.reason}"
    if cudnn.bf16:
        state = "usable, with bf16"
    elif cudnn.usable:
        state = "usable"
    else:
        state = "not usable"
    return f"{cudnn.version_string} ({cudnn.version}), {state}. {cudnn.reason or ''}"
