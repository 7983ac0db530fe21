"""Request bodies on disk, each in a folder of its own that goes when its request ends."""

import asyncio
import fcntl
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from fastapi import Request

from ..engine.tensors.disk import NoRoom, full_disk_refused, require_room
from .routing import settings_of, stream_body
from .streaming import hand_to_thread

_HELD_BYTES = 2**20
"""Each request that waits for a worker may hold this much."""


@asynccontextmanager
async def spooled_body(request: Request, setting: str) -> AsyncIterator[Path]:
    """The whole body as a file that other processes can open. `setting` names its limit.

    Whatever is put beside the file is removed with it, and a full disk there is a 507 too.
    """
    chunks = stream_body(request, setting)
    first = await anext(chunks, b"")  # A body past its limit is refused here, before the disk is asked.
    async with _spooled(request, first, chunks) as path:
        yield path


@asynccontextmanager
async def held_or_spooled_body(request: Request, setting: str) -> AsyncIterator[bytes | Path]:
    """Like `spooled_body`, but a small body stays in memory, and so needs no room on the disk."""
    chunks, held = stream_body(request, setting), bytearray()
    async for chunk in chunks:
        held += chunk
        if len(held) > _HELD_BYTES:
            async with _spooled(request, bytes(held), chunks) as path:
                yield path
            return
    yield bytes(held)


@asynccontextmanager
async def _spooled(request: Request, first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[Path]:
    async with spool_folder(request) as folder:
        require_room(folder, int(request.headers.get("content-length", 0)))
        with (folder / "body").open("wb") as file:
            file.write(first)
            await hand_to_thread(rest, file.writelines)
        yield folder / "body"


@asynccontextmanager
async def spool_folder(request: Request) -> AsyncIterator[Path]:
    """An empty folder that is removed when the block ends, however it does. A full disk within the block is a 507."""
    try:
        folder, lock = await asyncio.to_thread(_new_folder, settings_of(request).data_dir / "spool")
    except OSError as error:
        raise NoRoom.because(error.strerror) from None
    try:
        with full_disk_refused():
            yield folder
    finally:
        # Freeing gigabytes takes a while. The thread finishes even if this task is cancelled.
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, _remove, folder, lock))


def _new_folder(spool: Path) -> tuple[Path, int]:
    """A folder and its lock. The system drops the locks of a killed server, which marks its folders as leftovers."""
    spool.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Under the spool's own lock, no other request can find a folder that is made but not locked yet.
    with _locked(spool, fcntl.LOCK_EX):
        for other in spool.iterdir():
            with suppress(OSError), _locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(other)
        folder = Path(tempfile.mkdtemp(dir=spool))
        with _locked(folder, fcntl.LOCK_EX) as lock:
            return folder, os.dup(lock)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield descriptor
    finally:
        os.close(descriptor)


def _remove(folder: Path, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)
