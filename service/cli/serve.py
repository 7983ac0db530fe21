from contextlib import suppress
from typing import Annotated

import typer

from .exits import Exit


def serve(
    host: Annotated[str, typer.Option(help="Beyond loopback it needs BF16CHECK_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
) -> None:
    """Start the HTTP service."""
    from ..api.access import require_safe_binding
    from ..api.server import Server
    from .daemons import start_up

    settings = start_up()
    require_safe_binding(host, settings)
    server = Server(settings, host, port)
    with suppress(KeyboardInterrupt):  # uvicorn raises it again, once it has stopped.
        server.run()
    if not server.started:
        raise typer.Exit(Exit.COULD_NOT_RUN)
