"""The CUDA driver's library, through ctypes. Calls into it initialise CUDA, so the server's process makes none."""

import ctypes
import re
from pathlib import Path
from typing import Any

from .libraries import library_path, load_library

OUT_OF_MEMORY, DEVICE_UNAVAILABLE, NO_DEVICE = 2, 46, 100

KERNEL_MODULE_VERSION = Path("/proc/driver/nvidia/version")
_RELEASE = r"(\d{3,}(?:\.\d+)+)"
_TEXT_BYTES = 256


class DriverError(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Driver:
    """Raises `MissingLibrary` where there is none."""

    def __init__(self) -> None:
        self._library = load_library("cuda", [1])

    def has(self, function: str) -> bool:
        return hasattr(self._library, function)

    def call(self, function: str, *arguments: Any) -> None:
        if status := self._library[function](*arguments):
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(status, ctypes.byref(text))
            raise DriverError(f"{function} gave error {status}: {(text.value or b'unknown').decode()}", status)

    def number(self, function: str, *arguments: Any, kind: Any = ctypes.c_int) -> int:
        result = kind()
        self.call(function, ctypes.byref(result), *arguments)
        return int(result.value)

    def text(self, function: str, device: int) -> str:
        result = ctypes.create_string_buffer(_TEXT_BYTES)
        self.call(function, result, _TEXT_BYTES, device)
        return result.value.decode(errors="replace")

    def releases(self) -> tuple[str | None, str | None]:
        """Gives the release of the host's driver, and that of the loaded library if it is another.

        The kernel module tells the first, and a file's name the second. NVML would hang on a sick card.
        """
        path = Path(library_path(self._library, "cuInit") or "")
        of_library = _first_match(rf"\.so\.{_RELEASE}$", path.name)
        try:
            of_host = _first_match(rf"NVRM version:.*?\s{_RELEASE}\s", KERNEL_MODULE_VERSION.read_text())
        except OSError:
            of_host = None
        if of_host is None and not path.parent.name.startswith("compat"):
            of_host = of_library
        return of_host, None if of_library == of_host else of_library


def _first_match(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1] if found else None
