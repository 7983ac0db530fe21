"""The doctor's steps for what a server needs: its data folder and its broker. They change neither."""

import asyncio
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr

from ..errors import InvalidInput
from ..runs.fleet import require_fleet_extra
from .models import Outcome

FOLDER_REMEDY = "Make room there, or name a writable folder in BF16CHECK_DATA_DIR."
BROKER_REMEDY = "See that Redis runs, that this machine can reach it, and that BF16CHECK_BROKER has its password."

_BROKER_SECONDS = 5


def try_data_folder(folder: Path) -> Outcome:
    folder = folder.absolute()
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(bytes(4096))
            os.fsync(file.fileno())
    except OSError as error:
        return Outcome("broken", f"Nothing can be written in {nearest}: {error.strerror}.")
    room = f"with {shutil.disk_usage(nearest).free / 2**30:.1f} GiB free"
    if nearest != folder:
        return Outcome("ok", f"{folder} will be made at first use, {room}.")
    return _fault_of_history(folder) or Outcome("ok", f"{folder} is writable, {room}.")


def _fault_of_history(folder: Path) -> Outcome | None:
    from ..runs.history import schema
    from ..runs.history.database import FILE_NAME

    if not (path := folder / FILE_NAME).exists():
        return None
    if not os.access(path, os.R_OK | os.W_OK):
        return Outcome("broken", f"This user may not write {path}.", "Give the file to this user, or move it away.")
    try:
        with closing(sqlite3.connect(path)) as connection:
            found = schema.version_of(connection)
            connection.execute("SELECT count(*) FROM sqlite_master")
    except sqlite3.DatabaseError as error:
        return Outcome("broken", f"{path} does not open: {error}.", "Restore a backup, or move the file away.")
    if found > len(schema.MIGRATIONS):
        return Outcome("broken", f"{path} is a later release's.", "Upgrade bf16check, or restore a backup.")
    return None


def try_broker(url: SecretStr | None) -> Outcome:
    if url is None:
        return Outcome("absent", "BF16CHECK_BROKER is not set. Only a fleet needs it.")
    try:
        require_fleet_extra()
    except InvalidInput as lack:
        return Outcome("broken", "BF16CHECK_BROKER is set, and Celery or redis-py is not installed.", str(lack))
    return asyncio.run(_ask_broker(url))


async def _ask_broker(url: SecretStr) -> Outcome:
    from ..runs.fleet import broker
    from ..runs.fleet.timeouts import Timeouts

    address = urlsplit(url.get_secret_value()).netloc.rpartition("@")[2]
    try:
        async with broker.connect(url, Timeouts(_BROKER_SECONDS)) as redis:
            server_release = await redis.get(broker.SERVER_RELEASE)
    except broker.BROKER_ERRORS as error:
        return Outcome("broken", f"{address}: {broker.describe_failure(error)}")
    if server_release is None:
        return Outcome("ok", f"Redis answers at {address}. No server uses it yet.")
    if server_release != broker.release():
        detail = f"The fleet's server runs bf16check {server_release!s}, and this machine {broker.release()}."
        return Outcome("broken", detail, "Install the same version on both.")
    return Outcome("ok", f"Redis answers at {address}, and the fleet's server runs this version.")
