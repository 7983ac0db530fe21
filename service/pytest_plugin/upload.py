"""Sends a session's results to a server. They stay in a file until the server has them."""

import json
import re
import shlex
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ..client.interface import Notify, connect
from ..errors import Bf16CheckError
from ..runs.posted_request import PostedRequest


class NotStored(Bf16CheckError):
    """The server lacks the results. The message says why, where they are, and how to send them."""


def upload(request: dict[str, Any], url: str, folder: Path, notify: Notify) -> str:
    """Takes the body of POST /v1/runs/posted, and gives the stored run's verdict and address in words."""
    # Saved first, since a CI job may be killed while this waits for the server.
    copy = _save(json.dumps(request), folder)
    address = _without_password(url)
    try:
        with closing(connect(url, notify=notify)) as service:
            run = service.post_run(PostedRequest.parse(request, "field"))
    except (Exception, KeyboardInterrupt) as error:  # Of any kind: a test suite may have blocked or mocked sockets.
        cause = str(error) if isinstance(error, Bf16CheckError) else repr(error)
        raise NotStored(f"THE RESULTS WERE NOT STORED. {cause}\n{_how_to_send(copy, address)}") from None
    if copy:
        copy.unlink(missing_ok=True)
    lines = [f"Stored as a run with the status {run.status}: {address}/#/runs/{run.id}", run.reason]
    return "\n".join(filter(None, [*lines, *(f"Warning: {warning}" for warning in run.warnings)]))


def _save(body: str, folder: Path) -> Path | None:
    """Gives a new file with the body, in the folder or else among the temporary files. None if neither takes it."""
    for place in (folder, None):
        with (
            suppress(OSError),
            tempfile.NamedTemporaryFile("w", prefix="bf16check-run-", suffix=".json", dir=place, delete=False) as file,
        ):
            try:
                file.write(body)
                file.flush()
            except OSError:
                Path(file.name).unlink()
                raise
            return Path(file.name)
    return None


def _without_password(url: str) -> str:
    return re.sub("://[^/]*@", "://", url if "://" in url else f"http://{url}", count=1).rstrip("/")


def _how_to_send(copy: Path | None, address: str) -> str:
    if copy is None:
        return "They could not be saved to a file either."
    return (
        f"They are saved in {copy}. This sends them:\n"
        f'curl -sS --fail-with-body -H "Authorization: Bearer $BF16CHECK_TOKEN" '
        f"--data-binary {shlex.quote(f'@{copy}')} {shlex.quote(f'{address}/v1/runs/posted?results=none')}"
    )
