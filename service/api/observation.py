"""Each request as a line in the log and a count for /metrics."""

import logging
import time
from urllib.parse import quote

from prometheus_client import Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_log = logging.getLogger(__name__)

_METHODS = {"GET", "HEAD", "POST", "DELETE", "OPTIONS"}
_LONGEST_PATH = 200

REQUESTS = Counter("bf16check_requests", "HTTP requests.", ["method", "route", "status"], registry=None)
REQUEST_SECONDS = Histogram(
    "bf16check_request_seconds",
    "Time to respond to an HTTP request.",
    ["route"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300),
    registry=None,
)


class Observation:
    """ASGI middleware that logs and counts requests. It logs no header or query, since either can hold a token."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        status, started = 500, time.perf_counter()

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, watch)
        finally:
            seconds = time.perf_counter() - started
            # The route's pattern, and a few methods: a caller must not be able to make new series.
            route, method = getattr(scope.get("route"), "path", "none"), scope["method"]
            REQUESTS.labels(method if method in _METHODS else "other", route, status).inc()
            REQUEST_SECONDS.labels(route).observe(seconds)
            client, path = (scope.get("client") or "-")[0], quote(scope["path"][:_LONGEST_PATH], safe="/:")
            _log.info("%s %s %s %d %.1f ms", client, method, path, status, seconds * 1000)
