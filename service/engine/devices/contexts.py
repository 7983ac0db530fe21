"""Opening a card for work, which other processes can prevent."""

import ctypes
from functools import cache

from ...errors import BackendFault
from .driver import DEVICE_UNAVAILABLE, OUT_OF_MEMORY, Driver, DriverError
from .ids import card_id

_COMPUTE_MODE = 20  # CUdevice_attribute
_MODES = {
    2: "Its compute mode is PROHIBITED, so no process may use it. `nvidia-smi -c DEFAULT` changes that.",
    3: "It is in exclusive mode, and another process holds it, such as a server or a worker of bf16check. "
    "`nvidia-smi` lists the processes.",
}


class CardBusy(BackendFault):
    """The card is full or another process's. The next check may find it free."""

    @classmethod
    def full(cls, device: str, cause: object) -> "CardBusy":
        return cls(f"{device} has too little free memory ({cause}). `nvidia-smi` shows which processes hold it.")


def use_card(index: int) -> None:
    """Makes the card's primary context current, and opens it the first time. Raises `CardBusy` or `DriverError`.

    CuPy, cuDNN and PyTorch would open the same context, but after their failure a busy card looks like a dead one.
    """
    _driver().call("cuCtxSetCurrent", _primary_context(index))


@cache
def _driver() -> Driver:
    driver = Driver()
    driver.call("cuInit", 0)
    return driver


@cache
def _primary_context(index: int) -> ctypes.c_void_p:
    driver, context = _driver(), ctypes.c_void_p()
    device = driver.number("cuDeviceGet", index)
    try:
        driver.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    except DriverError as error:
        if error.status == OUT_OF_MEMORY:
            raise CardBusy.full(card_id(index), error) from None
        cause = _MODES.get(driver.number("cuDeviceGetAttribute", _COMPUTE_MODE, device))
        if cause or error.status == DEVICE_UNAVAILABLE:
            cause = cause or "`nvidia-smi` lists the processes that use it."
            raise CardBusy(f"{card_id(index)} is busy ({error}). {cause}") from None
        raise
    return context
