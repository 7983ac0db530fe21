"""The folder that a conversion writes: until all of it is on disk, none of it is in its place."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ...errors import InvalidInput, quote

_PARTIAL = ".bf16check-{}.partial"


def require_a_new_folder(source: Path, out: Path) -> None:
    if out.resolve().is_relative_to(source.resolve()):
        raise InvalidInput("The result would lie in its source's folder. Name another.")
    if not out.parent.is_dir() or (out.exists() and not out.is_dir()):
        raise InvalidInput(f"Cannot write the folder {quote(out)}: name a new one, in a folder that exists.")
    if out.exists() and set(out.iterdir()) - set(out.glob(_PARTIAL.format("*"))):
        raise InvalidInput(f"The folder {quote(out)} is not empty. Name a new one.")


@contextmanager
def staged(out: Path, last: Sequence[str]) -> Iterator[Path]:
    """Gives a hidden folder inside `out`, which may be a mount point, and moves its files up once they are complete.

    Those named in `last` go last, since a model without them does not load.
    """
    is_new = not out.exists()
    out.mkdir(exist_ok=True)
    for leftover in out.glob(_PARTIAL.format("*")):  # Of a conversion that was killed.
        shutil.rmtree(leftover)
    partial = out / _PARTIAL.format(secrets.token_hex(8))
    try:
        partial.mkdir()
        yield partial
        for path in sorted(partial.iterdir(), key=lambda path: path.name in last):
            path.rename(out / path.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        if is_new:
            with suppress(OSError):  # It is not empty, and so complete.
                out.rmdir()


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """Gives a file that is on disk when the block ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
