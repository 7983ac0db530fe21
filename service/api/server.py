"""uvicorn, with a stop that does not wait for runs."""

import asyncio
from types import FrameType

import uvicorn

from ..settings import Settings
from .app import create_app

_STOP_SECONDS = 20


class Server(uvicorn.Server):
    """Serves the application on a host and a port.

    At a stop, requests that are under way get some time to finish. Runs are paused, and resume at the next start.
    """

    def __init__(self, settings: Settings, host: str, port: int) -> None:
        self._app = create_app(settings)
        super().__init__(
            uvicorn.Config(self._app, host, port, access_log=False, timeout_graceful_shutdown=_STOP_SECONDS)
        )

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # At once: a signal to the whole group also ends the workers, which is no error of the checks that they ran.
        if runner := self._app.state.lifecycle.started:
            asyncio.get_running_loop().call_soon_threadsafe(runner.pause)
        super().handle_exit(sig, frame)
