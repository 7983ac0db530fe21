"""The files of `bf16check convert`: an input that can be read twice, and an output that is whole or absent."""

import os
import secrets
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from ..engine.tensors.lazy import BLOCK_BYTES
from ..errors import InvalidInput, NotFound, TooLarge, quote


@contextmanager
def seekable_input(path: Path | None, max_bytes: int) -> Iterator[Path]:
    """A regular file as it is. A pipe, or standard input for None, is first copied to a temporary file."""
    if path is None and sys.stdin.isatty():
        raise InvalidInput("Give numbers or a file, or pipe something in. For example: bf16check convert 0.33333 1")
    if path is not None and (not path.exists() or path.is_dir()):
        raise NotFound(f"{quote(path)} is neither a file nor a number.")
    if path is not None and path.is_file():
        yield path
        return
    with _cleaned_up_on_sigterm(), tempfile.NamedTemporaryFile(prefix="bf16check-") as copy:
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as pipe:
            while block := pipe.read(BLOCK_BYTES):
                if copy.tell() + len(block) > max_bytes:
                    raise TooLarge(f"The input is larger than BF16CHECK_MAX_FILE_BYTES ({max_bytes} bytes).")
                copy.write(block)
        copy.flush()
        yield Path(copy.name)


@contextmanager
def written_atomically(path: Path) -> Iterator[IO[bytes]]:
    """An earlier file of that name stays until the new one is complete and on disk."""
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidInput(f"Cannot write {quote(path)}: name a file in a folder that exists.")
    if path.exists() and not path.is_file():  # Such as /dev/null, which must not be replaced.
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    partial = path.with_name(f".bf16check-{secrets.token_hex(8)}.partial")
    with _cleaned_up_on_sigterm():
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


@contextmanager
def _cleaned_up_on_sigterm() -> Iterator[None]:
    """By default that signal ends Python without running any `finally`."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
