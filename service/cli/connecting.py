"""How a command gets the client's interface."""

import sys
from contextlib import AbstractContextManager, closing

from ..client.interface import Service, connect
from ..errors import InvalidInput


def open_service(url: str | None, retry_seconds: float | None = None) -> AbstractContextManager[Service]:
    """Takes `--url` and `--retry-seconds`, and gives the service. Its notices go to standard error."""
    return closing(connect(url, retry_seconds=retry_seconds, notify=_print_notice))


def refuse_empty_url(url: str | None) -> None:
    """An unset variable in a CI job must not turn a run on the fleet into one on the job's own machine."""
    if url is not None and not url.strip():
        raise InvalidInput("--url is empty. Name a server, or leave the option out to work on this machine.")


def _print_notice(text: str) -> None:
    print(f"bf16check: {text}", file=sys.stderr)
