"""Stray slashes in a path are ignored, and never redirected: curl takes a 3xx for success, which would open a gate."""

from starlette.types import ASGIApp, Receive, Scope, Send


class IgnoreStraySlashes:
    """ASGI middleware that serves `//v1/runs/` as `/v1/runs`. `raw_path` stays as it was sent."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"].startswith("/"):
            segments = [segment for segment in scope["path"].split("/") if segment]
            scope = {**scope, "path": "/" + "/".join(segments)}
        await self._app(scope, receive, send)
