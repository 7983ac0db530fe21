"""The file that a conversion writes: it is whole or absent, and never the input."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..errors import InvalidInput, quote


def require_another_file(original: Path, out: Path) -> None:
    if out.exists() and out.samefile(original):
        raise InvalidInput("The result would replace its source, and rounding cannot be undone. Name another file.")


def scratch_beside(out: Path) -> Path | None:
    """Gives the folder for temporary files: that of `out`, which has room for as much, unless `out` is a device."""
    return None if _is_device(out) else out.parent


@contextmanager
def written_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Gives a file to write. An earlier file of that name stays until the new one is complete and on disk."""
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidInput(f"Cannot write {quote(path)}: name a file in a folder that exists.")
    if _is_device(path):
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    partial = path.with_name(f".bf16check-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _is_device(path: Path) -> bool:
    """Such as /dev/null or a named pipe, which must not be replaced."""
    return path.exists() and not path.is_file()
