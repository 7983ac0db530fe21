"""The Python client, and the one interface behind it and behind the commands."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> Any:
    # Loaded on first use: a command that only asks a server needs none of the numerics that `Client` imports.
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .client import Client

    return Client
