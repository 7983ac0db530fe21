"""The history's file: who may open it, its transactions, and its failures in words."""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ...engine.tensors.disk import NoRoom
from ...errors import Bf16CheckError, Unavailable
from . import schema

FILE_NAME = "history.sqlite3"
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_BUSY_SECONDS = 20


class HistoryRefused(Bf16CheckError):
    """The history is another server's, a later release's, or damaged. Nothing has been changed."""

    status = 503


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Locks the folder, so that only one server resumes its runs. The system drops the lock of a killed one."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HistoryRefused(
                f"Another bf16check server is using {folder}. Stop it, or give this one its own BF16CHECK_DATA_DIR."
            ) from None
        yield
    finally:
        os.close(descriptor)


class Database:
    """The SQLite file in a folder, for any thread. Readers never wait for the writer. A server is its `owner`."""

    def __init__(self, folder: Path, owner: bool) -> None:
        self._path = folder / FILE_NAME
        self._write_lock = threading.Lock()
        with self._explained(), ExitStack() as opened:
            folder.mkdir(parents=True, exist_ok=True)
            if owner:
                opened.enter_context(claimed(folder))
            self._writer = opened.enter_context(closing(self._connect()))
            self._bring_up_to_date(owner)
            self._opened = opened.pop_all()

    def close(self) -> None:
        with self._write_lock:
            self._opened.close()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Gives a connection whose queries all see the same moment."""
        with self._explained(), closing(self._connect()) as connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Gives a connection in a transaction: when the block ends, all of it is on disk, or none of it."""
        with self._write_lock, self._explained(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)

    def _bring_up_to_date(self, owner: bool) -> None:
        found, known = schema.version_of(self._writer), len(schema.MIGRATIONS)
        if found > known:
            raise HistoryRefused(
                f"{self._path} has schema version {found}, and this bf16check reads up to {known}. "
                "Upgrade it, or restore a backup."
            )
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            self._writer.execute(f"PRAGMA {pragma}")
        if found < known:
            with ExitStack() as stack:
                if found and not owner:  # Never under the feet of an older server.
                    stack.enter_context(claimed(self._path.parent))
                schema.migrate(stack.enter_context(self.writing()))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _DAMAGED:
                raise HistoryRefused(f"{self._path} is damaged ({error}). Restore a backup, or move it away.") from None
            if code == sqlite3.SQLITE_BUSY:
                raise Unavailable(f"Another program has kept {self._path} locked for {_BUSY_SECONDS} s.") from None
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
                raise _no_room(str(error)) from None
            raise
        except OSError as error:
            raise _no_room(error.strerror) from None


def _no_room(cause: str | None) -> NoRoom:
    return NoRoom(
        f"The history cannot be written: {cause}. Make room in BF16CHECK_DATA_DIR, or name a writable folder."
    )
