"""The doctor's first step: the driver and its cards."""

import os
from contextlib import suppress
from pathlib import Path

from ..engine.devices.cuda import list_cards, probe_cuda
from ..engine.devices.driver import NO_DEVICE, Driver, DriverError
from ..engine.devices.libraries import MissingLibrary
from .models import Outcome

USUAL_REMEDY = "See whether `nvidia-smi` works, and look for Xid errors in `dmesg`. A reset or a reboot clears most."
PCI_DEVICES = Path("/sys/bus/pci/devices")
STUB_LIBRARY, SYSTEM_NOT_READY, DRIVER_MISMATCH, COMPAT_NOT_SUPPORTED = 34, 802, 803, 804

_NVIDIA, _DISPLAY_CONTROLLER = "0x10de", "0x03"
_NO_ACCESS = (
    "Install NVIDIA's driver and load its kernel module, so that `nvidia-smi` works. "
    "A container needs the NVIDIA Container Toolkit and `--gpus all`."
)
_REMEDIES = {
    NO_DEVICE: _NO_ACCESS,
    STUB_LIBRARY: "This libcuda is the CUDA toolkit's stub. Take its `stubs` folder out of LD_LIBRARY_PATH.",
    SYSTEM_NOT_READY: "On a machine with NVSwitch, start nvidia-fabricmanager, in the driver's own version.",
    DRIVER_MISMATCH: "The driver's library and its kernel module differ. Reboot after an upgrade of the driver, "
    "or take a `compat` folder out of LD_LIBRARY_PATH.",
    COMPAT_NOT_SUPPORTED: "The compatibility package does not serve this card. Upgrade the host's driver, "
    "or use the `cuda12` extra without that package.",
}


def try_driver() -> Outcome:
    cuda, gpus = probe_cuda()
    if gpus:
        library = f" with the library {cuda.driver_library_release}" if cuda.driver_library_release else ""
        cards = ", ".join(f"{gpu.id} ({gpu.name}, capability {gpu.compute_capability})" for gpu in gpus)
        return Outcome("ok", f"{cuda.driver_release or 'A driver'}{library}, for CUDA {cuda.driver_version}: {cards}.")
    status, reason = _failure_status(), str(cuda.reason)
    if status == NO_DEVICE and os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Outcome("absent", "CUDA_VISIBLE_DEVICES hides every GPU.")
    if status not in (None, NO_DEVICE, STUB_LIBRARY):
        return Outcome("broken", reason, _REMEDIES.get(status))
    if not (slots := _cards_on_the_bus()):
        return Outcome("absent", "This machine has no NVIDIA GPU.")
    remedy = _REMEDIES[status or NO_DEVICE]
    if status == NO_DEVICE and "CUDA_VISIBLE_DEVICES" in os.environ:
        remedy = "Unset CUDA_VISIBLE_DEVICES, or let it name a card that `nvidia-smi -L` lists."
    return Outcome("broken", f"There is an NVIDIA GPU at {slots[0]}. {reason}", remedy)


def _failure_status() -> int | None:
    """Gives the error with which the driver lists no card, or None if there is no driver."""
    try:
        list_cards(Driver())
    except MissingLibrary:
        return None
    except DriverError as error:
        return error.status
    return 0


def _cards_on_the_bus() -> list[str]:
    """Linux lists them with or without a driver."""
    slots = []
    for device in sorted(PCI_DEVICES.glob("*")):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.strip() == _NVIDIA and kind.startswith(_DISPLAY_CONTROLLER):
                slots.append(device.name)
    return slots
